/* reducing.c: ONNX's sums, means and maxima, and what is made of them. */
#include "import/operators.h"

ls_dims ls_axes_from(int first, int rank) {
    ls_dims axes = {0};
    for (int axis = first; axis < rank; axis++)
        axes.at[axes.rank++] = axis;
    return axes;
}

/* Combines the two halves of each axis in turn, by a binary op. */
static ls_term combined(ls_importer *self, const char *op, ls_term x, ls_dims axes, bool keep) {
    ls_dims without = {0};
    for (int axis = 0, rank = x.dims.rank; axis < rank && !ls_failed(self); axis++) {
        if (!ls_lists(axes, axis)) without.at[without.rank++] = x.dims.at[axis];
        if (ls_lists(axes, axis) && x.dims.at[axis] < 1)
            return x.dims.at[axis] ? ls_decline_mixing(self)
                                   : ls_decline(self, "reduces an empty axis");
        while (ls_lists(axes, axis) && x.dims.at[axis] > 1) {
            int64_t length = x.dims.at[axis], half = length / 2;
            ls_term first = ls_sliced(self, x, axis, 0, half, 1);
            ls_term parts[2] = {
                ls_binary(self, op, first, ls_sliced(self, x, axis, half, half, 1))};
            parts[1] = ls_sliced(self, x, axis, 2 * half, length % 2, 1);
            x = ls_joined(self, parts, 2, axis);
        }
    }
    return keep ? x : ls_reshaped(self, x, without);
}

ls_term ls_reduced(ls_importer *self, const char *op, ls_term x, ls_dims axes, bool keep) {
    if (!axes.rank) return x;
    if (ls_lists(axes, ls_batch_axis(x.dims))) return ls_decline_mixing(self);
    if (x.kind != LS_KNOWN)
        return LS_COMPUTE(self, op, LS_OPTIONS({"axes", .list = axes}, {"keep", .number = keep}),
                          x);
    ls_term y = combined(self, strcmp(op, "amax") ? "add" : "maximum", x, axes, keep);
    if (strcmp(op, "mean") != 0) return y;
    return ls_with_number(self, "div", y,
                          (double)ls_count_of(x) / (double)ls_max(ls_count_of(y), 1));
}

ls_term ls_shows_any(ls_importer *self, ls_term scores, int64_t axis) {
    return ls_with_number(self, "greater", ls_reduced(self, "amax", scores, LS_DIMS(axis), true),
                          -1e38);
}

typedef struct {
    ls_dims axes;
    bool keep;
} reduction;

/* The axes were an attribute before opset 18. */
static reduction read_reduction(ls_importer *self, ls_operands of) {
    int rank = of.in[0].dims.rank;
    ls_dims axes =
        ls_axes_of(self, of.in[1].kind ? of.in[1] : ls_list_attribute(self, "axes"), rank);
    if (!ls_whole_attribute(self, "noop_with_empty_axes", 0) && !axes.rank)
        axes = ls_plain_order(rank);
    return (reduction){axes, ls_whole_attribute(self, "keepdims", 1)};
}

static ls_term reduce_term(ls_importer *self, ls_operands of, ls_term x) {
    reduction over = read_reduction(self, of);
    return ls_reduced(self, of.row->op, x, over.axes, over.keep);
}

static ls_term reduce(ls_importer *self, ls_operands of) {
    return reduce_term(self, of, of.in[0]);
}

static ls_term least(ls_importer *self, ls_operands of) {
    return ls_curve(self, "scale", -1,
                    reduce_term(self, of, ls_curve(self, "scale", -1, of.in[0])));
}

static ls_term product(ls_importer *self, ls_operands of) {
    reduction over = read_reduction(self, of);
    return combined(self, "mul", of.in[0], over.axes, over.keep);
}

static ls_term sum_of_sizes(ls_importer *self, ls_operands of) {
    return reduce_term(self, of, ls_curve(self, "abs", 0, of.in[0]));
}

static ls_term sum_of_squares(ls_importer *self, ls_operands of) {
    return reduce_term(self, of, ls_binary(self, "mul", of.in[0], of.in[0]));
}

/* The gradient of a norm of zeros is 0 in PyTorch, and that of a root would be infinite. */
static ls_term root_of(ls_importer *self, ls_term squares) {
    ls_term any = ls_with_number(self, "greater", squares, 0);
    ls_term root = ls_curve(self, "sqrt", 0, ls_where_true(self, any, squares, ls_scalar(self, 1)));
    return ls_binary(self, "mul", root, any);
}

static ls_term length(ls_importer *self, ls_operands of) {
    return root_of(self, sum_of_squares(self, of));
}

static ls_term log_of_sum(ls_importer *self, ls_operands of) {
    return ls_curve(self, "log", 0, reduce(self, of));
}

