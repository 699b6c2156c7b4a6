/* product.c: matrix products. */
#include "ops/rule.h"

typedef struct {
    int64_t turns[2]; /* each factor lies there transposed */
} turning;

static const ls_op matmul;

static ls_dims with_last_two_swapped(ls_dims list) {
    return ls_permuted(list, ls_with_axis_last(ls_plain_order(list.rank), list.rank - 2));
}

static ls_dims swapping_order(int rank) {
    return with_last_two_swapped(ls_plain_order(rank));
}

/* As the product reads it. */
static ls_dims factor_dims(ls_site at, int k) {
    ls_dims dims = ls_in_dims(at, k);
    return ((const turning *)at.node->attributes)->turns[k] ? with_last_two_swapped(dims) : dims;
}

static int emit_matmul(ls_graph *graph, int left, bool turns_left, int right, bool turns_right) {
    return ls_emit(graph, &matmul, &(turning){{turns_left, turns_right}}, (int[]){left, right}, 2);
}

/* The axes before the last two are broadcast. */
static int matmul_shape(ls_value *outputs, ls_site at) {
    ls_dims a = ls_in_dims(at, 0), b = ls_in_dims(at, 1);
    int rank = (int)ls_max(a.rank, b.rank), batch_axes = 0;
    bool fits = a.rank >= 2 && b.rank >= 2;
    if (fits) {
        ls_dims left = ls_with_rank(factor_dims(at, 0), rank),
                right = ls_with_rank(factor_dims(at, 1), rank);
        ls_dims *y = &outputs->dims;
        fits = left.at[rank - 1] == right.at[rank - 2] && left.at[rank - 1] > 0;
        *y = left;
        y->at[rank - 1] = right.at[rank - 1];
        for (int axis = 0; axis < rank; axis++) {
            if (axis < rank - 2 && y->at[axis] == 1) y->at[axis] = right.at[axis];
            fits &= axis >= rank - 2 || right.at[axis] == 1 || right.at[axis] == y->at[axis];
            batch_axes += y->at[axis] < 0;
        }
    }
    if (fits && batch_axes <= 1) return 0;
    return ls_misfit(at,
                     "cannot multiply %s by %s: the inner sizes must be equal, the leading ones "
                     "must broadcast, and samples must stay apart",
                     ls_dims_text(a).text, ls_dims_text(b).text);
}

/* A batched factor times a plain matrix is a linear layer, whose kernels are tuned. */
static int as_linear(ls_site at, int k, ls_dims y) {
    const turning *own = at.node->attributes;
    ls_graph *graph = at.graph;
    ls_dims matrix = ls_in_dims(at, !k);
    int x = at.node->inputs[k];
    if (own->turns[k] != k) x = ls_transpose(graph, x, swapping_order(ls_in_dims(at, k).rank));
    int weight = ls_reshape(graph, at.node->inputs[!k],
                            LS_DIMS(matrix.at[matrix.rank - 2], matrix.at[matrix.rank - 1]));
    if (own->turns[!k] == k) weight = ls_transpose(graph, weight, swapping_order(2));
    int product = ls_reshape(graph, LS_EMIT(graph, linear, NULL, x, weight),
                             k ? with_last_two_swapped(y) : y);
    return k ? ls_transpose(graph, product, swapping_order(y.rank)) : product;
}

/* The kernel takes factors of one type, with the same leading axes, and reads either turned over.
 */
static int matmul_expand(ls_site at, ls_dims y) {
    turning turned = *(const turning *)at.node->attributes;
    int inputs[2];
    for (int k = 0; k < 2; k++) {
        ls_dims other = ls_in_dims(at, !k);
        if (ls_is_batched(ls_in_dims(at, k)) && !ls_is_batched(other) &&
            ls_extent_of(other, 0, other.rank - 2, 1) == 1)
            return as_linear(at, k, y);
    }
    for (int k = 0; k < 2; k++) {
        const ls_node *before = ls_writer_of(at.graph, inputs[k] = at.node->inputs[k]);
        if (before && before->op == &ls_op_transpose &&
            ls_same_dims(((const ls_dims_attributes *)before->attributes)->dims,
                         swapping_order(ls_in_dims(at, k).rank))) {
            inputs[k] = before->inputs[0];
            turned.turns[k] ^= 1;
        }
        ls_dims own = ls_with_rank(at.graph->values[inputs[k]].dims, y.rank), wanted = y;
        wanted.at[y.rank - 2] = own.at[y.rank - 2];
        wanted.at[y.rank - 1] = own.at[y.rank - 1];
        if (ls_is_batched(y) && !ls_is_batched(wanted)) {
            at.graph->status = ls_misfit(at, "needs the batch before the last two axes, where the "
                                             "other factor is several matrices");
            return 0;
        }
        inputs[k] = ls_broadcast(at.graph, ls_reshape(at.graph, inputs[k], own), wanted);
    }
    bool changed = inputs[0] != at.node->inputs[0] || inputs[1] != at.node->inputs[1];
    return changed ? ls_emit(at.graph, &matmul, &turned, inputs, 2) : 0;
}

