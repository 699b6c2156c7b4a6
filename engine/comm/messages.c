/* messages.c: the collectives by which ranks agree on things. Each returns when it is complete. */
#include <string.h>

#include "base/text.h"
#include "comm/state.h"

/* Long messages go in slices, each of which fits MPI's int and shows the watchdog progress. */
static const int64_t SLICE_BYTES = 4 * LS_MIB;

int ls_comm_combine(ls_comm *comm, int64_t *values, int64_t count, ls_combination how,
                    ls_error *err) {
    MPI_Op op = how == LS_SUM ? MPI_SUM : how == LS_LEAST ? MPI_MIN : MPI_MAX;
    int64_t slice = SLICE_BYTES / LS_SIZEOF(*values);
    for (int64_t at = 0; comm->ranks > 1 && at < count; at += slice) {
        MPI_Request request;
        LS_TRY(LS_MPI(comm, err, MPI_Iallreduce, MPI_IN_PLACE, values + at,
                      (int)ls_min(slice, count - at), MPI_INT64_T, op, comm->world, &request));
        LS_TRY(ls_comm_await(comm, &request, LS_ALL_RANKS, err));
    }
    return 0;
}

int ls_comm_broadcast(ls_comm *comm, void *bytes, int64_t size, int root, ls_error *err) {
    for (int64_t at = 0; comm->ranks > 1 && at < size; at += SLICE_BYTES) {
        MPI_Request request;
        LS_TRY(LS_MPI(comm, err, MPI_Ibcast, (char *)bytes + at,
                      (int)ls_min(SLICE_BYTES, size - at), MPI_BYTE, root, comm->world, &request));
        LS_TRY(ls_comm_await(comm, &request, LS_ALL_RANKS, err));
    }
    return 0;
}

/* Gathers `length` bytes of each rank to places that are `stride` apart. */
static int gather_slice(ls_comm *comm, char *all, const char *mine, int length, int64_t stride,
                        ls_error *err) {
    MPI_Datatype run, spaced;
    MPI_Request request;
    LS_TRY(LS_MPI(comm, err, MPI_Type_contiguous, length, MPI_BYTE, &run));
    LS_TRY(LS_MPI(comm, err, MPI_Type_create_resized, run, 0, stride, &spaced));
    LS_TRY(LS_MPI(comm, err, MPI_Type_commit, &spaced));
    LS_TRY(LS_MPI(comm, err, MPI_Igather, mine == all ? MPI_IN_PLACE : mine, length, MPI_BYTE, all,
                  1, spaced, 0, comm->world, &request));
    LS_TRY(ls_comm_await(comm, &request, LS_ALL_RANKS, err));
    LS_TRY(LS_MPI(comm, err, MPI_Type_free, &spaced));
    return LS_MPI(comm, err, MPI_Type_free, &run);
}

int ls_comm_gather(ls_comm *comm, void *all, const void *mine, int64_t size, ls_error *err) {
    if (comm->ranks == 1 && size) memmove(all, mine, (size_t)size);
    for (int64_t at = 0; comm->ranks > 1 && at < size; at += SLICE_BYTES)
        LS_TRY(gather_slice(comm, comm->rank ? NULL : (char *)all + at, (const char *)mine + at,
                            (int)ls_min(SLICE_BYTES, size - at), size, err));
    return 0;
}

/* Open MPI's MPI_Iallgather would connect every pair of ranks. */
int ls_comm_gather_to_all(ls_comm *comm, void *all, const void *mine, int64_t size, ls_error *err) {
    LS_TRY(ls_comm_gather(comm, all, mine, size, err));
    return ls_comm_broadcast(comm, all, size * comm->ranks, 0, err);
}

int ls_comm_share_text(ls_comm *comm, const char **text, ls_pool *pool, ls_error *err) {
    int64_t size = comm->rank == 0 && *text ? (int64_t)strlen(*text) + 1 : 0;
    LS_TRY(ls_comm_broadcast(comm, &size, sizeof size, 0, err));
    if (!size) {
        *text = NULL;
        return 0;
    }
    char *bytes = (char *)*text; /* which rank 0 only reads */
    LS_TRY(ls_comm_agree(comm, comm->rank ? LS_NEW(bytes, size, pool, err) : 0, err));
    *text = bytes;
    return ls_comm_broadcast(comm, bytes, size, 0, err);
}

int ls_comm_agree(ls_comm *comm, int status, ls_error *err) {
    if (status && (err->shared || comm->broken)) return status;
    int64_t first = status ? comm->rank : comm->ranks;
    LS_TRY(ls_comm_combine(comm, &first, 1, LS_LEAST, err));
    if (first == comm->ranks) return 0;

    ls_error agreed = {.status = status, .shared = true};
    if (status) ls_append(agreed.message, sizeof agreed.message, "%s", err->message);
    LS_TRY(ls_comm_broadcast(comm, &agreed, sizeof agreed, (int)first, err));
    int64_t everywhere = status && !strcmp(err->message, agreed.message);
    LS_TRY(ls_comm_combine(comm, &everywhere, 1, LS_LEAST, err));
    *err = agreed;
    if (!everywhere) ls_error_place(err, "rank %d on %s", (int)first, comm->hosts[first]);
    return err->status;
}
