/* search.c: gives things up, cheapest first, until the plan fits, and then takes back what it can,
 * dearest first. Each thing is a ladder of values from best to leanest. */
#include "plan/search.h"

#include <inttypes.h>

enum { HOIST, MICRO_BATCH, WORKSPACE, SHARD, RECOMPUTE, SHUFFLE_BUFFER, NORM_GROUP, LADDERS };
enum { MOST_RUNGS = 64, AUTO_NORM_GROUP = 32, MOST_RANKS_SUGGESTED = 64 };

/* More samples at once fall out of a processor's cache, and gain a GPU nothing in inference. */
static const int64_t fastest_micro_batch[LS_SIDES] = {[LS_HOST] = 32, [LS_DEVICE] = 256};
static const int64_t ample_workspace[LS_SIDES] = {[LS_HOST] = 256 * LS_MIB, [LS_DEVICE] = LS_GIB};

typedef struct {
    int64_t values[MOST_RUNGS];
    int count;
} ladder;

typedef struct {
    const ls_problem *problem;
    ls_comm *comm;
    int64_t micro_batch, workspace; /* where they are fixed; else 0 and -1 */
    int rungs[LADDERS];
} search;

/* Of a plan, on the rank that fares worst. */
typedef struct {
    int64_t unsupported; /* some kernel needs more workspace */
    int64_t excess;      /* bytes over the caps */
} outcome;

static void add_rung(ladder *steps, int64_t value) {
    if (steps->count && steps->values[steps->count - 1] == value) return;
    steps->values[steps->count < MOST_RUNGS ? steps->count++ : MOST_RUNGS - 1] = value;
}

static ladder falling(int64_t from, int64_t to, int64_t divisor) {
    ladder steps = {0};
    for (; from > to; from /= divisor)
        add_rung(&steps, from);
    add_rung(&steps, to);
    return steps;
}

static ladder switch_ladder(ls_switch setting, int64_t most) {
    ladder steps = {0};
    for (int64_t value = setting == LS_ON ? most : 0; value <= (setting == LS_OFF ? 0 : most);
         value++)
        add_rung(&steps, value);
    return steps;
}

static ladder norm_group_ladder(const ls_problem *problem) {
    int64_t given = problem->settings->model.norm_group;
    int64_t best = ls_min(given ? given : AUTO_NORM_GROUP, problem->settings->training.batch_size);
    bool shrinks = !given && problem->training.used && problem->network->measures_norms;
    return falling(best, shrinks ? ls_min(best, 2) : best, 2);
}

static int64_t chosen(const ladder *steps, int rung) {
    return steps->values[ls_min(rung, steps->count - 1)];
}

/* Each rung is the smallest size that does a rank's share in so many micro-batches. */
static ladder micro_batch_ladder(const search *state) {
    const ls_problem *problem = state->problem;
    int64_t batch = problem->settings->training.batch_size, unit = 1;
    int64_t best = fastest_micro_batch[problem->arena_side];
    if (!problem->training.used)
        return state->micro_batch ? falling(0, state->micro_batch, 2) : falling(best, 1, 2);
    if (state->micro_batch) return falling(0, ls_min(state->micro_batch, batch), 2);

    ladder groups = norm_group_ladder(problem), steps = {0};
    if (problem->network->measures_norms) unit = chosen(&groups, state->rungs[NORM_GROUP]);
    int64_t share = problem->arena_side == LS_DEVICE
                        ? ls_ceil_div(ls_ceil_div(batch, unit), problem->ranks)
                        : ls_max(1, ls_min(best, batch) / unit);
    for (int64_t turns = 1; turns < share; turns += 1 + turns / 4)
        add_rung(&steps, ls_min(batch, unit * ls_ceil_div(share, turns)));
    add_rung(&steps, unit);
    return steps;
}

static ladder shuffle_buffer_ladder(const ls_problem *problem) {
    const ls_settings *settings = problem->settings;
    if (settings->data.shuffle_buffer || !problem->training.used)
        return falling(0, settings->data.shuffle_buffer, 2);
    ls_buffer_range range = ls_shuffle_buffer_range(
        problem->training.dataset, &problem->network->input, settings->training.batch_size);
    return falling(range.preferred, range.least, 2);
}

