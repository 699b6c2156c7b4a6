/* deviceless.c: plans for a GPU on a host without the CUDA module. It can run nothing. */
#include <stddef.h>

#include "kernels/cuda/gpus.h"
#include "kernels/cuda/needs.h"

static int open_device(ls_device **device, ls_device_facts *facts, const ls_device_request *request,
                       ls_error *err) {
    const ls_gpu *gpu;
    *device = NULL;
    LS_TRY(ls_assume_gpu(&gpu, facts, request, err));
    ls_warn_of_assumed_workspace(facts, "the CUDA module or cuDNN is not installed");
    return 0;
}

static void close_device(ls_device *device) {
    (void)device;
}

static int prepare(ls_kernel **kernel, ls_kernel_needs *needs, ls_device *device,
                   const ls_kernel_desc *desc, int64_t workspace_limit, ls_error *err) {
    (void)device;
    *kernel = NULL;
    LS_TRY(ls_cuda_own_needs(needs, desc, workspace_limit, err));
    int64_t room = workspace_limit - needs->workspace;
    needs->workspace += ls_runs_on_cudnn(desc) ? ls_assumed_workspace(desc, room)
                                               : ls_cuda_blas_workspace(desc, room);
    return 0;
}

static void release(ls_kernel *kernel) {
    (void)kernel;
}

const ls_backend ls_deviceless_backend = {
    .name = "cuda",
    .open = open_device,
    .close = close_device,
    .prepare = prepare,
    .release = release,
    .cost = ls_cuda_cost,
};
