/* peers.c: connects the GPUs of a job's ranks. */
#include <string.h>

#include "run/machine.h"

enum { SUMMED }; /* an event */

#define LARGEST_WARM_UP (16 * LS_MIB) /* a bucket */

static int check_views(const ls_machine *machine, ls_comm *comm, ls_pool *pool, ls_error *err) {
    uint64_t *views;
    LS_TRY(LS_NEW(views, ls_comm_ranks(comm), pool, err));
    LS_TRY(ls_comm_gather_to_all(comm, views, &machine->facts.view, sizeof *views, err));
    for (int second = 1; second < ls_comm_ranks(comm); second++)
        for (int first = 0; first < second; first++)
            if (views[first] && views[second] && views[first] != views[second] &&
                !strcmp(ls_comm_host(comm, first), ls_comm_host(comm, second)))
                return LS_REFUSE(
                    err,
                    "Slurm hides the GPUs of ranks %d and %d on %s from each other, which breaks "
                    "NCCL's transfers between them; use --gpus-per-node instead of "
                    "--gpus-per-task, or add --gpu-bind=none",
                    first, second, ls_comm_host(comm, first));
    return 0;
}

static int is_connected(bool *done, void *context, ls_error *err) {
    const ls_collectives *with = &((ls_machine *)context)->collectives;
    bool busy;
    LS_TRY(with->poll(with->context, &busy, err));
    *done = !busy;
    return 0;
}

static int is_summed(bool *done, void *context, ls_error *err) {
    const ls_machine *machine = context;
    LS_TRY(is_connected(done, context, err));
    return machine->backend->queues->query(done, machine->device, SUMMED, err);
}

/* NCCL picks an algorithm by a message's size, and takes that one's buffers on its first use. */
static int warm_up(ls_machine *machine, ls_comm *comm, ls_error *err) {
    const ls_queues *queues = machine->backend->queues;
    const ls_collectives *with = &machine->collectives;
    void *block = NULL;
    LS_TRY(
        ls_comm_agree(comm, queues->allocate(&block, machine->device, LARGEST_WARM_UP, err), err));
    for (int64_t bytes = LARGEST_WARM_UP; bytes >= 4; bytes /= 8)
        LS_TRY(with->all_reduce(with->context, block, bytes / 4, LS_SUM_INT32, err));
    LS_TRY(with->reduce(with->context, block, LS_KIB, 0, err));
    LS_TRY(with->broadcast(with->context, block, LS_KIB, 0, err));
    LS_TRY(queues->signal(machine->device, LS_SUM_STREAM, SUMMED, err));
    LS_TRY(ls_comm_wait(comm, is_summed, machine, err));
    return queues->free_all(machine->device, err);
}

int ls_machine_connect(ls_machine *machine, ls_comm *comm, ls_error *err) {
    const ls_queues *queues = machine->backend->queues;
    int rank = ls_comm_rank(comm), ranks = ls_comm_ranks(comm);
    if (!queues || ranks == 1) return 0;
    ls_pool pool = {0};
    int status = check_views(machine, comm, &pool, err);
    ls_pool_free(&pool);
    char token[LS_RENDEZVOUS_BYTES] = {0};
    if (!status && !rank) status = queues->rendezvous(token, machine->device, err);
    LS_TRY(ls_comm_agree(comm, status, err));
    LS_TRY(ls_comm_broadcast(comm, token, sizeof token, 0, err));
    LS_TRY(queues->connect(&machine->collectives, machine->device, token, rank, ranks, err));
    LS_TRY(ls_comm_wait(comm, is_connected, machine, err));
    return warm_up(machine, comm, err);
}
