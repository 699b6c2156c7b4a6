#include "kernels/cuda/memory.h"

#include "base/text.h"
#include "kernels/cuda/nvml.h"

/* What the process holds with no device open: its context, and the kernels loaded into it. */
static int64_t lasting_bytes = -1;

static int ask_cuda(int64_t *free_bytes, int64_t *total_bytes, ls_error *err) {
    size_t left, total;
    LS_TRY(ls_cuda_check(cudaMemGetInfo(&left, &total), "measure the GPU's memory", err));
    *free_bytes = (int64_t)left;
    *total_bytes = (int64_t)total;
    return 0;
}

/* CUDA tells nothing until there is a context, so only NVML can see what that takes. */
int ls_cuda_enter(ls_device *device, ls_device_facts *facts, int index, ls_error *err) {
    int64_t before = ls_nvml_used_by_all(device->uuid), left;
    LS_TRY(ls_cuda_check(cudaSetDevice(index), "use the GPU", err));
    LS_TRY(ask_cuda(&left, &facts->total_bytes, err));
    if (lasting_bytes < 0)
        lasting_bytes =
            before < 0 ? LS_CONTEXT_BYTES : ls_max(ls_nvml_used_by_all(device->uuid) - before, 0);
    int64_t own = ls_nvml_used_by_this_process(device->uuid);
    facts->free_bytes = ls_min(left + (own < 0 ? lasting_bytes : own), facts->total_bytes);
    device->free_at_start = facts->free_bytes;
    return 0;
}

/* Where the driver does not name this process, all that was taken since the start counts. */
int ls_cuda_measure(ls_device_memory *memory, ls_device *device, ls_error *err) {
    int64_t total, own = ls_nvml_used_by_this_process(device->uuid);
    LS_TRY(ask_cuda(&memory->free, &total, err));
    memory->used = own < 0 ? ls_max(device->free_at_start - memory->free, 0) : own;
    return 0;
}

int ls_cuda_allocate(void **block, ls_device *device, int64_t bytes, ls_error *err) {
    LS_TRY(LS_GROW(device->blocks, device->block_count, &device->pool, err));
    LS_TRY(ls_cuda_check(
        cudaMalloc(block, (size_t)bytes),
        ls_phrase_of("take %s of the GPU's memory", ls_bytes_text(bytes).text).text, err));
    device->blocks[device->block_count++] = *block;
    return 0;
}

int ls_cuda_free_all(ls_device *device, ls_error *err) {
    cudaError_t first = cudaSuccess;
    while (device->block_count) {
        cudaError_t result = cudaFree(device->blocks[--device->block_count]);
        if (!first) first = result;
    }
    ls_pool_free(&device->pool);
    device->blocks = NULL;
    return ls_cuda_check(first, "free the GPU's memory", err);
}

int ls_cuda_allocate_pinned(void **block, ls_device *device, int64_t bytes, ls_error *err) {
    if (device->pinned) return LS_FAIL(err, "a device has only one block of pinned memory");
    cudaError_t result = cudaHostAlloc(&device->pinned, (size_t)bytes, cudaHostAllocDefault);
    if (result == cudaErrorMemoryAllocation)
        return LS_ERROR(err, LOCKSTEP_NO_FIT,
                        "CUDA cannot pin %s of host memory; lower micro_batch",
                        ls_bytes_text(bytes).text);
    *block = device->pinned;
    return ls_cuda_check(result, "pin host memory", err);
}

void ls_cuda_leave(ls_device *device) {
    ls_error ignored;
    ls_device_memory memory;
    (void)ls_cuda_free_all(device, &ignored);
    if (device->pinned) (void)cudaFreeHost(device->pinned);
    if (device->free_at_start && !ls_cuda_measure(&memory, device, &ignored))
        lasting_bytes = memory.used;
}
