/* needs.h: the memory and work that the CUDA back end's kernels need. It needs no CUDA toolkit. */
#ifndef LS_KERNELS_CUDA_NEEDS_H
#define LS_KERNELS_CUDA_NEEDS_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whether it is a depthwise convolution, one of its gradients, or the reordering of its weights. */
static inline bool ls_cuda_is_depthwise(const ls_kernel_desc *desc) {
    int64_t groups = desc->conv.groups;
    return groups > 1 && groups == desc->x.c && groups == desc->y.c && desc->kind != LS_FOLD &&
           !ls_takes_volumes(desc);
}

static inline bool ls_runs_on_cudnn(const ls_kernel_desc *desc) {
    return ls_is_convolution(desc->kind) && !ls_cuda_is_depthwise(desc);
}

/* The size of a convolution's or an LSTM's weights as the kernels read them: in the activations'
 * type, with channels padded as X's are. 0 if that is how the engine has them. */
int64_t ls_cuda_reordered_bytes(const ls_kernel_desc *desc);
/* The size of a weight gradient that cuDNN cannot write where it is wanted; else 0. */
int64_t ls_cuda_staged_bytes(const ls_kernel_desc *desc);

/* The workspace of a convolution on cuDNN holds these in turn: the staged gradient, the tables for
 * the bias's gradient, and cuDNN's own. That and cuBLASLt's own are not counted here. */
int ls_cuda_own_needs(ls_kernel_needs *needs, const ls_kernel_desc *desc, int64_t workspace_limit,
                      ls_error *err);
/* What cuBLASLt is given, of `room`. It follows from the sizes, so that a plan needs no GPU. */
int64_t ls_cuda_blas_workspace(const ls_kernel_desc *desc, int64_t room);

/* A call of cuDNN or cuBLASLt counts as one launch, which reads each operand once. */
ls_cost ls_cuda_cost(const ls_kernel_desc *desc);

#ifdef __cplusplus
}
#endif

#endif
