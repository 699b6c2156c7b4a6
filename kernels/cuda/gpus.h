/* gpus.h: what is known of GPUs without asking one. It needs no CUDA toolkit. */
#ifndef LS_KERNELS_CUDA_GPUS_H
#define LS_KERNELS_CUDA_GPUS_H

#include "kernels/backend.h"

typedef struct {
    const char *key, *name;
    int capability;     /* 75 for compute capability 7.5 */
    int64_t usable_mib; /* what CUDA reports, which is less than the number on the box */
    /* What cuDNN's heuristics look at. */
    int processors, blocks_per_processor, threads_per_processor;
    int shared_bytes, reserved_shared_bytes, cache_mib, clock_mhz, memory_mhz;
    /* NVIDIA's figures: dense TFLOP/s in fp32, tf32 and 16 bits, and GB/s. */
    double fp32, tf32, half, bandwidth;
} ls_gpu;

/* Estimates of what libraries take of a GPU's memory. */
#define LS_CONTEXT_BYTES (512 * LS_MIB)
#define LS_CUDNN_AND_NCCL_BYTES (768 * LS_MIB)

/* Finds the GPU that `request` imagines, and fills `facts` as if it were present and idle. */
int ls_assume_gpu(const ls_gpu **gpu, ls_device_facts *facts, const ls_device_request *request,
                  ls_error *err);

/* Gives a real GPU the peaks of the known one that it is like, also in its total_bytes, if any is.
 */
void ls_rate_gpu(ls_device_facts *facts, int capability, int processors);

/* Fills the facts that all GPUs share. Refuses a precision that this one, in facts->name, lacks. */
int ls_complete_gpu_facts(ls_device_facts *facts, int capability, ls_precision precision,
                          ls_error *err);

/* What a convolution's workspace is taken to be where cuDNN cannot be asked. */
int64_t ls_assumed_workspace(const ls_kernel_desc *desc, int64_t limit);
void ls_warn_of_assumed_workspace(ls_device_facts *facts, const char *because);

#endif
