/* search.c: settles the choices that affect the result, and then fits the others to this job.
 *
 * The first are made for one thread and, on CPUs, for one imagined rank that leaves room for MPI.
 * Real ranks and threads can then only shard, recompute, or use fewer threads.
 */
#include "plan/search.h"

#include <inttypes.h>

#include "plan/fit.h"

enum { MOST_RANKS_SUGGESTED = 4096 };
enum { RANKS_PROVIDED_FOR = 16 }; /* by one rank; what more add to MPI, they save in data */

typedef struct {
    const ls_problem *problem;
    const ls_choices *earlier; /* or NULL */
    ls_comm *comm;
} search;

static ls_fit from_the_top(const ls_problem *problem, ls_comm *comm) {
    return (ls_fit){ls_top_rungs(problem), .comm = comm};
}

/* Keeps the choices that affect the result, and starts no richer than where they fitted. */
static ls_fit from_settled(const ls_problem *problem, const ls_choices *settled, ls_comm *comm) {
    return (ls_fit){{problem,
                     *settled,
                     {[LS_HOIST_LADDER] = !settled->hoist,
                      [LS_SHARD_LADDER] = 1,
                      [LS_RECOMPUTE_LADDER] = settled->recompute}},
                    .comm = comm};
}

/* The best choices if they fit, or else the leanest. */
static int settle(ls_choices *settled, bool *fits, ls_fit fit, ls_error *err) {
    LS_TRY(ls_fit_best(&fit, err));
    *settled = ls_choices_at(&fit.place);
    *fits = !fit.excess;
    return 0;
}

static ls_problem on_one_thread(const ls_problem *problem) {
    ls_problem serial = *problem;
    serial.threads = 1;
    return serial;
}

static int settle_for_these_ranks(ls_choices *settled, bool *fits, const search *job,
                                  ls_error *err) {
    ls_problem serial = on_one_thread(job->problem);
    return settle(settled, fits, from_the_top(&serial, job->comm), err);
}

/* Keeps the earlier run's kernels, and so its rounding. */
static int settle_as_earlier(ls_choices *settled, bool *fits, const search *job, ls_error *err) {
    ls_problem serial = on_one_thread(job->problem);
    ls_fit fit = from_the_top(&serial, job->comm);
    ls_choices *fixed = &fit.place.fixed;
    bool idles_ranks = serial.arena_side == LS_DEVICE &&
                       job->earlier->micro_batch > ls_choices_at(&fit.place).micro_batch;
    if (!fixed->micro_batch && !idles_ranks) fixed->micro_batch = job->earlier->micro_batch;
    if (fixed->workspace < 0) fixed->workspace = job->earlier->workspace;
    if (!fixed->slice) fixed->slice = job->earlier->slice;
    return settle(settled, fits, fit, err);
}

/* The best choices of one rank that also fit two, if they shard no more than `most`. Two are the
 * fullest: each pays for MPI, and shares least with the other. */
static int leave_room_for_mpi(ls_choices *settled, bool *fits, const ls_problem *alone,
                              ls_sharding most, ls_comm *comm, ls_error *err) {
    ls_settings free_to_shard = *alone->settings;
    ls_memory_settings *memory = &free_to_shard.memory;
    memory->shard_optimizer = LS_AUTO;
    memory->shard_gradients = memory->shard_weights = most == LS_SHARD_WEIGHTS ? LS_AUTO : LS_OFF;
    ls_problem pair = *alone;
    pair.settings = &free_to_shard;
    pair.ranks = 2;
    pair.surplus[LS_HOST] = ls_comm_library_bytes(RANKS_PROVIDED_FOR) - ls_comm_library_bytes(2);
    ls_fit fit = from_settled(&pair, settled, comm);
    LS_TRY(ls_fit_shrink(&fit, err));
    *fits = !fit.excess;
    if (*fits) return 0;

    fit = from_the_top(alone, comm);
    fit.also = &pair;
    fit.also_shards = most;
    return settle(settled, fits, fit, err);
}