/* `x` less its largest value, and the logarithm of the sum of the exponentials of that. */
static ls_term shifted_log_sum(ls_term *x, ls_term *largest, ls_importer *self, ls_dims axes) {
    *largest = ls_reduced(self, "amax", *x, axes, true);
    *x = ls_binary(self, "sub", *x, *largest);
    return ls_curve(self, "log", 0,
                    ls_reduced(self, "sum", ls_curve(self, "exp", 0, *x), axes, true));
}

static ls_term log_sum_exp(ls_importer *self, ls_operands of) {
    reduction over = read_reduction(self, of);
    ls_term x = of.in[0], largest, sum = shifted_log_sum(&x, &largest, self, over.axes);
    return combined(self, "add", ls_binary(self, "add", sum, largest), over.axes, over.keep);
}

static int axis_attribute(ls_importer *self, ls_term x) {
    int axis = ls_axis_of(self, ls_whole_attribute(self, "axis", -1), x.dims.rank);
    if (x.dims.at[axis] < 0) ls_decline_mixing(self);
    return axis;
}

static ls_term log_softmax(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0], largest;
    ls_term sum = shifted_log_sum(&x, &largest, self, LS_DIMS(axis_attribute(self, x)));
    return ls_binary(self, "sub", x, sum);
}

static ls_term softmax(ls_importer *self, ls_operands of) {
    return LS_COMPUTE(self, "softmax",
                      LS_OPTIONS({"axis", .number = axis_attribute(self, of.in[0])}), of.in[0]);
}

static ls_term unit_length(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    int64_t p = ls_whole_attribute(self, "p", 2);
    if (p != 1 && p != 2) return ls_decline(self, "needs a p of 1 or 2");
    ls_term sum = p == 1 ? ls_curve(self, "abs", 0, x) : ls_binary(self, "mul", x, x);
    sum = ls_reduced(self, "sum", sum, LS_DIMS(axis_attribute(self, x)), true);
    sum = ls_binary(self, "add", sum, ls_with_number(self, "equal", sum, 0)); /* zeros stay so */
    return ls_binary(self, "div", x, p == 1 ? sum : ls_curve(self, "sqrt", 0, sum));
}

/* By doubling: each place adds what lies 1, 2, 4... places before it. */
static ls_term running_sum(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    ls_dims axes = ls_axes_of(self, of.in[1], x.dims.rank);
    bool exclusive = ls_whole_attribute(self, "exclusive", 0),
         reverse = ls_whole_attribute(self, "reverse", 0);
    if (axes.rank != 1) return ls_decline(self, "needs one axis");
    int axis = (int)axes.at[0];
    int64_t length = x.dims.at[axis];
    if (length < 0) return ls_decline_mixing(self);
    for (int64_t gap = 1; gap < length; gap *= 2) {
        ls_term earlier = ls_sliced(self, x, axis, reverse ? gap : 0, length - gap, 1);
        x = ls_binary(self, "add", x,
                      ls_padded(self, earlier, axis, reverse ? 0 : gap, reverse ? gap : 0, 0));
    }
    return exclusive ? ls_binary(self, "sub", x, of.in[0]) : x;
}

static ls_term global_pool(ls_importer *self, ls_operands of) {
    return ls_reduced(self, of.row->op, of.in[0], ls_axes_from(2, of.in[0].dims.rank), true);
}

#define REDUCTION(type, read, op_) \
    { LS_OPERATOR(type, read, 1, 2), .op = (op_) }

const ls_operator ls_reducing_operators[] = {
    REDUCTION("ReduceL1", sum_of_sizes, "sum"),
    REDUCTION("ReduceL2", length, "sum"),
    REDUCTION("ReduceLogSum", log_of_sum, "sum"),
    REDUCTION("ReduceLogSumExp", log_sum_exp, NULL),
    REDUCTION("ReduceMax", reduce, "amax"),
    REDUCTION("ReduceMean", reduce, "mean"),
    REDUCTION("ReduceMin", least, "amax"),
    REDUCTION("ReduceProd", product, NULL),
    REDUCTION("ReduceSum", reduce, "sum"),
    REDUCTION("ReduceSumSquare", sum_of_squares, "sum"),
    {LS_OPERATOR("CumSum", running_sum, 2, 2)},
    {LS_OPERATOR("GlobalAveragePool", global_pool, 1, 1), .op = "mean"},
    {LS_OPERATOR("GlobalMaxPool", global_pool, 1, 1), .op = "amax"},
    {LS_OPERATOR("LogSoftmax", log_softmax, 1, 1)},
    {LS_OPERATOR("LpNormalization", unit_length, 1, 1)},
    {LS_OPERATOR("Softmax", softmax, 1, 1)},
    {0},
};
