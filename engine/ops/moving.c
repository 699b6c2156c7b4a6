/* moving.c: ops that only move values: views, and strided copies. */
#include "ops/rule.h"

static ls_dims dims_attribute(ls_site at) {
    return ((const ls_dims_attributes *)at.node->attributes)->dims;
}

/* Copies each index within `dims`. */
static void describe_copy(ls_kernel_desc *desc, ls_site at, ls_dims dims, ls_view from,
                          ls_view to) {
    desc->elementwise = (ls_elementwise){.inputs = {from}, .output = to, .formula.input_count = 1};
    ls_describe_views(&desc->elementwise, dims, ls_samples(at));
}

/* ---- Reshaping ---- */

int ls_reshape(ls_graph *graph, int x, ls_dims dims) {
    return LS_EMIT(graph, reshape, &(ls_dims_attributes){dims}, x);
}

/* Samples stay apart if as many values come before the batch axis as did. */
static int reshape_shape(ls_value *outputs, ls_site at) {
    ls_dims x = outputs->dims, y = outputs->dims = dims_attribute(at);
    if (ls_is_batched(x) != ls_is_batched(y) || ls_element_count(x, 1) != ls_element_count(y, 1))
        return ls_misfit(at, "cannot make %s of %s", ls_dims_text(y).text, ls_dims_text(x).text);
    if (ls_extent_of(x, 0, ls_batch_axis(x), 1) == ls_extent_of(y, 0, ls_batch_axis(y), 1))
        return 0;
    return ls_misfit(at, "would mix samples, in making %s of %s", ls_dims_text(y).text,
                     ls_dims_text(x).text);
}

static int reshape_expand(ls_site at, ls_dims y) {
    int x = at.node->inputs[0], root = ls_root_of(at.graph, x);
    if (ls_same_dims(ls_in_dims(at, 0), y)) return x;
    return root == x ? 0 : ls_reshape(at.graph, root, y);
}

static void reshape_gradient(ls_tape *tape, ls_site at) {
    ls_contribute(tape, at, 0, ls_reshape(at.graph, ls_dy(tape, at), ls_in_dims(at, 0)));
}

static const char *reshape_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    ls_dims y = ls_out_dims(at);
    if (ls_is_batched(y)) y.at[ls_batch_axis(y)] = -1;
    return LS_ONNX(onnx, "Reshape", *x, ls_onnx_list(onnx, y));
}

const ls_op ls_op_reshape = {
    "reshape",
    ARITY(1, 1, 1),
    ATTRIBUTES(ls_dims_attributes,
               {FIELD("shape", SHAPE, ls_dims_attributes, dims), .required = true}),
    .shape = reshape_shape,
    .portable = true,
    .order = LS_ONLY_MOVES,
    .onnx = reshape_onnx,
    .expand = reshape_expand,
    .gradient = reshape_gradient,
    .is_view = true,
};

static int flatten_shape(ls_value *outputs, ls_site at) {
    ls_dims x = outputs->dims;
    outputs->dims = LS_DIMS(x.at[0], ls_extent_of(x, 1, x.rank, 1));
    return ls_check_samples(at, 0, LS_MOST_DIMS - 2);
}

const ls_op ls_op_flatten = {
    "flatten",
    ARITY(1, 1, 1),
    .shape = flatten_shape,
    .portable = true,
    .order = LS_ONLY_MOVES,
    .onnx_operator = "Flatten",
    .gradient = reshape_gradient,
    .is_view = true,
};

/* ---- Transposing ---- */

int ls_transpose(ls_graph *graph, int x, ls_dims order) {
    return LS_EMIT(graph, transpose, &(ls_dims_attributes){order}, x);
}

static int transpose_shape(ls_value *outputs, ls_site at) {
    ls_dims x = outputs->dims, order = dims_attribute(at);
    int seen = 0;
    for (int i = 0; i < order.rank; i++)
        seen |= 1 << order.at[i];
    if (order.rank != x.rank || seen != (1 << x.rank) - 1)
        return ls_misfit(at, "needs an order with each axis of %s once, but gets %s",
                         ls_dims_text(x).text, ls_dims_text(order).text);
    outputs->dims = ls_permuted(x, order);
    return 0;
}

/* Two make one, and one that moves only axes of size 1 is a view. */
static int transpose_expand(ls_site at, ls_dims y) {
    ls_dims order = dims_attribute(at);
    const ls_node *before = ls_writer_of(at.graph, at.node->inputs[0]);
    if (before && before->op == &ls_op_transpose)
        return ls_transpose(at.graph, before->inputs[0],
                            ls_permuted(dims_attribute((ls_site){at.graph, before}), order));
    for (int64_t i = 0, last = -1; i < y.rank; i++) {
        if (y.at[i] == 1) continue;
        if (order.at[i] < last) return 0;
        last = order.at[i];
    }
    return ls_reshape(at.graph, at.node->inputs[0], y);
}

