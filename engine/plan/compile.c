/* compile.c: runs the passes for every phase and every size of micro-batch that a run meets. */
#include "plan/lower.h"
#include "plan/pipeline.h"
#include "plan/shards.h"

static int finish_program(ls_program *program, ls_plan *plan, const ls_problem *problem,
                          int buckets, ls_pool *drafts, ls_error *err) {
    ls_scratch scratch;
    if (problem->kernels->facts->merges_launches) ls_merge_launches(program, buckets);
    LS_TRY(ls_place_scratch(&scratch, program, plan->scratch.placement.bytes, drafts, err));
    if (scratch.placement.bytes > plan->scratch.placement.bytes) plan->scratch = scratch;
    plan->program_bytes += ls_program_bytes(program);
    return 0;
}

static int find_bucket_ends(ls_program *program, const ls_phase_plan *phase, ls_pool *pool,
                            ls_error *err) {
    LS_TRY(LS_NEW(program->bucket_ends, phase->bucket_count, pool, err));
    for (int i = 0; i < program->launch_count; i++) {
        const ls_launch *launch = &program->launches[i];
        if (!launch->kernel || ls_desc_of(launch)->kind != LS_ACCUMULATE) continue;
        int64_t first =
            program->buffers[launch->buffers[ls_find_argument(launch, LS_SUMS)]].offset / 4;
        /* Buckets go in order, so each also waits for those before it. */
        for (int b = phase->bucket_count - 1; b >= 0 && first < phase->buckets[b].span.end; b--)
            program->bucket_ends[b] = i + 1;
    }
    return 0;
}

static int draft_program(ls_program *program, ls_plan *plan, const ls_problem *problem,
                         ls_mode mode, ls_pool *drafts, ls_error *err) {
    const ls_phase_plan *phase = &plan->phases[mode.phase];
    ls_program_writer writer = {program, problem->kernels, plan->choices.workspace, .pool = drafts};
    ls_pipeline pipeline;
    int status = ls_pipeline_run(&pipeline, problem, &plan->choices, mode, err);
    if (!status) status = ls_lower(&writer, &pipeline.graph, plan, err);
    ls_pipeline_close(&pipeline);
    LS_TRY(status);
    if (plan->choices.hoist) LS_TRY(ls_gather_prologue(program, drafts, err));
    if (mode.training) LS_TRY(find_bucket_ends(program, phase, &plan->pool, err));
    LS_TRY(finish_program(program, plan, problem, mode.training ? phase->bucket_count : 0, drafts,
                          err));
    plan->compiling_bytes = ls_max(plan->compiling_bytes, pipeline.peak_bytes + drafts->taken);
    return plan->only_weighed ? 0 : ls_program_keep(program, &plan->pool, err);
}

static int compile_program(ls_program *program, ls_plan *plan, const ls_problem *problem,
                           ls_mode mode, ls_error *err) {
    ls_pool drafts = {0};
    int status = draft_program(program, plan, problem, mode, &drafts, err);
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
    ls_mode mode = {.training = true, .phase = phase, .samples = samples};
    return compile_program(program, plan, problem, mode, err);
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

    for (ls_program *once = step->once; once < step->once + LS_STEP_PROGRAMS; once++)
        LS_TRY(finish_program(once, plan, problem, 0, &plan->pool, err));
    return 0;
}

static int compile_all(ls_plan *plan, const ls_problem *problem, ls_error *err) {
    const ls_choices *choices = &plan->choices;
    plan->busy_ranks = problem->ranks;
    LS_TRY(ls_plan_shards(plan, problem, err));
    if (problem->training.used) {
        const int64_t *learned = problem->network->learned;
        if (learned[LS_UNFROZEN_PHASE] > learned[LS_FIRST_PHASE])
            LS_TRY(compile_phase(plan, problem, LS_UNFROZEN_PHASE, err));
        LS_TRY(compile_phase(plan, problem, LS_FIRST_PHASE, err));
    }
    /* A short micro-batch runs as a whole one, as its samples do not affect each other. */
    if (problem->inference.used)
        LS_TRY(compile_program(&plan->inference, plan, problem,
                               (ls_mode){.samples = ls_inference_samples(problem, choices)}, err));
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
