/* training.c: the ops that meet a step's own state: its samples, random numbers, loss and sums. */
#include "ops/rule.h"

static int input_shape(ls_value *outputs, ls_site at) {
    outputs->dims = ((const ls_input_attributes *)at.node->attributes)->dims;
    return 0;
}

static void describe_input(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    const ls_input_attributes *own = at.node->attributes;
    desc->x = desc->y = ls_as_images(own->dims, ls_samples(at));
    desc->x.c = own->channels;
    desc->input.stored = own->stored;
    desc->input.planar = own->planar;
    desc->input.augment = own->augment;
}

const ls_op ls_op_input = {
    "input",
    ARITY(4, 4, 1),
    .attribute_bytes = sizeof(ls_input_attributes),
    .shape = input_shape,
    .kernel = {LS_INPUT, describe_input, .inputs = {LS_X, LS_TABLE, LS_IDS, LS_CONTROL},
               .outputs = {LS_Y}},
    .cost = LS_NEXT_TO_NOTHING,
};

static void describe_mix(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    desc->x = desc->y = ls_as_images(ls_out_dims(at), ls_samples(at));
}

const ls_op ls_op_mix = {
    "mixup",
    ARITY(2, 2, 1),
    .shape = ls_keeps_dims,
    .kernel = {LS_MIX, describe_mix, .inputs = {LS_X, LS_CONTROL}, .outputs = {LS_Y}},
    .cost = LS_NEXT_TO_NOTHING,
};

/* ---- Dropout, which is its own gradient ---- */

static int dropout_shape(ls_value *outputs, ls_site at) {
    if (ls_is_batched(outputs->dims)) return 0;
    return ls_misfit(at, "draws for each sample, but gets %s, which has no batch",
                     ls_dims_text(outputs->dims).text);
}

static int dropout_expand(ls_site at, ls_dims y) {
    (void)y;
    ls_graph *graph = at.graph;
    if (!graph->mode || at.node->input_count > 1) return 0;
    if (!graph->mode->training) return at.node->inputs[0];
    int ids = ls_add_state(graph, LS_IN_IDS, 0), control = ls_add_state(graph, LS_IN_CONTROL, 0);
    return LS_EMIT(graph, dropout, at.node->attributes, at.node->inputs[0], ids, control);
}

static void dropout_gradient(ls_tape *tape, ls_site at) {
    const int *in = at.node->inputs;
    ls_contribute(tape, at, 0,
                  LS_EMIT(at.graph, dropout, at.node->attributes, ls_dy(tape, at), in[1], in[2]));
}

static void describe_dropout(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    const ls_dropout_attributes *own = at.node->attributes;
    desc->x = desc->y = (ls_shape){ls_samples(at), 1, 1, ls_element_count(ls_out_dims(at), 1)};
    desc->dropout.p = own->p;
    desc->dropout.layer = (int32_t)own->stream;
}

static const char *dropout_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    (void)onnx, (void)at;
    return *x;
}

#define DROPOUT_FIELD(name, type, member) FIELD(name, type, ls_dropout_attributes, member)
#define DROPOUT_FIELDS                                                     \
    {DROPOUT_FIELD("p", NUMBER, p), WITHIN(0, 0.999), .required = true}, { \
        DROPOUT_FIELD("stream", INTEGER, stream), .hidden = true           \
    }

const ls_op ls_op_dropout = {
    "dropout",
    ARITY(1, 3, 1),
    ATTRIBUTES(ls_dropout_attributes, DROPOUT_FIELDS),
    .shape = dropout_shape,
    .portable = true,
    .hidden_inputs = 2,
    .order = LS_SAMPLE_BY_SAMPLE,
    .onnx = dropout_onnx,
    .expand = dropout_expand,
    .gradient = dropout_gradient,
    .kernel = {LS_DROPOUT, describe_dropout, .inputs = {LS_X, LS_IDS, LS_CONTROL},
               .outputs = {LS_Y}},
};

/* ---- Dropout of whole channels, or as in stochastic depth of whole samples ---- */

static int shared_dropout_shape(ls_value *outputs, ls_site at) {
    ls_dims *axes = &((ls_dropout_attributes *)ls_own_attributes(at))->axes;
    for (int i = 0; i < axes->rank; i++)
        LS_TRY(ls_check_axis(&axes->at[i], at, outputs->dims));
    return dropout_shape(outputs, at);
}

