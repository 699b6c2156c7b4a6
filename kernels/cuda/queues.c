/* queues.c: the GPU's copies, streams, events and graphs, as the engine asks for them. */
#include <stdlib.h>

#include "kernels/cuda/collectives.h"
#include "kernels/cuda/memory.h"

static int upload(ls_device *device, ls_stream stream, void *to, const void *from, int64_t bytes,
                  ls_error *err) {
    cudaStream_t on = device->streams[stream];
    cudaError_t result = cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyHostToDevice, on);
    return ls_cuda_check(result, "copy to the GPU", err);
}

static int download(ls_device *device, ls_stream stream, void *to, const void *from, int64_t bytes,
                    ls_error *err) {
    cudaStream_t on = device->streams[stream];
    cudaError_t result = cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDeviceToHost, on);
    return ls_cuda_check(result, "copy from the GPU", err);
}

static int copy(ls_device *device, void *to, const void *from, int64_t bytes, ls_error *err) {
    cudaStream_t on = device->streams[LS_COMPUTE_STREAM];
    cudaError_t result = cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDeviceToDevice, on);
    return ls_cuda_check(result, "copy within the GPU", err);
}

static int clear(ls_device *device, void *start, int64_t bytes, ls_error *err) {
    cudaStream_t on = device->streams[LS_COMPUTE_STREAM];
    return ls_cuda_check(cudaMemsetAsync(start, 0, (size_t)bytes, on), "clear memory", err);
}

static int signal_event(ls_device *device, ls_stream stream, int event, ls_error *err) {
    cudaError_t result = cudaEventRecord(device->events[event], device->streams[stream]);
    return ls_cuda_check(result, "record an event", err);
}

static int wait_for_event(ls_device *device, ls_stream stream, int event, ls_error *err) {
    cudaError_t result = cudaStreamWaitEvent(device->streams[stream], device->events[event], 0);
    return ls_cuda_check(result, "wait for an event", err);
}

static int query(bool *reached, ls_device *device, int event, ls_error *err) {
    cudaError_t result = cudaEventQuery(device->events[event]);
    *reached = result == cudaSuccess;
    return result == cudaErrorNotReady ? 0 : ls_cuda_check(result, "finish the queued work", err);
}

/* The relaxed mode lets cuDNN load a kernel meanwhile, and NCCL's threads go on. */
static int begin_recording(ls_device *device, ls_error *err) {
    LS_TRY(ls_cuda_check(
        cudaStreamBeginCapture(device->streams[LS_COMPUTE_STREAM], cudaStreamCaptureModeRelaxed),
        "start to capture a graph", err));
    device->recording = true;
    return 0;
}

static int end_recording(ls_recording **recording, ls_device *device, ls_error *err) {
    cudaStream_t stream = device->streams[LS_COMPUTE_STREAM];
    if (!(*recording = calloc(1, sizeof **recording)))
        return LS_FAIL(err, "no memory left for a recording");
    (*recording)->older = device->newest_recording;
    device->newest_recording = *recording;
    device->recording = false;

    cudaGraph_t captured;
    LS_TRY(ls_cuda_check(cudaStreamEndCapture(stream, &captured), "capture a graph", err));
    cudaError_t built = cudaGraphInstantiate(&(*recording)->graph, captured, 0);
    cudaError_t destroyed = cudaGraphDestroy(captured);
    LS_TRY(ls_cuda_check(built ? built : destroyed, "build a graph", err));
    /* It takes its memory now, not in the first step. */
    return ls_cuda_check(cudaGraphUpload((*recording)->graph, stream), "load a graph", err);
}

static int replay(ls_device *device, ls_recording *recording, ls_error *err) {
    return ls_cuda_check(cudaGraphLaunch(recording->graph, device->streams[LS_COMPUTE_STREAM]),
                         "launch a graph", err);
}

const ls_queues ls_cuda_queues = {
    .allocate = ls_cuda_allocate,
    .free_all = ls_cuda_free_all,
    .allocate_pinned = ls_cuda_allocate_pinned,
    .measure = ls_cuda_measure,
    .hold = ls_cuda_hold,
    .upload = upload,
    .download = download,
    .copy = copy,
    .clear = clear,
    .signal = signal_event,
    .wait = wait_for_event,
    .query = query,
    .begin_recording = begin_recording,
    .end_recording = end_recording,
    .replay = replay,
    .rendezvous = ls_nccl_rendezvous,
    .connect = ls_nccl_connect,
};
