/* product.h: a matrix product, told by where its factors lie among a kernel's arguments. */
#ifndef LS_KERNELS_CUDA_PRODUCT_H
#define LS_KERNELS_CUDA_PRODUCT_H

#include "kernels/kernel.h"

/* Row-major. Its places count elements. */
typedef struct {
    ls_role role;
    ls_dtype dtype;
    int64_t first, pitch;
    int64_t step;     /* by which it moves in each turn of a repeated launch */
    bool turned_over; /* the factor is the transpose of what lies there */
} ls_matrix;

/* c = a b, or c += a b, with sums in fp32. */
typedef struct {
    int64_t rows, columns, depth;
    ls_matrix a, b, c;
    bool adds;
    int64_t batches; /* of products whose dense matrices follow each other */
} ls_product;

#endif
