/* comm.c: joining and leaving a job. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "comm/state.h"

int ls_mpi_status(ls_comm *comm, int code, const char *function, ls_error *err) {
    if (code == MPI_SUCCESS) return 0;
    char cause[MPI_MAX_ERROR_STRING] = "an unknown error";
    int length;
    MPI_Error_string(code, cause, &length);
    comm->broken = true;
    return LS_FAIL(err, "%s failed on rank %d: %s; check the network and the other ranks", function,
                   comm->rank, cause);
}

ls_phrase ls_comm_library(void) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    if (MPI_Get_library_version(text, &length) != MPI_SUCCESS) return ls_phrase_of("MPI");
    return ls_phrase_of("%.*s", (int)strcspn(text, ",\n"), text);
}

static long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

/* Whether a launcher started this process as one of several. */
static int find_launcher(bool *found, ls_error *err) {
    long mpirun_ranks = number_in("OMPI_COMM_WORLD_SIZE");
    long srun_tasks = number_in("SLURM_STEP_NUM_TASKS");
    bool wired = getenv("PMIX_RANK") || getenv("PMI_RANK");
    *found = mpirun_ranks ? mpirun_ranks > 1 : wired && srun_tasks != 1;
    if (mpirun_ranks || wired || srun_tasks <= 1) return 0;
    return LS_REFUSE(err, "srun started %ld tasks that cannot find each other; give it --mpi=pmix",
                     srun_tasks);
}

/* Open MPI 5 aborts a rank whose peer's socket closes, and the launcher blames the first rank that
 * it hears of. With a delay, that is the one that died. */
static int delay_aborts(ls_error *err) {
#if OMPI_MAJOR_VERSION >= 5
    if (setenv("OMPI_MCA_opal_abort_delay", "3", false))
        return LS_FAIL(err, "no memory left to start a job");
#endif
    (void)err;
    return 0;
}

/* Sets `parent` to the communicator of the job, or MPI_COMM_NULL, starting MPI if need be. */
static int find_ranks(MPI_Comm *parent, ls_comm *comm, const int *communicator, ls_error *err) {
    int started, ended, level;
    bool launched = true;
    *parent = MPI_COMM_NULL;
    if (!communicator) LS_TRY(find_launcher(&launched, err));
    if (!launched) return 0;
    LS_TRY(LS_MPI(comm, err, MPI_Initialized, &started));
    LS_TRY(LS_MPI(comm, err, MPI_Finalized, &ended));
    if (ended)
        return LS_REFUSE(err, "MPI has ended and cannot start again; to open several jobs, call "
                              "MPI_Init_thread before the first");
    if (communicator && !started)
        return LS_REFUSE(err, "a communicator was given, but MPI has not started; call "
                              "MPI_Init_thread first");
    if (!started) {
        LS_TRY(delay_aborts(err));
        LS_TRY(LS_MPI(comm, err, MPI_Init_thread, NULL, NULL, MPI_THREAD_FUNNELED, &level));
        comm->started_mpi = true;
    }
    *parent = communicator ? MPI_Comm_f2c(*communicator) : MPI_COMM_WORLD;
    if (*parent != MPI_COMM_NULL) return 0;
    return LS_REFUSE(err, "the communicator is MPI_COMM_NULL; open the job on its members only");
}

static int join(ls_comm *comm, MPI_Comm parent, ls_error *err) {
    LS_TRY(LS_MPI(comm, err, MPI_Comm_rank, parent, &comm->rank));
    LS_TRY(LS_MPI(comm, err, MPI_Comm_size, parent, &comm->ranks));
    if (comm->ranks == 1) return 0;
    LS_TRY(LS_MPI(comm, err, MPI_Comm_dup, parent, &comm->world));
    LS_TRY(LS_MPI(comm, err, MPI_Comm_set_errhandler, comm->world, MPI_ERRORS_RETURN));
    LS_TRY(LS_MPI(comm, err, MPI_Comm_dup, comm->world, &comm->gradients));
    MPI_Comm host;
    LS_TRY(LS_MPI(comm, err, MPI_Comm_split_type, comm->world, MPI_COMM_TYPE_SHARED, comm->rank,
                  MPI_INFO_NULL, &host));
    LS_TRY(LS_MPI(comm, err, MPI_Comm_rank, host, &comm->local_rank));
    LS_TRY(LS_MPI(comm, err, MPI_Comm_size, host, &comm->local_ranks));
    return LS_MPI(comm, err, MPI_Comm_free, &host);
}