static ladder workspace_ladder(const search *state) {
    if (state->workspace >= 0) return falling(0, state->workspace, 2);
    ladder steps = falling(ample_workspace[state->problem->arena_side], 256 * LS_KIB, 4);
    add_rung(&steps, 0);
    return steps;
}

static ladder ladder_of(const search *state, int which) {
    const ls_problem *problem = state->problem;
    const ls_memory_settings *memory = &problem->settings->memory;
    bool trains = problem->training.used;
    switch (which) {
    case HOIST: return falling(1, 0, 2);
    case MICRO_BATCH: return micro_batch_ladder(state);
    case WORKSPACE: return workspace_ladder(state);
    case SHARD:
        return switch_ladder(trains && problem->ranks > 1 ? memory->shard_optimizer : LS_OFF, 1);
    case RECOMPUTE: return switch_ladder(trains ? memory->recompute : LS_OFF, LS_RECOMPUTE_LEVELS);
    case SHUFFLE_BUFFER: return shuffle_buffer_ladder(problem);
    default: return norm_group_ladder(problem);
    }
}

static ls_choices choices_of(const search *state) {
    int64_t values[LADDERS];
    for (int which = 0; which < LADDERS; which++) {
        ladder steps = ladder_of(state, which);
        values[which] = chosen(&steps, state->rungs[which]);
    }
    return (ls_choices){.hoist = values[HOIST],
                        .micro_batch = values[MICRO_BATCH],
                        .workspace = values[WORKSPACE],
                        .shard = values[SHARD],
                        .recompute = (int)values[RECOMPUTE],
                        .shuffle_buffer = values[SHUFFLE_BUFFER],
                        .norm_group = values[NORM_GROUP]};
}

/* Hosts may differ in what their kernels need, so all ranks go by the worst. */
static int try_rungs(outcome *result, const search *state, ls_error *err) {
    ls_choices choices = choices_of(state);
    ls_plan plan;
    int status = ls_plan_compile(&plan, state->problem, &choices, err);
    int64_t worst[] = {status == LOCKSTEP_NO_FIT, 0};
    for (ls_side side = 0; side < LS_SIDES; side++)
        worst[1] += ls_max(0, plan.bytes[side] - state->problem->caps[side]);
    ls_plan_free(&plan);
    LS_TRY(ls_comm_agree(state->comm, status == LOCKSTEP_NO_FIT ? 0 : status, err));
    LS_TRY(ls_comm_combine(state->comm, worst, LS_COUNT(worst), LS_GREATEST, err));
    *result = (outcome){worst[0], worst[0] ? INT64_MAX : worst[1]};
    return 0;
}

/* Tries `state` with one rung changed, and with more workspace if some kernel then needs it. */
static int try_change(outcome *result, search *trial, const search *state, int which, int rung,
                      ls_error *err) {
    *trial = *state;
    trial->rungs[which] = rung;
    for (;; trial->rungs[WORKSPACE]--) {
        LS_TRY(try_rungs(result, trial, err));
        if (!result->unsupported || !trial->rungs[WORKSPACE]) return 0;
    }
}

/* Goes to the leanest rung, unless that is worse. */
static int give_up(outcome *now, search *state, int which, ls_error *err) {
    /* A smaller norm group may lengthen the ladder of micro-batches later. */
    int leanest = which == MICRO_BATCH ? MOST_RUNGS : ladder_of(state, which).count - 1;
    if (!leanest) return 0;
    outcome leaner;
    search trial;
    LS_TRY(try_change(&leaner, &trial, state, which, leanest, err));
    if (leaner.excess > now->excess) return 0;
    *now = leaner;
    *state = trial;
    return 0;
}

/* From a rung that fits, climbs as far as still fits. */
static int take_back(search *state, int which, ls_error *err) {
    state->rungs[which] = (int)ls_min(state->rungs[which], ladder_of(state, which).count - 1);
    for (int failing = -1; state->rungs[which] - failing > 1;) {
        int rung = failing < 0 ? 0 : (failing + state->rungs[which]) / 2;
        outcome result;
        search trial;
        LS_TRY(try_change(&result, &trial, state, which, rung, err));
        if (result.excess)
            failing = rung;
        else
            *state = trial;
    }
    return 0;
}