static void matmul_gradient(ls_tape *tape, ls_site at) {
    const int64_t *turns = ((const turning *)at.node->attributes)->turns;
    int a = at.node->inputs[0], b = at.node->inputs[1], dy = ls_dy(tape, at);
    ls_graph *graph = at.graph;
    ls_contribute(tape, at, 1,
                  turns[1] ? emit_matmul(graph, dy, true, a, turns[0])
                           : emit_matmul(graph, a, !turns[0], dy, false));
    ls_contribute(tape, at, 0,
                  turns[0] ? emit_matmul(graph, b, turns[1], dy, true)
                           : emit_matmul(graph, dy, false, b, !turns[1]));
}

static void describe_matmul(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    const int64_t *turns = ((const turning *)at.node->attributes)->turns;
    ls_dims y = ls_out_dims(at);
    desc->matmul = (ls_matmul){ls_extent_of(y, 0, y.rank - 2, ls_samples(at)),
                               y.at[y.rank - 2],
                               y.at[y.rank - 1],
                               ls_last_size(factor_dims(at, 0)),
                               (int16_t)turns[0],
                               (int16_t)turns[1],
                               ls_dtype_of(at.graph, y)};
}

static const ls_op matmul = {
    "matmul",
    ARITY(2, 2, 1),
    ATTRIBUTES(turning, {FIELD("turns_first", FLAG, turning, turns[0]), .hidden = true},
               {FIELD("turns_second", FLAG, turning, turns[1]), .hidden = true}),
    .shape = matmul_shape,
    .portable = true,
    .order = LS_PLAIN_ORDER,
    .onnx_operator = "MatMul",
    .expand = matmul_expand,
    .gradient = matmul_gradient,
    .kernel = {LS_MATMUL, describe_matmul, .inputs = {LS_X, LS_X2}, .outputs = {LS_Y}},
    .cost = LS_MANY_PRODUCTS,
};

/* ---- Along the last axis, with a weight of [out, in] ---- */

static int linear_shape(ls_value *outputs, ls_site at) {
    ls_dims *y = &outputs->dims;
    int64_t last = -1, out = ls_max(ls_in_dims(at, 1).at[0], 1);
    LS_TRY(ls_check_axis(&last, at, *y));
    LS_TRY(ls_check_dims(at, 1, "a weight", LS_DIMS(out, y->at[last])));
    y->at[last] = out;
    return ls_check_dims(at, 2, "a bias", LS_DIMS(out));
}

static int linear_expand(ls_site at, ls_dims y) {
    ls_graph *graph = at.graph;
    const ls_node *node = at.node;
    if (ls_is_batched(y)) return ls_emit(graph, &ls_op_conv, NULL, node->inputs, node->input_count);
    ls_dims x = ls_in_dims(at, 0);
    int rows = ls_reshape(graph, node->inputs[0],
                          LS_DIMS(ls_extent_of(x, 0, x.rank - 1, 1), ls_last_size(x)));
    int product = ls_reshape(graph, emit_matmul(graph, rows, false, node->inputs[1], true), y);
    return ls_input_of(node, 2) ? LS_EMIT(graph, add, NULL, product, node->inputs[2]) : product;
}

static const char *linear_onnx(ls_onnx *onnx, ls_site at, const char *const *inputs) {
    if (ls_out_dims(at).rank == 2)
        return ls_onnx_apply(onnx, (ls_onnx_operator){"Gemm",
                                                      {inputs[0], inputs[1], inputs[2]},
                                                      .attributes = {ls_onnx_int("transB", 1)}});
    const char *y =
        LS_ONNX(onnx, "MatMul", inputs[0], ls_onnx_transpose(onnx, inputs[1], LS_DIMS(1, 0)));
    return inputs[2] ? LS_ONNX(onnx, "Add", y, inputs[2]) : y;
}

const ls_op ls_op_linear = {
    "linear",
    ARITY(2, 3, 1),
    .shape = linear_shape,
    .portable = true,
    .order = LS_PLAIN_ORDER,
    .onnx = linear_onnx,
    .expand = linear_expand,
};

const ls_op *const ls_product_ops[] = {
    &matmul,
    &ls_op_linear,
    NULL,
};
