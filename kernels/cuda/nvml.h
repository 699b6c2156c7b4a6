/* nvml.h: how much of a GPU's memory is taken, as its driver's management library tells. */
#ifndef LS_KERNELS_CUDA_NVML_H
#define LS_KERNELS_CUDA_NVML_H

#include <stdint.h>

/* Each is -1 where the driver does not tell. Some containers lack the library, and in most the
 * driver knows a process by another number than its own. */
int64_t ls_nvml_used_by_all(const char *uuid);
int64_t ls_nvml_used_by_this_process(const char *uuid);

#endif
