#include "kernels/cuda/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "kernels/cuda/collectives.h"
#include "kernels/cuda/memory.h"
#include "kernels/random.h"

int ls_cuda_check(cudaError_t result, const char *doing, ls_error *err) {
    if (result == cudaSuccess) return 0;
    const char *remedy = "";
    switch (result) {
    case cudaErrorMemoryAllocation:
        return LS_ERROR(
            err, LOCKSTEP_NO_FIT,
            "CUDA cannot %s: out of memory; see what else uses the GPU with nvidia-smi, "
            "or set a lower cap with `device`",
            doing);
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
        remedy = "; build again with this GPU's compute capability in CMAKE_CUDA_ARCHITECTURES";
        break;
    case cudaErrorDevicesUnavailable:
        remedy = "; start one rank for each GPU, and see what else uses it with nvidia-smi";
        break;
    default: break;
    }
    return LS_FAIL(err, "CUDA cannot %s: %s (error %d)%s", doing, cudaGetErrorString(result),
                   (int)result, remedy);
}

static int count_gpus(int *count, ls_error *err) {
    int driver = 0;
    LS_TRY(ls_cuda_check(cudaDriverGetVersion(&driver), "tell the driver's version", err));
    if (!driver)
        return LS_REFUSE(
            err,
            "no NVIDIA driver is loaded on this host; use backend=cpu, or plan with --gpu NAME");
    cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaErrorStubLibrary)
        return LS_REFUSE(err, "no NVIDIA driver is loaded on this host, only its stub");
    if (result == cudaErrorNoDevice || (result == cudaSuccess && !*count))
        return LS_REFUSE(
            err, "no GPU is visible to this process; see nvidia-smi and CUDA_VISIBLE_DEVICES");
    if (result == cudaErrorInsufficientDriver)
        return LS_FAIL(
            err,
            "the NVIDIA driver supports CUDA %d.%d, and this build needs CUDA %d; update "
            "the driver, build with an older toolkit, or set backend=cpu",
            driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    return ls_cuda_check(result, "count the GPUs", err);
}

/* Under mpirun in a batch job, all of a host's ranks inherit one SLURM_LOCALID. */
static bool is_bound_by_slurm(int local_rank) {
    const char *task = getenv("SLURM_LOCALID");
    return getenv("SLURM_GPUS_PER_TASK") || (task && strtol(task, NULL, 10) == local_rank);
}

/* Slurm shows a rank only the GPUs that it is bound to, and its cgroup may forbid the others. NCCL
 * then fails to open a neighbour's memory, unless it was told not to try. */
static int find_view(uint64_t *view, int local_rank, int visible, ls_error *err) {
    const char *no_p2p = getenv("NCCL_P2P_DISABLE");
    if (!is_bound_by_slurm(local_rank) || (no_p2p && !strcmp(no_p2p, "1"))) return 0;
    for (int index = 0; index < visible; index++) {
        struct cudaDeviceProp properties;
        uint64_t halves[2];
        LS_TRY(ls_cuda_check(cudaGetDeviceProperties(&properties, index), "describe the GPU", err));
        memcpy(halves, &properties.uuid, sizeof halves);
        *view += ls_random(halves[0] ^ halves[1], 0);
    }
    return 0;
}

/* A rank that a launcher gave its own GPU sees one, numbered 0. Ranks that end up on the same GPU
 * have the same identity, which the engine refuses. */
static int pin(ls_device *device, ls_device_facts *facts, const ls_device_request *request,
               ls_error *err) {
    int count = 0;
    struct cudaDeviceProp properties;
    LS_TRY(count_gpus(&count, err));
    int index = request->local_rank % count;
    LS_TRY(ls_cuda_check(cudaGetDeviceProperties(&properties, index), "describe the GPU", err));
    snprintf(facts->name, sizeof facts->name, "%.100s (GPU %d)", properties.name, index);
    /* Libraries pick their kernels by the number of multiprocessors too. */
    snprintf(facts->model, sizeof facts->model, "%.90s with %d SMs", properties.name,
             properties.multiProcessorCount);
    snprintf(facts->identity, sizeof facts->identity, "GPU");
    for (int i = 0; i < LS_COUNT(properties.uuid.bytes); i++) /* as nvidia-smi -L prints it */
        ls_append(facts->identity, sizeof facts->identity, "%s%02x",
                  i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
                  (uint8_t)properties.uuid.bytes[i]);
    snprintf(device->uuid, sizeof device->uuid, "%s", facts->identity);
    LS_TRY(find_view(&facts->view, request->local_rank, count, err));
    /* compute-sanitizer sets the first in the programs that it starts. */
    facts->separate_buffers =
        getenv("NV_SANITIZER_INJECTION_PORT_BASE") || getenv("LOCKSTEP_SEPARATE_BUFFERS");
    int capability = properties.major * 10 + properties.minor;
    LS_TRY(ls_complete_gpu_facts(facts, capability, request->precision, err));
    LS_TRY(ls_cuda_enter(device, facts, index, err));
    ls_rate_gpu(facts, capability, properties.multiProcessorCount);
    return 0;
}

