/* convolution.c: convolutions of 1 to 3 axes, their transposes and their gradients.
 *
 * In a laid-out graph, one of no axes is a linear layer.
 */
#include "ops/rule.h"

/* A weight is [outputs, inputs of a group, kernel...]. A transposed one has the inputs first. */
static int read_weight(ls_window_attributes *window, ls_site at) {
    ls_dims weight = ls_in_dims(at, 1);
    if (weight.rank != 2 || !at.graph->laid_out) {
        LS_TRY(ls_check_samples(at, 1, 3));
        if (ls_is_batched(weight) || weight.rank != ls_in_dims(at, 0).rank)
            return ls_misfit(at, "cannot take a weight of %s for its input of %s",
                             ls_dims_text(weight).text, ls_dims_text(ls_in_dims(at, 0)).text);
    }
    window->kernel.rank = weight.rank - 2;
    for (int i = 0; i < window->kernel.rank; i++)
        window->kernel.at[i] = weight.at[i + (at.graph->laid_out ? 1 : 2)];
    window->channels = ls_times(weight.at[ls_channel_axis(at, weight)], window->groups);
    if (weight.at[0] % window->groups == 0) return 0;
    return ls_misfit(at,
                     "has %" PRId64 " groups, which must divide the first axis of its weight, %s",
                     window->groups, ls_dims_text(weight).text);
}

static int check_channels(ls_site at, int64_t wanted) {
    const ls_node *source = ls_writer_of(at.graph, at.node->inputs[0]);
    bool padded = source && (source->op == &ls_op_input || source->op == &ls_op_mix);
    if (ls_in_channels(at) == wanted || padded) return 0;
    return ls_misfit(at, "has weights for %" PRId64 " channels, but gets %s", wanted,
                     ls_dims_text(ls_in_dims(at, 0)).text);
}

static int conv_shape(ls_value *outputs, ls_site at) {
    ls_window_attributes *window = ls_own_attributes(at);
    ls_dims *y = &outputs->dims;
    LS_TRY(read_weight(window, at));
    LS_TRY(check_channels(at, window->channels));
    LS_TRY(ls_slide_window(y, window, at));
    int64_t out = y->at[ls_channel_axis(at, *y)] = ls_in_dims(at, 1).at[0];
    LS_TRY(ls_check_dims(at, 2, "a bias", LS_DIMS(out)));
    return ls_check_dims(at, 3, "a residual", *y);
}

static void describe_from(ls_kernel_desc *desc, ls_site at, ls_dims y) {
    const ls_window_attributes *window = ls_window_of(at);
    ls_describe_window(desc, window, y, ls_samples(at));
    desc->conv.groups = window->groups;
    desc->conv.channels = window->channels;
}

static void describe_conv(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    describe_from(desc, at, ls_out_dims(at));
    desc->activation = (ls_activation)ls_window_of(at)->activation;
}

/* In this order x is dead before its gradient is born. */
static void conv_gradient(ls_tape *tape, ls_site at) {
    int dy = ls_dy(tape, at);
    int dweight = LS_EMIT(at.graph, conv_grad_weights, ls_window_of(at), at.node->inputs[0], dy);
    ls_contribute(tape, at, 2, dweight + 1);
    ls_contribute(tape, at, 1, dweight);
    ls_contribute(tape, at, 0,
                  LS_EMIT(at.graph, conv_grad, ls_window_of(at), dy, at.node->inputs[1]));
}

static const char *conv_onnx(ls_onnx *onnx, ls_site at, const char *const *inputs) {
    const ls_window_attributes *window = ls_window_of(at);
    bool transposed = at.node->op == &ls_op_conv_transpose;
    ls_onnx_operator operation = ls_onnx_window(transposed ? "ConvTranspose" : "Conv", window);
    operation.many = (lockstep_strings){inputs, at.node->input_count};
    operation.attributes[LS_AFTER_WINDOW] = ls_onnx_int("group", window->groups);
    operation.attributes[LS_AFTER_WINDOW + 1] = ls_onnx_ints("dilations", window->dilation);
    if (transposed)
        operation.attributes[LS_AFTER_WINDOW + 2] =
            ls_onnx_ints("output_padding", window->output_padding);
    return ls_onnx_apply(onnx, operation);
}

// clang-format off
#define CONV_FIELDS                                                                \
    SLIDING_FIELDS,                                                                \
    {WINDOW_FIELD("dilation", LIST, dilation), WITHIN(1, LS_LARGEST_WINDOW)},      \
    {WINDOW_FIELD("groups", INTEGER, groups), WITHIN(1, INT32_MAX), .fallback = 1}
// clang-format on

const ls_op ls_op_conv = {
    "conv",
    ARITY(2, 4, 1),
    ATTRIBUTES(ls_window_attributes, CONV_FIELDS,
               {WINDOW_FIELD("activation", CHOICE, activation), .words = ls_activation_names,
                .hidden = true}),
    .shape = conv_shape,
    .portable = true,
    .hidden_inputs = 1,
    .order = LS_FILTER_TOO,
    .onnx = conv_onnx,
    .gradient = conv_gradient,
    .kernel = {LS_CONV, describe_conv, .inputs = {LS_X, LS_W, LS_B, LS_RESIDUAL},
               .outputs = {LS_Y}},
    .cost = LS_MANY_PRODUCTS,
};

/* ---- The gradient of the input, which is also the transposed convolution ---- */

static int conv_grad_shape(ls_value *outputs, ls_site at) {
    outputs->dims = ls_window_of(at)->input;
    return ls_check_dims(at, 2, "an addend", outputs->dims);
}

static void describe_conv_grad(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    describe_from(desc, at, ls_in_dims(at, 0));
    desc->gradient.adds_to_dx = ls_input_of(at.node, 2) != 0;
}

