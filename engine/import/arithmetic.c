/* arithmetic.c: ONNX's operators that work value by value. */
#include "import/operators.h"

static ls_term times(ls_importer *self, double factor, ls_term x) {
    return ls_curve(self, "scale", factor, x);
}

static ls_term negated(ls_importer *self, ls_term truth) {
    return ls_with_number(self, "equal", truth, 0);
}

static ls_term clipped(ls_importer *self, ls_term x, double least, double most) {
    return ls_with_number(self, "minimum", ls_with_number(self, "maximum", x, least), most);
}

/* ---- Of one value ---- */

static ls_term identity(ls_importer *self, ls_operands of) {
    bool learns = of.in[0].kind == LS_COMPUTED || of.in[0].kind == LS_STORED;
    if (learns && ls_came_from(self->document, self->node, "aten.detach."))
        return LS_COMPUTE(self, "detach", NULL, of.in[0]);
    return of.in[0];
}

static ls_term curve(ls_importer *self, ls_operands of) {
    return ls_curve(self, of.row->op, 0, of.in[0]);
}

static ls_term neg(ls_importer *self, ls_operands of) {
    return times(self, -1, of.in[0]);
}

static ls_term reciprocal(ls_importer *self, ls_operands of) {
    return ls_binary(self, "div", ls_scalar(self, 1), of.in[0]);
}

static ls_term sign(ls_importer *self, ls_operands of) {
    ls_term above = ls_with_number(self, "greater", of.in[0], 0);
    ls_term y =
        ls_binary(self, "sub", above, ls_binary(self, "greater", ls_scalar(self, 0), of.in[0]));
    y.type = of.in[0].type;
    return y;
}

static ls_term leaky_relu(ls_importer *self, ls_operands of) {
    return ls_curve(self, "leaky_relu", ls_real_attribute(self, "alpha", 0.01F), of.in[0]);
}

static ls_term thresholded_relu(ls_importer *self, ls_operands of) {
    ls_term above = ls_with_number(self, "greater", of.in[0], ls_real_attribute(self, "alpha", 1));
    return ls_where_true(self, above, of.in[0], ls_scalar(self, 0));
}

static ls_term elu(ls_importer *self, ls_operands of) {
    return ls_curve(self, "elu", ls_real_attribute(self, "alpha", 1), of.in[0]);
}

static ls_term selu(ls_importer *self, ls_operands of) {
    ls_term y = ls_curve(self, "elu", ls_real_attribute(self, "alpha", 1.6732632F), of.in[0]);
    return times(self, ls_real_attribute(self, "gamma", 1.050701F), y);
}

static ls_term celu(ls_importer *self, ls_operands of) {
    double alpha = ls_real_attribute(self, "alpha", 1);
    if (alpha <= 0) return ls_decline(self, "needs an alpha above 0");
    return times(self, alpha, ls_curve(self, "elu", 1, times(self, 1 / alpha, of.in[0])));
}

static ls_term softsign(ls_importer *self, ls_operands of) {
    ls_term size = ls_with_number(self, "add", ls_curve(self, "abs", 0, of.in[0]), 1);
    return ls_binary(self, "div", of.in[0], size);
}

static ls_term swish(ls_importer *self, ls_operands of) {
    ls_term gate = times(self, ls_real_attribute(self, "alpha", 1), of.in[0]);
    return ls_binary(self, "mul", of.in[0], ls_curve(self, "sigmoid", 0, gate));
}

static ls_term gelu(ls_importer *self, ls_operands of) {
    bool approximate = LS_CHOICE(self, "approximate", "none", "tanh");
    return ls_curve(self, approximate ? "gelu_tanh" : "gelu", 0, of.in[0]);
}

static ls_term hard_sigmoid(ls_importer *self, ls_operands of) {
    double alpha = ls_real_attribute(self, "alpha", 0.2F),
           beta = ls_real_attribute(self, "beta", 0.5);
    if (fabs(6 * alpha - 1) < 1e-6 && beta == 0.5)
        return ls_curve(self, "hardsigmoid", 0, of.in[0]);
    return clipped(self, ls_with_number(self, "add", times(self, alpha, of.in[0]), beta), 0, 1);
}

