/* nccl.cc: NCCL between the processes of one host, through memory that they share.
 *
 * Each rank posts its call and its data, and finishes once all have posted theirs. Calls that do
 * not match fail, where the real ones would hang or mix data up.
 */
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <memory>
#include <nccl.h>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

#include "tests/cuda/standin/standin.h"

using namespace standin;

namespace {

constexpr int MOST_RANKS = 4, EVERY_RANK = -1;
constexpr int64_t MOST_BYTES = 256 * LS_MIB;
constexpr auto PATIENCE = std::chrono::seconds(120);

struct Call {
    enum { ALL_REDUCE, REDUCE, BROADCAST } kind;
    ncclDataType_t type;
    ncclRedOp_t operation;
    int root;
    int64_t count;

    int64_t bytes() const {
        return count * (type == ncclUint8 ? 1 : type == ncclInt64 ? 8 : 4);
    }
    bool matches(const Call &other) const {
        return kind == other.kind && type == other.type && operation == other.operation &&
               root == other.root && count == other.count;
    }
};

/* A rank can be one call ahead of another, never two, so two places to post are enough. */
struct Seat {
    std::atomic<size_t> place;
    std::atomic<int> left;
    std::atomic<int64_t> posted;
    Call calls[2];
    alignas(8) char data[2][MOST_BYTES];
};

struct Communicator {
    Seat *seats;
    int rank, ranks;
    bool joined;
    ncclResult_t error;
    int64_t finished;
    std::chrono::steady_clock::time_point deadline;
    cudaStream_t stream;
    int polls_left; /* until `unqueued` reaches the stream */
    std::function<bool()> unqueued;
};

template <class T> void combine(void *into, const void *from, const Call &call) {
    for (int64_t i = 0; i < call.count; i++) {
        T &result = static_cast<T *>(into)[i], other = static_cast<const T *>(from)[i];
        result = call.operation == ncclSum ? T(result + other) : std::max(result, other);
    }
}

void deliver(const Communicator &comm, const Call &call, void *buffer, int turn) {
    if (call.kind == Call::BROADCAST)
        memcpy(buffer, comm.seats[call.root].data[turn], call.bytes());
    if (call.kind == Call::BROADCAST || (call.kind == Call::REDUCE && call.root != comm.rank))
        return;
    bool modelled = call.operation == ncclSum ? call.type == ncclInt32 || call.type == ncclInt64
                                              : call.operation == ncclMax && call.type == ncclUint8;
    if (!modelled) fail("a reduction whose result could depend on the order of the ranks");
    for (int peer = 0; peer < comm.ranks; peer++)
        if (peer != comm.rank)
            (call.type == ncclInt64 ? combine<uint64_t>
             : call.type == ncclUint8
                 ? combine<uint8_t>
                 : combine<uint32_t>)(buffer, comm.seats[peer].data[turn], call);
}

bool try_to_finish(Communicator &comm, const Call &call, void *buffer) {
    Seat &mine = comm.seats[comm.rank];
    int turn = int(comm.finished % 2);
    if (mine.left) return true;
    if (mine.posted == comm.finished) {
        touch({buffer, call.bytes()}, Use::WRITE);
        mine.calls[turn] = call;
        memcpy(mine.data[turn], buffer, call.bytes());
        mine.posted++;
        comm.deadline = std::chrono::steady_clock::now() + PATIENCE;
    }
    for (int peer = 0; peer < comm.ranks; peer++) {
        bool left = comm.seats[peer].left;
        if (comm.seats[peer].posted <= comm.finished) {
            if (left) comm.error = ncclRemoteError;
            if (std::chrono::steady_clock::now() > comm.deadline)
                fail("rank %d never joins a collective", peer);
            return false;
        }
        if (!call.matches(comm.seats[peer].calls[turn]))
            fail("ranks %d and %d are in different collectives", comm.rank, peer);
    }
    deliver(comm, call, buffer, turn);
    comm.finished++;
    return true;
}

/* Never 0. The real one too goes by the name that NCCL_HOSTID gives a host. */
size_t place_of_gpu() {
    const char *host = getenv("NCCL_HOSTID");
    return std::hash<std::string>()((host ? host : "") + std::to_string(current_gpu())) | 1;
}

ncclResult_t try_to_join(Communicator &comm) {
    for (int peer = 0; peer < comm.ranks; peer++) {
        if (!comm.seats[peer].place) return ncclInProgress;
        if (peer != comm.rank && comm.seats[peer].place == place_of_gpu()) return ncclInvalidUsage;
    }
    comm.joined = true;
    return ncclSuccess;
}

} // namespace

