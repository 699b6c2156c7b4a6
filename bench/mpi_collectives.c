/* mpi_collectives.c: MPI's own collectives, linked in the place of comm/ring.c so that
 * `bench/scaling collectives` can compare the two.
 *
 * With BLOCKING_COLLECTIVES in the environment it calls the blocking ones, which are those that an
 * MPI tunes, and which cannot overlap the backward pass.
 */
#include <stdlib.h>

#include "comm/state.h"

struct ls_ring {
    MPI_Request *requests; /* that of collective n is at n % capacity */
    int64_t capacity, queued, ended;
    bool blocks;
};

static bool is_busy(const ls_ring *queue) {
    return queue && queue->ended < queue->queued;
}

int ls_ring_advance(ls_comm *comm, ls_error *err) {
    for (ls_ring *queue = comm->ring; is_busy(queue); queue->ended++) {
        int complete;
        LS_TRY(LS_MPI(comm, err, MPI_Test, &queue->requests[queue->ended % queue->capacity],
                      &complete, MPI_STATUS_IGNORE));
        comm->moves++; /* MPI does not tell, and a rank that slept would hold it up */
        if (!complete) break;
    }
    return 0;
}

int ls_ring_awaited(const ls_comm *comm) {
    return is_busy(comm->ring) ? LS_ALL_RANKS : LS_OWN_WORK;
}

static MPI_Request *next_request(ls_ring *queue) {
    return &queue->requests[queue->queued++ % queue->capacity];
}

#define CALL(comm, err, blocking, immediate, ...)                                        \
    ((comm)->ring->blocks ? LS_MPI(comm, err, blocking, __VA_ARGS__, (comm)->gradients)  \
                          : LS_MPI(comm, err, immediate, __VA_ARGS__, (comm)->gradients, \
                                   next_request((comm)->ring)))

static int all_reduce(void *context, void *data, int64_t count, ls_reduction how, ls_error *err) {
    ls_comm *comm = context;
    MPI_Datatype type = how == LS_SUM_INT64   ? MPI_UINT64_T
                        : how == LS_SUM_INT32 ? MPI_UINT32_T
                                              : MPI_UINT8_T;
    return CALL(comm, err, MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, data, (int)count, type,
                how == LS_MAX_UINT8 ? MPI_MAX : MPI_SUM);
}

static int reduce(void *context, void *data, int64_t count, int root, ls_error *err) {
    ls_comm *comm = context;
    return CALL(comm, err, MPI_Reduce, MPI_Ireduce, comm->rank == root ? MPI_IN_PLACE : data, data,
                (int)count, MPI_UINT32_T, MPI_SUM, root);
}

static int broadcast(void *context, void *data, int64_t bytes, int root, ls_error *err) {
    ls_comm *comm = context;
    return CALL(comm, err, MPI_Bcast, MPI_Ibcast, data, (int)bytes, MPI_BYTE, root);
}

static int poll_queue(void *context, bool *busy, ls_error *err) {
    ls_comm *comm = context;
    LS_TRY(ls_ring_advance(comm, err));
    *busy = is_busy(comm->ring);
    return 0;
}

int64_t ls_comm_queued(const ls_comm *comm) {
    return comm->ring->queued;
}

int ls_comm_await_queued(ls_comm *comm, int64_t count, ls_error *err) {
    while (comm->ring->ended < count)
        LS_TRY(ls_ring_advance(comm, err));
    return 0;
}

int ls_comm_collectives(ls_collectives *collectives, ls_comm *comm, int64_t most_queued,
                        ls_error *err) {
    *collectives = (ls_collectives){comm, all_reduce, reduce, broadcast, poll_queue};
    LS_TRY(LS_NEW(comm->ring, 1, &comm->ring_pool, err));
    *comm->ring = (ls_ring){.capacity = most_queued, .blocks = getenv("BLOCKING_COLLECTIVES")};
    // NOLINTNEXTLINE(bugprone-sizeof-expression): Open MPI's requests are pointers
    return LS_NEW(comm->ring->requests, most_queued, &comm->ring_pool, err);
}