static void transpose_gradient(ls_tape *tape, ls_site at) {
    ls_contribute(tape, at, 0,
                  ls_transpose(at.graph, ls_dy(tape, at), ls_inverse_order(dims_attribute(at))));
}

static ls_view transposed_view(ls_site at) {
    ls_dims order = dims_attribute(at);
    ls_view x = ls_view_of(at.graph, ls_in_dims(at, 0)), from = x;
    for (int axis = 0; axis < order.rank; axis++)
        from.strides[axis] = x.strides[order.at[axis]];
    return from;
}

/* Activations that are matrices to turn over have a tuned kernel. */
static void describe_transpose(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    ls_dims y = ls_out_dims(at);
    describe_copy(desc, at, y, transposed_view(at), ls_view_of(at.graph, y));

    const ls_elementwise copy = desc->elementwise;
    if (!ls_is_batched(y) || copy.rank != 3 || copy.inputs->strides[1] != 1 ||
        copy.inputs->strides[2] != copy.sizes[1])
        return;
    desc->kind = LS_TRANSPOSE;
    desc->elementwise = (ls_elementwise){0};
    desc->x = desc->y = (ls_shape){copy.sizes[0], 1, copy.sizes[2], copy.sizes[1]};
}

static const char *transpose_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    return ls_onnx_transpose(onnx, *x, dims_attribute(at));
}

const ls_op ls_op_transpose = {
    "transpose",
    ARITY(1, 1, 1),
    ATTRIBUTES(ls_dims_attributes, {FIELD("order", LIST, ls_dims_attributes, dims),
                                    WITHIN(0, LS_MOST_DIMS - 1), .required = true}),
    .shape = transpose_shape,
    .portable = true,
    .order = LS_ONLY_MOVES,
    .onnx = transpose_onnx,
    .expand = transpose_expand,
    .gradient = transpose_gradient,
    .kernel = {LS_COPY, describe_transpose, .inputs = {LS_X}, .outputs = {LS_Y}},
};

/* ---- Slicing and padding, which are each other's gradients ---- */

/* Every `step`th place of the longer tensor, between `before` and `after` others, has a value of
 * the shorter one. */
typedef struct {
    int64_t axis, before, after, step;
    int64_t end; /* of a slice */
} part_of_axis;

static const ls_op slice, pad;

int ls_slice(ls_graph *graph, int x, int axis, ls_span places) {
    part_of_axis part = {axis, places.first, .step = 1, .end = places.end};
    return ls_emit(graph, &slice, &part, &x, 1);
}

static ls_view view_of_part(ls_site at, ls_dims whole, const part_of_axis *part) {
    ls_view view = ls_view_of(at.graph, whole);
    view.offset = part->before * view.strides[part->axis];
    view.strides[part->axis] = ls_times(view.strides[part->axis], part->step);
    return view;
}

static int slice_shape(ls_value *outputs, ls_site at) {
    part_of_axis *part = ls_own_attributes(at);
    LS_TRY(ls_check_axis(&part->axis, at, outputs->dims));
    int64_t *size = &outputs->dims.at[part->axis], whole = *size;
    if (part->before >= part->end || part->end > whole)
        return ls_misfit(at, "cannot take %" PRId64 " up to %" PRId64 " of an axis of %" PRId64,
                         part->before, part->end, whole);
    *size = ls_ceil_div(part->end - part->before, part->step);
    part->after = whole - part->before - (*size - 1) * part->step - 1;
    return 0;
}

static int pad_shape(ls_value *outputs, ls_site at) {
    part_of_axis *part = ls_own_attributes(at);
    LS_TRY(ls_check_axis(&part->axis, at, outputs->dims));
    int64_t *size = &outputs->dims.at[part->axis];
    part->end = part->before + ls_times(*size - 1, part->step) + 1;
    *size = part->end + part->after;
    return 0;
}

static void slice_or_pad_gradient(ls_tape *tape, ls_site at) {
    int dy = ls_dy(tape, at);
    ls_contribute(
        tape, at, 0,
        ls_emit(at.graph, at.node->op == &slice ? &pad : &slice, at.node->attributes, &dy, 1));
}

static void describe_slice(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    ls_dims y = ls_out_dims(at);
    describe_copy(desc, at, y, view_of_part(at, ls_in_dims(at, 0), at.node->attributes),
                  ls_view_of(at.graph, y));
}

static void describe_pad(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    ls_dims x = ls_in_dims(at, 0);
    describe_copy(desc, at, x, ls_view_of(at.graph, x),
                  view_of_part(at, ls_out_dims(at), at.node->attributes));
}

