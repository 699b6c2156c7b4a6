/* fixed_batch.c: finds the batch in a tensor that was repeated for a batch of a fixed size. */
#include "import/importer.h"

static bool repeats_along(const ls_term *x, int axis, int64_t period) {
    int64_t inner = ls_extent_of(x->dims, axis + 1, x->dims.rank, 1),
            all = x->dims.at[axis] * inner;
    for (int64_t i = 0, count = x->uniform ? 0 : ls_count_of(*x); i < count; i++)
        if (x->lanes[0][i] != x->lanes[0][i - i % all + i % (period * inner)]) return false;
    return !ls_follows_batch(x);
}

/* The axis of a node's input that `axis` of its output comes from, place for place; or -1. */
static int axis_before(const ls_graph *graph, const ls_node *node, int k, int axis) {
    ls_dims x = graph->values[node->inputs[k]].dims, y = graph->values[node->output].dims;
    ls_formula unused;
    if (ls_formula_of(&unused, node)) return axis + x.rank - y.rank;
    if (node->op == &ls_op_transpose)
        return (int)((const ls_dims_attributes *)node->attributes)->dims.at[axis];
    const ls_attribute *first = node->op->attributes;
    if (first && first->type == LS_AXIS_ATTRIBUTE && node->op != &ls_op_concat)
        return *(const int64_t *)((const char *)node->attributes + first->offset) == axis ? -1
                                                                                          : axis;
    if (node->op == &ls_op_reshape) return ls_axis_before_reshaping(x, y, axis);
    return axis < y.rank - 1 && node->op == &ls_op_linear ? axis : -1;
}

/* Whether all places of the axis hold the same, as far as a few steps back can show. */
static bool was_repeated(const ls_graph *graph, int value, int axis, int *steps_left) {
    const ls_node *node = ls_writer_of(graph, value);
    ls_formula unused;
    if (graph->values[value].dims.at[axis] == 1) return true;
    if (!node && graph->values[value].region == LS_IN_CONSTANTS) {
        ls_dims dims = graph->values[value].dims;
        const int32_t *words = graph->held->constants + graph->values[value].offset / 4;
        size_t each = (size_t)ls_extent_of(dims, 1, dims.rank, 1);
        return !axis &&
               !memcmp(words, words + each, ((size_t)dims.at[0] - 1) * each * sizeof *words);
    }
    if (!node || --*steps_left < 0) return false;
    bool broadcasts = ls_formula_of(&unused, node);
    for (int k = 0; k < (broadcasts ? node->input_count : 1); k++) {
        int before = axis_before(graph, node, k, axis);
        if (before < 0 ? !broadcasts : !was_repeated(graph, node->inputs[k], before, steps_left))
            return false;
    }
    return true;
}

ls_term ls_without_fixed_batch(ls_importer *self, ls_term x, ls_dims dims) {
    int batch = ls_batch_axis(dims), axis = batch + x.dims.rank - dims.rank;
    if (!self->fixed_batch || batch < 0 || axis < 0 || ls_is_batched(x.dims) || !ls_count_of(x) ||
        x.dims.at[axis] == 1 || x.dims.at[axis] != ls_size_for(dims.at[batch], self->fixed_batch))
        return x;
    ls_dims each = x.dims;
    each.at[axis] = dims.at[batch];
    if (x.kind == LS_KNOWN && ls_afford(self, x.uniform ? 1 : ls_count_of(x), 1) &&
        repeats_along(&x, axis, -dims.at[batch])) {
        x = ls_sliced(self, x, axis, 0, -dims.at[batch], 1);
        if (x.kind) x.dims = each;
        return x;
    }
    int steps_left = 32;
    if (x.kind != LS_COMPUTED || ls_failed(self) ||
        !was_repeated(self->graph, x.value, axis, &steps_left))
        return x;
    const ls_node *writer = ls_writer_of(self->graph, x.value);
    if (writer && !strcmp(writer->op->name, "expand"))
        x = ls_term_of_value(self, writer->inputs[0]);
    x = ls_reshaped(self, x, ls_with_rank(x.dims, each.rank));
    return ls_expanded(self, ls_sliced(self, x, axis, 0, 1, 1), each);
}
