#include "plan/fit.h"

typedef struct {
    int64_t bytes[LS_SIDES], excess;
} outcome;

static int weigh(outcome *result, const ls_problem *problem, const ls_choices *choices,
                 ls_error *err) {
    int status = ls_plan_weigh(result->bytes, problem, choices, err);
    result->excess = status == LOCKSTEP_NO_FIT ? INT64_MAX : 0;
    for (ls_side side = 0; !status && side < LS_SIDES; side++)
        result->excess += ls_max(0, result->bytes[side] - problem->caps[side]);
    return status == LOCKSTEP_NO_FIT ? 0 : status;
}

/* Hosts may differ in what they need, so all ranks go by the worst. */
static int weigh_on_all_ranks(ls_fit *fit, ls_error *err) {
    ls_choices choices = ls_choices_at(&fit->place);
    outcome first, second = {0};
    int status = weigh(&first, fit->place.problem, &choices, err);
    choices.shard = fit->also_shards;
    choices.hoist &= choices.shard < LS_SHARD_WEIGHTS;
    if (!status && fit->also) status = weigh(&second, fit->also, &choices, err);
    LS_TRY(ls_comm_agree(fit->comm, status, err));
    int64_t worst[] = {first.bytes[LS_HOST], first.bytes[LS_DEVICE],
                       ls_max(first.excess, second.excess)};
    LS_TRY(ls_comm_combine(fit->comm, worst, LS_COUNT(worst), LS_GREATEST, err));
    for (ls_side side = 0; side < LS_SIDES; side++)
        fit->bytes[side] = worst[side];
    fit->excess = worst[LS_SIDES];
    return 0;
}

int ls_fit_try(ls_fit *fit, ls_ladder which, int rung, ls_error *err) {
    int *rungs = fit->place.rungs;
    for (rungs[which] = rung;; rungs[LS_WORKSPACE_LADDER]--) {
        LS_TRY(weigh_on_all_ranks(fit, err));
        if (fit->excess < INT64_MAX || !rungs[LS_WORKSPACE_LADDER]) return 0;
    }
}

/* Each rung sends more, and has buffers that may outweigh what it saves. So this takes the first
 * that fits, or else the smallest. */
static int shard_more(ls_fit *fit, ls_error *err) {
    int now = fit->place.rungs[LS_SHARD_LADDER];
    for (int rung = 0; fit->excess && rung < ls_count_rungs(&fit->place, LS_SHARD_LADDER); rung++) {
        ls_fit trial = *fit;
        if (rung != now) LS_TRY(ls_fit_try(&trial, LS_SHARD_LADDER, rung, err));
        if (trial.excess < fit->excess) *fit = trial;
    }
    return 0;
}

/* Goes to the leanest rung, unless that is worse. */
static int give_up(ls_fit *fit, ls_ladder which, ls_error *err) {
    if (which == LS_SHARD_LADDER) return shard_more(fit, err);
    int leanest = ls_count_rungs(&fit->place, which) - 1;
    /* A smaller norm group may lengthen the ladder of micro-batches later. */
    if (which == LS_MICRO_BATCH_LADDER && !fit->place.fixed.micro_batch) leanest = LS_MOST_RUNGS;
    if (!fit->excess || leanest <= fit->place.rungs[which]) return 0;
    ls_fit trial = *fit;
    LS_TRY(ls_fit_try(&trial, which, leanest, err));
    if (trial.excess <= fit->excess) *fit = trial;
    return 0;
}

/* From a rung that fits, climbs as far as still fits. */
static int take_back(ls_fit *fit, ls_ladder which, ls_error *err) {
    int *now = &fit->place.rungs[which];
    *now = (int)ls_min(*now, ls_count_rungs(&fit->place, which) - 1);
    for (int failing = -1; *now - failing > 1;) {
        int rung = failing < 0 ? 0 : (failing + *now) / 2;
        ls_fit trial = *fit;
        LS_TRY(ls_fit_try(&trial, which, rung, err));
        if (trial.excess || trial.place.rungs[which] >= *now)
            failing = rung;
        else
            *fit = trial;
    }
    return 0;
}

/* An LSTM reads all its weights at every step, so fewer samples cost more than recomputing. */
static bool prefers_recomputing(const ls_fit *fit) {
    return fit->place.problem->network->recurrent;
}

int ls_fit_shrink(ls_fit *fit, ls_error *err) {
    LS_TRY(weigh_on_all_ranks(fit, err));
    if (prefers_recomputing(fit)) LS_TRY(give_up(fit, LS_RECOMPUTE_LADDER, err));
    for (ls_ladder which = 0; which < LS_LADDERS; which++)
        LS_TRY(give_up(fit, which, err));
    return shard_more(fit, err); /* its buffers may have shrunk meanwhile */
}

int ls_fit_best(ls_fit *fit, ls_error *err) {
    /* A shuffle buffer that has to shrink at all is not worth slowing every step for. */
    static const ls_ladder order[] = {
        LS_NORM_GROUP_LADDER, LS_SLICE_LADDER,     LS_THREADS_LADDER,     LS_RECOMPUTE_LADDER,
        LS_COLUMN_LADDER,     LS_WORKSPACE_LADDER, LS_MICRO_BATCH_LADDER, LS_SHUFFLE_BUFFER_LADDER,
        LS_SHARD_LADDER,      LS_HOIST_LADDER};
    LS_TRY(ls_fit_shrink(fit, err));
    if (fit->excess) return 0;
    if (prefers_recomputing(fit)) LS_TRY(take_back(fit, LS_MICRO_BATCH_LADDER, err));
    for (int i = 0; i < LS_COUNT(order); i++)
        LS_TRY(take_back(fit, order[i], err));
    return 0;
}
