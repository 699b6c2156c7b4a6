/* winograd.h: the transforms of F(4, 3), which filters 4 outputs with 6 products in place of 12.
 *
 * A filter and a run of outputs are polynomials, evaluated at 0, +-NEAR, +-FAR and infinity. These
 * points lose about a third as much to rounding as the textbook 1 and 2. Each transform reads
 * `from[i * step]`, so that one function serves rows and columns.
 */
#ifndef LS_KERNELS_CPU_LOOPS_WINOGRAD_H
#define LS_KERNELS_CPU_LOOPS_WINOGRAD_H

#include "kernels/cpu/loops/vector.h"

enum { TAPS = 3, OUTPUTS = 4, POINTS = 6, PLANES = POINTS * POINTS };

#define NEAR 0.625F
#define FAR 1.5F
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
/* One over the product of a point's distances from the others, as in Lagrange's formula. */
#define ZERO_WEIGHT (1 / (NEAR2 * FAR2))
#define NEAR_WEIGHT (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define FAR_WEIGHT (1 / (2 * FAR2 * (FAR2 - NEAR2)))

INLINE vec plus_times(vec sum, float factor, vec value) {
    return fused(splat(factor), value, sum);
}

/* The values at +point and -point of a polynomial with these even and odd parts. */
INLINE void at_both(vec *to, vec even, float point, vec odd) {
    to[0] = plus_times(even, point, odd);
    to[1] = plus_times(even, -point, odd);
}

INLINE void inputs_to_points(vec to[POINTS], const vec *from, int64_t step) {
    vec d1 = from[step], d2 = from[2 * step], d3 = from[3 * step], d4 = from[4 * step];
    to[0] = plus_times(plus_times(d4, -NEAR2 - FAR2, d2), NEAR2 * FAR2, from[0]);
    at_both(to + 1, plus_times(d4, -FAR2, d2), NEAR, plus_times(d3, -FAR2, d1));
    at_both(to + 3, plus_times(d4, -NEAR2, d2), FAR, plus_times(d3, -NEAR2, d1));
    to[5] = plus_times(plus_times(from[5 * step], -NEAR2 - FAR2, d3), NEAR2 * FAR2, d1);
}

INLINE void filter_to_points(vec to[POINTS], const vec *from, int64_t step) {
    vec g0 = from[0], g1 = from[step], g2 = from[2 * step];
    to[0] = g0 * ZERO_WEIGHT;
    at_both(to + 1, plus_times(g0, NEAR2, g2) * NEAR_WEIGHT, NEAR * NEAR_WEIGHT, g1);
    at_both(to + 3, plus_times(g0, FAR2, g2) * FAR_WEIGHT, FAR * FAR_WEIGHT, g1);
    to[5] = g2;
}

INLINE void points_to_outputs(vec to[OUTPUTS], const vec *from, int64_t step) {
    vec near_even = from[step] + from[2 * step], near_odd = from[step] - from[2 * step];
    vec far_even = from[3 * step] + from[4 * step], far_odd = from[3 * step] - from[4 * step];
    to[0] = from[0] + near_even + far_even;
    to[1] = plus_times(near_odd * NEAR, FAR, far_odd);
    to[2] = plus_times(near_even * NEAR2, FAR2, far_even);
    to[3] = plus_times(plus_times(from[5 * step], NEAR * NEAR2, near_odd), FAR * FAR2, far_odd);
}

/* The transposes of the last two, which carry gradients the other way. */
INLINE void outputs_to_points(vec to[POINTS], const vec *from, int64_t step) {
    vec y0 = from[0], y1 = from[step], y2 = from[2 * step], y3 = from[3 * step];
    to[0] = y0;
    at_both(to + 1, plus_times(y0, NEAR2, y2), NEAR, plus_times(y1, NEAR2, y3));
    at_both(to + 3, plus_times(y0, FAR2, y2), FAR, plus_times(y1, FAR2, y3));
    to[5] = y3;
}

INLINE void points_to_filter(vec to[TAPS], const vec *from, int64_t step) {
    vec near_even = (from[step] + from[2 * step]) * NEAR_WEIGHT;
    vec far_even = (from[3 * step] + from[4 * step]) * FAR_WEIGHT;
    to[0] = plus_times(near_even + far_even, ZERO_WEIGHT, from[0]);
    to[1] = plus_times((from[step] - from[2 * step]) * (NEAR * NEAR_WEIGHT), FAR * FAR_WEIGHT,
                       from[3 * step] - from[4 * step]);
    to[2] = plus_times(plus_times(from[5 * step], NEAR2, near_even), FAR2, far_even);
}

#endif