static const char *slice_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    const part_of_axis *part = at.node->attributes;
    return ls_onnx_slice(onnx, *x, part->axis, (ls_span){part->before, part->end}, part->step);
}

static const char *pad_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    const part_of_axis *part = at.node->attributes;
    int rank = ls_out_dims(at).rank;
    int64_t pads[2 * LS_MOST_DIMS] = {0};
    pads[part->axis] = part->before;
    pads[rank + part->axis] = part->after;
    return LS_ONNX(onnx, "Pad", *x, ls_onnx_integers(onnx, pads, LS_DIMS(2L * rank)));
}

#define PART_FIELD(name, member) FIELD(name, INTEGER, part_of_axis, member), .most = INT32_MAX
#define PART_AXIS \
    { FIELD("axis", AXIS, part_of_axis, axis), .required = true }

static const ls_op slice = {
    "slice",
    ARITY(1, 1, 1),
    ATTRIBUTES(part_of_axis, PART_AXIS, {PART_FIELD("start", before)},
               {PART_FIELD("end", end), .required = true},
               {PART_FIELD("step", step), .least = 1, .fallback = 1}),
    .shape = slice_shape,
    .portable = true,
    .order = LS_ANY_ORDER,
    .onnx = slice_onnx,
    .expand = ls_skip_if_same_dims,
    .gradient = slice_or_pad_gradient,
    .kernel = {LS_COPY, describe_slice, .inputs = {LS_X}, .outputs = {LS_Y}},
};

static const ls_op pad = {
    "pad",
    ARITY(1, 1, 1),
    ATTRIBUTES(part_of_axis, PART_AXIS, {PART_FIELD("before", before)},
               {PART_FIELD("after", after)},
               {PART_FIELD("step", step), .fallback = 1, .hidden = true}),
    .shape = pad_shape,
    .portable = true,
    .order = LS_ANY_ORDER,
    .onnx = pad_onnx,
    .expand = ls_skip_if_same_dims,
    .gradient = slice_or_pad_gradient,
    .kernel = {LS_COPY, describe_pad, .inputs = {LS_X}, .outputs = {LS_Y}, .starts_as_zeros = true},
};

bool ls_reading_of_move(ls_reading *reading, ls_site at) {
    if (at.node->op != &slice && at.node->op != &ls_op_transpose) return false;
    ls_dims x = ls_in_dims(at, 0), y = ls_out_dims(at);
    ls_view view =
        at.node->op == &slice ? view_of_part(at, x, at.node->attributes) : transposed_view(at);
    if (!ls_has_batch_outermost(x) || !ls_has_batch_outermost(y) || view.strides[y.rank - 1] > 1)
        return false;
    *reading = ls_reading_by(view);
    return true;
}

/* ---- Joining ---- */

static int64_t axis_of(ls_site at) {
    return ((const ls_axis_attributes *)at.node->attributes)->axis;
}

static int concat_shape(ls_value *outputs, ls_site at) {
    ls_dims *y = &outputs->dims;
    LS_TRY(ls_check_axis(&((ls_axis_attributes *)ls_own_attributes(at))->axis, at, *y));
    int64_t axis = axis_of(at);
    for (int k = 1; k < at.node->input_count; k++) {
        ls_dims x = ls_in_dims(at, k), like = x;
        like.at[axis] = y->at[axis];
        if (!ls_same_dims(like, *y) || x.at[axis] < 0)
            return ls_misfit(at,
                             "cannot join %s and %s along axis %" PRId64
                             "; the other axes must be equal, as expand can make them",
                             ls_dims_text(ls_in_dims(at, 0)).text, ls_dims_text(x).text, axis);
        y->at[axis] = ls_min(y->at[axis] + x.at[axis], LS_TOO_LARGE);
    }
    return 0;
}

static part_of_axis place_of_input(ls_site at, int k) {
    part_of_axis part = {.axis = axis_of(at), .step = 1};
    for (int earlier = 0; earlier < k; earlier++)
        part.before += ls_in(at, earlier)->dims.at[part.axis];
    part.end = part.before + ls_in(at, k)->dims.at[part.axis];
    return part;
}

static const ls_node *concat_along(const ls_node *node, int64_t axis) {
    bool joins = node && node->op == &ls_op_concat;
    return joins && ((const ls_axis_attributes *)node->attributes)->axis == axis ? node : NULL;
}

/* How many of the node's first inputs `other` holds, if it holds nothing else; or 0. Its own first
 * input may be a concat of some of them. */
