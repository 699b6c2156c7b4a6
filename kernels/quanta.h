/* quanta.h: the arithmetic that makes a sum of gradients independent of its order.
 *
 * A gradient is rounded to whole quanta. Each line of a tensor (see ls_grid) has two bytes:
 *   a code, for a quantum of 2^(code - 150), or 0 while it has none;
 *   a bound, the largest exponent field among its scaled gradients in any micro-batch.
 * An element's quantum is the finer of its row's and its column's.
 */
#ifndef LS_KERNELS_QUANTA_H
#define LS_KERNELS_QUANTA_H

#include <math.h>

#include "kernels/convert.h"

#define LS_LARGEST_QUANTA 2147483520.0F /* the largest float under 2^31 */

enum { LS_FINEST_CODE = 1, LS_COARSEST_CODE = 253 }; /* the finest is the least float of all */
enum { LS_NOT_FINITE_BOUND = 255 };

/* Of a sum of quanta: what int32 holds, and the fewest that are precise enough for a tensor. */
enum { LS_MOST_BITS = 31, LS_FEWEST_BITS = 17 };

/* ---- Lines ---- */

LS_INLINE int64_t ls_row_line(int64_t row) {
    return 1 + row;
}

LS_INLINE int64_t ls_column_line(const ls_grid *grid, int64_t column) {
    return 1 + grid->rows + column;
}

/* In whole words, since a GPU has no atomic operations on bytes. */
LS_INLINE int64_t ls_line_count(const ls_grid *grid) {
    return (ls_column_line(grid, grid->columns) + 3) / 4 * 4;
}

typedef struct {
    int64_t row, column;
} ls_cell;

LS_INLINE ls_cell ls_cell_of(const ls_grid *grid, int64_t i) {
    ls_cell cell = {i / grid->width, i % grid->width};
    return cell;
}

LS_INLINE int ls_code_at(const uint8_t *codes, const ls_grid *grid, ls_cell cell) {
    int of_row = codes[ls_row_line(cell.row)];
    int of_column = grid->columns ? codes[ls_column_line(grid, cell.column)] : of_row;
    return of_row < of_column ? of_row : of_column;
}

/* ---- Into quanta, and back. No float spans their whole range, so each way has two factors. ----
 */

LS_INLINE float ls_per_quantum(int code) {
    return ls_power_of_two(127 - code);
}

LS_INLINE float ls_per_quantum_rest(const ls_control *control) {
    return control->unscale * ls_power_of_two(23);
}

LS_INLINE int32_t ls_to_quanta(float gradient, int code, float rest) {
    float quanta = gradient * ls_per_quantum(code) * rest;
    return (int32_t)rintf(fminf(fmaxf(quanta, -LS_LARGEST_QUANTA), LS_LARGEST_QUANTA));
}

LS_INLINE float ls_quantum(int code) {
    return ls_power_of_two(code - 127);
}

#define LS_QUANTUM_REST (1.0 / (1 << 23))

/* The verdict's factor and the rest of a quantum, split so that no product leaves a float's range
 * unless the gradient does. */
typedef struct {
    float before, after;
} ls_gain;

LS_INLINE ls_gain ls_gain_of(const ls_verdict *verdict) {
    double whole = verdict->factor * LS_QUANTUM_REST, before = fmin(fmax(whole, 1e-27), 1e27);
    ls_gain gain = {(float)before, (float)(whole / before)};
    return gain;
}

LS_INLINE float ls_from_quanta(int32_t sum, float quantum, ls_gain gain) {
    return (float)sum * gain.before * quantum * gain.after;
}

/* ---- Bounds ---- */

LS_INLINE uint8_t ls_bound_of(float gradient) {
    return (uint8_t)(ls_float_bits(gradient) >> 23);
}

/* A line's level is the exponent field that none of its unscaled sums can exceed. */
LS_INLINE int ls_level(int bound, const ls_control *control) {
    return bound + control->level_shift;
}

/* The bits that sums at this level take, in the quantum with this code. */
LS_INLINE int ls_sum_bits(int level, int code) {
    return level - code + 24;
}

/* Sums that even the coarsest quantum cannot hold are far past any float. */
LS_INLINE bool ls_bound_is_finite(int bound, const ls_control *control) {
    return bound != LS_NOT_FINITE_BOUND &&
           ls_sum_bits(ls_level(bound, control), LS_COARSEST_CODE) <= LS_MOST_BITS;
}

LS_INLINE bool ls_line_overflows(int bound, int code, const ls_control *control) {
    return (bound != 0) & (ls_sum_bits(ls_level(bound, control), code) > LS_MOST_BITS);
}

/* For a tensor's first line. No other line's quantum is coarser, and all have one if it has. */
LS_INLINE bool ls_tensor_is_served(int bound, int code, const ls_control *control) {
    if (!bound) return true;
    bool precise = ls_sum_bits(ls_level(bound, control), code) >= LS_FEWEST_BITS;
    return ls_bound_is_finite(bound, control) && code && (precise || code == LS_FINEST_CODE);
}

LS_INLINE ls_verdict ls_verdict_of(bool quanta_served, const ls_totals *totals,
                                   const ls_control *control) {
    double weight = ls_exact_value(&totals->weight);
    ls_verdict verdict = {quanta_served && !totals->failures && !totals->loss.not_finite,
                          weight > 0 ? control->assumed_weight / weight : 0};
    return verdict;
}

/* The verdict's factor, lowered if the gradient's norm is over `clip_norm`. */
LS_INLINE double ls_clipped_factor(double factor, double squares, double clip_norm) {
    return factor * fmin(1.0, clip_norm / (sqrt(squares) * factor + 1e-6));
}

#endif
