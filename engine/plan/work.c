#include "plan/work.h"

#include <math.h>

static void add_launches(ls_step_work *work, const ls_problem *problem, const ls_program *program,
                         int first, int end, int64_t times) {
    const ls_device_facts *facts = problem->kernels->facts;
    ls_peaks peaks = ls_rated_peaks(facts, problem->settings->training.precision);
    for (const ls_launch *launch = program->launches + first; launch < program->launches + end;
         launch++) {
        if (launch->collective) continue;
        ls_cost cost = problem->kernels->backend->cost(ls_desc_of(launch));
        work->cost.operations += (double)times * cost.operations;
        work->cost.traffic += (double)times * cost.traffic;
        work->cost.launches += launch->held ? 0 : times * cost.launches;
        ls_peaks least = ls_least_seconds(cost, peaks);
        work->least_seconds += (double)times * fmax(least.operations, least.traffic);
    }
}

/* Sums go once around the ranks to their owners, and then they or the new weights once more.
 * Sharded ones go around in every turn, in which each rank runs a micro-batch. */
static double sent_bytes(const ls_plan *plan, const ls_problem *problem) {
    const ls_network *network = problem->network;
    ls_phase phase = ls_last_phase(plan);
    const ls_program *program = plan->phases[phase].micro;
    ls_sharding shard = plan->choices.shard;
    int laps = shard == LS_SHARD_WEIGHTS ? 0 : shard == LS_SHARD_GRADIENTS ? 1 : 2;
    double bytes = (double)(4 * network->learned[phase] * laps +
                            2 * (ls_tally_bytes(network, phase) + ls_bound_bytes(network, phase)));
    if (shard && problem->settings->training.clip_norm > 0)
        bytes += 2 * (double)ls_region_bytes(plan, LS_IN_SQUARES);
    if (shard) bytes += 2 * (double)ls_region_bytes(plan, LS_IN_NORMS);
    for (const ls_launch *launch = program->launches;
         launch < program->launches + program->launch_count; launch++)
        if (launch->collective == LS_START_GATHER || launch->collective == LS_START_SUMS)
            bytes += 4 * (double)ls_length(launch->span) *
                     (double)ls_count_turns(plan, problem, plan->step_samples);
    return bytes * (problem->ranks - 1) / problem->ranks;
}

ls_step_work ls_count_work(const ls_plan *plan, const ls_problem *problem) {
    const ls_phase_plan *phase = &plan->phases[ls_last_phase(plan)];
    int64_t micro_batch = plan->choices.micro_batch;
    int64_t mine = ls_rank_samples(plan->step_samples, micro_batch, 0, problem->ranks);
    ls_step_work work = {.sent_bytes = sent_bytes(plan, problem)};
    for (const ls_program *program = phase->micro; program < phase->micro + phase->micro_count;
         program++) {
        int64_t times = program->samples == micro_batch ? mine / micro_batch
                                                        : program->samples == mine % micro_batch;
        add_launches(&work, problem, program, 0, program->prologue, times > 0);
        add_launches(&work, problem, program, program->prologue, program->launch_count, times);
    }
    for (const ls_program *once = phase->once; once < phase->once + LS_STEP_PROGRAMS; once++)
        add_launches(&work, problem, once, 0, once->launch_count, 1);
    return work;
}

static bool holds(const json_t *names, const json_t *name) {
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_equal(json_array_get(names, i), name)) return true;
    return false;
}

json_t *ls_engines_json(const ls_plan *plan) {
    const ls_program *program = plan->phases[ls_last_phase(plan)].micro;
    json_t *layers = json_object();
    for (const ls_launch *launch = program->launches;
         launch < program->launches + program->launch_count; launch++) {
        if (!*ls_engine_name(launch)) continue;
        if (!json_object_get(layers, launch->layer))
            json_object_set_new(layers, launch->layer, json_array());
        json_t *names = json_object_get(layers, launch->layer),
               *name = json_string(ls_engine_name(launch));
        if (!holds(names, name)) json_array_append(names, name);
        json_decref(name);
    }
    return layers;
}
