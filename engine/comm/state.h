/* state.h: what the files of this folder share. */
#ifndef LS_COMM_STATE_H
#define LS_COMM_STATE_H

#include <mpi.h>

#include "comm/comm.h"
#include "comm/watchdog.h"

enum { LS_HOST_BYTES = 80 };
enum { LS_EXCHANGE_TAG, LS_BEAT_TAG, LS_DISMISSAL_TAG };

/* What a rank may wait for, besides one other rank. */
enum { LS_ALL_RANKS = -1, LS_OWN_WORK = -2 };

typedef struct ls_ring ls_ring;
typedef struct ls_heartbeat ls_heartbeat;
typedef struct ls_blocking_calls ls_blocking_calls;

struct ls_comm {
    int rank, ranks, local_rank, local_ranks;
    char (*hosts)[LS_HOST_BYTES];
    /* Both are MPI_COMM_NULL in a job of one rank. The ring has its own, since ranks start its
     * collectives at different times among the others. */
    MPI_Comm world, gradients;
    bool started_mpi;
    bool broken; /* MPI has failed, so closing must not wait for anyone */

    int64_t moves; /* counts whatever has left or arrived */
    int awaited;   /* a rank, or one of the two above */

    MPI_Request *requests; /* for exchanges: two for each of `most_pieces` */
    int64_t most_pieces;

    ls_ring *ring;

    /* These are NULL in a job without a watchdog. */
    ls_watchdog *watchdog;
    ls_heartbeat *heartbeat;
    ls_blocking_calls *blocking_calls;
    double timeout;

    ls_pool pool, exchange_pool, ring_pool;
};

/* Turns what an MPI function returned into a status. */
int ls_mpi_status(ls_comm *comm, int code, const char *function, ls_error *err);
#define LS_MPI(comm, err, function, ...) ls_mpi_status(comm, function(__VA_ARGS__), #function, err)

/* Waits for a request that depends on the rank `awaited`, or on LS_ALL_RANKS. */
int ls_comm_await(ls_comm *comm, MPI_Request *request, int awaited, ls_error *err);

/* Moves the gradient collectives on as far as they go without waiting. */
int ls_ring_advance(ls_comm *comm, ls_error *err);
/* The rank that they wait for, or LS_OWN_WORK if none is queued. */
int ls_ring_awaited(const ls_comm *comm);

int ls_heartbeat_start(ls_comm *comm, ls_error *err);
/* Sends and hears beats, and ends the process if the job hangs. `progressed` is about this rank. */
void ls_heartbeat_attend(ls_comm *comm, bool progressed);
/* Collective. Leaves no beat on its way. */
int ls_heartbeat_stop(ls_comm *comm, ls_error *err);

int ls_blocking_calls_start(ls_comm *comm, ls_error *err);
void ls_blocking_calls_stop(ls_blocking_calls *self); /* accepts NULL */

#endif
