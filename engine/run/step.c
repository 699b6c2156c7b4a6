#include "run/step.h"

#include "kernels/fixed_point.h"
#include "kernels/optimizer.h"

static bool has_peers(const ls_runner *runner) {
    return runner->collectives.poll;
}

static int steer(ls_runner *runner, const ls_step *step, ls_error *err) {
    const ls_network *network = runner->problem->network;
    ls_control *control = &((ls_steering *)runner->transfers[LS_FOR_STEERING])->control;
    int64_t samples = ls_max(step->batch->samples, 1);
    *control = (ls_control){
        .key = step->key,
        .learning_rate = (float)step->learning_rate,
        .loss_factor = (float)(step->loss_scale / (double)samples),
        .unscale = (float)(1 / step->loss_scale),
        .micro_batches = (float)ls_ceil_div(samples, runner->plan->choices.micro_batch),
        .samples = samples,
    };
    ls_scale by_learning[] = {[LS_NEVER_LEARNS] = {.frozen = true}};
    for (ls_phase learning = 0; learning < LS_TRAINING_PHASES; learning++) {
        double t = (double)step->updates[learning] + 1;
        by_learning[learning] = (ls_scale){
            .frozen = learning > step->phase,
            .first_correction = (float)(1 / (1 - pow(LS_ADAM_BETA1, t))),
            .second_correction = (float)(1 / sqrt(1 - pow(LS_ADAM_BETA2, t))),
        };
    }
    ls_scale *scales = runner->transfers[LS_FOR_SCALES];
    for (int i = 0; i < network->parameter_count; i++) {
        float quantum = scales[i].quantum;
        scales[i] = by_learning[network->parameters[i].learning];
        scales[i].quantum = quantum;
    }
    LS_TRY(ls_runner_put(runner, LS_IN_CONTROL, 0, control, sizeof *control, err));
    return ls_runner_put(runner, LS_IN_SCALES, 0, scales,
                         network->parameter_count * LS_SIZEOF(ls_scale), err);
}

static int send_bucket(ls_runner *runner, const ls_bucket *bucket, ls_error *err) {
    const ls_collectives *with = &runner->collectives;
    char *sums = runner->regions[LS_IN_SUMS] + 4 * bucket->span.first;
    int64_t count = bucket->span.end - bucket->span.first;
    LS_TRY(ls_runner_begin_sums(runner, err));
    return bucket->owner < 0 ? with->all_reduce(with->context, sums, count, LS_SUM_INT32, err)
                             : with->reduce(with->context, sums, count, bucket->owner, err);
}

/* In a rank's last micro-batch, each bucket leaves as soon as it is whole. */
static int run_micro_batch(ls_runner *runner, const ls_phase_plan *phase, const ls_program *program,
                           const ls_batch *batch, int64_t first_sample, bool sends, ls_error *err) {
    LS_TRY(
        ls_runner_feed(runner, program, batch, &runner->problem->training.form, first_sample, err));
    int done = program->graph.prologue;
    for (int b = 0; has_peers(runner) && b < phase->bucket_count; b++) {
        LS_TRY(ls_runner_run_span(runner, program, done, program->bucket_ends[b], err));
        done = (int)ls_max(done, program->bucket_ends[b]);
        if (sends) LS_TRY(send_bucket(runner, &phase->buckets[b], err));
    }
    LS_TRY(ls_runner_run_span(runner, program, done, program->graph.node_count, err));
    return ls_runner_release(runner, err);
}

static int run_share(ls_runner *runner, const ls_step *step, ls_error *err) {
    const ls_phase_plan *phase = &runner->plan->phases[step->phase];
    int64_t micro_batch = runner->plan->choices.micro_batch;
    int64_t mine = step->failed ? 0
                                : ls_rank_samples(step->batch->samples, micro_batch,
                                                  runner->problem->rank, runner->problem->ranks);
    for (int64_t first = 0; first < mine; first += micro_batch) {
        const ls_program *program = phase->micro;
        while (program->samples != ls_min(micro_batch, mine - first))
            if (++program == phase->micro + phase->micro_count)
                return LS_FAIL(err, "the loader gave a batch of a size that was not planned");
        LS_TRY(run_micro_batch(runner, phase, program, step->batch, first,
                               first + micro_batch >= mine, err));
    }
    for (int b = 0; has_peers(runner) && !mine && b < phase->bucket_count; b++)
        LS_TRY(send_bucket(runner, &phase->buckets[b], err));
    return 0;
}

