/* norm.c: ops that scale values by others of the same sample. */
#include "ops/rule.h"

static int check_affine(ls_site at, int64_t channels) {
    LS_TRY(ls_check_dims(at, 1, "a weight", LS_DIMS(channels)));
    return ls_check_dims(at, 2, "a bias", LS_DIMS(channels));
}

/* For a weight or a bias along an axis. */
static const char *affine_onnx(ls_onnx *onnx, ls_site at, const char *y, const char *const *inputs,
                               int64_t axis) {
    ls_dims x = ls_in_dims(at, 0), along = ls_repeated(x.rank - (int)axis, 1);
    along.at[0] = x.at[axis];
    for (int k = 1; k <= 2; k++)
        if (inputs[k])
            y = LS_ONNX(onnx, k == 1 ? "Mul" : "Add", y,
                        LS_ONNX(onnx, "Reshape", inputs[k], ls_onnx_list(onnx, along)));
    return y;
}

/* ---- Along an axis, which in a laid-out graph is the last ---- */

static int row_shape(ls_value *outputs, ls_site at) {
    return ls_check_axis(&((ls_norm_attributes *)ls_own_attributes(at))->axis, at, outputs->dims);
}

static void describe_rows(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    ls_dims x = ls_in_dims(at, 0);
    desc->along = ls_along_axes(at, x, x.rank - 1, x.rank);
    desc->norm.eps = ls_norm_of(at)->eps;
}

#define NORM_FIELD(name, type, member) FIELD(name, type, ls_norm_attributes, member)
#define AXIS_FIELD \
    { NORM_FIELD("axis", AXIS, axis), .fallback = -1 }
// clang-format off
#define ROW_GRADIENT(name, kind, least, most)                                             \
    {name, ARITY(least, most, 1), .attribute_bytes = sizeof(ls_norm_attributes),          \
     .shape = row_shape,                                                                  \
     .kernel = {kind, describe_rows, .inputs = {LS_DY, LS_X, LS_STATS, LS_W, LS_RESIDUAL}, \
                .outputs = {LS_DX}}}
// clang-format on

static const ls_op softmax_grad = ROW_GRADIENT("softmax_grad", LS_SOFTMAX_GRAD, 2, 2);
const ls_op ls_op_standardize_grad = ROW_GRADIENT("standardize_grad", LS_STANDARDIZE_GRAD, 3, 5);

/* It reads the node's outputs, and not its input. */
static void row_gradient(ls_tape *tape, ls_site at) {
    const ls_op *op = at.node->op->output_count == 1 ? &softmax_grad : &ls_op_standardize_grad;
    int inputs[] = {ls_dy(tape, at), at.node->output, at.node->output + 1};
    ls_contribute(tape, at, 0, ls_emit(at.graph, op, ls_norm_of(at), inputs, op->least_inputs));
}

static const char *softmax_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    return ls_onnx_apply(
        onnx, (ls_onnx_operator){
                  "Softmax", {*x}, .attributes = {ls_onnx_int("axis", ls_norm_of(at)->axis)}});
}

static const ls_op softmax = {
    "softmax",
    ARITY(1, 1, 1),
    ATTRIBUTES(ls_norm_attributes, AXIS_FIELD),
    .shape = row_shape,
    .portable = true,
    .order = LS_AXIS_LAST,
    .onnx = softmax_onnx,
    .gradient = row_gradient,
    .kernel = {LS_SOFTMAX, describe_rows, .inputs = {LS_X}, .outputs = {LS_Y}},
};

static int standardize_shape(ls_value *outputs, ls_site at) {
    outputs[1] = ls_notes(LS_NOTES, ls_is_batched(outputs->dims));
    return row_shape(outputs, at);
}

static const ls_op standardize = {
    "standardize",
    ARITY(1, 1, 2),
    ATTRIBUTES(ls_norm_attributes, LS_EPS_FIELD),
    .shape = standardize_shape,
    .gradient = row_gradient,
    .kernel = {LS_STANDARDIZE, describe_rows, .inputs = {LS_X}, .outputs = {LS_Y, LS_STATS}},
};

