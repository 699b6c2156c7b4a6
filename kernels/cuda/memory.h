/* memory.h: takes a GPU's memory, and measures what this process holds of it. */
#ifndef LS_KERNELS_CUDA_MEMORY_H
#define LS_KERNELS_CUDA_MEMORY_H

#include "kernels/cuda/device.h"

/* Makes GPU `index` the current one, and sets the sizes of its memory in `facts`. */
int ls_cuda_enter(ls_device *device, ls_device_facts *facts, int index, ls_error *err);
/* Frees all that was allocated. */
void ls_cuda_leave(ls_device *device);

int ls_cuda_allocate(void **block, ls_device *device, int64_t bytes, ls_error *err);
int ls_cuda_free_all(ls_device *device, ls_error *err);
int ls_cuda_allocate_pinned(void **block, ls_device *device, int64_t bytes, ls_error *err);
int ls_cuda_measure(ls_device_memory *memory, ls_device *device, ls_error *err);

#endif
