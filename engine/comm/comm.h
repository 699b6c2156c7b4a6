/* comm.h: the ranks of a job, and what they do together.
 *
 * Only the main thread communicates, in one order on all ranks. A process that no launcher
 * started is a job of one rank, and never starts MPI. Sizes may exceed MPI's int. Nothing here
 * allocates after it is opened, unless it takes a pool.
 */
#ifndef LS_COMM_COMM_H
#define LS_COMM_COMM_H

#include "base/pool.h"
#include "base/text.h"
#include "kernels/backend.h"

typedef struct ls_comm ls_comm;

/* `communicator` is a Fortran handle or NULL. Sets `comm` even if it fails, for closing. */
int ls_comm_open(ls_comm **comm, const int *communicator, bool watchdog, ls_error *err);
void ls_comm_close(ls_comm *comm); /* accepts NULL */
void ls_comm_abort(ls_comm *comm, int status);

int ls_comm_rank(const ls_comm *comm);
int ls_comm_ranks(const ls_comm *comm);
int ls_comm_local_rank(const ls_comm *comm); /* among the ranks on this host */
int ls_comm_local_ranks(const ls_comm *comm);
const char *ls_comm_host(const ls_comm *comm, int rank);
ls_phrase ls_comm_library(void); /* "Open MPI v4.1.4" */
/* Memory that MPI takes on a rank of a job of `ranks`, estimated. */
int64_t ls_comm_library_bytes(int ranks);

/* Gives every rank the error of the lowest rank whose `status` is not 0, marked as shared. If not
 * all ranks had that message, it gains the rank and host. An error that is already shared passes
 * through without communication, and so does a failure of MPI itself, unshared. */
int ls_comm_agree(ls_comm *comm, int status, ls_error *err);

typedef enum { LS_SUM, LS_LEAST, LS_GREATEST } ls_combination;

int ls_comm_combine(ls_comm *comm, int64_t *values, int64_t count, ls_combination how,
                    ls_error *err);
int ls_comm_broadcast(ls_comm *comm, void *bytes, int64_t size, int root, ls_error *err);
/* Rank 0's string, which may be NULL, for everyone. The others' copies come from `pool`. */
int ls_comm_share_text(ls_comm *comm, const char **text, ls_pool *pool, ls_error *err);
/* `all` gets each rank's `size` bytes in rank order: on every rank, or on rank 0 alone. */
int ls_comm_gather_to_all(ls_comm *comm, void *all, const void *mine, int64_t size, ls_error *err);
int ls_comm_gather(ls_comm *comm, void *all, const void *mine, int64_t size, ls_error *err);

/* Bytes on their way to or from one rank, which may be this one. */
typedef struct {
    int peer;
    void *bytes;
    int64_t size;
} ls_piece;

/* Takes the memory for exchanges in which this rank has at most `most_pieces` sends and as many
 * receives. Not collective; a later call may raise the number. */
int ls_comm_reserve_exchange(ls_comm *comm, int64_t most_pieces, ls_error *err);
/* Returns when this rank's pieces have all left and arrived. The pieces that one rank sends to
 * another match, in order and in size, those that the other receives from it. */
int ls_comm_exchange(ls_comm *comm, const ls_piece *sends, int64_t send_count,
                     const ls_piece *receives, int64_t receive_count, ls_error *err);

/* The gradient collectives for an arena in host memory. At most `most_queued` wait at one time.
 * They advance only while something polls them, which every wait here also does. They last until
 * the next call of this. */
int ls_comm_collectives(ls_collectives *collectives, ls_comm *comm, int64_t most_queued,
                        ls_error *err);

/* They end in order. The first counts all that were queued so far, and the second waits for so
 * many. */
int64_t ls_comm_queued(const ls_comm *comm);
int ls_comm_await_queued(ls_comm *comm, int64_t count, ls_error *err);

/* Waits, with MPI and the watchdog attended to, until `check` sets `done` or fails. */
typedef int ls_check(bool *done, void *context, ls_error *err);
int ls_comm_wait(ls_comm *comm, ls_check *check, void *context, ls_error *err);
/* The same with the shortest of sleeps, for a GPU, which idles until the host sees that it is done.
 */
int ls_comm_wait_alertly(ls_comm *comm, ls_check *check, void *context, ls_error *err);

/* How long a rank may be silent before the watchdog ends the job. */
void ls_comm_set_timeout(ls_comm *comm, double seconds);
/* Says that this rank has got some work done. Long work on the main thread calls it often: it is
 * cheap, and keeps the other ranks from thinking this one dead. */
void ls_comm_pulse(ls_comm *comm);
/* For work that cannot pulse, such as fsync: runs it on another thread and waits for it. It may
 * take ten timeouts, and must not use `comm`. */
typedef int ls_blocking_call(void *context, ls_error *err);
int ls_comm_call_blocking(ls_comm *comm, ls_blocking_call *blocking_call, void *context,
                          ls_error *err);

#endif