static int find_rungs(bool *fits, search *state, ls_error *err) {
    outcome now;
    LS_TRY(try_rungs(&now, state, err));
    /* An LSTM reads all its weights at every step, so fewer samples cost more than recomputing. */
    bool recurrent = state->problem->network->recurrent;
    if (now.excess && recurrent) LS_TRY(give_up(&now, state, RECOMPUTE, err));
    for (int which = 0; now.excess && which < LADDERS; which++)
        LS_TRY(give_up(&now, state, which, err));
    *fits = !now.excess;
    /* A shuffle buffer that has to shrink at all is not worth slowing every step for. */
    static const int order[] = {NORM_GROUP,  RECOMPUTE,      SHARD, WORKSPACE,
                                MICRO_BATCH, SHUFFLE_BUFFER, HOIST};
    if (*fits && recurrent) LS_TRY(take_back(state, MICRO_BATCH, err));
    for (int i = 0; *fits && i < LS_COUNT(order); i++)
        LS_TRY(take_back(state, order[i], err));
    return 0;
}

static int find_enough_ranks(int *enough, const search *leanest, ls_error *err) {
    ls_problem larger = *leanest->problem;
    search state = *leanest;
    state.problem = &larger;
    *enough = 0;
    for (larger.ranks *= 2; !*enough && larger.ranks <= MOST_RANKS_SUGGESTED; larger.ranks *= 2) {
        outcome result;
        search trial;
        LS_TRY(try_change(&result, &trial, &state, SHARD, 1, err));
        if (!result.excess) *enough = larger.ranks;
    }
    return 0;
}

static bool holds_whole_groups(const ls_problem *problem, int64_t micro_batch) {
    return !problem->training.used || !problem->network->measures_norms ||
           micro_batch >= problem->settings->training.batch_size ||
           micro_batch % norm_group_ladder(problem).values[0] == 0;
}

/* Whether the earlier run's kernels, and so its rounding, can be kept. */
static int try_earlier(bool *fits, search *state, const ls_choices *earlier, ls_error *err) {
    search pinned = *state;
    bool idles_ranks = state->problem->arena_side == LS_DEVICE &&
                       earlier->micro_batch > choices_of(state).micro_batch;
    if (!pinned.micro_batch && !idles_ranks) pinned.micro_batch = earlier->micro_batch;
    if (pinned.workspace < 0) pinned.workspace = earlier->workspace;
    LS_TRY(find_rungs(fits, &pinned, err));
    if (*fits) *state = pinned;
    return 0;
}

int ls_plan_search(ls_plan *plan, ls_finding *finding, const ls_problem *problem,
                   const ls_choices *earlier, ls_comm *comm, ls_error *err) {
    ls_plan_free(plan);
    search state = {.problem = problem,
                    .comm = comm,
                    .micro_batch = problem->settings->training.micro_batch,
                    .workspace = problem->settings->memory.workspace};
    *finding = (ls_finding){.preferred = choices_of(&state), .resumes = earlier};
    if (!holds_whole_groups(problem, state.micro_batch)) {
        int64_t group = finding->preferred.norm_group;
        int status = LS_REFUSE(err,
                               "micro_batch=%" PRId64 " is not a whole number of batch norm's "
                               "groups of %" PRId64 "; use a multiple of %" PRId64
                               ", or add norm_group=%" PRId64 ", which changes the result%s",
                               state.micro_batch, group, group, state.micro_batch,
                               earlier ? " and needs --restart" : "");
        return ls_comm_agree(comm, status, err);
    }
    if (earlier) LS_TRY(try_earlier(&finding->fits, &state, earlier, err));
    if (finding->fits)
        finding->preferred.micro_batch = choices_of(&state).micro_batch;
    else
        LS_TRY(find_rungs(&finding->fits, &state, err));
    if (!finding->fits) LS_TRY(find_enough_ranks(&finding->enough_ranks, &state, err));

    ls_choices choices = choices_of(&state);
    LS_TRY(ls_comm_agree(comm, ls_plan_compile(plan, problem, &choices, err), err));
    ls_kernel_cache_release_rest(problem->kernels);
    return 0;
}