static int layernorm_shape(ls_value *outputs, ls_site at) {
    LS_TRY(row_shape(outputs, at));
    if (outputs->dims.at[ls_norm_of(at)->axis] == 1)
        return ls_misfit(at,
                         "would erase %s, as it works along an axis of size 1; move it after a "
                         "layer with more channels",
                         ls_dims_text(outputs->dims).text);
    return check_affine(at, outputs->dims.at[ls_norm_of(at)->axis]);
}

static int layernorm_expand(ls_site at, ls_dims dims) {
    (void)dims;
    int weight = ls_input_of(at.node, 1), bias = ls_input_of(at.node, 2);
    int y = ls_emit(at.graph, &standardize, ls_norm_of(at), at.node->inputs, 1);
    if (weight) y = LS_EMIT(at.graph, mul, NULL, y, weight);
    return bias ? LS_EMIT(at.graph, add, NULL, y, bias) : y;
}

/* This opset has no such operator. */
static const char *layernorm_onnx(ls_onnx *onnx, ls_site at, const char *const *inputs) {
    ls_dims axis = LS_DIMS(ls_norm_of(at)->axis);
    const char *centred =
        LS_ONNX(onnx, "Sub", *inputs, ls_onnx_reduce(onnx, "ReduceMean", *inputs, axis, true));
    const char *variance =
        ls_onnx_reduce(onnx, "ReduceMean", LS_ONNX(onnx, "Mul", centred, centred), axis, true);
    variance = LS_ONNX(onnx, "Add", variance, ls_onnx_scalar(onnx, ls_norm_of(at)->eps));
    return affine_onnx(onnx, at, LS_ONNX(onnx, "Div", centred, LS_ONNX(onnx, "Sqrt", variance)),
                       inputs, axis.at[0]);
}

const ls_op ls_op_layernorm = {
    "layernorm",
    ARITY(1, 3, 1),
    ATTRIBUTES(ls_norm_attributes, AXIS_FIELD, LS_EPS_FIELD),
    .shape = layernorm_shape,
    .portable = true,
    .order = LS_AXIS_LAST,
    .onnx = layernorm_onnx,
    .expand = layernorm_expand,
};

/* ---- Over groups of channels ---- */

static int groupnorm_shape(ls_value *outputs, ls_site at) {
    LS_TRY(ls_check_samples(at, 0, 3));
    outputs[1] = ls_notes(LS_NOTES, true);
    if (ls_in_channels(at) % ls_norm_of(at)->groups == 0)
        return check_affine(at, ls_in_channels(at));
    return ls_misfit(at, "has %" PRId64 " groups, which must divide its %" PRId64 " channels",
                     ls_norm_of(at)->groups, ls_in_channels(at));
}

/* The kernel always has a weight and a bias. */
static int groupnorm_expand(ls_site at, ls_dims y) {
    int weight = ls_input_of(at.node, 1), bias = ls_input_of(at.node, 2);
    if (weight && bias && at.node->op == &ls_op_groupnorm) return 0;
    if (!weight) weight = ls_add_filled(at.graph, LS_DIMS(ls_last_size(y)), 1);
    if (!bias) bias = ls_add_filled(at.graph, LS_DIMS(ls_last_size(y)), 0);
    return LS_EMIT(at.graph, groupnorm, ls_norm_of(at), at.node->inputs[0], weight, bias);
}

static void describe_groupnorm(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    desc->x = desc->y = ls_as_images(ls_in_dims(at, 0), ls_samples(at));
    desc->count = ls_norm_of(at)->groups;
    desc->activation = (ls_activation)ls_norm_of(at)->activation;
    desc->norm.eps = ls_norm_of(at)->eps;
}

