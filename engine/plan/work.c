#include "plan/work.h"

#include <math.h>

static void add_nodes(ls_step_work *work, const ls_problem *problem, const ls_graph *graph,
                      int first, int end, int64_t times) {
    const ls_device_facts *facts = problem->kernels->facts;
    double peak_operations = facts->peak_operations[problem->settings->training.precision];
    for (const ls_node *node = graph->nodes + first; node < graph->nodes + end; node++) {
        ls_cost cost = problem->kernels->backend->cost(&node->desc);
        work->cost.operations += (double)times * cost.operations;
        work->cost.traffic += (double)times * cost.traffic;
        work->cost.launches += node->held ? 0 : times * cost.launches;
        if (facts->peak_traffic > 0)
            work->least_seconds += (double)times * fmax(cost.operations / peak_operations,
                                                        cost.traffic / facts->peak_traffic);
    }
}

/* With shards, the sums go once around to their owners, and the new weights once more. */
static double sent_bytes(const ls_plan *plan, const ls_problem *problem) {
    const ls_network *network = problem->network;
    ls_phase phase = ls_last_phase(plan);
    int64_t summed = 4 * network->learned[phase] + ls_tally_bytes(network, phase) +
                     ls_bound_bytes(network, phase);
    if (plan->choices.shard && problem->settings->training.clip_norm > 0)
        summed += ls_region_bytes(plan, LS_IN_SQUARES);
    return 2 * (double)summed * (problem->ranks - 1) / problem->ranks;
}

ls_step_work ls_count_work(const ls_plan *plan, const ls_problem *problem) {
    const ls_phase_plan *phase = &plan->phases[ls_last_phase(plan)];
    int64_t micro_batch = plan->choices.micro_batch;
    int64_t mine = ls_rank_samples(plan->step_samples, micro_batch, 0, problem->ranks);
    ls_step_work work = {.sent_bytes = sent_bytes(plan, problem)};
    for (const ls_program *program = phase->micro; program < phase->micro + phase->micro_count;
         program++) {
        const ls_graph *graph = &program->graph;
        int64_t times = program->samples == micro_batch ? mine / micro_batch
                                                        : program->samples == mine % micro_batch;
        add_nodes(&work, problem, graph, 0, graph->prologue, times > 0);
        add_nodes(&work, problem, graph, graph->prologue, graph->node_count, times);
    }
    const ls_graph once[] = {phase->clear.graph, phase->find_places.graph,
                             phase->align_tallies.graph, phase->judge.graph, phase->update.graph};
    for (int i = 0; i < LS_COUNT(once); i++)
        add_nodes(&work, problem, &once[i], 0, once[i].node_count, 1);
    return work;
}

static bool holds(const json_t *names, const json_t *name) {
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_equal(json_array_get(names, i), name)) return true;
    return false;
}

json_t *ls_engines_json(const ls_plan *plan) {
    const ls_graph *graph = &plan->phases[ls_last_phase(plan)].micro[0].graph;
    json_t *layers = json_object();
    for (const ls_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (!*node->engine) continue;
        if (!json_object_get(layers, node->layer))
            json_object_set_new(layers, node->layer, json_array());
        json_t *names = json_object_get(layers, node->layer), *name = json_string(node->engine);
        if (!holds(names, name)) json_array_append(names, name);
        json_decref(name);
    }
    return layers;
}