/* Queued work outlives an abort. */
struct ncclComm {
    std::shared_ptr<Communicator> state;
};

static Communicator &state_of(ncclComm_t comm) {
    check_held(comm, "communicator");
    return *comm->state;
}

/* Like a real communicator that does not block, it returns before the work is on the stream. */
static ncclResult_t begin(const char *name, const Call &call, const void *from, void *to,
                          ncclComm_t comm, cudaStream_t stream) {
    Communicator &state = state_of(comm);
    if (made_to_fail(name)) return ncclSystemError;
    if (!take_for("nccl")) return ncclUnhandledCudaError;
    if (!state.joined || state.unqueued) fail("%s while the communicator is still busy", name);
    if (from != to || call.bytes() > MOST_BYTES) fail("a collective that is not modelled");
    if (call.kind != Call::ALL_REDUCE && (call.root < 0 || call.root >= state.ranks))
        return ncclInvalidArgument;
    check_range({to, call.bytes()}, Space::DEVICE,
                int(Call{call.kind, call.type, {}, 0, 1}.bytes()), "a collective's buffer");
    state.stream = stream;
    state.polls_left = 2;
    state.unqueued = [shared = comm->state, call, to] { return try_to_finish(*shared, call, to); };
    return ncclInProgress;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
    return begin(__func__, {Call::ALL_REDUCE, datatype, op, EVERY_RANK, int64_t(count)}, sendbuff,
                 recvbuff, comm, stream);
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
    return begin(__func__, {Call::REDUCE, datatype, op, root, int64_t(count)}, sendbuff, recvbuff,
                 comm, stream);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    return begin(__func__, {Call::BROADCAST, datatype, {}, root, int64_t(count)}, sendbuff,
                 recvbuff, comm, stream);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    Communicator &state = state_of(comm);
    if (made_to_fail(__func__)) state.error = ncclRemoteError;
    if (state.unqueued) {
        if (--state.polls_left == 0)
            enqueue(state.stream, "a collective", std::exchange(state.unqueued, nullptr));
    } else if (state.stream) {
        nudge(state.stream); /* a peer may be waiting for what this rank has no need of yet */
    }
    *asyncError = state.error      ? state.error
                  : !state.joined  ? try_to_join(state)
                  : state.unqueued ? ncclInProgress
                                   : ncclSuccess;
    return ncclSuccess;
}

/* The file has no name but this process's descriptor, so nothing is left behind. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    int file = memfd_create("nccl", 0);
    if (made_to_fail(__func__) || file < 0 || ftruncate(file, MOST_RANKS * sizeof(Seat)))
        return ncclSystemError;
    *uniqueId = {};
    snprintf(uniqueId->internal, sizeof uniqueId->internal, "/proc/%d/fd/%d", getpid(), file);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
    if (config->blocking) fail("a communicator that blocks cannot be aborted");
    if (rank < 0 || rank >= nranks || nranks > MOST_RANKS) return ncclInvalidArgument;
    if (made_to_fail(__func__)) return ncclSystemError;
    int file = open(commId.internal, O_RDWR);
    void *seats =
        mmap(nullptr, MOST_RANKS * sizeof(Seat), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (seats == MAP_FAILED || close(file)) return ncclSystemError;
    hold(*comm = new ncclComm{std::make_shared<Communicator>()}, "communicator");
    Communicator &state = state_of(*comm);
    state.seats = static_cast<Seat *>(seats);
    state.rank = rank;
    state.ranks = nranks;
    state.seats[rank].place = place_of_gpu();
    return ncclInProgress;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    Communicator &state = state_of(comm);
    state.seats[state.rank].left = 1;
    state.unqueued = nullptr;
    give_back_for("nccl");
    let_go(comm, "communicator");
    delete comm;
    return ncclSuccess;
}

ncclResult_t ncclGetVersion(int *version) {
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclRemoteError ? "remote process exited or there was a network error"
                                     : "unhandled error";
}

const char *ncclGetLastError(ncclComm_t) {
    return "";
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank) {
    *rank = state_of(comm).rank;
    return ncclSuccess;
}
