/* compile.c: runs the passes for every phase and every size of micro-batch that a run meets. */
#include "plan/plan.h"

static int finish_program(ls_program *program, ls_plan *plan, const ls_problem *problem,
                          int buckets, ls_error *err) {
    if (problem->kernels->facts->merges_launches)
        LS_TRY(ls_merge_launches(&program->graph, program->bucket_ends, buckets, err));
    LS_TRY(ls_prepare_kernels(&program->graph, problem->kernels, plan->choices.workspace, err));
    LS_TRY(ls_place_scratch(&program->scratch, &program->graph, plan->scratch.packing.bytes, err));
    if (program->scratch.packing.bytes > plan->scratch.packing.bytes)
        plan->scratch = program->scratch;
    return 0;
}

static int find_bucket_ends(ls_program *program, const ls_phase_plan *phase, ls_pool *pool,
                            ls_error *err) {
    const ls_graph *graph = &program->graph;
    LS_TRY(LS_NEW(program->bucket_ends, phase->bucket_count, pool, err));
    for (int i = 0; i < graph->node_count; i++) {
        if (graph->nodes[i].desc.kind != LS_ACCUMULATE) continue;
        int64_t first = graph->tensors[graph->nodes[i].arguments[LS_SUMS]].offset / 4;
        /* Buckets go in order, so each also waits for those before it. */
        for (int b = phase->bucket_count - 1; b >= 0 && first < phase->buckets[b].span.end; b--)
            program->bucket_ends[b] = i + 1;
    }
    return 0;
}

/* Follows each pass, and frees all that it left in the graph's pool. */
static int sweep(int status, ls_graph *graph) {
    ls_pool *pool = graph->pool, kept = {0};
    ls_graph_move(graph, &kept);
    ls_pool_free(pool);
    ls_graph_move(graph, pool);
    return status;
}

static int run_passes(ls_graph *graph, const ls_plan *plan, const ls_problem *problem,
                      const ls_program_request *request, ls_error *err) {
    const ls_choices *choices = &plan->choices;
    LS_TRY(sweep(ls_specialize(graph, problem->network, request, err), graph));
    LS_TRY(sweep(ls_fuse(graph, err), graph));
    if (request->training)
        LS_TRY(sweep(ls_differentiate(graph, problem->network, problem->settings, err), graph));
    LS_TRY(sweep(ls_unroll(graph, request->form->shape.w, err), graph));
    if (request->training) {
        LS_TRY(sweep(ls_fuse_training(graph, problem->kernels->facts, err), graph));
        LS_TRY(sweep(ls_recompute(graph, choices->recompute, err), graph));
    }
    LS_TRY(sweep(ls_pack_weights(graph, problem->kernels, choices->workspace, choices->hoist, err),
                 graph));
    return choices->hoist ? sweep(ls_gather_prologue(graph, err), graph) : 0;
}

static int draft_program(ls_program *program, ls_plan *plan, const ls_problem *problem,
                         const ls_program_request *request, ls_pool *drafts, ls_error *err) {
    ls_graph *graph = &program->graph;
    const ls_phase_plan *phase = &plan->phases[request->phase];
    LS_TRY(ls_graph_copy(graph, &problem->network->graph, drafts, err));
    LS_TRY(run_passes(graph, plan, problem, request, err));
    if (request->training) LS_TRY(find_bucket_ends(program, phase, &plan->pool, err));
    LS_TRY(
        finish_program(program, plan, problem, request->training ? phase->bucket_count : 0, err));
    plan->program_bytes += ls_graph_bytes(graph);
    plan->largest_program_bytes = ls_max(plan->largest_program_bytes, ls_graph_bytes(graph));
    if (!plan->only_weighed) ls_graph_move(graph, &plan->pool);
    return 0;
}

static int compile_program(ls_program *program, ls_plan *plan, const ls_problem *problem,
                           ls_program_request request, ls_error *err) {
    request.norm_group = plan->choices.norm_group;
    request.channel_multiple = problem->kernels->facts->channel_multiple;
    request.form = request.training ? &problem->training.form : &problem->inference.form;
    request.settings = problem->settings;
    program->samples = request.samples;
    ls_pool drafts = {0};
    int status = draft_program(program, plan, problem, &request, &drafts, err);
    ls_pool_free(&drafts);
    return status;
}

