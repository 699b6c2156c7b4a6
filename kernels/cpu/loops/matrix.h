/* matrix.h: products and transposes of small matrices of floats, on one thread. */
#ifndef LS_KERNELS_CPU_LOOPS_MATRIX_H
#define LS_KERNELS_CPU_LOOPS_MATRIX_H

#include "kernels/cpu/loops/variant.h"

/* The tile of a product that is held in registers. */
enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, PANEL = TILE_VECTORS * LANES };

/* C = A B, or with `add`, C += A B. An element's bits depend on its own row of A and column of B,
 * and not on how many others there are. */
typedef struct {
    int64_t rows, columns, depth;
    const float *a; /* a[row * a_row + k * a_step] */
    int64_t a_row, a_step;
    const float *b; /* b[k * b_step + column] */
    int64_t b_step;
    float *c; /* c[row * c_row + column] */
    int64_t c_row;
    bool add;
} matrix_product;

void multiply(const matrix_product *job) PER_VARIANT(multiply);

/* to[column * to_row + row] = from[row * from_row + column] */
void transpose(float *to, int64_t to_row, const float *from, int64_t from_row, int64_t rows,
               int64_t columns) PER_VARIANT(transpose_matrix);

#endif
