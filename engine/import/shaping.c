/* shaping.c: ONNX's operators that make shapes and constants, or give a tensor another shape. */
#include "import/operators.h"

int64_t ls_merged_size(ls_dims dims, int first, int end) {
    int batch = ls_batch_axis(dims);
    return ls_extent_of(dims, first, end, 1) * (batch >= first && batch < end ? -1 : 1);
}

/* ---- Shapes and constants ---- */

static int64_t clamped_place(int64_t place, int64_t length) {
    return ls_min(ls_max(place < 0 ? place + length : place, 0), length);
}

static ls_term shape(ls_importer *self, ls_operands of) {
    ls_dims dims = of.in[0].dims;
    int first = (int)clamped_place(ls_whole_attribute(self, "start", 0), dims.rank),
        end = (int)clamped_place(ls_whole_attribute(self, "end", dims.rank), dims.rank);
    return ls_sizes_as_term(self, ls_with_sizes(self, (ls_dims){0}, dims, first, end));
}

static ls_term size(ls_importer *self, ls_operands of) {
    ls_dims dims = of.in[0].dims;
    return ls_reshaped(self, ls_sizes_as_term(self, LS_DIMS(ls_merged_size(dims, 0, dims.rank))),
                       (ls_dims){0});
}

static ls_term tensor_attribute(ls_importer *self) {
    const ls_file_attribute *value = ls_attribute_called(self, "value");
    return value && value->tensor ? ls_term_of_tensor(self, value->tensor) : (ls_term){0};
}

static ls_term constant(ls_importer *self, ls_operands of) {
    (void)of;
    static const char *const names[] = {"value_float", "value_floats", "value_int", "value_ints"};
    ls_term x = tensor_attribute(self);
    for (int i = 0; i < LS_COUNT(names) && !x.kind; i++) {
        if (!ls_find_attribute(self->node, names[i])) continue;
        x = i % 2 ? ls_list_attribute(self, names[i])
                  : ls_scalar(self, ls_real_attribute(self, names[i], 0));
        x.type = i < 2 ? LS_REALS : LS_WHOLES;
    }
    return x.kind ? x : ls_decline(self, "holds no numbers");
}

static ls_term constant_of_shape(ls_importer *self, ls_operands of) {
    ls_term value = tensor_attribute(self);
    double number = ls_number_of(self, value, "its value", 0);
    return ls_filled(self, value.type, ls_sizes_of(self, of.in[0], NULL), number);
}

static ls_term range(ls_importer *self, ls_operands of) {
    double first = ls_number_of(self, of.in[0], "its start", 0),
           step = ls_number_of(self, of.in[2], "its step", 1), *lanes[LS_LANES];
    ls_term end = ls_known(self, of.in[1], "its end"), made;
    if (first == 0 && step == 1 && ls_follows_batch(&end) &&
        ls_same_dims(ls_sizes_of(self, end, NULL), LS_DIMS(LS_BATCH)))
        return (ls_term){LS_KNOWN,
                         LS_WHOLES,
                         LS_DIMS(LS_BATCH),
                         {&ls_lane_samples[0], &ls_lane_samples[1]},
                         .uniform = true};
    double count = fmax(ceil((ls_number_of(self, end, "its end", 0) - first) / step), 0);
    ls_dims dims = LS_DIMS((int64_t)fmin(count, INT32_MAX));
    if (!ls_new_known(&made, lanes, self, end.type, dims, false)) return made;
    for (int64_t i = 0; i < dims.at[0]; i++)
        lanes[0][i] = first + (double)i * step;
    return ls_settled(made);
}

ls_term ls_triangle(ls_importer *self, int64_t rows, int64_t columns, double diagonal) {
    ls_term mask;
    double *lanes[LS_LANES];
    if (rows < 0 || columns < 0) return ls_decline_mixing(self);
    if (!ls_new_known(&mask, lanes, self, LS_TRUTHS, LS_DIMS(rows, columns), false)) return mask;
    for (int64_t i = 0; i < rows * columns; i++) {
        int64_t beyond = i % columns - i / columns;
        lanes[0][i] = (double)beyond <= diagonal;
    }
    return ls_settled(mask);
}

