#include "run/agreement.h"

#include <string.h>

#include "kernels/cpu/isa.h"

int ls_agree_on_isa(lockstep_job *job, bool on_cpu, ls_error *err) {
    ls_comm *comm = job->comm;
    int64_t ranks = ls_comm_ranks(comm), mine = ls_best_isa();
    int64_t least[] = {mine * ranks + ls_comm_rank(comm), -mine};
    LS_TRY(ls_comm_combine(comm, least, LS_COUNT(least), LS_LEAST, err));
    ls_isa common = least[0] / ranks, best = -least[1];
    int oldest = (int)(least[0] % ranks);
    if (common == best) return 0;
    if (on_cpu)
        ls_say(&job->log, LOCKSTEP_NOTICE,
               "all ranks use the instruction set %s, the best that rank %d on %s has, though "
               "some have %s",
               ls_isa_name(common), oldest, ls_comm_host(comm, oldest), ls_isa_name(best));
    return ls_comm_agree(comm, on_cpu && mine > common ? ls_limit_isa(common, err) : 0, err);
}

typedef struct {
    char kind[sizeof(((ls_device_facts *)NULL)->model)];
    char versions[sizeof(((ls_device_facts *)NULL)->versions)];
    char identity[sizeof(((ls_device_facts *)NULL)->identity)];
} device;

static int check_alike(const device *all, int rank, const ls_comm *comm, ls_error *err) {
    bool same_kind = !strcmp(all[0].kind, all[rank].kind);
    if (same_kind && !strcmp(all[0].versions, all[rank].versions)) return 0;
    return LS_REFUSE(err,
                     "rank 0 on %s has %s, but rank %d on %s has %s, which rounds otherwise; %s",
                     ls_comm_host(comm, 0), same_kind ? all[0].versions : all[0].kind, rank,
                     ls_comm_host(comm, rank), same_kind ? all[rank].versions : all[rank].kind,
                     same_kind ? "install the same libraries on every host"
                               : "use one kind of device, chosen by the hosts or by "
                                 "CUDA_VISIBLE_DEVICES");
}

static int check_unshared(const device *all, int rank, const ls_comm *comm, ls_error *err) {
    for (int earlier = 0; *all[rank].identity && earlier < rank; earlier++)
        if (!strcmp(all[earlier].identity, all[rank].identity))
            return LS_REFUSE(err,
                             "ranks %d and %d would share one GPU (%s) on %s; start one rank for "
                             "each GPU",
                             earlier, rank, all[rank].identity, ls_comm_host(comm, rank));
    return 0;
}

static int compare_devices(const device *mine, ls_comm *comm, ls_pool *pool, ls_error *err) {
    device *all;
    LS_TRY(LS_NEW(all, ls_comm_ranks(comm), pool, err));
    LS_TRY(ls_comm_gather_to_all(comm, all, mine, sizeof *mine, err));
    for (int rank = 1; rank < ls_comm_ranks(comm); rank++) {
        LS_TRY(check_unshared(all, rank, comm, err));
        LS_TRY(check_alike(all, rank, comm, err));
    }
    return 0;
}

int ls_check_devices(const ls_backend *backend, const ls_device_facts *facts, ls_comm *comm,
                     ls_error *err) {
    device mine = {0};
    ls_append(mine.kind, sizeof mine.kind, "%s%s", *facts->model ? "" : "the back end ",
              *facts->model ? facts->model : backend->name);
    ls_append(mine.versions, sizeof mine.versions, "%s", facts->versions);
    ls_append(mine.identity, sizeof mine.identity, "%s", facts->identity);
    ls_pool pool = {0};
    int status = compare_devices(&mine, comm, &pool, err);
    ls_pool_free(&pool);
    return ls_comm_agree(comm, status, err);
}
