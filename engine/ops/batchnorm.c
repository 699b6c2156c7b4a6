/* batchnorm.c: batch norm, which becomes a node that finds statistics and one that applies them. */
#include "ops/rule.h"

enum { X, STATISTICS, WEIGHT, BIAS, RESIDUAL };

static void describe_norm(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    desc->x = desc->y = ls_as_images(ls_in_dims(at, 0), ls_samples(at));
    desc->norm.group = ls_norm_of(at)->groups;
    desc->norm.eps = ls_norm_of(at)->eps;
    desc->activation = (ls_activation)ls_norm_of(at)->activation;
}

/* ---- Statistics ---- */

static int statistics_shape(ls_value *outputs, ls_site at) {
    *outputs = ls_notes(LS_NOTES, ls_is_batched(ls_in_dims(at, 0)));
    return 0;
}

static void describe_recall(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    desc->x = desc->y = (ls_shape){1, 1, 1, ls_in_dims(at, 0).at[0]};
    desc->norm.eps = ls_norm_of(at)->eps;
}

/* x, its tally */
static const ls_op norm_measure = {
    "norm_measure",
    ARITY(2, 2, 1),
    .attribute_bytes = sizeof(ls_norm_attributes),
    .shape = statistics_shape,
    .kernel = {LS_NORM_MEASURE, describe_norm, .inputs = {LS_X, LS_TALLY}, .outputs = {LS_STATS}},
    .cost = LS_NEVER_REPEATED,
};

const ls_op ls_op_norm_recall = {
    "norm_recall",
    ARITY(1, 1, 1),
    .attribute_bytes = sizeof(ls_norm_attributes),
    .shape = statistics_shape,
    .kernel = {LS_NORM_RECALL, describe_recall, .inputs = {LS_RUNNING}, .outputs = {LS_STATS}},
};

/* ---- Applying them ---- */

static int norm_shape(ls_value *outputs, ls_site at) {
    outputs[1] = ls_notes(LS_NOTES, true);
    return ls_check_dims(at, RESIDUAL, "a residual", outputs->dims);
}

static int norm_grad_shape(ls_value *outputs, ls_site at) {
    outputs[2].dims = outputs[3].dims = LS_DIMS(ls_last_size(ls_in_dims(at, 0)));
    return 0;
}

#define ACTIVATION_FIELD \
    { FIELD("activation", CHOICE, ls_norm_attributes, activation), .words = ls_activation_names }

const ls_op ls_op_norm_grad = {
    "norm_grad",
    ARITY(5, 6, 4),
    ATTRIBUTES(ls_norm_attributes, ACTIVATION_FIELD),
    .shape = norm_grad_shape,
    .kernel = {LS_NORM_GRAD, describe_norm, .inputs = {LS_DY, LS_X, LS_STATS, LS_W, LS_B, LS_MASK},
               .outputs = {LS_DX, LS_DRESIDUAL, LS_DW, LS_DB}, .optional = {1, 2, 3, 3}},
};

/* After a residual was added, the activation's input cannot be had from x, so a mask is kept. */
static void norm_gradient(ls_tape *tape, ls_site at) {
    const int *in = at.node->inputs;
    bool masked = ls_input_of(at.node, RESIDUAL) && ls_norm_of(at)->activation != LS_IDENTITY;
    int dy = ls_dy(tape, at);
    int dx = LS_EMIT(at.graph, norm_grad, ls_norm_of(at), dy, in[X], in[STATISTICS], in[WEIGHT],
                     in[BIAS], masked ? at.node->output + 1 : 0);
    ls_contribute(tape, at, BIAS, dx + 3);
    ls_contribute(tape, at, WEIGHT, dx + 2);
    ls_contribute(tape, at, RESIDUAL, masked ? dx + 1 : dy);
    ls_contribute(tape, at, X, dx);
}

const ls_op ls_op_norm = {
    "norm",
    ARITY(4, 8, 2),
    ATTRIBUTES(ls_norm_attributes, ACTIVATION_FIELD),
    .shape = norm_shape,
    .gradient = norm_gradient,
    .kernel = {LS_NORM, describe_norm,
               .inputs = {LS_X, LS_STATS, LS_W, LS_B, LS_RESIDUAL, LS_NORM_STATS, LS_NORM_W,
                          LS_NORM_B},
               .outputs = {LS_Y, LS_MASK}, .optional = {0, 1}},
};

/* ---- The same, and then a max pool ---- */

static int norm_pool_shape(ls_value *outputs, ls_site at) {
    outputs[1] = ls_notes(LS_NOTES, true);
    return ls_slide_window(&outputs->dims,
                           &((ls_norm_pool_attributes *)ls_own_attributes(at))->window, at);
}

static void describe_norm_pool(ls_kernel_desc *desc, ls_site at, int part) {
    ls_dims y = desc->kind == LS_NORM_POOL ? ls_out_dims(at) : ls_in_dims(at, 4);
    describe_norm(desc, at, part);
    ls_describe_window(desc, &((const ls_norm_pool_attributes *)at.node->attributes)->window, y,
                       ls_samples(at));
}

