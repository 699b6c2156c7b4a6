/* onednn.h: convolutions by oneDNN 2.6 or 3, without bias, residual or activation. */
#ifndef LS_KERNELS_CPU_ONEDNN_H
#define LS_KERNELS_CPU_ONEDNN_H

#include "kernels/backend.h"
#include "kernels/cpu/loops.h"

typedef struct dnnl_engine ls_onednn_engine;
typedef struct ls_onednn_kernel ls_onednn_kernel;

typedef enum { LS_ISA_OTHER, LS_ISA_AVX2, LS_ISA_AVX512, LS_ISA_AVX512_BF16, LS_ISA_AMX } ls_isa;

/* The best that this processor has and ONEDNN_MAX_CPU_ISA allows. */
ls_isa ls_onednn_isa(void);
void ls_onednn_version(char *text, size_t size);

int ls_onednn_open(ls_onednn_engine **engine, ls_error *err);
void ls_onednn_close(ls_onednn_engine *engine); /* accepts NULL */

/* For a convolution, either of its gradients, or a packing. `pass` is the kind itself or the kind
 * that reads what is packed, and `needs->workspace` is that of `pass`. Leaves `kernel` NULL where
 * oneDNN has only its reference implementation, which is a hundred times slower than ours. */
int ls_onednn_prepare(ls_onednn_kernel **kernel, ls_kernel_needs *needs, ls_onednn_engine *engine,
                      const ls_call *call, ls_kernel_kind pass, ls_error *err);
int ls_onednn_run(ls_onednn_kernel *kernel, const ls_call *call, ls_error *err);
void ls_onednn_release(ls_onednn_kernel *kernel); /* accepts NULL */

#endif