static ls_term triangular_part(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0], zero = ls_filled(self, x.type, (ls_dims){0}, 0);
    ls_dims dims = ls_with_rank(x.dims, LS_MOST_DIMS);
    bool upper = ls_whole_attribute(self, "upper", 1);
    ls_term below = ls_triangle(self, dims.at[LS_MOST_DIMS - 2], ls_last_size(dims),
                                ls_number_of(self, of.in[1], "its diagonal", 0) - upper);
    return ls_where_true(self, below, upper ? zero : x, upper ? x : zero);
}

/* ---- Reshaping ---- */

/* The axis of `sizes` that a batch of a fixed size was written into: that which has as many values
 * before it as the batch has in `x`. */
static int find_fixed_batch(const ls_importer *self, ls_dims x, ls_dims sizes) {
    int64_t before = ls_extent_of(x, 0, ls_batch_axis(x), 1);
    for (int axis = 0; axis < sizes.rank; axis++)
        if (ls_extent_of(sizes, 0, axis, 1) == before && sizes.at[axis] % self->fixed_batch == 0)
            return axis;
    return -1;
}

/* nn.MultiheadAttention makes one axis of its tokens and the batch behind them, for one product. */
static bool interleaves(const ls_importer *self, ls_dims x, ls_dims sizes) {
    int batch = ls_batch_axis(x);
    int64_t rows = ls_element_count(x, 1) / ls_max(ls_last_size(sizes), 1);
    return sizes.rank == 2 && batch == 1 && x.at[0] > 1 && rows == x.at[0] && sizes.at[1] > 0 &&
           (sizes.at[0] == -rows || sizes.at[0] == rows * self->fixed_batch);
}

static ls_dims with_inferred_size(ls_importer *self, ls_dims x, ls_dims sizes, int inferred) {
    bool takes_batch = ls_is_batched(x) && !ls_is_batched(sizes);
    int64_t all = ls_element_count(x, takes_batch ? ls_max(self->fixed_batch, 1) : 1),
            others = ls_element_count(sizes, 1);
    if (others && all % others == 0)
        sizes.at[inferred] = all / others * (takes_batch && !self->fixed_batch ? -1 : 1);
    else if (takes_batch && !self->fixed_batch)
        ls_decline_mixing(self);
    return sizes;
}

static ls_term reshape(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    int inferred;
    ls_dims sizes = ls_sizes_of(self, of.in[1], &inferred), given = {0};
    bool keeps_zeros = ls_whole_attribute(self, "allowzero", 0);
    for (int axis = 0; axis < sizes.rank; axis++) {
        bool copied = !sizes.at[axis] && !keeps_zeros && axis < x.dims.rank;
        given = ls_with_size(self, given, copied ? x.dims.at[axis] : sizes.at[axis]);
    }
    if (ls_failed(self)) return (ls_term){0};
    sizes = inferred < 0 ? given : with_inferred_size(self, x.dims, given, inferred);
    if (x.interleaved) x = ls_term_of_value(self, x.value);
    if (x.kind == LS_COMPUTED && interleaves(self, x.dims, sizes)) {
        x = ls_reshaped(self, x, LS_DIMS(x.dims.at[0], LS_BATCH, sizes.at[1]));
        x.dims = LS_DIMS(-x.dims.at[0], sizes.at[1]);
        x.interleaved = true;
        return x;
    }
    if (!ls_is_batched(x.dims) || ls_is_batched(sizes)) return ls_reshaped(self, x, sizes);
    if (!self->fixed_batch)
        return ls_decline(self,
                          "makes %s of %s, whatever the batch's size; in the model, take that size "
                          "from x.shape[0], or write -1 for it",
                          ls_dims_text(sizes).text, ls_dims_text(x.dims).text);
    int batch = find_fixed_batch(self, x.dims, sizes);
    if (batch >= 0)
        sizes.at[batch] /= -self->fixed_batch;
    else if (ls_element_count(sizes, 1) == ls_element_count(x.dims, self->fixed_batch))
        return ls_decline_mixing(self);
    return ls_reshaped(self, x, sizes);
}

