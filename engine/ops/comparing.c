/* comparing.c: ops that compare values at the same place, or choose between them.
 *
 * True is 1 and false is 0.
 */
#include "kernels/formula.h"
#include "ops/rule.h"

static const ls_op omit;

/* Equal values share it, as in PyTorch. */
static void extremum_gradient(ls_tape *tape, ls_site at) {
    const int *in = at.node->inputs;
    bool least = at.node->op->variant == LS_FN_MINIMUM;
    for (int k = 1; k >= 0; k--) {
        int share = ls_emit_function(at.graph, LS_FN_SHARE, 0, ls_out_dims(at), in[k ^ least],
                                     in[!k ^ least]);
        ls_contribute_summed(tape, at, k, LS_EMIT(at.graph, mul, NULL, ls_dy(tape, at), share));
    }
}

static const ls_op maximum = {OPERATOR("maximum", MAXIMUM), .portable = true,
                              .onnx_operator = "Max", .gradient = extremum_gradient};
static const ls_op minimum = {OPERATOR("minimum", MINIMUM), .portable = true,
                              .onnx_operator = "Min", .gradient = extremum_gradient};

static const char *comparison_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    const char *type = at.node->op->variant == LS_FN_EQUAL ? "Equal" : "Greater";
    return ls_onnx_cast(onnx, LS_ONNX(onnx, type, x[0], x[1]), LS_F32);
}

static const ls_op equal = {OPERATOR("equal", EQUAL), .portable = true, .onnx = comparison_onnx,
                            .is_flat = true};
static const ls_op greater = {OPERATOR("greater", GREATER), .portable = true,
                              .onnx = comparison_onnx, .is_flat = true};

/* ---- Choosing. Unlike a product with a mask, it lets no infinity through as NaN. ---- */

static void keep_or_omit_gradient(ls_tape *tape, ls_site at) {
    int dy = ls_dy(tape, at), condition = at.node->inputs[1];
    ls_contribute(tape, at, 1, LS_EMIT(at.graph, scale, &(float){0}, condition));
    ls_contribute_summed(tape, at, 0,
                         ls_emit(at.graph, at.node->op, NULL, (int[]){dy, condition}, 2));
}

const ls_op ls_op_keep = {OPERATOR("keep", KEEP), .gradient = keep_or_omit_gradient};
static const ls_op omit = {OPERATOR("omit", OMIT), .gradient = keep_or_omit_gradient};

static int where_expand(ls_site at, ls_dims y) {
    (void)y;
    const int *in = at.node->inputs;
    int yes = LS_EMIT(at.graph, keep, NULL, in[1], in[0]);
    return LS_EMIT(at.graph, add, NULL, yes,
                   ls_emit(at.graph, &omit, NULL, (int[]){in[2], in[0]}, 2));
}

static const char *where_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    (void)at;
    return LS_ONNX(onnx, "Where", LS_ONNX(onnx, "Equal", x[0], ls_onnx_scalar(onnx, 0)), x[2],
                   x[1]);
}

static const ls_op where = {
    "where",
    ARITY(3, 3, 1),
    .shape = ls_broadcast_shape,
    .portable = true,
    .order = LS_ANY_ORDER,
    .onnx = where_onnx,
    .expand = where_expand,
};

const ls_op *const ls_comparing_ops[] = {
    &maximum, &minimum, &equal, &greater, &where, &ls_op_keep, &omit, NULL,
};