static int open_comm(ls_comm *comm, const int *communicator, bool watchdog, ls_error *err) {
    char host[LS_HOST_BYTES] = "";
    const char *alias = getenv("LOCKSTEP_HOST"); /* for containers that all have one name */
    if (alias)
        ls_append(host, sizeof host, "%s", alias);
    else if (gethostname(host, sizeof host - 1))
        strcpy(host, "an unnamed host");
    /* First of all, since MPI_Init waits without end for a rank that it cannot reach. */
    if (watchdog) LS_TRY(ls_watchdog_start(&comm->watchdog, host, &comm->pool, err));

    MPI_Comm parent;
    LS_TRY(find_ranks(&parent, comm, communicator, err));
    if (parent != MPI_COMM_NULL) LS_TRY(join(comm, parent, err));
    LS_TRY(LS_NEW(comm->hosts, comm->ranks, &comm->pool, err));
    LS_TRY(ls_comm_gather_to_all(comm, comm->hosts, host, sizeof host, err));
    if (!watchdog) return 0;
    LS_TRY(ls_blocking_calls_start(comm, err));
    return ls_heartbeat_start(comm, err);
}

int ls_comm_open(ls_comm **comm, const int *communicator, bool watchdog, ls_error *err) {
    if (!(*comm = malloc(sizeof **comm))) return LS_FAIL(err, "no memory left to start a job");
    **comm = (ls_comm){.ranks = 1,
                       .local_ranks = 1,
                       .world = MPI_COMM_NULL,
                       .gradients = MPI_COMM_NULL,
                       .awaited = LS_OWN_WORK};
    int status = open_comm(*comm, communicator, watchdog, err);
    if (status) (*comm)->broken = true;
    return status;
}

static int leave(ls_comm *comm, ls_error *err) {
    if (comm->heartbeat) LS_TRY(ls_heartbeat_stop(comm, err));
    if (comm->ranks > 1) {
        LS_TRY(LS_MPI(comm, err, MPI_Comm_free, &comm->gradients));
        LS_TRY(LS_MPI(comm, err, MPI_Comm_free, &comm->world));
    }
    return comm->started_mpi ? ls_mpi_status(comm, MPI_Finalize(), "MPI_Finalize", err) : 0;
}

void ls_comm_close(ls_comm *comm) {
    if (!comm) return;
    ls_error unheard; /* the work is done, and the launcher reports a rank that left badly */
    if (!comm->broken) leave(comm, &unheard);
    ls_blocking_calls_stop(comm->blocking_calls);
    ls_watchdog_stop(comm->watchdog);
    ls_pool_free(&comm->ring_pool);
    ls_pool_free(&comm->exchange_pool);
    ls_pool_free(&comm->pool);
    free(comm);
}

void ls_comm_abort(ls_comm *comm, int status) {
    if (comm->ranks > 1) MPI_Abort(comm->world, status);
}

int ls_comm_rank(const ls_comm *comm) {
    return comm->rank;
}

int ls_comm_ranks(const ls_comm *comm) {
    return comm->ranks;
}

int ls_comm_local_rank(const ls_comm *comm) {
    return comm->local_rank;
}

int ls_comm_local_ranks(const ls_comm *comm) {
    return comm->local_ranks;
}

const char *ls_comm_host(const ls_comm *comm, int rank) {
    return comm->hosts[rank];
}

int64_t ls_comm_library_bytes(int ranks) {
    return ranks == 1 ? 0 : 20 * LS_MIB + 128 * LS_KIB * ranks;
}
