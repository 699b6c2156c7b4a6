/* moves.c: rearranges terms, at once if they are known. */
#include "import/importer.h"

ls_dims ls_with_size(ls_importer *self, ls_dims dims, int64_t size) {
    if (dims.rank == LS_MOST_DIMS)
        ls_decline(self, "has a tensor of over %d axes, which is the limit", LS_MOST_DIMS);
    else if (size > INT32_MAX || size < -INT32_MAX)
        ls_decline(self, "has an axis of over 2^31 places, which is the limit");
    else if (size < 0 && ls_is_batched(dims))
        ls_decline_mixing(self);
    else
        dims.at[dims.rank++] = size;
    return dims;
}

ls_dims ls_with_sizes(ls_importer *self, ls_dims dims, ls_dims from, int first, int end) {
    for (int axis = first; axis < end; axis++)
        dims = ls_with_size(self, dims, from.at[axis]);
    return dims;
}

ls_dims ls_replacing_axes(ls_importer *self, ls_dims dims, int first, int end, ls_dims middle) {
    ls_dims start = ls_with_sizes(self, (ls_dims){0}, dims, 0, first);
    return ls_with_sizes(self, ls_with_sizes(self, start, middle, 0, middle.rank), dims, end,
                         dims.rank);
}

ls_dims ls_without_axis(ls_importer *self, ls_dims dims, int axis) {
    return ls_replacing_axes(self, dims, axis, axis + 1, (ls_dims){0});
}

ls_dims ls_broadcast_dims(ls_importer *self, ls_dims one, ls_dims other) {
    int rank = (int)ls_max(one.rank, other.rank);
    ls_dims a = ls_with_rank(one, rank), b = ls_with_rank(other, rank), both = {0};
    for (int axis = 0; axis < rank; axis++) {
        if (a.at[axis] != b.at[axis] && a.at[axis] != 1 && b.at[axis] != 1)
            LS_DECLINE_SHAPES(self, "cannot broadcast %s with %s", ls_dims_text(one).text,
                              ls_dims_text(other).text);
        both = ls_with_size(self, both, a.at[axis] == 1 ? b.at[axis] : a.at[axis]);
    }
    return both;
}

static ls_term typed(ls_term made, ls_term x) {
    made.type = x.type;
    return made;
}

static ls_term with_dims(const ls_importer *self, ls_term x, ls_dims dims) {
    x.dims = dims;
    return ls_failed(self) ? (ls_term){0} : x;
}

/* A known term's numbers, read with a step for each axis of `dims`. */
static ls_term viewed(ls_importer *self, ls_term x, ls_dims dims, ls_dims steps) {
    if (x.uniform) return with_dims(self, x, dims);
    ls_term made;
    double *lanes[LS_LANES];
    int lane = ls_new_known(&made, lanes, self, x.type, dims, ls_follows_batch(&x));
    for (int64_t count = ls_count_of(made); lane--;)
        for (int64_t i = 0; i < count; i++) {
            int64_t from = 0;
            for (int64_t axis = dims.rank, rest = i; axis--; rest /= ls_size_for(dims.at[axis], 1))
                from += rest % ls_size_for(dims.at[axis], 1) * steps.at[axis];
            lanes[lane][i] = x.lanes[lane][from];
        }
    return ls_settled(made);
}

static ls_dims steps_of(ls_dims dims) {
    ls_dims steps = dims;
    for (int axis = 0; axis < dims.rank; axis++)
        steps.at[axis] = dims.at[axis] == 1 ? 0 : ls_extent_of(dims, axis + 1, dims.rank, 1);
    return steps;
}

ls_term ls_reshaped(ls_importer *self, ls_term x, ls_dims dims) {
    if (ls_failed(self) || ls_same_dims(x.dims, dims)) return with_dims(self, x, dims);
    int from = ls_batch_axis(x.dims), to = ls_batch_axis(dims);
    if (ls_count_of(x) != ls_element_count(dims, 1) || (from < 0) != (to < 0))
        return LS_DECLINE_SHAPES(self, "cannot make %s of %s", ls_dims_text(dims).text,
                                 ls_dims_text(x.dims).text);
    bool alike = x.kind == LS_KNOWN && x.uniform && !ls_follows_batch(&x);
    if (!alike && ls_extent_of(x.dims, 0, from, 1) != ls_extent_of(dims, 0, to, 1))
        return ls_decline_mixing(self);
    if (x.kind == LS_KNOWN || ls_is_random(x)) return with_dims(self, x, dims);
    int root = ls_root_of(self->graph, x.value = ls_value_of(self, x));
    bool undoes = ls_same_dims(self->graph->values[root].dims, dims);
    int value = undoes ? root : ls_recognize(self, ls_reshape(self->graph, root, dims));
    return typed(ls_term_of_value(self, value), x);
}

