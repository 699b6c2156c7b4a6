/* activation.h: activations and their masks, a vector at a time. */
#ifndef LS_KERNELS_CPU_LOOPS_ACTIVATION_H
#define LS_KERNELS_CPU_LOOPS_ACTIVATION_H

#include "kernels/activation.h"
#include "kernels/cpu/loops/variant.h"

/* One that is not smooth clamps to [low, high]. A bound of NaN is none. */
typedef struct {
    vec low, high;
    ls_activation kind;
} curve;

INLINE curve curve_of(ls_activation kind) {
    return (curve){splat(kind == LS_RELU || kind == LS_RELU6 ? 0 : NAN),
                   splat(kind == LS_RELU6 ? 6 : NAN), kind};
}

/* Activations that are about to be rounded to bf16 need only four digits. */
typedef enum { ALL_DIGITS, STORED_DIGITS = LS_NARROW } digits;

/* 2^(whole + rest), for a whole number within 127 of zero and a rest of at most a half. */
INLINE vec power_of_two(vec whole, vec rest, digits wanted) {
    static const float rough[] = {0.0550089308F, 0.242210984F, 0.69328293F, 1};
    static const float fine[] = {0.00132647273F, 0.00967151305F, 0.0555073375F,
                                 0.240222421F,   0.693146978F,   1};
    const float *terms = wanted == ALL_DIGITS ? fine : rough;
    int count = wanted == ALL_DIGITS ? LS_COUNT(fine) : LS_COUNT(rough);
    vec series = splat(terms[0]);
    UNROLL for (int i = 1; i < count; i++) {
        series = fused(series, rest, splat(terms[i]));
    }
    return times_two_to(series, whole);
}

/* To about one part in 10^7. NaN stays NaN, here and below. */
INLINE vec exponential(vec x) {
    x = smaller(splat(87), larger(splat(-87), x));
    vec whole = nearest_whole(x * (float)M_LOG2E);
    /* ln(2) in two parts, the first short enough for its product to be exact. */
    vec rest =
        fused(whole, splat((float)(0.693359375 - M_LN2)), fused(whole, splat(-0.693359375F), x));
    return power_of_two(whole, rest * (float)M_LOG2E, ALL_DIGITS);
}

/* The rounding of `x` costs a small result some digits. */
INLINE vec two_to(vec x, digits wanted) {
#ifdef WITH_AVX512 /* whose instructions overflow and underflow as they should */
    enum { NEAREST = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC };
    return power_of_two(_mm512_roundscale_ps(x, NEAREST), _mm512_reduce_ps(x, NEAREST), wanted);
#else
    x = smaller(splat(125), larger(splat(-125), x));
    vec whole = nearest_whole(x);
    return power_of_two(whole, x - whole, wanted);
#endif
}

INLINE vec inverse(vec x, digits wanted) {
#ifdef WITH_AVX512
    vec guess = _mm512_rcp14_ps(x);
    if (wanted != ALL_DIGITS) return guess;
    return fused(guess, larger(fused(-x, guess, splat(1)), splat(-1)), guess); /* 0 for infinity */
#else
    (void)wanted;
    return 1 / x;
#endif
}

INLINE vec sigmoid_to(vec x, digits wanted) {
    return inverse(1 + two_to(x * (float)-M_LOG2E, wanted), wanted);
}

INLINE vec sigmoid(vec x) {
    return sigmoid_to(x, ALL_DIGITS);
}

/* exp(-x^2 / 2) */
INLINE vec bell_at(vec x, digits wanted) {
    return two_to(x * x * (float)(-0.5 * M_LOG2E), wanted);
}

/* By formula 7.1.26 of Abramowitz and Stegun, within 10^-7. */
INLINE vec normal_below(vec x, vec bell, digits wanted) {
    static const float terms[] = {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F,
                                  0.254829592F};
    vec size = (vec)((uvec)x & INT32_MAX);
    vec t = inverse(fused(size, splat(0.3275911F * LS_ROOT_HALF), splat(1)), wanted);
    vec series = splat(terms[0] / 2);
    UNROLL for (int i = 1; i < LS_COUNT(terms); i++) {
        series = fused(series, t, splat(terms[i] / 2));
    }
    vec tail = series * t * bell;
    return choose(x < 0, tail, 1 - tail);
}

