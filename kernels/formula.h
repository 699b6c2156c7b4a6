/* formula.h: the functions of single values, and short programs made of them.
 *
 * Each is written once, for every back end. `a` and `b` are its operands and `k` its constant. `M`
 * is the prefix of the maths that it may call, which is for floats here and for vectors on a CPU.
 * NaN passes through all but comparisons, so that the step's verdict sees it.
 */
#ifndef LS_KERNELS_FORMULA_H
#define LS_KERNELS_FORMULA_H

#include "kernels/activation.h"
#include "kernels/general.h"

// clang-format off
/* tanh(softplus(a)), in a form that neither overflows nor cancels. */
#define LS_MISH_GATE(M) \
    (M##sigmoid(a) * (1 + M##sigmoid(-a)) / (1 + M##sigmoid(-a) * M##sigmoid(-a)))

/* GELU's approximation is `a` times the sigmoid of this. */
#define LS_GELU_CUBIC (1.5957691F * a * (1 + 0.044715F * a * a))

/* Functions of `a`: the name, the value and the slope. */
#define LS_CURVES(F, M)                                                                \
    F(RELU, M##where(a <= 0, M##real(0), a), M##where(a <= 0, M##real(0), M##real(1))) \
    F(RELU6, M##clamp(a, 0, 6), M##between(a, 0, 6))                                   \
    F(LEAKY_RELU, M##where(a > 0, a, k * a), M##where(a > 0, M##real(1), k))           \
    F(GELU, a * M##normal_below(a),                                                     \
      M##normal_below(a) + a * LS_NORMAL_PEAK * M##exp(-0.5F * a * a))                 \
    F(SILU, a * M##sigmoid(a), M##sigmoid(a) * (1 + a * M##sigmoid(-a)))                \
    F(SIGMOID, M##sigmoid(a), M##sigmoid(a) * M##sigmoid(-a))                          \
    F(TANH, M##tanh(a), 4 * M##sigmoid(2 * a) * M##sigmoid(-2 * a))                    \
    F(HARDSIGMOID, M##clamp(a + 3, 0, 6) / 6, M##between(a, -3, 3) / 6)                \
    F(HARDSWISH, a * M##clamp(a + 3, 0, 6) / 6,                                         \
      M##where(a < -3, M##real(0), M##where(a > 3, M##real(1), a / 3 + 0.5F)))         \
    F(MISH, a * LS_MISH_GATE(M),                                                       \
      LS_MISH_GATE(M) + a * M##sigmoid(a) * (1 - LS_MISH_GATE(M) * LS_MISH_GATE(M)))   \
    F(GELU_TANH, a * M##sigmoid(LS_GELU_CUBIC),                                        \
      M##sigmoid(LS_GELU_CUBIC) *                                                      \
          (1 + a * M##sigmoid(-LS_GELU_CUBIC) * 1.5957691F * (1 + 0.134145F * a * a))) \
    F(ELU, M##where(a > 0, a, k * M##expm1(a)),                                        \
      M##where(a > 0, M##real(1), k * M##exp(a)))                                      \
    F(SOFTPLUS, M##where(a > 20, a, M##ln1p(M##exp(a))), M##sigmoid(a))                \
    F(ABS, M##where(a < 0, -a, a),                                                     \
      M##where(a < 0, M##real(-1), M##where(a > 0, M##real(1), a)))                    \
    F(ERF, 2 * M##normal_below(a / LS_ROOT_HALF) - 1,                                  \
      4 * LS_ROOT_HALF * LS_NORMAL_PEAK * M##exp(-a * a))                              \
    F(EXP, M##exp(a), M##exp(a))                                                       \
    F(LOG, M##ln(a), 1 / a)                                                            \
    F(SQRT, M##sqrt(a), 0.5F / M##sqrt(a))                                             \
    F(SCALE, k * a, k)

/* Functions of `a` and `b`. */
#define LS_OPERATORS(F, M)                                                      \
    F(ADD, a + b)                                                               \
    F(SUB, a - b)                                                               \
    F(MUL, a * b)                                                               \
    F(DIV, a / b)                                                               \
    F(POW, M##pow(a, b))                                                        \
    F(POW_BY_BASE, M##where(b == 0, b, b * M##pow(a, b - 1)))                   \
    F(POW_BY_EXPONENT, M##where(a == 0, a, M##pow(a, b) * M##ln(a)))            \
    F(MAXIMUM, M##where(a < b, b, M##where(a >= b, a, a + b)))                  \
    F(MINIMUM, M##where(a > b, b, M##where(a <= b, a, a + b)))                  \
    F(SHARE, M##where(a == b, M##real(0.5F), M##where(a > b, M##real(1), M##real(0)))) \
    F(EQUAL, M##where(a == b, M##real(1), M##real(0)))                          \
    F(GREATER, M##where(a > b, M##real(1), M##real(0)))                         \
    F(KEEP, M##where(b == 0, M##real(0), a))                                    \
    F(OMIT, M##where(b == 0, a, M##real(0)))

/* A curve is followed by its gradient, which is `b` times its slope at `a`. */
typedef enum {
#define LS_CURVE_NAMES(name, value, slope) LS_FN_##name, LS_FN_##name##_GRAD,
#define LS_OPERATOR_NAME(name, value) LS_FN_##name,
    LS_CURVES(LS_CURVE_NAMES, )
    LS_OPERATORS(LS_OPERATOR_NAME, )
    LS_FUNCTIONS
} ls_function;
// clang-format on

LS_INLINE float ls_real(float x) {
    return x;
}

LS_INLINE float ls_where(bool condition, float yes, float no) {
    return condition ? yes : no;
}

LS_INLINE float ls_clamp(float x, float least, float most) {
    return x < least ? least : x > most ? most : x;
}

LS_INLINE float ls_between(float x, float least, float most) {
    return x <= least || x >= most ? 0 : 1;
}

#define ls_exp expf
#define ls_expm1 expm1f
#define ls_ln logf
#define ls_ln1p log1pf
#define ls_pow powf
#define ls_sqrt sqrtf
#define ls_tanh tanhf

// clang-format off
#define LS_FUNCTION_CASE(name, value) case LS_FN_##name: return value;
#define LS_CURVE_CASES(name, value, slope) \
    case LS_FN_##name: return value; case LS_FN_##name##_GRAD: return b * (slope);
// clang-format on

LS_INLINE float ls_apply(int function, float a, float b, float k) {
    switch (function) {
        LS_CURVES(LS_CURVE_CASES, ls_)
        LS_OPERATORS(LS_FUNCTION_CASE, ls_)
    default: return NAN;
    }
}

#endif