/* NCCL's kernels go ahead of waiting compute blocks, so that sums overlap the backward pass. */
static int create_streams(ls_device *device, ls_error *err) {
    int low, high;
    LS_TRY(ls_cuda_check(cudaDeviceGetStreamPriorityRange(&low, &high), "rank streams", err));
    for (int i = 0; i < LS_STREAMS; i++)
        LS_TRY(
            ls_cuda_check(cudaStreamCreateWithPriority(&device->streams[i], cudaStreamNonBlocking,
                                                       i == LS_SUM_STREAM ? high : low),
                          "create a stream", err));
    for (int i = 0; i < LS_EVENTS; i++)
        LS_TRY(ls_cuda_check(cudaEventCreateWithFlags(&device->events[i], cudaEventDisableTiming),
                             "create an event", err));
    return 0;
}

static int open_gpu(ls_device *device, ls_device_facts *facts, const ls_device_request *request,
                    ls_error *err) {
    LS_TRY(pin(device, facts, request, err));
    LS_TRY(create_streams(device, err));
    return ls_planner_open(&device->planner, device->streams[LS_COMPUTE_STREAM], err);
}

static int open_deviceless(ls_device *device, ls_device_facts *facts,
                           const ls_device_request *request, ls_error *err) {
    const ls_gpu *gpu;
    LS_TRY(ls_assume_gpu(&gpu, facts, request, err));
    if (ls_planner_knows(gpu)) return ls_planner_open_deviceless(&device->planner, gpu, err);
    ls_warn_of_assumed_workspace(facts, "the cuDNN that is installed does not support this GPU");
    return 0;
}

int ls_cuda_open(ls_device **device, ls_device_facts *facts, const ls_device_request *request,
                 ls_error *err) {
    *facts = (ls_device_facts){0};
    if (!(*device = calloc(1, sizeof **device))) return LS_FAIL(err, "no memory left for a device");
    (*device)->planner.banned_engines = request->banned_engines;
    LS_TRY((request->deviceless ? open_deviceless : open_gpu)(*device, facts, request, err));
    int cudnn = (int)cudnnGetVersion(), nccl;
    LS_TRY(ls_nccl_version(&nccl, err));
    snprintf(facts->versions, sizeof facts->versions, "CUDA %d.%d, cuDNN %d.%d.%d, NCCL %d.%d.%d",
             CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, cudnn / 10000, cudnn / 100 % 100,
             cudnn % 100, nccl / 10000, nccl / 100 % 100, nccl % 100);
    return 0;
}

/* Results are dropped here: after a fault on the GPU, every call fails with that same fault. */
void ls_cuda_close(ls_device *device) {
    if (!device) return;
    if (device->recording) {
        cudaGraph_t unfinished = NULL;
        (void)cudaStreamEndCapture(device->streams[LS_COMPUTE_STREAM], &unfinished);
        if (unfinished) (void)cudaGraphDestroy(unfinished);
    }
    ls_nccl_abort(device); /* first, or the wait below could be for a rank that has gone */
    for (int i = 0; i < LS_STREAMS && device->streams[i]; i++)
        (void)cudaStreamSynchronize(device->streams[i]);
    for (ls_recording *recording; (recording = device->newest_recording); free(recording)) {
        device->newest_recording = recording->older;
        if (recording->graph) (void)cudaGraphExecDestroy(recording->graph);
    }
    ls_planner_close(&device->planner);
    if (device->blas) (void)cublasLtDestroy(device->blas);
    for (int i = 0; i < LS_EVENTS && device->events[i]; i++)
        (void)cudaEventDestroy(device->events[i]);
    for (int i = 0; i < LS_STREAMS && device->streams[i]; i++)
        (void)cudaStreamDestroy(device->streams[i]);
    ls_cuda_leave(device);
    free(device);
}
