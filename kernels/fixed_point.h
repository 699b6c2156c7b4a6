/* fixed_point.h: the arithmetic that makes a sum independent of its order. */
#ifndef LS_KERNELS_FIXED_POINT_H
#define LS_KERNELS_FIXED_POINT_H

#include <math.h>

#include "kernels/convert.h"
#include "kernels/step_state.h"

#define LS_LARGEST_QUANTA 2147483520.0f /* the largest float under 2^31 */
#define LS_FEWEST_QUANTA 65536.0        /* a smaller bound would lose precision */
#define LS_WIDE_UNIT 1099511627776.0    /* 2^40 */
#define LS_WIDE_LIMIT 4.0e15            /* on each term, so that thousands of them still fit */

enum { LS_BOUND_BITS = 25 };       /* 31 less 6 of headroom */
enum { LS_LEAST_EXPONENT = -100 }; /* so that a quantum times any loss scale stays normal */

/* Orders like the magnitude, with infinity and then NaN on top. */
LS_INLINE uint32_t ls_magnitude_bits(float value) {
    return ls_float_bits(value) & 0x7fffffffU;
}

LS_INLINE bool ls_magnitude_is_finite(uint32_t bits) {
    return bits < 0x7f800000U;
}

/* What multiplies a scaled gradient into quanta. */
LS_INLINE float ls_quanta_per_unit(const ls_scale *scale, const ls_control *control) {
    return scale->quantum != 0 ? control->unscale / scale->quantum : 0;
}

LS_INLINE int32_t ls_to_quanta(float gradient, float quanta_per_unit) {
    float quanta = fminf(fmaxf(gradient * quanta_per_unit, -LS_LARGEST_QUANTA), LS_LARGEST_QUANTA);
    return (int32_t)rintf(quanta);
}

/* No sum of this step's gradients, in unscaled units, is larger. */
LS_INLINE double ls_bound(uint32_t largest, const ls_control *control) {
    return (double)ls_bits_float(largest) * control->unscale * control->micro_batches;
}

/* For a finite bound above zero. */
LS_INLINE float ls_quantum_for(double bound) {
    int exponent;
    frexp(bound, &exponent);
    exponent -= LS_BOUND_BITS;
    return ldexpf(1, exponent < LS_LEAST_EXPONENT ? LS_LEAST_EXPONENT
                     : exponent > 127             ? 127
                                                  : exponent);
}

/* Whether sums under a finite `bound` were taken well enough in this quantum. */
LS_INLINE bool ls_quantum_serves(float quantum, double bound, const ls_control *control) {
    if (bound == 0 || quantum == ls_quantum_for(bound)) return true;
    if (quantum == 0) return false;
    double quanta = bound / quantum;
    /* Each micro-batch may have rounded up. */
    return quanta >= LS_FEWEST_QUANTA && quanta + control->micro_batches < LS_LARGEST_QUANTA;
}

/* NaN gives zero: the bounds are what carry it. */
LS_INLINE ls_wide ls_wide_from(double value) {
    double clamped = value == value ? fmin(fmax(value, -LS_WIDE_LIMIT), LS_WIDE_LIMIT) : 0;
    double whole = rint(clamped);
    ls_wide wide = {(int64_t)whole, (int64_t)rint((clamped - whole) * LS_WIDE_UNIT)};
    return wide;
}

LS_INLINE void ls_wide_add(ls_wide *sum, double value) {
    ls_wide term = ls_wide_from(value);
    sum->whole = (int64_t)((uint64_t)sum->whole + (uint64_t)term.whole);
    sum->fraction = (int64_t)((uint64_t)sum->fraction + (uint64_t)term.fraction);
}

LS_INLINE double ls_wide_value(ls_wide wide) {
    return (double)wide.whole + (double)wide.fraction / LS_WIDE_UNIT;
}

#endif
