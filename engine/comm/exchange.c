/* exchange.c: pieces of memory that go from rank to rank. */
#include <string.h>

#include "comm/state.h"

/* A round moves at most this much of each piece, which fits MPI's int and shows progress. */
static const int64_t ROUND_BYTES = 4 * LS_MIB;

typedef struct {
    const ls_piece *items;
    int64_t count;
} pieces;

int ls_comm_reserve_exchange(ls_comm *comm, int64_t most_pieces, ls_error *err) {
    if (most_pieces <= comm->most_pieces) return 0;
    ls_pool_free(&comm->exchange_pool);
    comm->most_pieces = 0;
    comm->requests = ls_pool_take(&comm->exchange_pool, most_pieces, 2 * sizeof(MPI_Request), err);
    if (!comm->requests) return err->status;
    comm->most_pieces = most_pieces;
    return 0;
}

/* The index of the first piece from `at` on that stays on this rank, or the count. */
static int64_t next_own(const ls_comm *comm, pieces list, int64_t at) {
    while (at < list.count && !(list.items[at].peer == comm->rank && list.items[at].size))
        at++;
    return at;
}

static int copy_own(const ls_comm *comm, pieces sends, pieces receives, ls_error *err) {
    int64_t s = next_own(comm, sends, 0), r = next_own(comm, receives, 0);
    while (s < sends.count && r < receives.count && sends.items[s].size == receives.items[r].size) {
        memmove(receives.items[r].bytes, sends.items[s].bytes, (size_t)sends.items[s].size);
        s = next_own(comm, sends, s + 1);
        r = next_own(comm, receives, r + 1);
    }
    if (s == sends.count && r == receives.count) return 0;
    return LS_FAIL(err, "what rank %d sends itself is not what it expects; this is a bug",
                   comm->rank);
}

/* Starts the round that begins `at` bytes into each piece, with a request for every piece. */
static int post(ls_comm *comm, MPI_Request *requests, pieces list, bool sending, int64_t at,
                ls_error *err) {
    for (int64_t i = 0; i < list.count; i++) {
        const ls_piece *piece = &list.items[i];
        requests[i] = MPI_REQUEST_NULL;
        if (piece->peer == comm->rank || piece->size <= at) continue;
        char *bytes = (char *)piece->bytes + at;
        int size = (int)ls_min(ROUND_BYTES, piece->size - at);
        LS_TRY(sending ? LS_MPI(comm, err, MPI_Isend, bytes, size, MPI_BYTE, piece->peer,
                                LS_EXCHANGE_TAG, comm->world, &requests[i])
                       : LS_MPI(comm, err, MPI_Irecv, bytes, size, MPI_BYTE, piece->peer,
                                LS_EXCHANGE_TAG, comm->world, &requests[i]));
    }
    return 0;
}

static int finish(ls_comm *comm, MPI_Request *requests, pieces list, ls_error *err) {
    for (int64_t i = 0; i < list.count; i++)
        if (requests[i] != MPI_REQUEST_NULL)
            LS_TRY(ls_comm_await(comm, &requests[i], list.items[i].peer, err));
    return 0;
}

static int64_t longest(pieces list) {
    int64_t size = 0;
    for (int64_t i = 0; i < list.count; i++)
        size = ls_max(size, list.items[i].size);
    return size;
}

int ls_comm_exchange(ls_comm *comm, const ls_piece *sends, int64_t send_count,
                     const ls_piece *receives, int64_t receive_count, ls_error *err) {
    if (ls_max(send_count, receive_count) > comm->most_pieces)
        return LS_FAIL(err, "an exchange has more pieces than were reserved; this is a bug");
    pieces out = {sends, send_count}, in = {receives, receive_count};
    LS_TRY(copy_own(comm, out, in, err));
    for (int64_t at = 0, end = ls_max(longest(out), longest(in)); at < end; at += ROUND_BYTES) {
        MPI_Request *arrivals = comm->requests, *departures = arrivals + receive_count;
        LS_TRY(post(comm, arrivals, in, false, at, err));
        LS_TRY(post(comm, departures, out, true, at, err));
        LS_TRY(finish(comm, arrivals, in, err));
        LS_TRY(finish(comm, departures, out, err));
    }
    return 0;
}
