/* device.h: one rank's GPU, and what it holds until it is closed. */
#ifndef LS_KERNELS_CUDA_DEVICE_H
#define LS_KERNELS_CUDA_DEVICE_H

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <nccl.h>

#include "base/pool.h"
#include "kernels/cuda/jobs.h"
#include "kernels/cuda/planner.h"

struct ls_recording {
    cudaGraphExec_t graph;
    ls_recording *older;
};

/* An imagined GPU has only a planner. */
struct ls_device {
    ls_planner planner;
    cudaStream_t streams[LS_STREAMS];
    cudaEvent_t events[LS_EVENTS];
    cublasLtHandle_t blas; /* made for the first product */
    ls_jobs held;
    char uuid[64];
    int64_t free_at_start;
    ls_pool pool;
    void **blocks, *pinned;
    int block_count;
    ls_recording *newest_recording;
    bool recording;
    ncclComm_t communicator;
};

int ls_cuda_open(ls_device **device, ls_device_facts *facts, const ls_device_request *request,
                 ls_error *err);
void ls_cuda_close(ls_device *device);

/* Yields a status. `doing` completes "CUDA cannot ...". */
int ls_cuda_check(cudaError_t result, const char *doing, ls_error *err);

int ls_cuda_hold(ls_device *device, ls_kernel *kernel, void *const arguments[LS_ROLES],
                 ls_error *err);

extern const ls_queues ls_cuda_queues;

#endif
