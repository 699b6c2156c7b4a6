/* streams.cc: streams, events and graphs.
 *
 * Work runs only when the host waits for something that depends on it, so a host that does not wait
 * reads stale memory. Every piece of work also carries a vector clock: how much of each stream is
 * sure to be done before it. That finds a missing wait between streams whatever order they run in.
 */
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <optional>
#include <unistd.h>
#include <vector>

#include "tests/cuda/standin/standin.h"

using namespace standin;

namespace {

using Clock = std::array<int64_t, LS_STREAMS>;

struct Work {
    const char *name;
    std::function<bool()> run;
    Clock after;
};

struct Touch {
    int64_t tick;
    Range range;
    Use use;
    const char *by;
};

} // namespace

struct CUgraph_st {
    std::vector<Work> work;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
    bool exists;
    Clock queued;
    int64_t done;
    std::deque<Work> pending;
    std::deque<Touch> touches;
    CUgraph_st *capture;
};

struct CUevent_st {
    std::optional<Clock> clock;
    bool asked;
};

namespace {

CUstream_st streams[LS_STREAMS];
Clock seen_by_host;
int running; /* the stream whose work is being done */

void join(Clock &clock, const Clock &other) {
    for (int s = 0; s < LS_STREAMS; s++)
        clock[s] = std::max(clock[s], other[s]);
}

CUstream_st &usable(cudaStream_t stream) {
    if (!stream) fail("work on the default stream");
    check_held(stream, "stream");
    return *stream;
}

CUstream_st &not_capturing(cudaStream_t stream, const char *call) {
    if (usable(stream).capture) fail("%s on a stream that is being captured", call);
    return *stream;
}

/* False if some of the work waits for another rank. */
bool advance(const Clock &goal) {
    for (int s = 0; s < LS_STREAMS; s++)
        while (streams[s].done < goal[s]) {
            Work &work = streams[s].pending.front();
            if (!advance(work.after)) return false;
            running = s;
            if (!fault && !work.run()) return false;
            streams[s].pending.pop_front();
            streams[s].done++;
        }
    return true;
}

void forget_settled_touches() {
    for (int s = 0; s < LS_STREAMS; s++) {
        int64_t settled = seen_by_host[s];
        for (const CUstream_st &other : streams)
            if (!other.pending.empty()) settled = std::min(settled, other.pending.front().after[s]);
        std::deque<Touch> &touches = streams[s].touches;
        while (!touches.empty() && touches.front().tick <= settled)
            touches.pop_front();
    }
}

bool try_to_reach(const Clock &goal) {
    open_device_memory(true);
    bool reached = advance(goal);
    open_device_memory(false);
    return reached;
}

bool observe(const Clock &goal) {
    if (!try_to_reach(goal)) {
        usleep(200); /* the peer may need this processor */
        return false;
    }
    join(seen_by_host, goal);
    forget_settled_touches();
    return true;
}

} // namespace

void standin::enqueue(cudaStream_t stream, const char *name, std::function<bool()> work) {
    if (usable(stream).capture) return stream->capture->work.push_back({name, std::move(work), {}});
    join(stream->queued, seen_by_host);
    stream->pending.push_back({name, std::move(work), stream->queued});
    stream->queued[stream - streams]++;
}

void standin::enqueue_kernel(cudaStream_t stream, const char *name, std::function<bool()> work) {
    static struct Count {
        long kernels = 0;
        ~Count() {
            if (getenv("LOCKSTEP_STANDIN_COUNT")) fprintf(stderr, "stand-in ran %ld\n", kernels);
        }
    } count;
    enqueue(stream, name, [work = std::move(work)] {
        count.kernels++;
        return work();
    });
}

void standin::touch(Range range, Use use) {
    const Work &work = streams[running].pending.front();
    for (int s = 0; s < LS_STREAMS; s++) {
        const std::deque<Touch> &touches = streams[s].touches;
        for (auto other = touches.rbegin();
             s != running && other != touches.rend() && other->tick > work.after[s]; ++other)
            if ((use == Use::WRITE || other->use == Use::WRITE) && range.overlaps(other->range))
                fail("a race: no event orders %s on stream %d and %s on stream %d", work.name,
                     running, other->by, s);
    }
    streams[running].touches.push_back({streams[running].done + 1, range, use, work.name});
}

void standin::nudge(cudaStream_t stream) {
    if (!usable(stream).pending.empty()) try_to_reach(stream->queued);
}

bool standin::all_streams_idle() {
    return std::all_of(streams, streams + LS_STREAMS,
                       [](const CUstream_st &stream) { return stream.pending.empty(); });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
    RUNTIME_CALL(cudaErrorUnknown);
    *leastPriority = 0;
    *greatestPriority = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int) {
    RUNTIME_CALL(cudaErrorUnknown);
    if (flags != cudaStreamNonBlocking) fail("a stream that waits for the default stream");
    for (CUstream_st &stream : streams)
        if (!stream.exists) {
            stream.exists = true;
            hold(*pStream = &stream, "stream");
            return cudaSuccess;
        }
    fail("two devices are open at once");
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    while (!observe(not_capturing(stream, __func__).queued)) {
    }
    return fault;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    not_capturing(stream, __func__).exists = false;
    let_go(stream, "stream");
    return fault;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
    RUNTIME_CALL(cudaErrorUnknown);
    hold(*event = new CUevent_st{}, "event");
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    let_go(event, "event");
    delete event;
    return fault;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    RUNTIME_CALL(cudaErrorUnknown);
    check_held(event, "event");
    *event = {not_capturing(stream, __func__).queued, false};
    return cudaSuccess;
}

static const Clock &latest_record(cudaEvent_t event) {
    check_held(event, "event");
    if (!event->clock) fail("use of an event that was never recorded");
    return *event->clock;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    RUNTIME_CALL(cudaErrorUnknown);
    join(not_capturing(stream, __func__).queued, latest_record(event));
    return cudaSuccess;
}

/* The first answer is always no. */
cudaError_t cudaEventQuery(cudaEvent_t event) {
    RUNTIME_CALL(cudaErrorUnknown);
    const Clock &clock = latest_record(event);
    bool reached = event->asked && observe(clock);
    event->asked = true;
    return fault ? fault : reached ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    RUNTIME_CALL(cudaErrorUnknown);
    not_capturing(stream, __func__);
    hold(stream->capture = new CUgraph_st, "graph");
    return cudaSuccess;
}

/* Like the real one, it ends the capture even where it fails. */
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    if (!usable(stream).capture) fail("the end of a capture that never began");
    *pGraph = stream->capture;
    stream->capture = nullptr;
    if (!fault && !made_to_fail(__func__)) return cudaSuccess;
    cudaGraphDestroy(*pGraph);
    *pGraph = nullptr;
    return cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long) {
    RUNTIME_CALL(cudaErrorMemoryAllocation);
    check_held(graph, "graph");
    hold(*pGraphExec = new CUgraphExec_st{*graph}, "built graph");
    return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t graphExec, cudaStream_t stream) {
    RUNTIME_CALL(cudaErrorMemoryAllocation);
    check_held(graphExec, "built graph");
    not_capturing(stream, __func__);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    RUNTIME_CALL(cudaErrorUnknown);
    check_held(graphExec, "built graph");
    not_capturing(stream, __func__);
    for (const Work &work : graphExec->work)
        enqueue(stream, work.name, work.run);
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    let_go(graph, "graph");
    delete graph;
    return fault;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    let_go(graphExec, "built graph");
    delete graphExec;
    return fault;
}
