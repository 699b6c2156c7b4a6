/* Collectives work in place. So an owner first copies its weights or its sums into the buffer, and
 * at the end takes the sums back, with what the others added. */
#include "run/sharding.h"

#include <string.h>

#include "plan/shards.h"
#include "run/placement.h"

/* A run of the flat parameters in a buffer, and the region in which its owners hold it. */
typedef struct {
    char *start;
    ls_span span;
    ls_region region;
} bucket;

static char *place_of(bucket in, ls_holding held) {
    return in.start + 4 * (held.span.first - in.span.first);
}

static int clear(const ls_runner *runner, bucket all, ls_error *err) {
    int64_t bytes = 4 * ls_length(all.span);
    if (runner->queues)
        return runner->queues->clear(runner->machine->device, all.start, bytes, err);
    memset(all.start, 0, (size_t)bytes);
    return 0;
}

static int copy_own(const ls_runner *runner, bucket of, bool back, ls_error *err) {
    LS_EACH_HOLDING(held, runner->plan, of.region, of.span) {
        if (held.owner != runner->problem->rank) continue;
        char *ends[] = {place_of(of, held), runner->regions[of.region] + held.offset};
        int64_t bytes = 4 * ls_length(held.span);
        if (runner->queues)
            LS_TRY(
                runner->queues->copy(runner->machine->device, ends[back], ends[!back], bytes, err));
        else
            memcpy(ends[back], ends[!back], (size_t)bytes);
    }
    return 0;
}

static int start(ls_runner *runner, bucket of, ls_mark mark, ls_error *err) {
    const ls_collectives *with = &runner->collectives;
    LS_TRY(ls_runner_begin_sums(runner, err));
    LS_EACH_HOLDING(held, runner->plan, of.region, of.span) {
        int64_t count = ls_length(held.span);
        LS_TRY(mark == LS_GATHERED
                   ? with->broadcast(with->context, place_of(of, held), 4 * count, held.owner, err)
                   : with->reduce(with->context, place_of(of, held), count, held.owner, err));
    }
    return ls_runner_set_mark(runner, mark, err);
}

int ls_run_collective(ls_runner *runner, const ls_program *program, const ls_launch *launch,
                      ls_error *err) {
    bucket of = {NULL, launch->span,
                 launch->collective == LS_START_GATHER ? LS_IN_WEIGHTS : LS_IN_SUMS};
    LS_TRY(ls_find_buffer(&of.start, runner, program, launch->buffers[0], err));
    if (runner->alone) return ls_launch_writes(launch, 0) ? clear(runner, of, err) : 0;
    switch (launch->collective) {
    case LS_START_GATHER:
        LS_TRY(copy_own(runner, of, false, err));
        return start(runner, of, LS_GATHERED, err);
    case LS_AWAIT_GATHER: return ls_runner_await_mark(runner, LS_GATHERED, err);
    case LS_OPEN_SUMS: LS_TRY(clear(runner, of, err)); return copy_own(runner, of, false, err);
    case LS_START_SUMS: return start(runner, of, LS_SUMMED, err);
    case LS_AWAIT_SUMS:
        LS_TRY(ls_runner_await_mark(runner, LS_SUMMED, err));
        return copy_own(runner, of, true, err);
    case LS_NO_COLLECTIVE: break;
    }
    return 0;
}

int ls_stand_by(ls_runner *runner, const ls_program *program, ls_error *err) {
    if (runner->primed != program) runner->primed = NULL;
    for (int i = 0; i < program->launch_count; i++)
        if (program->launches[i].collective)
            LS_TRY(ls_run_collective(runner, program, &program->launches[i], err));
    return 0;
}

int ls_share_new_weights(ls_runner *runner, ls_phase phase, ls_error *err) {
    const ls_plan *plan = runner->plan;
    const ls_collectives *with = &runner->collectives;
    if (!plan->choices.shard || plan->choices.shard == LS_SHARD_WEIGHTS) return 0;
    LS_TRY(ls_runner_begin_sums(runner, err));
    for (int owner = 0; owner < plan->shard_count; owner++) {
        ls_span span = plan->shards[owner];
        int64_t count = ls_min(span.end, runner->problem->network->learned[phase]) - span.first;
        if (count > 0)
            LS_TRY(with->broadcast(with->context, runner->regions[LS_IN_WEIGHTS] + 4 * span.first,
                                   4 * count, owner, err));
    }
    return ls_runner_end_sums(runner, err);
}