static ls_term flatten(ls_importer *self, ls_operands of) {
    ls_dims x = of.in[0].dims;
    int64_t given = ls_whole_attribute(self, "axis", 1);
    int axis = given == x.rank ? x.rank : ls_axis_of(self, given, x.rank);
    ls_dims rows = ls_with_size(self, (ls_dims){0}, ls_merged_size(x, 0, axis));
    return ls_reshaped(self, of.in[0], ls_with_size(self, rows, ls_merged_size(x, axis, x.rank)));
}

static ls_term squeeze(ls_importer *self, ls_operands of) {
    ls_dims x = of.in[0].dims, axes = ls_axes_of(self, of.in[1], x.rank), y = {0};
    for (int axis = 0; axis < x.rank; axis++) {
        if (ls_lists(axes, axis) && x.at[axis] < 0) return ls_decline_mixing(self);
        if (of.in[1].kind ? !ls_lists(axes, axis) : x.at[axis] != 1) y.at[y.rank++] = x.at[axis];
    }
    return ls_reshaped(self, of.in[0], y);
}

static ls_term unsqueeze(ls_importer *self, ls_operands of) {
    ls_dims x = of.in[0].dims, y = {0};
    int rank = x.rank + (int)ls_min(ls_count_of(of.in[1]), LS_MOST_DIMS + 1);
    ls_dims axes = ls_axes_of(self, of.in[1], rank);
    for (int axis = 0, from = 0; axis < rank && !ls_failed(self); axis++)
        y = ls_with_size(self, y, ls_lists(axes, axis) ? 1 : x.at[from++]);
    return ls_reshaped(self, of.in[0], y);
}

/* ---- Rearranging ---- */

static ls_term transpose(ls_importer *self, ls_operands of) {
    int rank = of.in[0].dims.rank;
    ls_term given = ls_list_attribute(self, "perm");
    ls_dims order = ls_axes_of(self, given, rank);
    for (; !given.kind && order.rank < rank; order.rank++)
        order.at[order.rank] = rank - 1 - order.rank;
    return ls_transposed(self, of.in[0], order);
}

static ls_term expand(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    ls_dims sizes = ls_sizes_of(self, of.in[1], NULL);
    int batch = ls_batch_axis(x.dims), axis = batch + sizes.rank - x.dims.rank;
    if (self->fixed_batch && batch >= 0 && axis >= 0 &&
        sizes.at[axis] == ls_size_for(x.dims.at[batch], self->fixed_batch))
        sizes.at[axis] = 1;
    return ls_expanded(self, ls_without_fixed_batch(self, x, sizes), sizes);
}

static ls_term concat(ls_importer *self, ls_operands of) {
    int rank = 0;
    for (int k = 0; k < of.count; k++)
        rank = (int)ls_max(rank, of.in[k].dims.rank);
    return ls_joined(self, of.in, of.count,
                     ls_axis_of(self, ls_whole_attribute(self, "axis", 0), rank));
}

static ls_term tile(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    ls_dims repeats = ls_sizes_of(self, of.in[1], NULL), ones = x.dims;
    if (repeats.rank != x.dims.rank) return ls_decline(self, "needs a count for each axis");
    for (int axis = 0; axis < repeats.rank; axis++) {
        int64_t length = x.dims.at[axis], count = ls_times(length, repeats.at[axis]);
        ls_list places = {0};
        if (length == 1) ones.at[axis] = repeats.at[axis];
        if (length == 1 || repeats.at[axis] == 1) continue;
        if (length < 0 || repeats.at[axis] < 0) return ls_decline_mixing(self);
        if (!LS_SCRATCH(places.at, count, self)) break;
        for (; places.count < count; places.count++)
            places.at[places.count] = places.count % length;
        x = ls_taken(self, x, axis, places);
        ones.at[axis] = count;
    }
    return ls_expanded(self, x, ones);
}

