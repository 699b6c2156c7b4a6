/* cores.c: the default number of threads. */
#include <sched.h>
#include <string.h>

#include "base/cgroup.h"
#include "kernels/cpu/parallel.h"
#include "run/machine.h"

int ls_count_threads(int64_t *threads, ls_comm *comm, ls_pool *pool, ls_error *err) {
    cpu_set_t mine = ls_team_cores(), *all;
    LS_TRY(LS_NEW(all, ls_comm_ranks(comm), pool, err));
    LS_TRY(ls_comm_gather_to_all(comm, all, &mine, sizeof mine, err));
    int64_t sharers = 0;
    for (int rank = 0; rank < ls_comm_ranks(comm); rank++) {
        CPU_AND(&all[rank], &all[rank], &mine);
        sharers += CPU_COUNT(&all[rank]) &&
                   !strcmp(ls_comm_host(comm, rank), ls_comm_host(comm, ls_comm_rank(comm)));
    }
    /* A container may see every core of its host and be allowed the time of only a few. */
    int64_t in_quota = ls_cores_in_quota("") / ls_comm_local_ranks(comm);
    *threads = ls_max(1, ls_min(CPU_COUNT(&mine) / ls_max(sharers, 1), in_quota));
    return ls_comm_combine(comm, threads, 1, LS_LEAST, err);
}
