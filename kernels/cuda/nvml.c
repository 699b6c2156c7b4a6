/* The library comes with the driver, and its header with only some toolkits. So it is opened at run
 * time, and the little that is needed of its interface is declared here. */
#include "kernels/cuda/nvml.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <unistd.h>

typedef struct nvml_gpu *nvml_gpu;

typedef struct {
    unsigned long long total, free, used;
} nvml_memory;

typedef struct {
    unsigned pid;
    unsigned long long used; /* all ones if it is not known */
    unsigned gpu_instance, compute_instance;
} nvml_process;

/* Each returns 0 if it succeeds. */
static struct {
    bool tried, started;
    int (*start)(void);
    int (*find)(const char *uuid, nvml_gpu *gpu);
    int (*memory)(nvml_gpu gpu, nvml_memory *memory);
    int (*processes)(nvml_gpu gpu, unsigned *count, nvml_process *processes);
} nvml;

static bool start(void) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    return library && (nvml.start = dlsym(library, "nvmlInit_v2")) &&
           (nvml.find = dlsym(library, "nvmlDeviceGetHandleByUUID")) &&
           (nvml.memory = dlsym(library, "nvmlDeviceGetMemoryInfo")) &&
           (nvml.processes = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v2")) &&
           !nvml.start();
}

static bool find(nvml_gpu *gpu, const char *uuid) {
    if (!nvml.tried) nvml.started = start();
    nvml.tried = true;
    return nvml.started && !nvml.find(uuid, gpu);
}

int64_t ls_nvml_used_by_all(const char *uuid) {
    nvml_gpu gpu;
    nvml_memory memory;
    return find(&gpu, uuid) && !nvml.memory(gpu, &memory) ? (int64_t)memory.used : -1;
}

int64_t ls_nvml_used_by_this_process(const char *uuid) {
    nvml_gpu gpu;
    nvml_process processes[256];
    unsigned count = sizeof processes / sizeof *processes;
    if (!find(&gpu, uuid) || nvml.processes(gpu, &count, processes)) return -1;
    for (unsigned i = 0; i < count; i++)
        if (processes[i].pid == (unsigned)getpid()) return (int64_t)processes[i].used;
    return -1;
}