/* Nothing that was measured may sway this, as it differs from run to run. */
static int settle_for_one_rank(ls_choices *settled, bool *fits, const search *job, ls_error *err) {
    ls_problem alone = on_one_thread(job->problem);
    alone.rank = 0;
    alone.ranks = 1;
    alone.caps[LS_HOST] = alone.one_rank_cap;
    alone.surplus[LS_HOST] = 0;
    LS_TRY(settle(settled, fits, from_the_top(&alone, job->comm), err));
    if (!*fits) return 0;

    /* Sharded weights send more, so they are counted on only to fit at all, or for norm_group. */
    ls_choices best = *settled, light = best, heavy = best;
    bool light_fits, heavy_fits;
    LS_TRY(leave_room_for_mpi(&light, &light_fits, &alone, LS_SHARD_OPTIMIZER, job->comm, err));
    if (light_fits) *settled = light;
    if (alone.runs_alone || (light_fits && light.norm_group == best.norm_group)) return 0;
    LS_TRY(leave_room_for_mpi(&heavy, &heavy_fits, &alone, LS_SHARD_WEIGHTS, job->comm, err));
    if (heavy_fits && (!light_fits || heavy.norm_group > light.norm_group)) *settled = heavy;
    return 0;
}

/* `as_one_rank` tells whether the result was settled for the imagined rank. */
static int choose(ls_fit *fit, bool *as_one_rank, const search *job, ls_error *err) {
    ls_choices settled;
    bool fits = *as_one_rank = false;
    if (job->earlier) LS_TRY(settle_as_earlier(&settled, &fits, job, err));
    if (!fits && job->problem->arena_side == LS_HOST) {
        LS_TRY(settle_for_one_rank(&settled, as_one_rank, job, err));
        fits = *as_one_rank;
    }
    if (!fits) LS_TRY(settle_for_these_ranks(&settled, &fits, job, err));
    *fit = from_settled(job->problem, &settled, job->comm);
    return ls_fit_best(fit, err);
}

/* The fewest on which there is a plan with these choices, of which zeros are free. */
static int find_fewest_ranks(int *fewest, const search *job, const ls_choices *kept,
                             ls_error *err) {
    ls_problem larger = on_one_thread(job->problem);
    for (int too_few = larger.ranks;
         *fewest ? *fewest - too_few > 1 : 2 * too_few <= MOST_RANKS_SUGGESTED;) {
        larger.ranks = *fewest ? (too_few + *fewest) / 2 : 2 * too_few;
        ls_fit fit = from_settled(&larger, kept, job->comm);
        LS_TRY(ls_fit_shrink(&fit, err));
        *(fit.excess ? &too_few : fewest) = larger.ranks;
    }
    return 0;
}

/* Where one rank fits, any number is held to its choices. */
static int find_enough_ranks(ls_finding *finding, const search *job, ls_choices leanest,
                             bool as_one_rank, ls_error *err) {
    const ls_settings *settings = job->problem->settings;
    if (!as_one_rank)
        leanest.slice = settings->memory.slice; /* it matters once weights are sharded */
    LS_TRY(find_fewest_ranks(&finding->enough_ranks, job, &leanest, err));
    if (leanest.norm_group == finding->preferred.norm_group)
        finding->ranks_for_norm_group = finding->enough_ranks;
    if (as_one_rank || finding->ranks_for_norm_group || !finding->enough_ranks) return 0;
    leanest.norm_group = finding->preferred.norm_group;
    leanest.micro_batch = settings->training.micro_batch;
    return find_fewest_ranks(&finding->ranks_for_norm_group, job, &leanest, err);
}

static int choose_under(ls_fit *fit, ls_problem *roomier, const int64_t caps[LS_SIDES], search job,
                        ls_error *err) {
    for (ls_side side = 0; side < LS_SIDES; side++)
        if (caps[side]) roomier->caps[side] = caps[side];
    if (caps[LS_HOST]) roomier->one_rank_cap = caps[LS_HOST];
    job.problem = roomier;
    bool as_one_rank;
    return choose(fit, &as_one_rank, &job, err);
}

/* A higher cap may settle on a result that needs more again, so each is tried. Where one rank fits
 * and these do not, that passes over the cap at which it first leaves room for MPI. */