/* After a softmax, exporters look for the rows that a mask hides whole. */
static ls_term is_nan(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    const ls_node *writer = ls_writer_of(self->graph, x.value);
    if (!writer || writer->op->kernel.kind != LS_SOFTMAX)
        return negated(self, ls_binary(self, "equal", x, x));
    int64_t axis = ((const ls_norm_attributes *)writer->attributes)->axis;
    ls_term shown = ls_shows_any(self, ls_term_of_value(self, writer->inputs[0]), axis);
    return ls_expanded(self, negated(self, shown), x.dims);
}

static ls_term logical_not(ls_importer *self, ls_operands of) {
    return negated(self, of.in[0]);
}

static double apply_function(const double *x, const void *row) {
    return ((const ls_operator *)row)->function(*x);
}

static ls_term known_function(ls_importer *self, ls_operands of) {
    if (of.in[0].kind == LS_NOISE && of.row->function == floor)
        return ls_floor_of_noise(self, of.in[0]);
    return ls_fold(self, of.in[0].type, apply_function, of.row, of.in, 1);
}

/* ---- Types ---- */

static double convert(const double *x, const void *type) {
    ls_number_kind to = *(const ls_number_kind *)type;
    return to == LS_TRUTHS ? *x != 0 : to == LS_WHOLES ? trunc(*x) : *x;
}

/* The run's precision decides how reals are held, so casts between those do nothing. */
static ls_term converted(ls_importer *self, ls_term x, ls_number_kind to) {
    if (to == LS_OTHER_THAN_NUMBERS)
        return ls_decline(self, "casts to text, or to numbers that are complex or quantized");
    if (x.kind == LS_KNOWN && (to != x.type || to == LS_REALS))
        return ls_fold(self, to, convert, &to, &x, 1);
    bool changes = x.type != LS_TRUTHS && to != x.type && to != LS_REALS;
    if (changes && to == LS_WHOLES)
        return ls_decline(self,
                          "makes whole numbers of the samples or weights, which has no gradient");
    if (changes) x = negated(self, negated(self, x));
    x.type = to;
    return x;
}

static ls_term cast(ls_importer *self, ls_operands of) {
    return converted(self, of.in[0], ls_kind_of_type(ls_whole_attribute(self, "to", 0)));
}

static ls_term cast_like(ls_importer *self, ls_operands of) {
    return converted(self, of.in[0], of.in[1].type);
}

/* ---- Of several ---- */

static ls_term binary(ls_importer *self, ls_operands of) {
    bool reversed = of.row->reversed;
    ls_term y = of.in[reversed];
    for (int k = 1; k < of.count; k++)
        y = ls_binary(self, of.row->op, y, of.in[k - reversed]);
    return of.row->negated ? negated(self, y) : y;
}

static ls_term mean(ls_importer *self, ls_operands of) {
    return ls_with_number(self, "div", binary(self, of), of.count);
}

static double remainder_of(const double *x, const void *like_c) {
    double rest = fmod(x[0], x[1]);
    return *(const bool *)like_c || rest == 0 || (rest < 0) == (x[1] < 0) ? rest : rest + x[1];
}

static ls_term mod(ls_importer *self, ls_operands of) {
    bool like_c = ls_whole_attribute(self, "fmod", 0);
    return ls_fold(self, of.in[0].type, remainder_of, &like_c, of.in, 2);
}

static ls_term where(ls_importer *self, ls_operands of) {
    return ls_where_true(self, of.in[0], of.in[1], of.in[2]);
}

static ls_term clip(ls_importer *self, ls_operands of) {
    double least = NAN, most = NAN;
    ls_term y = of.in[0];
    ls_is_filled_with(&least, of.in[1]);
    ls_is_filled_with(&most, of.in[2]);
    if (least == 0 && most == 6) return ls_curve(self, "relu6", 0, y);
    if (least == 0)
        y = ls_curve(self, "relu", 0, y);
    else if (of.in[1].kind)
        y = ls_binary(self, "maximum", y, of.in[1]);
    return of.in[2].kind ? ls_binary(self, "minimum", y, of.in[2]) : y;
}

