/* nvml.cc: what the driver tells of the GPU's memory. The module is also its libnvidia-ml.so.1. */
#include <cstdlib>
#include <unistd.h>

#include "tests/cuda/standin/standin.h"

using namespace standin;

namespace {

constexpr int SUCCESS = 0, DRIVER_NOT_LOADED = 9;

struct Memory {
    unsigned long long total, free, used;
};

struct Process {
    unsigned pid;
    unsigned long long used;
    unsigned gpu_instance, compute_instance;
};

} // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() {
    return made_to_fail(__func__) ? DRIVER_NOT_LOADED : SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, const void **gpu) {
    *gpu = uuid;
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(const void *, Memory *memory) {
    *memory = {};
    memory->used = own_bytes() + others_bytes();
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v2(const void *, unsigned *count, Process *processes) {
    unsigned pid = unsigned(getpid()), hidden = getenv("LOCKSTEP_STANDIN_CONTAINER") ? 1U << 23 : 0;
    *count = 0;
    processes[(*count)++] = {pid + 1, static_cast<unsigned long long>(others_bytes()), 0, 0};
    if (own_bytes())
        processes[(*count)++] = {pid + hidden, static_cast<unsigned long long>(own_bytes()), 0, 0};
    return SUCCESS;
}
}
#pragma GCC visibility pop