static int find_enough_bytes(ls_finding *finding, const search *job, ls_fit fit, bool as_one_rank,
                             ls_error *err) {
    ls_problem roomier = *job->problem;
    int64_t *enough = finding->enough_bytes;
    int64_t too_few = as_one_rank ? roomier.caps[LS_HOST] / LS_MIB * LS_MIB : 0;
    while (fit.excess && fit.excess < INT64_MAX) {
        too_few = ls_max(too_few, enough[LS_HOST]);
        for (ls_side side = 0; side < LS_SIDES; side++)
            if (fit.bytes[side] > roomier.caps[side])
                enough[side] = ls_round_up(fit.bytes[side], LS_MIB);
        LS_TRY(choose_under(&fit, &roomier, enough, *job, err));
    }
    finding->norm_group_there = ls_choices_at(&fit.place).norm_group;
    while (too_few && enough[LS_HOST] - too_few > LS_MIB) {
        int64_t between[LS_SIDES] = {[LS_HOST] = (too_few + enough[LS_HOST]) / 2 / LS_MIB * LS_MIB};
        LS_TRY(choose_under(&fit, &roomier, between, *job, err));
        *(fit.excess ? &too_few : &enough[LS_HOST]) = between[LS_HOST];
        if (!fit.excess) finding->norm_group_there = ls_choices_at(&fit.place).norm_group;
    }
    return 0;
}

static bool give_one_result(const ls_choices *one, const ls_choices *other) {
    return one->micro_batch == other->micro_batch && one->norm_group == other->norm_group &&
           one->workspace == other->workspace && one->slice == other->slice &&
           one->shuffle_buffer == other->shuffle_buffer;
}

static int find_own_choices(ls_finding *finding, const ls_choices *taken, const search *job,
                            ls_error *err) {
    if (finding->fits && give_one_result(taken, &finding->preferred)) return 0;
    ls_choices own;
    bool fits;
    LS_TRY(settle_for_these_ranks(&own, &fits, job, err));
    if (fits && !give_one_result(taken, &own)) finding->on_their_own = own;
    return 0;
}

static int check_whole_groups(const search *job, const ls_choices *preferred, ls_error *err) {
    const ls_problem *problem = job->problem;
    int64_t micro_batch = preferred->micro_batch, group = preferred->norm_group;
    int64_t unit = ls_micro_batch_unit(problem, group);
    if (!problem->training.used || micro_batch % unit == 0 ||
        micro_batch == problem->settings->training.batch_size)
        return 0;
    if (ls_mixes(&problem->settings->training) && micro_batch % 2)
        return LS_REFUSE(err,
                         "micro_batch=%" PRId64 " would part the pairs of samples that mixup and "
                         "cutmix mix; use a multiple of %" PRId64,
                         micro_batch, unit);
    ls_error_set(err, LOCKSTEP_BAD_INPUT,
                 "micro_batch=%" PRId64 " is not a whole number of batch norm's groups of %" PRId64
                 "; use a multiple of %" PRId64,
                 micro_batch, group, unit);
    int64_t smaller = ls_max(micro_batch, LS_LEAST_AUTO_NORM_GROUP);
    if (smaller > micro_batch && smaller >= group) return err->status;
    ls_append(err->message, sizeof err->message,
              ", or %s norm_group=%" PRId64 ", which changes the result%s",
              smaller > micro_batch ? ls_phrase_of("micro_batch=%" PRId64 " with", smaller).text
                                    : "add",
              smaller, job->earlier ? " and needs --restart" : "");
    return err->status;
}

int ls_plan_search(ls_plan *plan, ls_finding *finding, const ls_problem *problem,
                   const ls_choices *earlier, ls_comm *comm, ls_error *err) {
    ls_plan_free(plan);
    search job = {problem, earlier, comm};
    ls_rungs top = ls_top_rungs(problem);
    *finding = (ls_finding){.preferred = ls_choices_at(&top), .resumes = earlier};
    LS_TRY(ls_comm_agree(comm, check_whole_groups(&job, &finding->preferred, err), err));

    ls_fit fit;
    bool as_one_rank;
    LS_TRY(choose(&fit, &as_one_rank, &job, err));
    ls_choices choices = ls_choices_at(&fit.place);
    finding->fits = !fit.excess;
    if (earlier && choices.micro_batch == earlier->micro_batch)
        finding->preferred.micro_batch = choices.micro_batch;
    if (as_one_rank) LS_TRY(find_own_choices(finding, &choices, &job, err));
    if (!finding->fits) {
        LS_TRY(find_enough_ranks(finding, &job, choices, as_one_rank, err));
        LS_TRY(find_enough_bytes(finding, &job, fit, as_one_rank, err));
    }
    LS_TRY(ls_comm_agree(comm, ls_plan_compile(plan, problem, &choices, err), err));
    ls_kernel_cache_release_rest(problem->kernels);
    return 0;
}
