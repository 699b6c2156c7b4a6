/* pooling.c: maxima and means of windows, along 1 to 3 axes. */
#include "ops/rule.h"

static int pool_shape(ls_value *outputs, ls_site at) {
    ls_window_attributes *window = ls_own_attributes(at);
    int axes = window->kernel.rank;
    LS_TRY(ls_check_samples(at, 1, 3));
    LS_TRY(ls_check_samples(at, axes, axes));
    if (!window->stride.rank) window->stride = window->kernel;
    LS_TRY(ls_slide_window(&outputs->dims, window, at));
    for (int i = 0; i < axes; i++)
        if (ls_max(window->padding.at[i], window->end_padding.at[i]) >= window->kernel.at[i])
            return ls_misfit(at, "may have a padding only below the size of its kernel");
    if (ls_element_count(window->kernel, 1) > 1 << 24)
        return ls_misfit(at, "may have a kernel of at most 2^24 places");
    if (at.node->op == &ls_op_maxpool) outputs[1] = ls_notes(LS_NOTES, true);
    return 0;
}

static ls_dims part_of(ls_dims list, bool depth, int64_t fallback) {
    return depth ? LS_DIMS(list.at[0], fallback) : LS_DIMS(list.at[1], list.at[2]);
}

/* Pools images of these dims: along the height and width of a volume, or along its depth. */
static int pool_part(ls_site at, int x, ls_dims images, bool depth) {
    const ls_window_attributes *whole = ls_window_of(at);
    ls_window_attributes part = {part_of(whole->kernel, depth, 1), part_of(whole->stride, depth, 1),
                                 part_of(whole->padding, depth, 0),
                                 .end_padding = part_of(whole->end_padding, depth, 0)};
    if (ls_element_count(part.kernel, 1) * ls_element_count(part.stride, 1) == 1) return x;
    x = ls_reshape(at.graph, x, images);
    return ls_emit(at.graph, at.node->op, &part, &x, 1);
}

/* Of equal maxima the first still wins, as the plane is pooled before the depth. */
static int pool_volumes(ls_site at, ls_dims y) {
    ls_dims x = ls_in_dims(at, 0);
    int planes = pool_part(at, at.node->inputs[0],
                           LS_DIMS(x.at[0] * x.at[1], x.at[2], x.at[3], x.at[4]), false);
    return ls_reshape(
        at.graph,
        pool_part(at, planes, LS_DIMS(x.at[0], x.at[1], y.at[2] * y.at[3], y.at[4]), true), y);
}

/* Makes up, along each axis, for the places of a window that were padding. */
static int without_padding(ls_site at, ls_dims y) {
    ls_window_attributes window = *ls_window_of(at);
    window.skips_padding = false;
    int mean = LS_EMIT(at.graph, avgpool, &window, at.node->inputs[0]);
    for (int i = 0; i < window.kernel.rank; i++) {
        if (!window.padding.at[i] && !window.end_padding.at[i]) continue;
        ls_dims dims = ls_repeated(y.rank, 1);
        dims.at[1 + i] = y.at[1 + i];
        void *words;
        int factors = ls_add_constant(&words, at.graph, LS_REAL, dims);
        for (int64_t place = 0, size = window.kernel.at[i]; words && place < y.at[1 + i]; place++) {
            int64_t first = place * window.stride.at[i] - window.padding.at[i];
            int64_t inside = ls_min(first + size, window.input.at[1 + i]) - ls_max(first, 0);
            ((float *)words)[place] = (float)size / (float)inside;
        }
        mean = LS_EMIT(at.graph, mul, NULL, mean, factors);
    }
    return mean;
}

static int pool_expand(ls_site at, ls_dims y) {
    if (ls_window_of(at)->skips_padding) return without_padding(at, y);
    return ls_window_of(at)->kernel.rank == 3 ? pool_volumes(at, y) : 0;
}

static void describe_pool(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    ls_describe_window(desc, ls_window_of(at), ls_out_dims(at), ls_samples(at));
}

static int pool_grad_shape(ls_value *outputs, ls_site at) {
    outputs->dims = ls_window_of(at)->input;
    return 0;
}

static void describe_pool_grad(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    ls_describe_window(desc, ls_window_of(at), ls_in_dims(at, 0), ls_samples(at));
}

static const ls_op maxpool_grad = {
    "maxpool_grad",
    ARITY(2, 2, 1),
    .attribute_bytes = sizeof(ls_window_attributes),
    .shape = pool_grad_shape,
    .kernel = {LS_MAXPOOL_GRAD, describe_pool_grad, .inputs = {LS_DY, LS_INDEX},
               .outputs = {LS_DX}},
};

static const ls_op avgpool_grad = {
    "avgpool_grad",
    ARITY(1, 1, 1),
    .attribute_bytes = sizeof(ls_window_attributes),
    .shape = pool_grad_shape,
    .kernel = {LS_AVGPOOL_GRAD, describe_pool_grad, .inputs = {LS_DY}, .outputs = {LS_DX}},
};

static void pool_gradient(ls_tape *tape, ls_site at) {
    const ls_op *op = at.node->op == &ls_op_maxpool ? &maxpool_grad : &avgpool_grad;
    int inputs[] = {ls_dy(tape, at), at.node->output + 1};
    ls_contribute(tape, at, 0, ls_emit(at.graph, op, ls_window_of(at), inputs, op->most_inputs));
}

static const char *pool_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    bool averages = at.node->op == &ls_op_avgpool;
    ls_onnx_operator operation =
        ls_onnx_window(averages ? "AveragePool" : "MaxPool", ls_window_of(at));
    operation.inputs[0] = *x;
    if (averages)
        operation.attributes[LS_AFTER_WINDOW] =
            ls_onnx_int("count_include_pad", !ls_window_of(at)->skips_padding);
    return ls_onnx_apply(onnx, operation);
}

#define POOL_FIELDS \
    {WINDOW_FIELD("kernel", LIST, kernel), WITHIN(1, INT32_MAX), .required = true}, SLIDING_FIELDS
#define POOL_RULES                                                                       \
    .shape = pool_shape, .portable = true, .order = LS_CHANNELS_LAST, .onnx = pool_onnx, \
    .expand = pool_expand, .gradient = pool_gradient

const ls_op ls_op_maxpool = {
    "maxpool",
    ARITY(1, 1, 2),
    ATTRIBUTES(ls_window_attributes, POOL_FIELDS),
    POOL_RULES,
    .kernel = {LS_MAXPOOL, describe_pool, .inputs = {LS_X}, .outputs = {LS_Y, LS_INDEX},
               .optional = {0, 1}},
};

const ls_op ls_op_avgpool = {
    "avgpool",
    ARITY(1, 1, 1),
    ATTRIBUTES(ls_window_attributes, POOL_FIELDS,
               {WINDOW_FIELD("skips_padding", FLAG, skips_padding)}),
    POOL_RULES,
    .kernel = {LS_AVGPOOL, describe_pool, .inputs = {LS_X}, .outputs = {LS_Y}},
};

const ls_op *const ls_pooling_ops[] = {
    &ls_op_maxpool, &ls_op_avgpool, &maxpool_grad, &avgpool_grad, NULL,
};