static int reduce_region(ls_runner *runner, ls_region region, ls_reduction how, ls_error *err) {
    int64_t count = ls_region_bytes(runner->plan, region) / (how == LS_SUM_INT64 ? 8 : 4);
    return runner->collectives.all_reduce(runner->collectives.context, runner->regions[region],
                                          count, how, err);
}

/* Requests to stop or save travel with the sums, so that all ranks hear of them at one step. */
static int put_requests(ls_runner *runner, const ls_step *step, ls_error *err) {
    ls_totals *requests = &((ls_steering *)runner->transfers[LS_FOR_STEERING])->requests;
    *requests = (ls_totals){.failures = step->failed,
                            .stop_requests = step->asks_stop,
                            .checkpoint_requests = step->asks_checkpoint};
    int64_t start = offsetof(ls_totals, failures);
    return ls_runner_put(runner, LS_IN_TALLIES, start, (char *)requests + start,
                         LS_SIZEOF(ls_totals) - start, err);
}

static int total_up(ls_runner *runner, const ls_step *step, ls_error *err) {
    LS_TRY(put_requests(runner, step, err));
    if (!has_peers(runner)) return 0;
    LS_TRY(ls_runner_begin_sums(runner, err));
    LS_TRY(reduce_region(runner, LS_IN_TALLIES, LS_SUM_INT64, err));
    LS_TRY(reduce_region(runner, LS_IN_BOUNDS, LS_MAX_UINT32, err));
    return ls_runner_end_sums(runner, err);
}