ls_term ls_transposed(ls_importer *self, ls_term x, ls_dims order) {
    if (order.rank != x.dims.rank)
        return ls_decline(self, "cannot put the axes of %s in the order %s",
                          ls_dims_text(x.dims).text, ls_dims_text(order).text);
    if (ls_same_dims(order, ls_plain_order(order.rank))) return x;
    if (x.kind != LS_KNOWN)
        return typed(LS_COMPUTE(self, "transpose", LS_OPTIONS({"order", .list = order}), x), x);
    return viewed(self, x, ls_permuted(x.dims, order), ls_permuted(steps_of(x.dims), order));
}

ls_term ls_with_last_two_swapped(ls_importer *self, ls_term x) {
    if (x.dims.rank < 2)
        return ls_decline(self, "needs a matrix, but gets %s", ls_dims_text(x.dims).text);
    return ls_transposed(self, x, ls_with_axis_last(ls_plain_order(x.dims.rank), x.dims.rank - 2));
}

ls_term ls_expanded(ls_importer *self, ls_term x, ls_dims dims) {
    dims = ls_broadcast_dims(self, x.dims, dims);
    if (ls_failed(self)) return (ls_term){0};
    if (ls_element_count(x.dims, 2) == ls_element_count(dims, 2)) return ls_reshaped(self, x, dims);
    if (!ls_element_count(dims, 1)) return ls_filled(self, x.type, dims, 0);
    if (x.kind == LS_KNOWN) return viewed(self, x, dims, steps_of(ls_with_rank(x.dims, dims.rank)));
    return typed(LS_COMPUTE(self, "expand", LS_OPTIONS({"shape", .list = dims}), x), x);
}

/* ---- Along one axis ---- */

/* Copies place `from` of the axis of `x` to place `to` of that of `lanes`, which have `dims`. */
static void copy_place(double *const *lanes, int lane_count, ls_dims dims, int axis, int64_t to,
                       const ls_term *x, int64_t from) {
    int64_t outer = ls_extent_of(dims, 0, axis, 1),
            inner = ls_extent_of(dims, axis + 1, dims.rank, 1);
    for (int lane = 0; lane < lane_count; lane++)
        for (int64_t o = 0; o < outer; o++)
            for (int64_t i = 0; i < inner; i++)
                lanes[lane][(o * dims.at[axis] + to) * inner + i] =
                    ls_number_at(x, lane, (o * x->dims.at[axis] + from) * inner + i);
}

static ls_term gathered(ls_importer *self, ls_term x, int axis, ls_list places) {
    int inputs[] = {ls_value_of(self, x), 0};
    void *words;
    inputs[1] = ls_add_constant(&words, self->graph, LS_INTEGER, LS_DIMS(places.count));
    for (int64_t i = 0; words && i < places.count; i++)
        ((int32_t *)words)[i] = (int32_t)places.at[i];
    return ls_term_of_value(
        self, ls_emit_op(self, "gather", LS_OPTIONS({"axis", .number = axis}), inputs, 2));
}

ls_term ls_taken(ls_importer *self, ls_term x, int axis, ls_list places) {
    if (ls_failed(self)) return (ls_term){0};
    if (x.dims.at[axis] < 0) return ls_decline_mixing(self);
    int64_t step = places.count > 1 ? places.at[1] - places.at[0] : 1;
    for (int64_t i = 0; i < places.count; i++) {
        if (places.at[i] < 0 || places.at[i] >= x.dims.at[axis])
            return ls_decline(self, "has the index %" PRId64 " on an axis of %" PRId64,
                              places.at[i], x.dims.at[axis]);
        if (i && places.at[i] != places.at[i - 1] + step) step = 0;
    }
    ls_dims dims = x.dims;
    dims.at[axis] = places.count;
    if (!ls_element_count(dims, 1)) return ls_filled(self, x.type, dims, 0);
    if (x.kind != LS_KNOWN)
        return step > 0 ? ls_sliced(self, x, axis, places.at[0], places.count, step)
                        : typed(gathered(self, x, axis, places), x);
    if (x.uniform) return with_dims(self, x, dims);
    ls_term made;
    double *lanes[LS_LANES];
    int lane_count = ls_new_known(&made, lanes, self, x.type, dims, ls_follows_batch(&x));
    for (int64_t i = 0; i < places.count; i++)
        copy_place(lanes, lane_count, dims, axis, i, &x, places.at[i]);
    return ls_settled(made);
}

