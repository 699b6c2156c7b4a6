/* activation.h: each activation and its gradient, for one value.
 *
 * NaN passes through both, so that the step's verdict sees it.
 */
#ifndef LS_KERNELS_ACTIVATION_H
#define LS_KERNELS_ACTIVATION_H

#include <math.h>

#include "kernels/kernel.h"

#define LS_ROOT_HALF 0.70710678118654752F
#define LS_NORMAL_PEAK 0.39894228040143268F /* 1 / sqrt(2 pi) */

LS_INLINE float ls_sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

/* The share of a standard normal distribution that lies below x. */
LS_INLINE float ls_normal_below(float x) {
    return 0.5F * erfcf(-x * LS_ROOT_HALF);
}

/* The bit of MASK for an activation's input. */
LS_INLINE bool ls_passes(ls_activation activation, float x) {
    if (activation == LS_RELU6 && x >= 6) return false;
    return !((activation == LS_RELU || activation == LS_RELU6) && x <= 0);
}

LS_INLINE float ls_activate(ls_activation activation, float x) {
    if (activation == LS_GELU) return x * ls_normal_below(x);
    if (activation == LS_SILU) return x * ls_sigmoid(x);
    return ls_passes(activation, x) ? x : x > 0 ? 6 : 0;
}

/* The gradient at the activation's input `x`, from the gradient at its output. */
LS_INLINE float ls_activation_grad(ls_activation activation, float x, float dy) {
    if (activation == LS_GELU)
        return dy * (ls_normal_below(x) + x * LS_NORMAL_PEAK * expf(-0.5F * x * x));
    if (activation == LS_SILU) {
        float sigmoid = ls_sigmoid(x);
        return dy * sigmoid * (1 + x * (1 - sigmoid));
    }
    return ls_passes(activation, x) ? dy : 0;
}

/* Bytes of MASK for each pixel. */
LS_INLINE int64_t ls_mask_pitch(int64_t channels) {
    return (channels + 7) / 8;
}

LS_INLINE bool ls_mask_bit(const uint8_t *mask, int64_t pixel, int64_t channel, int64_t channels) {
    return mask[pixel * ls_mask_pitch(channels) + channel / 8] >> channel % 8 & 1;
}

#endif
