#include "kernels/cuda/collectives.h"

#include <sched.h>
#include <string.h>

_Static_assert(sizeof(ncclUniqueId) == LS_RENDEZVOUS_BYTES, "a token holds an ncclUniqueId");

void ls_nccl_abort(ls_device *device) {
    if (device->communicator) (void)ncclCommAbort(device->communicator);
    device->communicator = NULL;
}

/* A failure aborts the communicator, which frees the kernels that wait on the GPU for a peer. */
static int check(ls_device *device, ncclResult_t result, const char *doing, ls_error *err) {
    if (result == ncclSuccess || result == ncclInProgress) return 0;
    const char *detail = ncclGetLastError(device->communicator);
    ls_error_set(err, LOCKSTEP_FAILED, "NCCL cannot %s: %s%s%.200s; NCCL_DEBUG=WARN tells more",
                 doing, ncclGetErrorString(result), *detail ? ": " : "", detail);
    ls_nccl_abort(device);
    return LOCKSTEP_FAILED;
}

static int check_alive(const ls_device *device, ls_error *err) {
    return device->communicator ? 0 : LS_FAIL(err, "NCCL was stopped after an earlier failure");
}

static int poll_communicator(void *context, bool *busy, ls_error *err) {
    ls_device *device = context;
    ncclResult_t state;
    LS_TRY(check_alive(device, err));
    LS_TRY(
        check(device, ncclCommGetAsyncError(device->communicator, &state), "tell its state", err));
    *busy = state == ncclInProgress;
    return check(device, state, "reach the other ranks", err);
}

/* A communicator that does not block may return before its kernel is on the stream, and an event
 * recorded then would come too early. This waits for the host's part only. Peers connect on first
 * use; if one never does, the watchdog ends the wait. */
static int finish_queueing(ls_device *device, ncclResult_t result, const char *doing,
                           ls_error *err) {
    LS_TRY(check(device, result, doing, err));
    for (bool busy = result == ncclInProgress; busy; sched_yield())
        LS_TRY(poll_communicator(device, &busy, err));
    return 0;
}

static int all_reduce(void *context, void *data, int64_t count, ls_reduction how, ls_error *err) {
    static const struct {
        ncclDataType_t type;
        ncclRedOp_t operation;
    } table[] = {[LS_SUM_INT32] = {ncclInt32, ncclSum},
                 [LS_SUM_INT64] = {ncclInt64, ncclSum},
                 [LS_MAX_UINT8] = {ncclUint8, ncclMax}};
    ls_device *device = context;
    LS_TRY(check_alive(device, err));
    ncclResult_t result =
        ncclAllReduce(data, data, (size_t)count, table[how].type, table[how].operation,
                      device->communicator, device->streams[LS_SUM_STREAM]);
    return finish_queueing(device, result, "sum over the ranks", err);
}

static int reduce(void *context, void *data, int64_t count, int root, ls_error *err) {
    ls_device *device = context;
    LS_TRY(check_alive(device, err));
    ncclResult_t result = ncclReduce(data, data, (size_t)count, ncclInt32, ncclSum, root,
                                     device->communicator, device->streams[LS_SUM_STREAM]);
    return finish_queueing(device, result, "sum to one rank", err);
}

static int broadcast(void *context, void *data, int64_t bytes, int root, ls_error *err) {
    ls_device *device = context;
    LS_TRY(check_alive(device, err));
    ncclResult_t result = ncclBroadcast(data, data, (size_t)bytes, ncclUint8, root,
                                        device->communicator, device->streams[LS_SUM_STREAM]);
    return finish_queueing(device, result, "broadcast", err);
}

int ls_nccl_version(int *version, ls_error *err) {
    return ncclGetVersion(version) == ncclSuccess ? 0
                                                  : LS_FAIL(err, "NCCL cannot tell its version");
}

int ls_nccl_rendezvous(char token[LS_RENDEZVOUS_BYTES], ls_device *device, ls_error *err) {
    ncclUniqueId id;
    LS_TRY(check(device, ncclGetUniqueId(&id), "open a meeting point (check NCCL_SOCKET_IFNAME)",
                 err));
    memcpy(token, &id, sizeof id);
    return 0;
}

int ls_nccl_connect(ls_collectives *collectives, ls_device *device,
                    const char token[LS_RENDEZVOUS_BYTES], int rank, int ranks, ls_error *err) {
    ncclUniqueId id;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0; /* only such a communicator can be aborted safely */
    memcpy(&id, token, sizeof id);
    *collectives = (ls_collectives){device, all_reduce, reduce, broadcast, poll_communicator};
    return check(device, ncclCommInitRankConfig(&device->communicator, ranks, id, rank, &config),
                 "join the ranks", err);
}