ls_term ls_sliced(ls_importer *self, ls_term x, int axis, int64_t first, int64_t count,
                  int64_t step) {
    if (count == x.dims.at[axis] && step == 1) return x;
    if (x.kind != LS_KNOWN && x.dims.at[axis] > 0 && count > 0 && step > 0) {
        const ls_option *options =
            LS_OPTIONS({"axis", .number = axis}, {"start", .number = (double)first},
                       {"end", .number = (double)(first + (count - 1) * step + 1)},
                       {"step", .number = (double)(count > 1 ? step : 1)});
        return typed(LS_COMPUTE(self, "slice", options, x), x);
    }
    ls_list places = {0};
    if (LS_SCRATCH(places.at, ls_max(count, 0), self))
        for (; places.count < count; places.count++)
            places.at[places.count] = first + places.count * step;
    return ls_taken(self, x, axis, places);
}

static ls_term join_known(ls_importer *self, const ls_term *parts, int count, int axis,
                          ls_dims dims) {
    bool follows_batch = false;
    for (int k = 0; k < count; k++)
        follows_batch |= ls_follows_batch(&parts[k]);
    ls_term made;
    double *lanes[LS_LANES];
    int lane_count = ls_new_known(&made, lanes, self, parts->type, dims, follows_batch);
    for (int64_t k = 0, to = 0; lane_count && k < count; k++)
        for (int64_t from = 0; from < parts[k].dims.at[axis]; from++)
            copy_place(lanes, lane_count, dims, axis, to++, &parts[k], from);
    return ls_settled(made);
}

/* Makes the parts that are not empty alike in their other axes, and gives how many they are. */
static int align(ls_term *aligned, ls_dims *dims, ls_importer *self, const ls_term *parts,
                 int count, int axis) {
    int kept = 0;
    for (int k = 0; k < count; k++)
        if (ls_count_of(parts[k]) && (!kept++ || ls_is_batched(parts[k].dims)))
            *dims = parts[k].dims;
    ls_dims like = *dims;
    dims->at[axis] = kept = 0;
    for (int k = 0; k < count && !ls_failed(self); k++) {
        if (!ls_count_of(parts[k])) continue;
        if (parts[k].dims.at[axis] < 0) ls_decline_mixing(self);
        like.at[axis] = parts[k].dims.at[axis];
        ls_term part = ls_without_fixed_batch(self, parts[k], like);
        if (self->fixed_batch && part.dims.rank == like.rank) part = ls_expanded(self, part, like);
        if (!ls_same_dims(part.dims, like))
            LS_DECLINE_SHAPES(self, "cannot join %s and %s along axis %d", ls_dims_text(like).text,
                              ls_dims_text(part.dims).text, axis);
        dims->at[axis] += like.at[axis];
        aligned[kept++] = part;
    }
    return kept;
}

ls_term ls_joined(ls_importer *self, const ls_term *parts, int count, int axis) {
    ls_term *aligned;
    int *values;
    ls_dims dims = parts->dims;
    if (!LS_SCRATCH(aligned, count, self) || !LS_SCRATCH(values, count, self)) return (ls_term){0};
    int kept = align(aligned, &dims, self, parts, count, axis);
    if (dims.rank <= axis) ls_decline(self, "cannot join tensors that differ in their axes");
    if (ls_failed(self)) return (ls_term){0};
    if (kept <= 1) return kept ? *aligned : *parts;
    bool known = true;
    for (int k = 0; k < kept; k++)
        known &= aligned[k].kind == LS_KNOWN;
    if (known) return join_known(self, aligned, kept, axis, dims);
    for (int k = 0; k < kept; k++)
        values[k] = ls_value_of(self, aligned[k]);
    int value = ls_emit_op(self, "concat", LS_OPTIONS({"axis", .number = axis}), values, kept);
    return typed(ls_term_of_value(self, value), *aligned);
}

ls_term ls_padded(ls_importer *self, ls_term x, int axis, int64_t before, int64_t after,
                  double number) {
    if (!before && !after) return x;
    if (x.dims.at[axis] < 0) return ls_decline_mixing(self);
    if (ls_max(before, after) > INT32_MAX) return ls_decline(self, "pads by over 2^31 places");
    if (x.kind != LS_KNOWN && number == 0) {
        const ls_option *options =
            LS_OPTIONS({"axis", .number = axis}, {"before", .number = (double)before},
                       {"after", .number = (double)after});
        return typed(LS_COMPUTE(self, "pad", options, x), x);
    }
    ls_term edge = ls_filled(self, x.type, x.dims, number), parts[] = {edge, x, edge};
    parts[0].dims.at[axis] = before;
    parts[2].dims.at[axis] = after;
    return ls_joined(self, parts, LS_COUNT(parts), axis);
}
