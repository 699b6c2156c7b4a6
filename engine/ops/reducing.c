/* reducing.c: sums, means and maxima over some axes. */
#include "kernels/formula.h"
#include "ops/rule.h"

enum { SUM, MEAN, MAXIMUM };
enum { MOST_POOLED = 256 }; /* pixels, which one thread of a GPU's pool adds in turn */

static const ls_reduce_attributes *attributes_of(ls_site at) {
    return at.node->attributes;
}

static int reduce_shape(ls_value *outputs, ls_site at) {
    ls_reduce_attributes *own = ls_own_attributes(at);
    ls_dims x = outputs->dims, *y = &outputs->dims;
    int reduced = 0;
    for (int64_t *axis = own->axes.at; axis < own->axes.at + own->axes.rank; axis++) {
        /* Only the gradient of a parameter may add samples up. */
        if (!at.graph->mode) LS_TRY(ls_check_axis(axis, at, x));
        if (reduced >> *axis & 1) return ls_misfit(at, "has axis %" PRId64 " twice", *axis);
        reduced |= 1 << *axis;
    }
    if (!reduced) return ls_misfit(at, "needs an axis");
    y->rank = 0;
    for (int axis = 0; axis < x.rank; axis++)
        if (!(reduced >> axis & 1) || own->keep || at.graph->laid_out)
            y->at[y->rank++] = reduced >> axis & 1 ? 1 : x.at[axis];
    return 0;
}

/* The run of reduced axes around `axis`, which may have axes of size 1 among them. */
static ls_span run_around(ls_dims x, ls_dims y, int axis) {
    ls_span run = {axis, axis + 1};
    while (run.first > 0 && y.at[run.first - 1] == 1)
        run.first--;
    while (run.end < x.rank && y.at[run.end] == 1)
        run.end++;
    return run;
}

/* That with the batch, after which sums are in fp32, or else the innermost. Empty if none is. */
static ls_span first_run(ls_dims x, ls_dims y) {
    if (ls_is_batched(x) && !ls_is_batched(y)) return run_around(x, y, ls_batch_axis(x));
    for (int axis = x.rank - 1; axis >= 0; axis--)
        if (x.at[axis] != y.at[axis]) return run_around(x, y, axis);
    return (ls_span){0};
}

static int as_global_pool(ls_site at, ls_dims y) {
    ls_dims x = ls_in_dims(at, 0);
    if (at.node->op->variant != MEAN || (x.rank != 3 && x.rank != 4) || ls_batch_axis(x) != 0 ||
        ls_last_size(y) != ls_last_size(x) || ls_extent_of(y, 1, y.rank - 1, 1) > 1 ||
        ls_extent_of(x, 1, x.rank - 1, 1) > MOST_POOLED)
        return 0;
    ls_window_attributes window = {.kernel = {x.rank - 2, {x.at[1], x.at[2]}}};
    return LS_EMIT(at.graph, avgpool, &window, at.node->inputs[0]);
}

/* The kernel takes one run of axes. */
static int reduce_expand(ls_site at, ls_dims y) {
    ls_dims x = ls_in_dims(at, 0);
    ls_span run = first_run(x, y);
    if (run.first == run.end) return at.node->inputs[0];
    ls_reduce_attributes first = {0}, rest = {0};
    for (int axis = 0; axis < x.rank; axis++) {
        ls_dims *axes = axis >= run.first && axis < run.end ? &first.axes : &rest.axes;
        if (x.at[axis] != y.at[axis]) axes->at[axes->rank++] = axis;
    }
    if (!rest.axes.rank) return as_global_pool(at, y);
    int partial = ls_emit(at.graph, at.node->op, &first, at.node->inputs, 1);
    return ls_emit(at.graph, at.node->op, &rest, &partial, 1);
}

static float share_of_each(ls_site at) {
    return (float)((double)ls_element_count(ls_out_dims(at), 1) /
                   (double)ls_element_count(ls_in_dims(at, 0), 1));
}

static void describe_reduce(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    ls_dims x = ls_in_dims(at, 0);
    ls_span run = first_run(x, ls_out_dims(at));
    desc->along = ls_along_axes(at, x, (int)run.first, (int)run.end);
    desc->along.results = 1;
    desc->along.takes_max = at.node->op->variant == MAXIMUM;
    desc->along.scale = at.node->op->variant == MEAN ? share_of_each(at) : 1;
}

int ls_sum_down_to(ls_graph *graph, int x, ls_dims dims) {
    ls_dims whole = graph->values[x].dims,
            kept = ls_with_rank(dims, (int)ls_max(whole.rank, dims.rank));
    ls_reduce_attributes over = {0};
    for (int axis = 0; axis < whole.rank; axis++)
        if (whole.at[axis] != kept.at[axis]) over.axes.at[over.axes.rank++] = axis;
    return ls_reshape(graph, over.axes.rank ? ls_emit(graph, &ls_op_sum, &over, &x, 1) : x, dims);
}

static void sum_gradient(ls_tape *tape, ls_site at) {
    ls_contribute(tape, at, 0, ls_broadcast(at.graph, ls_dy(tape, at), ls_in_dims(at, 0)));
}

static void mean_gradient(ls_tape *tape, ls_site at) {
    ls_contribute(tape, at, 0,
                  ls_emit_function(at.graph, LS_FN_SCALE, share_of_each(at), ls_in_dims(at, 0),
                                   ls_dy(tape, at), 0));
}

/* Equal maxima share it, as in PyTorch. */
static void amax_gradient(ls_tape *tape, ls_site at) {
    ls_graph *graph = at.graph;
    ls_dims x = ls_in_dims(at, 0), y = ls_out_dims(at);
    int won = ls_emit_function(graph, LS_FN_EQUAL, 0, x, at.node->inputs[0], at.node->output);
    int each =
        ls_emit_function(graph, LS_FN_DIV, 0, y, ls_dy(tape, at), ls_sum_down_to(graph, won, y));
    ls_contribute(tape, at, 0, LS_EMIT(graph, mul, NULL, won, each));
}

static const char *reduce_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    static const char *const types[] = {"ReduceSum", "ReduceMean", "ReduceMax"};
    return ls_onnx_reduce(onnx, types[at.node->op->variant], *x, attributes_of(at)->axes,
                          attributes_of(at)->keep);
}

// clang-format off
#define REDUCTION(name, kind)                                                           \
    {#name, ARITY(1, 2, 1), .hidden_inputs = 1,                                         \
     ATTRIBUTES(ls_reduce_attributes,                                                   \
                {FIELD("axes", AXES, ls_reduce_attributes, axes), .required = true},    \
                {FIELD("keep", FLAG, ls_reduce_attributes, keep)}),                     \
     .variant = (kind), .shape = reduce_shape, .portable = true, .order = LS_ANY_ORDER, \
     .onnx = reduce_onnx, .expand = reduce_expand, .gradient = name##_gradient,         \
     .kernel = {LS_REDUCE, describe_reduce, .inputs = {LS_X, LS_X2}, .outputs = {LS_Y}}}
// clang-format on

const ls_op ls_op_sum = REDUCTION(sum, SUM);
const ls_op ls_op_mean = REDUCTION(mean, MEAN);
static const ls_op amax = REDUCTION(amax, MAXIMUM);

const ls_op *const ls_reducing_ops[] = {
    &ls_op_sum,
    &ls_op_mean,
    &amax,
    NULL,
};
