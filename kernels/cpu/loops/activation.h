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

/* e^x as 2^n e^r with |r| under ln(2) / 2, to about one part in 10^7. NaN stays NaN. */
INLINE vec exponential(vec x) {
    x = smaller(splat(87), larger(splat(-87), x));
    ivec n = nearest_int(larger(x * (float)M_LOG2E, splat(-126)));
    vec whole = __builtin_convertvector(n, vec);
    /* ln(2) in two parts, the first short enough for its product to be exact. */
    vec r = x - whole * 0.693359375F - whole * (float)(M_LN2 - 0.693359375);
    vec series = splat(1);
    UNROLL for (int term = 7; term > 0; term--) {
        series = fused(series, r * (1.0F / (float)term), splat(1));
    }
    return series * (vec)((n + 127) << 23);
}

INLINE vec sigmoid(vec x) {
    return 1 / (1 + exponential(-x));
}

/* By formula 7.1.26 of Abramowitz and Stegun, within 10^-7. `bell` is exp(-x^2 / 2). */
INLINE vec normal_below(vec x, vec bell) {
    static const float terms[] = {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F,
                                  0.254829592F};
    vec t = 1 / (1 + 0.3275911F * LS_ROOT_HALF * larger(x, -x)), series = {0};
    UNROLL for (int i = 0; i < LS_COUNT(terms); i++) {
        series = (series + terms[i]) * t;
    }
    vec tail = 0.5F * series * bell;
    return choose(x < 0, tail, 1 - tail);
}

vec smooth_value(ls_activation kind, vec x) PER_VARIANT(smooth_value) __attribute__((const));
vec smooth_slope(ls_activation kind, vec x) PER_VARIANT(smooth_slope) __attribute__((const));

INLINE vec clamp(const curve *shape, vec x) {
    return smaller(shape->high, larger(shape->low, x));
}

INLINE ivec passes(const curve *shape, vec x) {
    return ~((x <= shape->low) | (x >= shape->high));
}

INLINE vec activate(const curve *shape, vec x) {
    if (__builtin_expect(ls_is_smooth(shape->kind), 0)) return smooth_value(shape->kind, x);
    return clamp(shape, x);
}

INLINE vec activation_grad(const curve *shape, vec x, vec dy) {
    if (__builtin_expect(ls_is_smooth(shape->kind), 0)) return dy * smooth_slope(shape->kind, x);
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

/* The same for one vector: channel `c`, which is element `i` of Y. */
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