/* dy, x, statistics, weight, bias -> dx, dweight, dbias */
static const ls_op groupnorm_grad = {
    "groupnorm_grad",
    ARITY(5, 5, 3),
    .attribute_bytes = sizeof(ls_norm_attributes),
    .shape = ls_affine_grad_shape,
    .kernel = {LS_GROUPNORM_GRAD, describe_groupnorm, .inputs = {LS_DY, LS_X, LS_STATS, LS_W, LS_B},
               .outputs = {LS_DX, LS_DW, LS_DB}, .optional = {1, 2, 2}},
};

static void groupnorm_gradient(ls_tape *tape, ls_site at) {
    const int *in = at.node->inputs;
    int inputs[] = {ls_dy(tape, at), in[0], at.node->output + 1, in[1], in[2]};
    int dx = ls_emit(at.graph, &groupnorm_grad, ls_norm_of(at), inputs, LS_COUNT(inputs));
    for (int k = 2; k >= 0; k--)
        ls_contribute(tape, at, k, dx + k);
}

/* This opset has no group norm: it is an instance norm of each group as one channel. */
static const char *groupnorm_onnx(ls_onnx *onnx, ls_site at, const char *const *inputs) {
    int64_t groups = ls_norm_of(at)->groups;
    const char *ones = ls_onnx_filled(onnx, LS_DIMS(groups), 1),
               *zeros = ls_onnx_filled(onnx, LS_DIMS(groups), 0);
    const char *y = LS_ONNX(onnx, "Reshape", *inputs, ls_onnx_list(onnx, LS_DIMS(0, groups, -1)));
    y = ls_onnx_apply(
        onnx, (ls_onnx_operator){"InstanceNormalization",
                                 {y, ones, zeros},
                                 .attributes = {ls_onnx_float("epsilon", ls_norm_of(at)->eps)}});
    return affine_onnx(onnx, at, LS_ONNX(onnx, "Reshape", y, LS_ONNX(onnx, "Shape", *inputs)),
                       inputs, 1);
}

const ls_op ls_op_groupnorm = {
    "groupnorm",
    ARITY(1, 3, 2),
    ATTRIBUTES(ls_norm_attributes,
               {NORM_FIELD("groups", INTEGER, groups), WITHIN(1, INT32_MAX), .required = true},
               LS_EPS_FIELD,
               {NORM_FIELD("activation", CHOICE, activation), .words = ls_activation_names,
                .hidden = true}),
    .shape = groupnorm_shape,
    .portable = true,
    .order = LS_CHANNELS_LAST,
    .onnx = groupnorm_onnx,
    .expand = groupnorm_expand,
    .gradient = groupnorm_gradient,
    .kernel = {LS_GROUPNORM, describe_groupnorm, .inputs = {LS_X, LS_W, LS_B},
               .outputs = {LS_Y, LS_STATS}},
};

static int instancenorm_shape(ls_value *outputs, ls_site at) {
    LS_TRY(ls_check_samples(at, 1, 3));
    ((ls_norm_attributes *)ls_own_attributes(at))->groups = ls_in_channels(at);
    if (ls_extent_of(outputs->dims, 1, outputs->dims.rank, 1) > ls_in_channels(at))
        return check_affine(at, ls_in_channels(at));
    return ls_misfit(
        at, "would erase %s, which has a single value of each channel; remove it, or use groupnorm",
        ls_dims_text(outputs->dims).text);
}

const ls_op ls_op_instancenorm = {
    "instancenorm",
    ARITY(1, 3, 1),
    ATTRIBUTES(ls_norm_attributes, LS_EPS_FIELD),
    .shape = instancenorm_shape,
    .portable = true,
    .order = LS_CHANNELS_LAST,
    .onnx = groupnorm_onnx,
    .expand = groupnorm_expand,
};

const ls_op *const ls_norm_ops[] = {
    &softmax,      &ls_op_layernorm, &ls_op_groupnorm,        &ls_op_instancenorm,
    &softmax_grad, &standardize,     &ls_op_standardize_grad, &groupnorm_grad,
    NULL,
};