/* The mask is a dropout of ones. Their constant is added by the layout, as later passes add none.
 */
static int shared_dropout_expand(ls_site at, ls_dims y) {
    const ls_dropout_attributes *own = at.node->attributes;
    ls_graph *graph = at.graph;
    int x = at.node->inputs[0], one = ls_input_of(at.node, 1);
    if (!one) return LS_EMIT(graph, shared_dropout, own, x, ls_add_filled(graph, LS_DIMS(1), 1));
    if (!graph->mode) return 0;
    if (!graph->mode->training) return x;
    ls_dims batch_first = ls_batch_first_order(y);
    for (int i = 0; i < own->axes.rank; i++)
        y.at[own->axes.at[i]] = 1;
    int mask = LS_EMIT(graph, dropout, own, ls_broadcast(graph, one, ls_permuted(y, batch_first)));
    x = LS_EMIT(graph, keep, NULL, x, ls_transpose(graph, mask, ls_inverse_order(batch_first)));
    return own->unscaled ? x : LS_EMIT(graph, scale, &(float){1 / (1 - own->p)}, x);
}

const ls_op ls_op_shared_dropout = {
    "shared_dropout",
    ARITY(1, 2, 1),
    ATTRIBUTES(ls_dropout_attributes, DROPOUT_FIELDS, {DROPOUT_FIELD("axes", AXES, axes)},
               {DROPOUT_FIELD("unscaled", FLAG, unscaled)}),
    .shape = shared_dropout_shape,
    .portable = true,
    .hidden_inputs = 1,
    .order = LS_ANY_ORDER,
    .onnx = dropout_onnx,
    .expand = shared_dropout_expand,
};

/* ---- The two ends of the backward pass ---- */

static void describe_loss(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    const ls_loss_attributes *own = at.node->attributes;
    desc->x = desc->y = ls_as_images(ls_out_dims(at), ls_samples(at));
    if (at.node->op == &ls_op_loss)
        desc->loss.kind = (ls_loss_kind)__builtin_ctz(own->sum.terms);
    else
        desc->loss.sum = own->sum;
    desc->loss.smoothing = own->smoothing;
}

const ls_op ls_op_loss = {
    "loss",
    ARITY(4, 5, 1),
    .attribute_bytes = sizeof(ls_loss_attributes),
    .shape = ls_keeps_dims,
    .kernel = {LS_LOSS, describe_loss, .inputs = {LS_X, LS_TARGETS, LS_CONTROL, LS_TALLY, LS_TABLE},
               .outputs = {LS_DX}},
    .has_effect = true,
    .cost = LS_NEVER_REPEATED,
};

static int pixel_loss_shape(ls_value *outputs, ls_site at) {
    (void)at;
    outputs[1] = ls_notes(LS_NOTES, true);
    return 0;
}

const ls_op ls_op_pixel_loss = {
    "pixel_loss",
    ARITY(4, 5, 2),
    .attribute_bytes = sizeof(ls_loss_attributes),
    .shape = pixel_loss_shape,
    .kernel = {LS_PIXEL_LOSS, describe_loss,
               .inputs = {LS_X, LS_TARGETS, LS_CONTROL, LS_TALLY, LS_TABLE},
               .outputs = {LS_DX, LS_OVERLAPS}},
    .has_effect = true,
    .cost = LS_NEVER_REPEATED,
};

static void describe_accumulate(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    const ls_accumulate_attributes *own = at.node->attributes;
    desc->sums.grid = own->grid;
    desc->sums.rows = own->rows;
    desc->gradient.narrow_dw = own->narrow;
}

static ls_phrase name_parameter(const ls_node *node) {
    return ls_phrase_of("%s", ((const ls_accumulate_attributes *)node->attributes)->parameter);
}

const ls_op ls_op_accumulate = {
    "accumulate",
    ARITY(5, 5, 0),
    .attribute_bytes = sizeof(ls_accumulate_attributes),
    .shape = ls_keeps_dims,
    .remark = name_parameter,
    .kernel = {LS_ACCUMULATE, describe_accumulate,
               .inputs = {LS_DW, LS_CODES, LS_BOUNDS, LS_SUMS, LS_CONTROL}},
    .has_effect = true,
};

const ls_op *const ls_training_ops[] = {
    &ls_op_dropout, &ls_op_shared_dropout, &ls_op_input,      &ls_op_mix,
    &ls_op_loss,    &ls_op_pixel_loss,     &ls_op_accumulate, NULL,
};