static int add_size(ls_plan *plan, const ls_problem *problem, ls_phase phase, int64_t samples,
                    ls_error *err) {
    ls_phase_plan *step = &plan->phases[phase];
    for (int i = 0; i < step->micro_count; i++)
        if (step->micro[i].samples == samples) return 0;
    if (!samples) return 0;
    ls_program *program = &step->micro[step->micro_count++];
    ls_program_request request = {.training = true, .phase = phase, .samples = samples};
    return compile_program(program, plan, problem, request, err);
}

static int compile_phase(ls_plan *plan, const ls_problem *problem, ls_phase phase, ls_error *err) {
    ls_phase_plan *step = &plan->phases[phase];
    LS_TRY(ls_plan_step(plan, problem, phase, err));

    const ls_source *source = &problem->training;
    int64_t batch = problem->settings->training.batch_size, micro = plan->choices.micro_batch;
    int64_t samples = source->dataset ? ls_subset_samples(source->dataset, source->subset) : batch;
    int64_t whole = ls_min(batch, samples);
    int64_t last = problem->settings->data.drop_last ? 0 : samples % batch;
    LS_TRY(add_size(plan, problem, phase, ls_min(micro, whole), err));
    LS_TRY(add_size(plan, problem, phase, whole % micro, err));
    LS_TRY(add_size(plan, problem, phase, last % micro, err));
    plan->step_samples = whole;
    plan->busy_ranks = (int)ls_min(problem->ranks, ls_ceil_div(whole, micro));

    LS_TRY(finish_program(&step->clear, plan, problem, 0, err));
    LS_TRY(finish_program(&step->find_places, plan, problem, 0, err));
    LS_TRY(finish_program(&step->align_tallies, plan, problem, 0, err));
    LS_TRY(finish_program(&step->judge, plan, problem, 0, err));
    return finish_program(&step->update, plan, problem, 0, err);
}

static int compile_all(ls_plan *plan, const ls_problem *problem, ls_error *err) {
    const ls_choices *choices = &plan->choices;
    plan->busy_ranks = problem->ranks;
    if (problem->training.used) {
        const int64_t *learned = problem->network->learned;
        LS_TRY(ls_plan_blocks(plan, problem, err));
        if (learned[LS_UNFROZEN_PHASE] > learned[LS_FIRST_PHASE])
            LS_TRY(compile_phase(plan, problem, LS_UNFROZEN_PHASE, err));
        LS_TRY(compile_phase(plan, problem, LS_FIRST_PHASE, err));
    }
    /* A short micro-batch runs as a whole one, as its samples do not affect each other. */
    if (problem->inference.used)
        LS_TRY(compile_program(&plan->inference, plan, problem,
                               (ls_program_request){.samples = choices->micro_batch}, err));
    ls_plan_account(plan, problem);
    return 0;
}

int ls_plan_compile(ls_plan *plan, const ls_problem *problem, const ls_choices *choices,
                    ls_error *err) {
    *plan = (ls_plan){.choices = *choices};
    ls_kernel_cache_begin_round(problem->kernels, choices->threads, LS_KEEP_ALL);
    return compile_all(plan, problem, err);
}

int ls_plan_weigh(int64_t bytes[LS_SIDES], const ls_problem *problem, const ls_choices *choices,
                  ls_error *err) {
    ls_plan plan = {.choices = *choices, .only_weighed = true};
    /* A search tries many times the kernels that a plan counts, so it keeps few of them. */
    int64_t kernel_bytes = ls_max(1, problem->kernels->facts->host_kernel_bytes);
    ls_kernel_cache_begin_round(problem->kernels, choices->threads,
                                problem->caps[LS_HOST] / 16 / kernel_bytes);
    int status = compile_all(&plan, problem, err);
    for (ls_side side = 0; side < LS_SIDES; side++)
        bytes[side] = plan.bytes[side];
    ls_plan_free(&plan);
    return status;
}

void ls_plan_free(ls_plan *plan) {
    ls_pool_free(&plan->pool);
    *plan = (ls_plan){0};
}