/* Sets the block's side, or refuses. */
static bool read_block(int64_t *block, ls_importer *self, ls_dims x) {
    *block = ls_whole_attribute(self, "blocksize", 0);
    if (x.rank != 4 || ls_batch_axis(x) > 0 || *block < 1 || *block > 1 << 15)
        ls_decline(self, "cannot make blocks of %" PRId64 " in %s", *block, ls_dims_text(x).text);
    return !ls_failed(self);
}

static ls_term depth_to_space(ls_importer *self, ls_operands of) {
    const int64_t *x = of.in[0].dims.at;
    int64_t b;
    bool channels_first = LS_CHOICE(self, "mode", "DCR", "CRD");
    if (!read_block(&b, self, of.in[0].dims)) return (ls_term){0};
    int64_t c = x[1] / (b * b);
    ls_term y = ls_reshaped(self, of.in[0],
                            channels_first ? LS_DIMS(x[0], c, b, b, x[2], x[3])
                                           : LS_DIMS(x[0], b, b, c, x[2], x[3]));
    y = ls_transposed(self, y,
                      channels_first ? LS_DIMS(0, 1, 4, 2, 5, 3) : LS_DIMS(0, 3, 4, 1, 5, 2));
    return ls_reshaped(self, y, LS_DIMS(x[0], c, x[2] * b, x[3] * b));
}

static ls_term space_to_depth(ls_importer *self, ls_operands of) {
    const int64_t *x = of.in[0].dims.at;
    int64_t b;
    bool channels_first = LS_CHOICE(self, "mode", "DCR", "CRD");
    if (!read_block(&b, self, of.in[0].dims)) return (ls_term){0};
    ls_term y = ls_reshaped(self, of.in[0], LS_DIMS(x[0], x[1], x[2] / b, b, x[3] / b, b));
    y = ls_transposed(self, y,
                      channels_first ? LS_DIMS(0, 1, 3, 5, 2, 4) : LS_DIMS(0, 3, 5, 1, 2, 4));
    return ls_reshaped(self, y, LS_DIMS(x[0], x[1] * b * b, x[2] / b, x[3] / b));
}

const ls_operator ls_shaping_operators[] = {
    {LS_OPERATOR("Concat", concat, 1, LS_ANY_NUMBER)},
    {LS_OPERATOR("Constant", constant, 0, 0), .only_known = true},
    {LS_OPERATOR("ConstantOfShape", constant_of_shape, 1, 1), .only_known = true},
    {LS_OPERATOR("DepthToSpace", depth_to_space, 1, 1)},
    {LS_OPERATOR("Expand", expand, 2, 2)},
    {LS_OPERATOR("Flatten", flatten, 1, 1)},
    {LS_OPERATOR("Range", range, 3, 3), .only_known = true},
    {LS_OPERATOR("Reshape", reshape, 2, 2)},
    {LS_OPERATOR("Shape", shape, 1, 1), .only_shape = true},
    {LS_OPERATOR("Size", size, 1, 1), .only_shape = true},
    {LS_OPERATOR("SpaceToDepth", space_to_depth, 1, 1)},
    {LS_OPERATOR("Squeeze", squeeze, 1, 2)},
    {LS_OPERATOR("Tile", tile, 2, 2)},
    {LS_OPERATOR("Transpose", transpose, 1, 1)},
    {LS_OPERATOR("Trilu", triangular_part, 1, 2)},
    {LS_OPERATOR("Unsqueeze", unsqueeze, 2, 2)},
    {0},
};