/* x, statistics, weight, bias, dy, winners -> dx, dweight, dbias */
static const ls_op norm_pool_grad = {
    "norm_pool_grad",
    ARITY(6, 6, 3),
    .attribute_bytes = sizeof(ls_norm_pool_attributes),
    .shape = ls_affine_grad_shape,
    .kernel = {LS_NORM_POOL_GRAD, describe_norm_pool,
               .inputs = {LS_X, LS_STATS, LS_W, LS_B, LS_DY, LS_INDEX},
               .outputs = {LS_DX, LS_DW, LS_DB}, .optional = {1, 2, 2}},
};

static void norm_pool_gradient(ls_tape *tape, ls_site at) {
    const int *in = at.node->inputs;
    int inputs[] = {in[X],    in[STATISTICS],  in[WEIGHT],
                    in[BIAS], ls_dy(tape, at), at.node->output + 1};
    int dx = ls_emit(at.graph, &norm_pool_grad, at.node->attributes, inputs, LS_COUNT(inputs));
    ls_contribute(tape, at, BIAS, dx + 2);
    ls_contribute(tape, at, WEIGHT, dx + 1);
    ls_contribute(tape, at, X, dx);
}

const ls_op ls_op_norm_pool = {
    "norm_pool",
    ARITY(4, 4, 2),
    ATTRIBUTES(ls_norm_pool_attributes, ACTIVATION_FIELD),
    .shape = norm_pool_shape,
    .gradient = norm_pool_gradient,
    .kernel = {LS_NORM_POOL, describe_norm_pool, .inputs = {LS_X, LS_STATS, LS_W, LS_B},
               .outputs = {LS_Y, LS_INDEX}, .optional = {0, 1}},
};

/* ---- As a model has it ---- */

static bool is_parameter(ls_site at, int k, ls_parameter_kind kind) {
    const ls_value *value = ls_in(at, k);
    return value->region == LS_IN_WEIGHTS &&
           at.graph->held->parameters[value->parameter].kind == kind;
}

static int batchnorm_shape(ls_value *outputs, ls_site at) {
    (void)outputs;
    static const char *const names[] = {"", "a weight", "a bias", "a running mean",
                                        "a running variance"};
    LS_TRY(ls_check_samples(at, 0, 3));
    for (int k = 1; k < LS_COUNT(names); k++)
        LS_TRY(ls_check_dims(at, k, names[k], LS_DIMS(ls_in_channels(at))));
    if (is_parameter(at, 3, LS_RUNNING_MEAN) && is_parameter(at, 4, LS_RUNNING_VARIANCE) &&
        ls_in(at, 4)->parameter == ls_in(at, 3)->parameter + 1)
        return 0;
    return ls_misfit(at, "needs a parameter of the kind running_mean, and the next one, of the "
                         "kind running_variance");
}

static int batchnorm_expand(ls_site at, ls_dims y) {
    ls_graph *graph = at.graph;
    const ls_mode *mode = graph->mode;
    if (!mode) return 0;
    const int *in = at.node->inputs;
    const ls_parameter *mean = &graph->held->parameters[ls_in(at, 3)->parameter];
    bool measures = mode->training && (int)mean->norm.measured <= (int)mode->phase;
    ls_norm_attributes norm = {.groups = measures ? ls_size_for(y.at[0], mode->norm_group) : 0,
                               .eps = ls_norm_of(at)->eps};
    int statistics =
        measures ? ls_emit(graph, &norm_measure, &norm,
                           (int[]){in[0], ls_add_state(graph, LS_IN_TALLIES, mean->norm.tally)}, 2)
                 : LS_EMIT(graph, norm_recall, &norm, in[3]);
    return LS_EMIT(graph, norm, &norm, in[0], statistics, in[1], in[2]);
}

static const char *batchnorm_onnx(ls_onnx *onnx, ls_site at, const char *const *inputs) {
    return ls_onnx_apply(
        onnx, (ls_onnx_operator){"BatchNormalization", .many = {inputs, at.node->input_count},
                                 .attributes = {ls_onnx_float("epsilon", ls_norm_of(at)->eps)}});
}

const ls_op ls_op_batchnorm = {
    "batchnorm",
    ARITY(5, 5, 1),
    ATTRIBUTES(
        ls_norm_attributes, LS_EPS_FIELD,
        {FIELD("momentum", NUMBER, ls_norm_attributes, momentum), WITHIN(0, 1), .fallback = 0.1}),
    .shape = batchnorm_shape,
    .portable = true,
    .order = LS_CHANNELS_LAST,
    .onnx = batchnorm_onnx,
    .expand = batchnorm_expand,
};

const ls_op *const ls_batchnorm_ops[] = {
    &ls_op_batchnorm, &norm_measure,    &ls_op_norm_recall, &ls_op_norm,
    &ls_op_norm_grad, &ls_op_norm_pool, &norm_pool_grad,    NULL,
};
