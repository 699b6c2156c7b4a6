/* rows.h: loops over a row of adjacent values. */
#ifndef LS_KERNELS_CPU_LOOPS_ROWS_H
#define LS_KERNELS_CPU_LOOPS_ROWS_H

#include "kernels/cpu/loops/general.h"

/* A long sum is a sum of runs, so that its error grows slowly. */
enum { SUMMED_RUN = 64 };

INLINE vec combine(bool takes_max, vec so_far, vec x) {
    return takes_max ? choose((x > so_far) | is_nan(x), x, so_far) : so_far + x;
}

INLINE vec filled(vec x, int count, float filling) {
    return count == LANES ? x : choose(lane_numbers() < count, x, splat(filling));
}

/* Each lane takes that of the other half of its run of 2 * `half`. */
INLINE vec swap_halves(vec x, int half) {
#if defined(WITH_AVX512)
    return _mm512_permutexvar_ps((__m512i)(lane_numbers() ^ half), x);
#elif defined(WITH_AVX2)
    return _mm256_permutevar8x32_ps(x, (__m256i)(lane_numbers() ^ half));
#else
    vec swapped = x;
    for (int lane = 0; lane < LANES; lane++)
        swapped[lane] = x[lane ^ half];
    return swapped;
#endif
}

INLINE float across_lanes(bool takes_max, vec lanes) {
    UNROLL for (int half = LANES / 2; half; half /= 2) {
        lanes = combine(takes_max, lanes, swap_halves(lanes, half));
    }
    return lanes[0];
}

/* Runs the statements for each vector of `count` lanes from element `i`. */
#define EACH_FROM(first, end, ...)               \
    do {                                         \
        int64_t i = (first);                     \
        for (; i + LANES <= (end); i += LANES) { \
            const int count = LANES;             \
            __VA_ARGS__;                         \
        }                                        \
        if (i < (end)) {                         \
            int count = (int)((end)-i) % LANES;  \
            __VA_ARGS__;                         \
        }                                        \
    } while (0)

#define EACH_IN_ROW(length, ...) EACH_FROM(0, length, __VA_ARGS__)

#define SUM_OVER_ROW(result, length, term)                              \
    do {                                                                \
        vec total = {0};                                                \
        for (int64_t start = 0, stop; start < (length); start = stop) { \
            vec run = {0};                                              \
            stop = ls_min(start + (int64_t)SUMMED_RUN * LANES, length); \
            EACH_FROM(start, stop, run += filled(term, count, 0));      \
            total += run;                                               \
        }                                                               \
        (result) = across_lanes(false, total);                          \
    } while (0)

#endif
