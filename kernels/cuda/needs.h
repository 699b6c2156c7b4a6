/* needs.h: the memory that the CUDA back end's own kernels need. It needs no CUDA toolkit. */
#ifndef LS_KERNELS_CUDA_NEEDS_H
#define LS_KERNELS_CUDA_NEEDS_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whether it is a depthwise convolution, one of its gradients, or the packing of its weights. */
static inline bool ls_cuda_is_depthwise(const ls_kernel_desc *desc) {
    int64_t groups = desc->conv.groups;
    return groups > 1 && groups == desc->x.c && groups == desc->y.c && desc->kind != LS_FOLD;
}

static inline bool ls_runs_on_cudnn(const ls_kernel_desc *desc) {
    ls_kernel_kind kind = desc->kind;
    return (kind == LS_CONV || kind == LS_CONV_GRAD || kind == LS_CONV_GRAD_WEIGHTS) &&
           !ls_cuda_is_depthwise(desc);
}

/* The size of a convolution's weights, or of their gradient, as the kernels read them: in the
 * activations' type, with channels padded as X's are. 0 if that is how the engine has them. */
int64_t ls_cuda_packed_bytes(const ls_kernel_desc *desc);

/* The workspace of a convolution on cuDNN holds these in turn: the weights' gradient as cuDNN
 * writes it, the tables for the bias's gradient, and cuDNN's own, which is not counted here. */
int ls_cuda_own_needs(ls_kernel_needs *needs, const ls_kernel_desc *desc, int64_t workspace_limit,
                      ls_error *err);

#ifdef __cplusplus
}
#endif

#endif