INLINE vec smooth_value(ls_activation kind, vec x) {
    return x * (kind == LS_SILU ? sigmoid_to(x, STORED_DIGITS)
                                : normal_below(x, bell_at(x, STORED_DIGITS), STORED_DIGITS));
}

INLINE vec smooth_slope(ls_activation kind, vec x) {
    if (kind == LS_SILU) {
        vec gate = sigmoid_to(x, STORED_DIGITS), value = x * gate;
        return fused(value, 1 - gate, gate);
    }
    vec bell = bell_at(x, STORED_DIGITS);
    return fused(x * LS_NORMAL_PEAK, bell, normal_below(x, bell, STORED_DIGITS));
}

/* The same for loops that seldom need them, and should not carry their code. */
vec call_smooth_value(ls_activation kind, vec x) PER_VARIANT(smooth_value) __attribute__((const));
vec call_smooth_slope(ls_activation kind, vec x) PER_VARIANT(smooth_slope) __attribute__((const));

INLINE vec clamp(const curve *shape, vec x) {
    return smaller(shape->high, larger(shape->low, x));
}

INLINE ivec passes(const curve *shape, vec x) {
    return ~((x <= shape->low) | (x >= shape->high));
}

INLINE vec activate(const curve *shape, vec x) {
    if (__builtin_expect(ls_is_smooth(shape->kind), 0)) return call_smooth_value(shape->kind, x);
    return clamp(shape, x);
}

INLINE vec activation_grad(const curve *shape, vec x, vec dy) {
    if (__builtin_expect(ls_is_smooth(shape->kind), 0))
        return dy * call_smooth_slope(shape->kind, x);
    return where(passes(shape, x), dy);
}

/* The bits of `count` channels from `c`, in one pixel's MASK. Channels are stored in order. */
INLINE void store_mask(uint8_t *mask, int64_t c, ivec passed, int count) {
    unsigned bits = mask_bits(passed) & ((1U << count) - 1);
    uint8_t *byte = mask + (c >> 3);
    byte[0] = (uint8_t)(LANES < 8 && c & 4 ? byte[0] | bits << 4 : bits);
    if (count > 8) byte[1] = (uint8_t)(bits >> 8);
}

INLINE ivec load_mask(const uint8_t *mask, int64_t c, int count) {
    const uint8_t *byte = mask + (c >> 3);
    int bits = byte[0] >> (LANES < 8 ? c & 4 : 0) | (count > 8 ? byte[1] << 8 : 0);
    ivec lane_bits = splat_int(1) << lane_numbers();
    return (bits & lane_bits) == lane_bits;
}

/* The end of a convolution: Y = activation(sums + B + RESIDUAL), for some channels of some pixels.
 * `sums` has `pitch` floats a pixel, and may be Y itself. */
void finish_pixels(const ls_call *call, const float *sums, int64_t pitch, ls_span pixels,
                   ls_span channels) PER_VARIANT(finish_pixels);
void finish_in_place(const ls_call *call, ls_span pixels) PER_VARIANT(finish_in_place);

/* Inference leaves the bias to that step, with all else that it does to the sums. */
static inline bool finishes_apart(const ls_kernel_desc *desc) {
    return ls_has_role(desc, LS_RESIDUAL) || desc->activation != LS_IDENTITY;
}

/* That step for one vector: channel `c`, which is element `i` of Y. */
typedef struct {
    curve shape;
    const float *bias;
    const element *residual;
    element *y;
} finish;

INLINE finish finish_of(const ls_call *call) {
    return (finish){curve_of(call->desc->activation), call->arguments[LS_B],
                    call->arguments[LS_RESIDUAL], call->arguments[LS_Y]};
}

INLINE void finish_vector(const finish *end, vec sum, int64_t i, int64_t c, int count) {
    if (end->bias) sum += load_floats(end->bias + c, count);
    if (end->residual) sum += load(end->residual + i, count);
    store(end->y + i, activate(&end->shape, sum), count);
}

#endif
