/* planner.h: convolutions through cuDNN's graph API. */
#ifndef LS_KERNELS_CUDA_PLANNER_H
#define LS_KERNELS_CUDA_PLANNER_H

#include <cudnn.h>

#include "kernels/cuda/gpus.h"

/* It has a handle on a real GPU, the properties of an imagined one, or neither. */
typedef struct {
    cudnnHandle_t handle;
    cudnnBackendDescriptor_t properties;
    lockstep_strings banned_engines;
} ls_planner;

int ls_planner_open(ls_planner *planner, cudaStream_t stream, ls_error *err);
bool ls_planner_knows(const ls_gpu *gpu);
int ls_planner_open_deviceless(ls_planner *planner, const ls_gpu *gpu, ls_error *err);
void ls_planner_close(ls_planner *planner);

/* The order in which the tensors of a convolution, or their gradients, are listed. */
enum { LS_CONV_INPUT, LS_CONV_FILTER, LS_CONV_OUTPUT, LS_CONV_TENSORS };

typedef struct ls_conv_plan ls_conv_plan;

/* Takes the first engine in cuDNN's ranking that is not banned, claims to repeat its results, keeps
 * to the precision and fits in the limit. Sets `made` even if it fails, for freeing. */
int ls_conv_plan_make(ls_conv_plan **made, ls_kernel_needs *needs, const ls_planner *planner,
                      const ls_kernel_desc *desc, int64_t workspace_limit, ls_error *err);
int ls_conv_plan_run(const ls_conv_plan *plan, const ls_planner *planner,
                     void *const tensors[LS_CONV_TENSORS], void *workspace, ls_error *err);
void ls_conv_plan_free(ls_conv_plan *plan); /* accepts NULL */

#endif