static void conv_grad_gradient(ls_tape *tape, ls_site at) {
    int dy = ls_dy(tape, at);
    ls_contribute(tape, at, 1,
                  LS_EMIT(at.graph, conv_grad_weights, ls_window_of(at), dy, at.node->inputs[0]));
    ls_contribute(tape, at, 0, LS_EMIT(at.graph, conv, ls_window_of(at), dy, at.node->inputs[1]));
}

const ls_op ls_op_conv_grad = {
    "conv_grad",
    ARITY(2, 3, 1),
    .attribute_bytes = sizeof(ls_window_attributes),
    .shape = conv_grad_shape,
    .gradient = conv_grad_gradient,
    .kernel = {LS_CONV_GRAD, describe_conv_grad, .inputs = {LS_DY, LS_W}, .outputs = {LS_DX},
               .first_addend = 2},
    .cost = LS_MANY_PRODUCTS,
};

/* Its output is an input from which the convolution would give its own input's size. */
static int conv_transpose_shape(ls_value *outputs, ls_site at) {
    ls_window_attributes *window = ls_own_attributes(at);
    ls_dims *y = &outputs->dims;
    LS_TRY(read_weight(window, at));
    LS_TRY(check_channels(at, ls_in_dims(at, 1).at[0]));
    LS_TRY(ls_complete_window(window, at));
    for (int i = 0, axis = at.graph->laid_out ? 1 : 2; i < window->kernel.rank; i++, axis++) {
        int64_t stride = window->stride.at[i], *extra = &window->output_padding.at[i];
        int64_t reach = window->dilation.at[i] * (window->kernel.at[i] - 1) + 1;
        if (window->same) {
            int64_t both = ls_max(0, reach - stride);
            *extra = ls_max(0, stride - reach);
            window->padding.at[i] = both / 2;
            window->end_padding.at[i] = both - both / 2;
        }
        if (*extra >= stride)
            return ls_misfit(at, "may have an output_padding only below its stride");
        y->at[axis] = (y->at[axis] - 1) * stride + reach + *extra - window->padding.at[i] -
                      window->end_padding.at[i];
        if (y->at[axis] < 1)
            return ls_misfit(at, "has a padding that leaves nothing of its output; use less");
    }
    y->at[ls_channel_axis(at, *y)] = window->channels;
    window->input = *y;
    return ls_check_dims(at, 2, "a bias", LS_DIMS(window->channels));
}

static int conv_transpose_expand(ls_site at, ls_dims y) {
    (void)y;
    int sum =
        LS_EMIT(at.graph, conv_grad, ls_window_of(at), at.node->inputs[0], at.node->inputs[1]);
    return ls_input_of(at.node, 2) ? LS_EMIT(at.graph, add, NULL, sum, at.node->inputs[2]) : sum;
}

const ls_op ls_op_conv_transpose = {
    "conv_transpose",
    ARITY(2, 3, 1),
    ATTRIBUTES(ls_window_attributes, CONV_FIELDS, PADDING_FIELD(output_padding)),
    .shape = conv_transpose_shape,
    .portable = true,
    .order = LS_FILTER_TOO,
    .onnx = conv_onnx,
    .expand = conv_transpose_expand,
};

/* ---- Ops that give a weight and a bias ---- */

static void give_weight_and_bias(ls_value *outputs, const ls_window_attributes *window,
                                 int64_t out) {
    ls_dims weight = {window->kernel.rank + 2, {out}};
    for (int i = 0; i < window->kernel.rank; i++)
        weight.at[1 + i] = window->kernel.at[i];
    weight.at[weight.rank - 1] = window->channels / window->groups;
    outputs[0].dims = weight;
    outputs[1].dims = LS_DIMS(out);
}

static int conv_grad_weights_shape(ls_value *outputs, ls_site at) {
    give_weight_and_bias(outputs, ls_window_of(at), ls_last_size(ls_in_dims(at, 1)));
    return 0;
}

static void describe_conv_grad_weights(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    describe_from(desc, at, ls_in_dims(at, 1));
    desc->gradient.narrow_dw = (int32_t)ls_window_of(at)->narrow_gradient;
}

const ls_op ls_op_conv_grad_weights = {
    "conv_grad_weights",
    ARITY(2, 2, 2),
    .attribute_bytes = sizeof(ls_window_attributes),
    .shape = conv_grad_weights_shape,
    .kernel = {LS_CONV_GRAD_WEIGHTS, describe_conv_grad_weights, .inputs = {LS_X, LS_DY},
               .outputs = {LS_DW, LS_DB}, .optional = {0, 1}},
};

static int fold_shape(ls_value *outputs, ls_site at) {
    give_weight_and_bias(outputs, ls_window_of(at), outputs->dims.at[0]);
    return 0;
}

/* Only the weight's sizes matter to it. */
static void describe_fold(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    ls_dims y = ls_window_of(at)->input;
    y.at[y.rank - 1] = ls_in_dims(at, 0).at[0];
    describe_from(desc, at, y);
    desc->norm.eps = ((const ls_fold_attributes *)at.node->attributes)->eps;
}

const ls_op ls_op_fold = {
    "fold",
    ARITY(1, 5, 2),
    .attribute_bytes = sizeof(ls_fold_attributes),
    .shape = fold_shape,
    .kernel = {LS_FOLD, describe_fold, .inputs = {LS_W, LS_B, LS_RUNNING, LS_NORM_W, LS_NORM_B},
               .outputs = {LS_DW, LS_DB}},
};

const ls_op *const ls_convolution_ops[] = {
    &ls_op_conv, &ls_op_conv_transpose, &ls_op_conv_grad, &ls_op_conv_grad_weights, &ls_op_fold,
    NULL,
};
