/* step.c: plans the work that happens once a step, from clearing the sums to the update. */
#include "plan/shards.h"

static int cut_buckets(ls_phase_plan *step, ls_plan *plan, const ls_problem *problem,
                       int64_t extent, ls_error *err) {
    for (int shard = 0; shard < plan->shard_count; shard++) {
        ls_span rest = {plan->shards[shard].first, ls_min(plan->shards[shard].end, extent)};
        while (rest.first < rest.end) {
            ls_span span = {rest.first, ls_min(rest.end, rest.first + ls_bucket_elements(problem))};
            LS_TRY(LS_GROW(step->buckets, step->bucket_count, &plan->pool, err));
            step->buckets[step->bucket_count++] =
                (ls_bucket){span, plan->choices.shard ? shard : LS_EVERY_RANK};
            rest.first = span.end;
        }
    }
    return 0;
}

typedef struct {
    ls_role role;
    ls_region region; /* LS_IN_SCRATCH ends a list */
    int64_t offset;
} argument;

#define ARGUMENTS(...) ((const argument[]){__VA_ARGS__, {.region = LS_IN_SCRATCH}})
#define WHOLE(role, region) \
    { LS_##role, LS_IN_##region, 0 }

/* This rank's shard of a region. */
static argument own_share(ls_role role, ls_region region, const ls_plan *plan) {
    return (argument){role, region, ls_holding_of(plan, region, plan->optimizer.shard).offset};
}

/* `with` needs all but its program. */
static int add_kernel(ls_program *program, ls_program_writer with, ls_kernel_desc desc,
                      const argument *listed, ls_error *err) {
    ls_arguments arguments = {0};
    with.program = program;
    for (; listed->region != LS_IN_SCRATCH; listed++)
        LS_TRY(ls_add_buffer(&arguments.buffers[listed->role], &with,
                             (ls_buffer){listed->region, .offset = listed->offset}, err));
    return ls_add_kernel(&with, desc, arguments, err);
}

static int add_clearing(ls_program *program, ls_program_writer with, ls_region region,
                        int64_t bytes, ls_error *err) {
    return add_kernel(program, with, (ls_kernel_desc){LS_CLEAR, .count = bytes},
                      ARGUMENTS({LS_SUMS, region, 0}), err);
}

static int add_commits(ls_program *program, ls_program_writer with, const ls_plan *plan,
                       const ls_network *network, ls_phase phase, ls_error *err) {
    for (const ls_parameter *mean = network->parameters;
         mean < network->parameters + network->parameter_count; mean++) {
        if ((int)mean->norm.measured > (int)phase) continue;
        ls_holding held = ls_holding_of(plan, LS_IN_WEIGHTS, (ls_span){mean->first, mean->first});
        ls_shape channels = {1, 1, 1, mean->count};
        ls_kernel_desc desc = {LS_NORM_COMMIT, .x = channels, .y = channels,
                               .norm.momentum = mean->norm.momentum};
        LS_TRY(
            add_kernel(program, with, desc,
                       ARGUMENTS({LS_TALLY, LS_IN_TALLIES, mean->norm.tally},
                                 {LS_RUNNING, LS_IN_WEIGHTS, held.offset}, WHOLE(VERDICT, VERDICT)),
                       err));
    }
    return 0;
}

/* Every rank adds up all the blocks' squares, but works out only those that it owns. */
static int add_clipping(ls_phase_plan *step, ls_program_writer with, const ls_plan *plan,
                        ls_span owned, int64_t blocks, double clip_norm, ls_error *err) {
    LS_TRY(add_clearing(&step->once[LS_TO_CLEAR], with, LS_IN_SQUARES, blocks * LS_SIZEOF(double),
                        err));
    if (owned.first < owned.end)
        LS_TRY(add_kernel(&step->once[LS_TO_CHECK_STEP], with,
                          (ls_kernel_desc){LS_BLOCK_SQUARES, .count = owned.end - owned.first,
                                           .optimizer.shard = plan->optimizer.shard},
                          ARGUMENTS({LS_TABLE, LS_IN_BLOCKS, owned.first * LS_SIZEOF(ls_block)},
                                    {LS_SQUARES, LS_IN_SQUARES, owned.first * LS_SIZEOF(double)},
                                    own_share(LS_SUMS, LS_IN_SUMS, plan), WHOLE(SCALES, SCALES),
                                    WHOLE(CODES, CODES)),
                          err));
    return add_kernel(&step->once[LS_TO_MEASURE_STEP], with,
                      (ls_kernel_desc){LS_CLIP, .count = blocks, .clip_norm = clip_norm},
                      ARGUMENTS(WHOLE(SQUARES, SQUARES), WHOLE(VERDICT, VERDICT)), err);
}

/* LS_UPDATE, or LS_BLOCK_NORMS, which reads the same. */
static int add_for_shard(ls_program *program, ls_kernel_kind kind, ls_program_writer with,
                         const ls_plan *plan, ls_span owned, ls_error *err) {
    if (owned.first >= owned.end) return 0;
    ls_kernel_desc desc = {kind, .count = ls_length(owned), .optimizer = plan->optimizer};
    argument listed[] = {{LS_TABLE, LS_IN_BLOCKS, owned.first * LS_SIZEOF(ls_block)},
                         own_share(LS_SUMS, LS_IN_SUMS, plan),
                         WHOLE(SCALES, SCALES),
                         WHOLE(CODES, CODES),
                         WHOLE(CONTROL, CONTROL),
                         WHOLE(VERDICT, VERDICT),
                         own_share(LS_W, LS_IN_WEIGHTS, plan),
                         {0},
                         {0},
                         {0}};
    argument *next = listed + LS_COUNT(listed) - 3;
    if (ls_moment_count(&plan->optimizer)) *next++ = (argument)WHOLE(MOMENTS, MOMENTS);
    if (kind == LS_BLOCK_NORMS)
        *next = (argument){LS_SQUARES, LS_IN_NORMS, owned.first * LS_SIZEOF(ls_norms)};
    return add_kernel(program, with, desc, listed, err);
}

/* As for clipping, every rank adds up what all have found for their own blocks. */
static int add_trust(ls_phase_plan *step, ls_program_writer with, const ls_plan *plan,
                     ls_span owned, int64_t blocks, ls_error *err) {
    LS_TRY(add_clearing(&step->once[LS_TO_CLEAR], with, LS_IN_NORMS, blocks * LS_SIZEOF(ls_norms),
                        err));
    LS_TRY(add_for_shard(&step->once[LS_TO_MEASURE_STEP], LS_BLOCK_NORMS, with, plan, owned, err));
    return add_kernel(&step->once[LS_TO_UPDATE], with,
                      (ls_kernel_desc){LS_TRUST, .count = blocks, .optimizer = plan->optimizer},
                      ARGUMENTS(WHOLE(TABLE, BLOCKS), WHOLE(SQUARES, NORMS), WHOLE(SCALES, SCALES),
                                WHOLE(VERDICT, VERDICT)),
                      err);
}

static int add_average(ls_program *program, ls_program_writer with, const ls_plan *plan,
                       ls_span span, ls_error *err) {
    if (!ls_length(span)) return 0;
    return add_kernel(
        program, with, (ls_kernel_desc){LS_AVERAGE, .count = ls_length(span)},
        ARGUMENTS({LS_W, LS_IN_WEIGHTS, ls_holding_of(plan, LS_IN_WEIGHTS, span).offset},
                  {LS_AVERAGES, LS_IN_AVERAGES, ls_holding_of(plan, LS_IN_AVERAGES, span).offset},
                  WHOLE(CONTROL, CONTROL), WHOLE(VERDICT, VERDICT)),
        err);
}

static int add_update(ls_phase_plan *step, ls_program_writer with, const ls_plan *plan,
                      const ls_problem *problem, ls_phase phase, ls_error *err) {
    const ls_training_settings *training = &problem->settings->training;
    ls_program *update = &step->once[LS_TO_UPDATE];
    int64_t blocks = ls_first_block_from(plan, problem->network->learned[phase]);
    ls_span owned = {ls_first_block_from(plan, plan->optimizer.shard.first),
                     ls_min(blocks, ls_first_block_from(plan, plan->optimizer.shard.end))};
    if (training->clip_norm > 0)
        LS_TRY(add_clipping(step, with, plan, owned, blocks, training->clip_norm, err));
    if (ls_takes_trust(training->optimizer))
        LS_TRY(add_trust(step, with, plan, owned, blocks, err));
    LS_TRY(add_for_shard(update, LS_UPDATE, with, plan, owned, err));
    LS_TRY(add_commits(update, with, plan, problem->network, phase, err));
    if (training->ema == 0) return 0;
    LS_TRY(add_average(update, with, plan, plan->optimizer.shard, err));
    return add_average(update, with, plan, plan->statistics, err);
}

static int add_alignment(ls_phase_plan *step, ls_program_writer with, int64_t tallies, int rank,
                         ls_error *err) {
    const argument *arguments =
        ARGUMENTS({LS_TALLY, LS_IN_TALLIES, sizeof(ls_totals)}, WHOLE(PLACES, BOUNDS));
    LS_TRY(add_kernel(&step->once[LS_TO_FIND_PLACES], with,
                      (ls_kernel_desc){LS_FIND_PLACES, .count = tallies}, arguments, err));
    ls_kernel_desc align = {LS_ALIGN_TALLIES, .count = tallies, .sums.keeps_places = rank == 0};
    return add_kernel(&step->once[LS_TO_ALIGN_TALLIES], with, align, arguments, err);
}

static int add_check_step(ls_phase_plan *step, ls_program_writer with, const ls_network *network,
                          ls_phase phase, ls_error *err) {
    ls_kernel_desc desc = {LS_CHECK_STEP, .count = network->parameter_count,
                           .sums.lines = network->lines[phase]};
    return add_kernel(&step->once[LS_TO_CHECK_STEP], with, desc,
                      ARGUMENTS({LS_BOUNDS, LS_IN_BOUNDS, ls_bound_offset(network, 0)},
                                WHOLE(CODES, CODES), WHOLE(SCALES, SCALES), WHOLE(TALLY, TALLIES),
                                WHOLE(CONTROL, CONTROL), WHOLE(VERDICT, VERDICT)),
                      err);
}

int ls_plan_step(ls_plan *plan, const ls_problem *problem, ls_phase phase, ls_error *err) {
    const ls_network *network = problem->network;
    ls_phase_plan *step = &plan->phases[phase];
    ls_program_writer with = {
        NULL, problem->kernels, plan->choices.workspace, &plan->pool, {.layer = "update"}};
    int64_t extent = network->learned[phase];
    if (plan->choices.shard < LS_SHARD_GRADIENTS)
        LS_TRY(cut_buckets(step, plan, problem, extent, err));

    LS_TRY(add_clearing(&step->once[LS_TO_CLEAR], with, LS_IN_SUMS,
                        4 * ls_min(extent, ls_held_elements(plan, LS_IN_SUMS)), err));
    LS_TRY(add_clearing(&step->once[LS_TO_CLEAR], with, LS_IN_TALLIES,
                        ls_tally_bytes(network, phase), err));
    LS_TRY(add_clearing(&step->once[LS_TO_CLEAR], with, LS_IN_BOUNDS,
                        ls_bound_bytes(network, phase), err));
    if (problem->ranks > 1 && network->tallies[phase])
        LS_TRY(add_alignment(step, with, network->tallies[phase], problem->rank, err));
    LS_TRY(add_check_step(step, with, network, phase, err));
    return add_update(step, with, plan, problem, phase, err);
}
