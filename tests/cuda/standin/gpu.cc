/* gpu.cc: which GPU a process has, what it holds there, and the failures that tests ask for. */
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <unistd.h>
#include <vector>

#include "tests/cuda/standin/standin.h"

namespace standin {
namespace {

int chosen = -1;

struct Holdings : std::map<const void *, std::string> {
    ~Holdings() {
        if (!empty())
            fprintf(stderr, "stand-in: %zu things were never released, such as a %s\n", size(),
                    begin()->second.c_str());
    }
} holdings;

std::vector<int> visible_gpus() {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    std::vector<int> gpus;
    for (const char *c = list ? list : "0,1,2,3"; *c; c++)
        if (*c >= '0' && *c <= '3') gpus.push_back(*c - '0');
    return gpus;
}

} // namespace

cudaError_t fault;

void fail(const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "stand-in: %s\n", message);
    _exit(70);
}

const ls_gpu &model() {
    const char *name = getenv("LOCKSTEP_STANDIN_GPU");
    ls_device_request request = {};
    request.deviceless = name ? name : "a100";
    const ls_gpu *gpu;
    ls_device_facts facts;
    ls_error err;
    if (ls_assume_gpu(&gpu, &facts, &request, &err)) fail("%s", err.message);
    return *gpu;
}

int current_gpu() {
    if (chosen < 0) fail("a context was made before a GPU was chosen");
    return chosen;
}

bool has_context() {
    return chosen >= 0;
}

bool made_to_fail(const char *call) {
    static int calls;
    const char *wish = getenv("LOCKSTEP_STANDIN_FAIL");
    char name[64];
    int nth, gpu = chosen;
    if (!wish) return false;
    if (sscanf(wish, "%63[^:]:%d:%d", name, &nth, &gpu) < 2) fail("cannot read '%s'", wish);
    return strcmp(name, call) == 0 && gpu == chosen && (++calls == nth || !nth);
}

void hold(const void *object, const char *kind) {
    holdings[object] = kind;
}

void check_held(const void *object, const char *kind) {
    auto found = holdings.find(object);
    if (found == holdings.end() || found->second != kind)
        fail("use of a %s that was never made, or was released", kind);
}

void let_go(const void *object, const char *kind) {
    check_held(object, kind);
    holdings.erase(object);
}

} // namespace standin

using namespace standin;

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorIllegalAddress ? "an illegal memory access was encountered"
                                            : "unknown error";
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    *driverVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    if (made_to_fail(__func__)) return cudaErrorInsufficientDriver;
    *count = int(visible_gpus().size());
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *prop, int device) {
    if (made_to_fail(__func__)) return cudaErrorUnknown;
    *prop = {};
    snprintf(prop->name, sizeof prop->name, "Stand-in for %s", model().name);
    prop->major = model().capability / 10;
    prop->minor = model().capability % 10;
    prop->uuid.bytes[15] = char(0xf0 + visible_gpus().at(device));
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    if (made_to_fail(__func__)) return cudaErrorDevicesUnavailable;
    if (chosen >= 0 && chosen != visible_gpus().at(device) && !getenv("LOCKSTEP_STANDIN_SURVEY"))
        fail("one process uses two GPUs");
    chosen = visible_gpus().at(device);
    return cudaSuccess;
}
