/* matmul.h: batches of matrix products through oneDNN. */
#ifndef LS_KERNELS_CPU_MATMUL_H
#define LS_KERNELS_CPU_MATMUL_H

#include "kernels/cpu/loops.h"
#include "kernels/cpu/onednn.h"

typedef struct ls_matmul_kernel ls_matmul_kernel;

/* Leaves `kernel` NULL where oneDNN has no such product, as for bf16 without AVX-512. */
int ls_matmul_prepare(ls_matmul_kernel **kernel, ls_onednn_engine *engine, const ls_matmul *matmul,
                      ls_error *err);
int64_t ls_matmul_workspace(const ls_matmul_kernel *kernel, int threads);
int ls_matmul_run(ls_matmul_kernel *kernel, const ls_call *call, ls_error *err);
void ls_matmul_release(ls_matmul_kernel *kernel); /* accepts NULL */

#endif