static ls_term prelu(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0], slope = of.in[1];
    int64_t count = ls_element_count(slope.dims, 2);
    bool by_channel = x.dims.rank >= 2 && x.dims.rank <= 5 && ls_batch_axis(x.dims) == 0 &&
                      slope.dims.rank <= x.dims.rank &&
                      ls_with_rank(slope.dims, x.dims.rank).at[1] == count;
    if (by_channel)
        return LS_COMPUTE(self, "prelu", NULL, x, ls_reshaped(self, slope, LS_DIMS(count)));
    ls_term above = ls_curve(self, "relu", 0, x);
    return ls_binary(self, "add", above,
                     ls_binary(self, "mul", ls_binary(self, "sub", x, above), slope));
}

#define UNARY(type, read) \
    { LS_OPERATOR(type, read, 1, 1) }
#define CURVE(type, op_) \
    { LS_OPERATOR(type, curve, 1, 1), .op = (op_) }
#define KNOWN(type, function_) \
    { LS_OPERATOR(type, known_function, 1, 1), .function = (function_), .only_known = true }
#define BINARY(type, ...) \
    { LS_OPERATOR(type, binary, 2, 2), .op = __VA_ARGS__ }
#define OF_ANY_NUMBER(type, read, op_) \
    { LS_OPERATOR(type, read, 1, LS_ANY_NUMBER), .op = (op_) }

const ls_operator ls_arithmetic_operators[] = {
    CURVE("Abs", "abs"),
    CURVE("Erf", "erf"),
    CURVE("Exp", "exp"),
    CURVE("HardSwish", "hardswish"),
    CURVE("Log", "log"),
    CURVE("Mish", "mish"),
    CURVE("Relu", "relu"),
    CURVE("Sigmoid", "sigmoid"),
    CURVE("Softplus", "softplus"),
    CURVE("Sqrt", "sqrt"),
    CURVE("Tanh", "tanh"),
    UNARY("Cast", cast),
    UNARY("Celu", celu),
    UNARY("Elu", elu),
    UNARY("Gelu", gelu),
    UNARY("HardSigmoid", hard_sigmoid),
    UNARY("Identity", identity),
    UNARY("IsNaN", is_nan),
    UNARY("LeakyRelu", leaky_relu),
    UNARY("Neg", neg),
    UNARY("Not", logical_not),
    UNARY("Reciprocal", reciprocal),
    UNARY("Selu", selu),
    UNARY("Sign", sign),
    UNARY("Softsign", softsign),
    UNARY("Swish", swish),
    UNARY("ThresholdedRelu", thresholded_relu),
    KNOWN("Ceil", ceil),
    KNOWN("Cos", cos),
    KNOWN("Floor", floor),
    KNOWN("Round", rint),
    KNOWN("Sin", sin),
    BINARY("Add", "add"),
    BINARY("Sub", "sub"),
    BINARY("Mul", "mul"),
    BINARY("Div", "div"),
    BINARY("Pow", "pow"),
    BINARY("And", "mul"),
    BINARY("Or", "maximum"),
    BINARY("Xor", "equal", .negated = true),
    BINARY("Equal", "equal"),
    BINARY("Greater", "greater"),
    BINARY("Less", "greater", .reversed = true),
    BINARY("LessOrEqual", "greater", .negated = true),
    BINARY("GreaterOrEqual", "greater", .reversed = true, .negated = true),
    OF_ANY_NUMBER("Max", binary, "maximum"),
    OF_ANY_NUMBER("Min", binary, "minimum"),
    OF_ANY_NUMBER("Sum", binary, "add"),
    OF_ANY_NUMBER("Mean", mean, "add"),
    {LS_OPERATOR("CastLike", cast_like, 2, 2), .only_shape = true},
    {LS_OPERATOR("Clip", clip, 1, 3)},
    {LS_OPERATOR("Mod", mod, 2, 2), .only_known = true},
    {LS_OPERATOR("PRelu", prelu, 2, 2)},
    {LS_OPERATOR("Where", where, 3, 3)},
    {0},
};