static int inputs_in(const ls_node *other, ls_site at) {
    int64_t axis = axis_of(at), size = at.graph->values[other->output].dims.at[axis];
    int count = 0;
    while (size > 0 && count < at.node->input_count)
        size -= ls_in(at, count++)->dims.at[axis];
    for (int left = count; !size && other;) {
        for (int k = other->input_count - 1; k > 0; k--)
            if (left < 2 || other->inputs[k] != at.node->inputs[--left]) return 0;
        if (left == 1 && other->inputs[0] == at.node->inputs[0]) return count;
        other = concat_along(ls_writer_of(at.graph, other->inputs[0]), axis);
    }
    return 0;
}

int ls_earlier_concat(int *covered, ls_site at) {
    enum { FURTHEST = 256 }; /* nodes back */
    int own = at.graph->values[at.node->output].writer;
    for (int i = own - 1; at.node->input_count > 2 && i >= ls_max(own - FURTHEST, 0); i--) {
        const ls_node *other = concat_along(&at.graph->nodes[i], axis_of(at));
        if (other && (*covered = inputs_in(other, at))) return other->output;
    }
    return *covered = 0;
}

int ls_join_pads(ls_graph *graph, int one, int other) {
    const ls_node *pads[] = {ls_writer_of(graph, one), ls_writer_of(graph, other)};
    for (int k = 0; k < 2; k++)
        if (!pads[k] || pads[k]->op != &pad || graph->values[pads[k]->output].readers != 1)
            return 0;
    const part_of_axis *a = pads[0]->attributes, *b = pads[1]->attributes;
    if (a->axis != b->axis || a->step * b->step != 1 ||
        (a->end != b->before && b->end != a->before) ||
        !ls_same_dims(graph->values[one].dims, graph->values[other].dims))
        return 0;
    int pieces[LS_MOST_KERNEL_INPUTS], count = 0;
    for (int k = 0; k < 2; k++) {
        const int *piece = pads[k ^ (b->before < a->before)]->inputs;
        const ls_node *inner = concat_along(ls_writer_of(graph, *piece), a->axis);
        bool opens = inner && !graph->values[*piece].readers &&
                     count + inner->input_count < LS_COUNT(pieces);
        if (count == LS_COUNT(pieces)) return 0;
        for (int i = 0; i < (opens ? inner->input_count : 1); i++)
            pieces[count++] = opens ? inner->inputs[i] : *piece;
    }
    part_of_axis both = {a->axis, ls_min(a->before, b->before), ls_min(a->after, b->after),
                         .step = 1};
    int joined = ls_emit(graph, &ls_op_concat, &(ls_axis_attributes){both.axis}, pieces, count);
    return ls_emit(graph, &pad, &both, &joined, 1);
}

/* In a dense block, what the earlier concat holds gets its gradient through that, in one piece. */
static void concat_gradient(ls_tape *tape, ls_site at) {
    int covered, earlier = ls_earlier_concat(&covered, at), dy = ls_dy(tape, at);
    if (earlier && tape->awaited[earlier]) {
        ls_span places = {0, at.graph->values[earlier].dims.at[axis_of(at)]};
        ls_contribute_through(tape, at, covered, earlier,
                              ls_slice(at.graph, dy, (int)axis_of(at), places));
    } else {
        covered = 0;
    }
    for (int k = covered; k < at.node->input_count; k++) {
        part_of_axis part = place_of_input(at, k);
        ls_contribute(tape, at, k, ls_emit(at.graph, &slice, &part, &dy, 1));
    }
}

static void describe_concat(ls_kernel_desc *desc, ls_site at, int part) {
    ls_dims x = ls_in_dims(at, part);
    part_of_axis place = place_of_input(at, part);
    describe_copy(desc, at, x, ls_view_of(at.graph, x), view_of_part(at, ls_out_dims(at), &place));
}

static const char *concat_onnx(ls_onnx *onnx, ls_site at, const char *const *inputs) {
    return ls_onnx_apply(onnx,
                         (ls_onnx_operator){"Concat", .many = {inputs, at.node->input_count},
                                            .attributes = {ls_onnx_int("axis", axis_of(at))}});
}

const ls_op ls_op_concat = {
    "concat",
    ARITY(1, LS_ANY_NUMBER, 1),
    ATTRIBUTES(ls_axis_attributes,
               {FIELD("axis", AXIS, ls_axis_attributes, axis), .required = true}),
    .shape = concat_shape,
    .portable = true,
    .order = LS_ANY_ORDER,
    .onnx = concat_onnx,
    .expand = ls_skip_if_same_dims,
    .gradient = concat_gradient,
    .kernel = {LS_COPY, describe_concat, .inputs = {LS_X}, .outputs = {LS_Y},
               .launch_for_each_input = true},
    .cost = LS_NEXT_TO_NOTHING,
};

const ls_op *const ls_moving_ops[] = {
    &ls_op_reshape, &ls_op_flatten, &ls_op_transpose, &slice, &pad, &ls_op_concat, NULL,
};
