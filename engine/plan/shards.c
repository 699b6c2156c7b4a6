/* A shard is one run of the flat parameters, so a layer has few owners however many ranks there
 * are. Sharded weights lie in their region in this order: the running statistics, which every rank
 * has, the rank's share of what learns, and its share of what is frozen.
 */
#include "plan/shards.h"

#include "optim/optimizer.h"

/* Past this many blocks, the table that lists them would itself be a burden to plan with. */
#define MOST_BLOCKS ((int64_t)1 << 22)

int64_t ls_first_block_from(const ls_plan *plan, int64_t element) {
    int64_t low = 0, high = plan->block_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (plan->blocks[middle].first < element)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int list_blocks(ls_plan *plan, const ls_problem *problem, ls_error *err) {
    const ls_network *network = problem->network;
    int64_t most = network->learned[LS_UNFROZEN_PHASE] / LS_BLOCK_ELEMENTS;
    if (most > MOST_BLOCKS)
        return LS_ERROR(err, LOCKSTEP_NO_FIT,
                        "the model learns over 2^34 weights; make it smaller");
    LS_TRY(LS_NEW(plan->blocks, most + network->parameter_count, &plan->pool, err));
    for (int k = 0; k < network->parameter_count; k++) {
        int index = network->flat_order[k];
        const ls_parameter *parameter = &network->parameters[index];
        if (parameter->learning == LS_NEVER_LEARNS) break;
        for (int64_t at = 0; at < parameter->count; at += LS_BLOCK_ELEMENTS)
            plan->blocks[plan->block_count++] =
                (ls_block){parameter->first + at,
                           (int32_t)ls_min(LS_BLOCK_ELEMENTS, parameter->count - at), index};
    }
    return 0;
}

/* What learns is cut between blocks, where there are any. */
static void cut(ls_span *shards, const ls_plan *plan, ls_span whole) {
    for (int shard = 0; shard < plan->shard_count; shard++) {
        int64_t end = whole.first + ls_share(ls_length(whole), shard, plan->shard_count).end;
        int64_t next = ls_first_block_from(plan, end);
        if (plan->block_count && !whole.first)
            end = next < plan->block_count ? plan->blocks[next].first : whole.end;
        shards[shard] = (ls_span){shard ? shards[shard - 1].end : whole.first, ls_round_up(end, 4)};
    }
}

int ls_plan_shards(ls_plan *plan, const ls_problem *problem, ls_error *err) {
    const ls_network *network = problem->network;
    const ls_training_settings *training = &problem->settings->training;
    int64_t learned = network->learned[LS_UNFROZEN_PHASE];
    if (problem->training.used) LS_TRY(list_blocks(plan, problem, err));
    plan->shard_count = plan->choices.shard ? problem->ranks : 1;
    LS_TRY(LS_NEW(plan->shards, 2L * plan->shard_count, &plan->pool, err));
    cut(plan->shards, plan, (ls_span){0, learned});
    cut(plan->shards + plan->shard_count, plan, (ls_span){learned, network->first_statistic});
    plan->statistics = (ls_span){network->first_statistic, network->elements};
    plan->optimizer =
        ls_optimizer_of(training, plan->shards[plan->choices.shard ? problem->rank : 0]);
    return 0;
}

static bool is_sharded(const ls_plan *plan, ls_region region) {
    return plan->choices.shard >= (region == LS_IN_WEIGHTS ? LS_SHARD_WEIGHTS
                                   : region == LS_IN_SUMS  ? LS_SHARD_GRADIENTS
                                                           : LS_SHARD_OPTIMIZER);
}

int64_t ls_held_elements(const ls_plan *plan, ls_region region) {
    if (region == LS_IN_AVERAGES)
        return ls_length(plan->statistics) + ls_held_elements(plan, LS_IN_MOMENTS);
    const ls_span *learned = plan->shards, *frozen = plan->shards + plan->shard_count;
    bool weights = region == LS_IN_WEIGHTS;
    if (!is_sharded(plan, region)) return weights ? plan->statistics.end : frozen->first;
    int64_t most = 0;
    for (int owner = 0; owner < plan->shard_count; owner++)
        most = ls_max(most, ls_length(learned[owner]) + weights * ls_length(frozen[owner]));
    return most + weights * ls_length(plan->statistics);
}

ls_holding ls_holding_of(const ls_plan *plan, ls_region region, ls_span wanted) {
    if (region == LS_IN_AVERAGES && wanted.first < plan->statistics.first) {
        ls_holding held = ls_holding_of(plan, LS_IN_MOMENTS, wanted);
        held.offset += 4 * ls_length(plan->statistics);
        return held;
    }
    if (region != LS_IN_AVERAGES && !is_sharded(plan, region))
        return (ls_holding){wanted, LS_EVERY_RANK, 4 * wanted.first};
    if (wanted.first >= plan->statistics.first)
        return (ls_holding){wanted, LS_EVERY_RANK, 4 * (wanted.first - plan->statistics.first)};
    const ls_span *shard = plan->shards;
    while (shard->end <= wanted.first)
        shard++;
    int owner = (int)(shard - plan->shards) % plan->shard_count;
    int64_t place = wanted.first - shard->first;
    if (region == LS_IN_WEIGHTS) place += ls_length(plan->statistics);
    if (shard != &plan->shards[owner]) place += ls_length(plan->shards[owner]);
    return (ls_holding){{wanted.first, ls_min(wanted.end, shard->end)}, owner, 4 * place};
}