static int update_shard(ls_runner *runner, ls_phase phase, ls_error *err) {
    const ls_plan *plan = runner->plan;
    const ls_collectives *with = &runner->collectives;
    if (runner->problem->settings->training.clip_norm > 0) {
        /* Each square is zero on all ranks but one, so adding their bits gathers them. */
        LS_TRY(ls_runner_begin_sums(runner, err));
        LS_TRY(reduce_region(runner, LS_IN_SQUARES, LS_SUM_INT64, err));
        LS_TRY(ls_runner_end_sums(runner, err));
    }
    LS_TRY(ls_runner_run(runner, &plan->phases[phase].update, err));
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

int ls_step_begin(ls_runner *runner, const ls_step *step, ls_error *err) {
    const ls_phase_plan *phase = &runner->plan->phases[step->phase];
    LS_TRY(steer(runner, step, err));
    LS_TRY(ls_runner_run(runner, &phase->clear, err));
    LS_TRY(run_share(runner, step, err));
    LS_TRY(ls_runner_end_share(runner, err));
    LS_TRY(total_up(runner, step, err));
    LS_TRY(ls_runner_run(runner, &phase->judge, err));
    LS_TRY(runner->plan->choices.shard ? update_shard(runner, step->phase, err)
                                       : ls_runner_run(runner, &phase->update, err));

    ls_steering *steering = runner->transfers[LS_FOR_STEERING];
    int64_t bounds = runner->problem->network->parameter_count + 1;
    LS_TRY(
        ls_runner_get(runner, runner->transfers[LS_FOR_BOUNDS], LS_IN_BOUNDS, 0, 4 * bounds, err));
    LS_TRY(ls_runner_get(runner, &steering->totals, LS_IN_TALLIES, 0, sizeof(ls_totals), err));
    return ls_runner_get(runner, &steering->verdict, LS_IN_VERDICT, 0, sizeof(ls_verdict), err);
}

static ls_step_outcome read_outcome(const ls_runner *runner) {
    const ls_network *network = runner->problem->network;
    const ls_steering *steering = runner->transfers[LS_FOR_STEERING];
    const uint32_t *bounds = runner->transfers[LS_FOR_BOUNDS];
    ls_step_outcome outcome = {
        .applied = steering->verdict.apply,
        .failed = steering->totals.failures,
        .stop = steering->totals.stop_requests,
        .checkpoint = steering->totals.checkpoint_requests,
        .loss = ls_wide_value(steering->totals.loss),
        .weight = ls_wide_value(steering->totals.weight),
        .loss_is_finite = ls_magnitude_is_finite(bounds[network->parameter_count]),
    };
    for (int i = 0; i < network->parameter_count; i++)
        if (!ls_magnitude_is_finite(bounds[i])) outcome.not_finite = network->parameters[i].layer;
    return outcome;
}

static void follow_bounds(ls_runner *runner) {
    const ls_steering *steering = runner->transfers[LS_FOR_STEERING];
    const uint32_t *bounds = runner->transfers[LS_FOR_BOUNDS];
    ls_scale *scales = runner->transfers[LS_FOR_SCALES];
    for (int i = 0; i < runner->problem->network->parameter_count; i++)
        if (bounds[i]) scales[i].quantum = ls_quantum_for(ls_bound(bounds[i], &steering->control));
}

int ls_step_finish(ls_step_outcome *outcome, ls_runner *runner, const ls_step *step,
                   ls_error *err) {
    for (bool redone = false;; redone = true) {
        LS_TRY(ls_runner_wait_for_step(runner, err));
        *outcome = read_outcome(runner);
        outcome->redone = redone;
        if (outcome->failed || outcome->not_finite || !outcome->loss_is_finite) return 0;
        follow_bounds(runner);
        if (outcome->applied) return 0;
        if (redone)
            return ls_comm_agree(runner->comm,
                                 LS_FAIL(err, "one batch gave two different gradients; check the "
                                              "hardware with 'lockstep doctor'"),
                                 err);
        LS_TRY(ls_step_begin(runner, step, err));
    }
}

/* It has failed from the start, so its update is never applied. */
static ls_step idle_step(const ls_runner *runner, ls_phase phase) {
    static const int64_t no_updates[LS_TRAINING_PHASES];
    return (ls_step){&runner->batches[0], phase, .loss_scale = 1, .updates = no_updates,
                     .failed = true};
}

static int rehearse_update(ls_runner *runner, const ls_step *idle, ls_error *err) {
    const ls_phase_plan *phase = &runner->plan->phases[idle->phase];
    LS_TRY(steer(runner, idle, err));
    LS_TRY(ls_runner_run(runner, &phase->clear, err));
    LS_TRY(put_requests(runner, idle, err));
    LS_TRY(ls_runner_run(runner, &phase->judge, err));
    LS_TRY(ls_runner_run(runner, &phase->update, err));
    return ls_runner_wait(runner, err);
}

int ls_step_rehearse_kernels(ls_runner *runner, ls_error *err) {
    int rounds = runner->queues ? 1 + LS_SLOTS : 1; /* to run, and to record for each slot */
    for (ls_phase number = 0; number < LS_TRAINING_PHASES; number++) {
        const ls_phase_plan *phase = &runner->plan->phases[number];
        ls_step idle = idle_step(runner, number);
        for (int round = 0; phase->micro_count && round < rounds; round++)
            LS_TRY(rehearse_update(runner, &idle, err));
        for (int i = 0; i < phase->micro_count * rounds; i++) {
            runner->primed = NULL;
            LS_TRY(run_micro_batch(runner, phase, &phase->micro[i / rounds], idle.batch, 0, false,
                                   err));
        }
        LS_TRY(ls_runner_wait(runner, err));
    }
    return 0;
}

int ls_step_rehearse_sums(ls_runner *runner, ls_error *err) {
    if (!has_peers(runner)) return 0;
    ls_step idle = idle_step(runner, ls_last_phase(runner->plan));
    LS_TRY(ls_step_begin(runner, &idle, err));
    return ls_runner_wait(runner, err);
}
