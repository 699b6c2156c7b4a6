/* onednn.h: convolutions by oneDNN, without bias, residual or activation. */
#ifndef LS_KERNELS_CPU_ONEDNN_H
#define LS_KERNELS_CPU_ONEDNN_H

#include "kernels/backend.h"
#include "kernels/cpu/loops.h"

typedef struct dnnl_engine ls_onednn_engine;
typedef struct ls_onednn_kernel ls_onednn_kernel;

void ls_onednn_version(char *text, size_t size);

int ls_onednn_open(ls_onednn_engine **engine, ls_error *err);
void ls_onednn_close(ls_onednn_engine *engine); /* accepts NULL */

/* For the `pass` of a convolution that the call is, or that it reorders weights for. Leaves
 * `kernel` NULL where oneDNN will not do. */
int ls_onednn_prepare(ls_onednn_kernel **kernel, ls_onednn_engine *engine, const ls_call *call,
                      ls_kernel_kind pass, ls_error *err);
int64_t ls_onednn_workspace(const ls_onednn_kernel *kernel, int threads); /* of the pass */
int64_t ls_onednn_reordered_bytes(const ls_onednn_kernel *kernel);        /* of a reordering */
int ls_onednn_run(ls_onednn_kernel *kernel, const ls_call *call, ls_error *err);
void ls_onednn_release(ls_onednn_kernel *kernel); /* accepts NULL */

#endif
