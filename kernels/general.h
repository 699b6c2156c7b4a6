/* general.h: what the descriptors of the general kernels hold.
 *
 * These kernels take tensors of any shape, each in fp32 or in the activations' type, and do their
 * arithmetic in fp32.
 */
#ifndef LS_KERNELS_GENERAL_H
#define LS_KERNELS_GENERAL_H

#include <math.h>
#include <stdbool.h>

#include "base/arithmetic.h"
#include "kernels/inline.h"

typedef enum { LS_F32, LS_BF16, LS_F16, LS_U8, LS_U16, LS_I32 } ls_dtype;

enum { LS_MOST_DIMS = 6, LS_MOST_INPUTS = 4, LS_MOST_STEPS = 12 };

/* Descriptors are compared as bytes, so they must have no padding. */
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

/* Its operands are registers: first the formula's inputs, and from LS_MOST_INPUTS on, the results
 * of its steps. */
typedef struct {
    uint16_t function; /* an ls_function */
    uint8_t a, b;
    float k;
} ls_formula_step;

/* Its value is that of the last step, or with none, of the first input. */
typedef struct {
    int32_t input_count, step_count;
    ls_formula_step steps[LS_MOST_STEPS];
} ls_formula;

/* Where the element at each index lies, counted in elements. A stride of 0 repeats one. */
typedef struct {
    int64_t offset, strides[LS_MOST_DIMS];
    int64_t dtype;
} ls_view;

/* For each index within `sizes`, the output is the formula of the inputs. */
typedef struct {
    int64_t rank, sizes[LS_MOST_DIMS]; /* the rank is at least 1 */
    ls_view inputs[LS_MOST_INPUTS], output;
    ls_formula formula;
} ls_elementwise;

/* Work along the middle axis of X, which is [outer][length][inner]. Y has `results` there. */
typedef struct {
    int64_t outer, length, inner, results;
    ls_dtype x, y;
    int32_t takes_max; /* in LS_REDUCE, and not the sum */
    float scale;       /* on that sum */
} ls_along;

/* Y[rows][columns] = X[rows][depth] X2[depth][columns], for each of `batches`. */
typedef struct {
    int64_t batches, rows, columns, depth;
    int16_t turns_x, turns_x2; /* that factor lies there transposed */
    ls_dtype dtype;
} ls_matmul;

#pragma GCC diagnostic pop

/* LS_GATHER's TABLE is `results` + 1 of int32, and then its terms. Result j is the sum of the terms
 * from the jth of those numbers up to the next. */
typedef struct {
    int32_t index;
    float weight;
} ls_gather_term;

LS_INLINE const ls_gather_term *ls_gather_terms(const int32_t *table, int64_t results) {
    return (const ls_gather_term *)(const void *)(table + results + 1);
}

LS_INLINE int ls_result_register(const ls_formula *formula) {
    return formula->step_count ? LS_MOST_INPUTS + formula->step_count - 1 : 0;
}

/* NaN wins. */
LS_INLINE float ls_larger(float so_far, float x) {
    return x > so_far || x != x ? x : so_far;
}

/* A variance that has overflowed gives NaN, and not a row of zeros. */
LS_INLINE float ls_standard_scale(float variance, float eps) {
    return variance < INFINITY ? 1 / sqrtf(variance + eps) : NAN;
}

static inline int64_t ls_elementwise_count(const ls_elementwise *work) {
    int64_t count = 1;
    for (int axis = 0; axis < work->rank; axis++)
        count = ls_times(count, work->sizes[axis]);
    return count;
}

#endif
