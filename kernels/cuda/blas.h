/* blas.h: matrix products through cuBLASLt. */
#ifndef LS_KERNELS_CUDA_BLAS_H
#define LS_KERNELS_CUDA_BLAS_H

#include "kernels/cuda/device.h"
#include "kernels/cuda/product.h"

typedef struct ls_product_plan ls_product_plan;

/* Takes the first algorithm in cuBLASLt's ranking that fits `workspace`, all of which it may use.
 * Sets `made` even if it fails, for freeing. */
int ls_product_plan_make(ls_product_plan **made, ls_device *device, const ls_product *product,
                         ls_precision precision, int64_t workspace, ls_error *err);
int ls_product_plan_run(const ls_product_plan *plan, ls_device *device,
                        void *const arguments[LS_ROLES], int64_t turn, void *workspace,
                        ls_error *err);
void ls_product_plan_free(ls_product_plan *plan); /* accepts NULL */

#endif
