/* needs.h: the memory that the CUDA back end's own kernels need. It needs no CUDA toolkit. */
#ifndef LS_KERNELS_CUDA_NEEDS_H
#define LS_KERNELS_CUDA_NEEDS_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

static inline bool ls_runs_on_cudnn(ls_kernel_kind kind) {
    return kind == LS_CONV || kind == LS_CONV_GRAD || kind == LS_CONV_GRAD_WEIGHTS;
}

/* The size of a convolution's weights, or of their gradient, as cuDNN has them: in the activations'
 * type, with channels padded as X's are. 0 if that is how the engine has them. */
int64_t ls_cuda_packed_bytes(const ls_kernel_desc *desc);

/* A convolution's workspace holds these in turn: the weights' gradient as cuDNN writes it, the
 * tables for the bias's gradient, and cuDNN's own, which is not counted here. */
int ls_cuda_own_needs(ls_kernel_needs *needs, const ls_kernel_desc *desc, int64_t workspace_limit,
                      ls_error *err);

#ifdef __cplusplus
}
#endif

#endif
