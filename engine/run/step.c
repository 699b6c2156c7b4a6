#include "run/step.h"

#include "kernels/quanta.h"
#include "optim/optimizer.h"
#include "optim/peaks.h"
#include "run/sharding.h"

static bool has_peers(const ls_runner *runner) {
    return runner->collectives.poll;
}

/* A power of two near the largest class weight. Gradients that are divided by it stay in range. */
static double typical_weight(const ls_training_settings *training) {
    ls_numbers given = training->class_weights.given;
    double largest = 0;
    for (int i = 0; i < given.count; i++)
        largest = fmax(largest, given.items[i]);
    return largest > 0 ? ldexp(1, ilogb(largest)) : 1;
}

/* The bits that a sum of so many terms may need beyond one term's. Past 2^7 terms, each has so few
 * bits that rounding can carry it into one more. */
static int carry_bits(int64_t terms) {
    int bits = 0;
    while (INT64_C(1) << bits < terms)
        bits++;
    return bits + (bits > 7);
}

static int put_control(ls_runner *runner, const ls_step *step, ls_error *err) {
    ls_control *control = &((ls_steering *)runner->transfers[LS_FOR_STEERING])->control;
    int64_t samples = ls_max(step->batch->samples, 1);
    int64_t micro_batches = ls_ceil_div(samples, runner->plan->choices.micro_batch);
    const ls_training_settings *training = &runner->problem->settings->training;
    double weight = (double)samples * typical_weight(training);
    *control = (ls_control){
        .key = step->key,
        .assumed_weight = weight,
        .loss_factor = step->loss_scale / weight,
        .sample_weight = runner->batch_weight / (double)samples,
        .learning_rate = (float)step->learning_rate,
        .unscale = (float)(1 / step->loss_scale),
        .level_shift = carry_bits(micro_batches) - ilogb(step->loss_scale),
        .average_share = step->updates[LS_FIRST_PHASE] ? (float)(1 - training->ema) : 1,
        .mixing = step->mixing,
    };
    return ls_runner_put(runner, LS_IN_CONTROL, 0, control, sizeof *control, err);
}

static int steer(ls_runner *runner, const ls_step *step, ls_error *err) {
    const ls_network *network = runner->problem->network;
    const ls_training_settings *training = &runner->problem->settings->training;
    ls_scale by_learning[] = {[LS_NEVER_LEARNS] = {.frozen = true}};
    for (ls_phase learning = 0; learning < LS_TRAINING_PHASES; learning++) {
        double t = (double)step->updates[learning] + 1;
        int64_t warmup = learning ? runner->problem->settings->model.unfreeze_warmup : 0;
        by_learning[learning] = (ls_scale){
            .frozen = learning > step->phase,
            .first_correction = (float)(1 / (1 - pow(ls_beta(training, 0), t))),
            .second_correction = (float)(1 / sqrt(1 - pow(ls_beta(training, 1), t))),
            .rate = warmup ? (float)fmin(t / (double)warmup, 1) : 1,
            .trust = 1,
        };
    }
    ls_scale *scales = runner->transfers[LS_FOR_SCALES];
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        scales[i] = by_learning[parameter->learning];
        scales[i].first = parameter->first;
        scales[i].first_line = parameter->first_line;
        scales[i].grid = parameter->grid;
        scales[i].rate *= parameter->rate;
        scales[i].weight_decay = parameter->decays ? (float)training->weight_decay : 0;
    }
    LS_TRY(put_control(runner, step, err));
    LS_TRY(ls_runner_put(runner, LS_IN_CODES, 0, runner->transfers[LS_FOR_CODES],
                         network->lines[step->phase], err));
    return ls_runner_put(runner, LS_IN_SCALES, 0, scales,
                         network->parameter_count * LS_SIZEOF(ls_scale), err);
}

static int send_bucket(ls_runner *runner, const ls_bucket *bucket, ls_error *err) {
    const ls_collectives *with = &runner->collectives;
    char *sums = runner->regions[LS_IN_SUMS] + 4 * bucket->span.first;
    int64_t count = bucket->span.end - bucket->span.first;
    LS_TRY(ls_runner_begin_sums(runner, err));
    return bucket->owner == LS_EVERY_RANK
               ? with->all_reduce(with->context, sums, count, LS_SUM_INT32, err)
               : with->reduce(with->context, sums, count, bucket->owner, err);
}

/* In a rank's last micro-batch, each bucket leaves as soon as it is whole. */
static int run_micro_batch(ls_runner *runner, const ls_phase_plan *phase, const ls_program *program,
                           const ls_batch *batch, int64_t first_sample, bool sends, ls_error *err) {
    LS_TRY(
        ls_runner_feed(runner, program, batch, &runner->problem->training.form, first_sample, err));
    int done = program->prologue;
    for (int b = 0; has_peers(runner) && b < phase->bucket_count; b++) {
        LS_TRY(ls_runner_run_span(runner, program, done, program->bucket_ends[b], err));
        done = (int)ls_max(done, program->bucket_ends[b]);
        if (sends) LS_TRY(send_bucket(runner, &phase->buckets[b], err));
    }
    LS_TRY(ls_runner_run_span(runner, program, done, program->launch_count, err));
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
    int64_t turns = ls_count_turns(runner->plan, runner->problem, ls_max(step->batch->samples, 1));
    for (int64_t turn = ls_ceil_div(mine, micro_batch); turn < turns; turn++)
        LS_TRY(ls_stand_by(runner, phase->micro, err));
    for (int b = 0; has_peers(runner) && !mine && b < phase->bucket_count; b++)
        LS_TRY(send_bucket(runner, &phase->buckets[b], err));
    return 0;
}

static int reduce_region(ls_runner *runner, ls_region region, int64_t bytes, ls_reduction how,
                         ls_error *err) {
    LS_TRY(ls_runner_begin_sums(runner, err));
    return runner->collectives.all_reduce(runner->collectives.context, runner->regions[region],
                                          bytes / (how == LS_SUM_INT64 ? 8 : 1), how, err);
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

/* Batch-norm tallies can be added only once the ranks know each other's places. */
static int total_up(ls_runner *runner, const ls_step *step, ls_error *err) {
    const ls_network *network = runner->problem->network;
    const ls_phase_plan *phase = &runner->plan->phases[step->phase];
    LS_TRY(put_requests(runner, step, err));
    if (!has_peers(runner)) return 0;
    LS_TRY(ls_runner_run(runner, &phase->once[LS_TO_FIND_PLACES], err));
    LS_TRY(reduce_region(runner, LS_IN_BOUNDS, ls_bound_bytes(network, step->phase), LS_MAX_UINT8,
                         err));
    if (network->tallies[step->phase]) {
        LS_TRY(ls_runner_end_sums(runner, err));
        LS_TRY(ls_runner_run(runner, &phase->once[LS_TO_ALIGN_TALLIES], err));
    }
    LS_TRY(reduce_region(runner, LS_IN_TALLIES, ls_tally_bytes(network, step->phase), LS_SUM_INT64,
                         err));
    return ls_runner_end_sums(runner, err);
}

/* Each block's squares are zero on all ranks but one, so adding their bits gathers them. */
static int gather_squares(ls_runner *runner, ls_region region, ls_error *err) {
    if (!runner->plan->choices.shard) return 0;
    LS_TRY(reduce_region(runner, region, ls_region_bytes(runner->plan, region), LS_SUM_INT64, err));
    return ls_runner_end_sums(runner, err);
}

static int update(ls_runner *runner, ls_phase phase, ls_error *err) {
    const ls_training_settings *training = &runner->problem->settings->training;
    const ls_program *once = runner->plan->phases[phase].once;
    if (training->clip_norm > 0) LS_TRY(gather_squares(runner, LS_IN_SQUARES, err));
    LS_TRY(ls_runner_run(runner, &once[LS_TO_MEASURE_STEP], err));
    if (ls_takes_trust(training->optimizer)) LS_TRY(gather_squares(runner, LS_IN_NORMS, err));
    LS_TRY(ls_runner_run(runner, &once[LS_TO_UPDATE], err));
    return ls_share_new_weights(runner, phase, err);
}

/* Queues the step, with the codes that are in LS_FOR_CODES. */
static int attempt(ls_runner *runner, const ls_step *step, ls_error *err) {
    const ls_network *network = runner->problem->network;
    const ls_phase_plan *phase = &runner->plan->phases[step->phase];
    LS_TRY(steer(runner, step, err));
    LS_TRY(ls_runner_run(runner, &phase->once[LS_TO_CLEAR], err));
    LS_TRY(run_share(runner, step, err));
    LS_TRY(ls_runner_end_share(runner, err));
    LS_TRY(total_up(runner, step, err));
    LS_TRY(ls_runner_run(runner, &phase->once[LS_TO_CHECK_STEP], err));
    LS_TRY(update(runner, step->phase, err));

    ls_steering *steering = runner->transfers[LS_FOR_STEERING];
    LS_TRY(ls_runner_get(runner, runner->transfers[LS_FOR_BOUNDS], LS_IN_BOUNDS,
                         ls_bound_offset(network, 0), network->lines[step->phase], err));
    LS_TRY(ls_runner_get(runner, &steering->totals, LS_IN_TALLIES, 0, sizeof(ls_totals), err));
    return ls_runner_get(runner, &steering->verdict, LS_IN_VERDICT, 0, sizeof(ls_verdict), err);
}

static double weight_of_mask(const ls_problem *problem, const void *targets) {
    const ls_sample_form *form = &problem->training.form;
    const int32_t *labels = targets;
    int64_t count = ls_target_bytes(form) / 4, counted[1 + LS_MOST_MASK_CLASSES] = {0};
    for (int64_t i = 0; i < count; i++)
        counted[1 + (!form->values ? labels[i] : isnan(((const float *)targets)[i]) ? -1 : 0)]++;
    double weight = 0;
    for (int64_t c = 0; c < problem->network->outputs; c++)
        weight += (double)counted[1 + c] *
                  (problem->class_weights && !form->values ? problem->class_weights[c] : 1);
    return weight / (double)count;
}

/* The loss kernel finds this too, but only once the gradients are made. */
static int weigh_batch(ls_runner *runner, const ls_step *step, ls_error *err) {
    const ls_problem *problem = runner->problem;
    int64_t mine = ls_rank_samples(step->batch->samples, runner->plan->choices.micro_batch,
                                   problem->rank, problem->ranks);
    int64_t bytes = ls_target_bytes(&problem->training.form);
    ls_exact_sum sum = {0};
    for (int64_t n = 0; !step->failed && n < mine; n++)
        ls_exact_add(&sum, weight_of_mask(problem, (const char *)step->batch->targets + n * bytes));
    LS_TRY(ls_comm_combine(runner->comm, (int64_t *)&sum, sizeof sum / 8, LS_SUM, err));
    runner->batch_weight = ls_exact_value(&sum);
    return 0;
}

int ls_step_begin(ls_runner *runner, const ls_step *step, ls_error *err) {
    if (ls_has_term(runner->problem->settings->training.loss, LS_DICE))
        LS_TRY(weigh_batch(runner, step, err));
    ls_codes_from_peaks(runner->transfers[LS_FOR_CODES], runner->problem->network,
                        runner->transfers[LS_FOR_PEAKS]);
    return attempt(runner, step, err);
}

static ls_step_outcome read_outcome(const ls_runner *runner) {
    const ls_network *network = runner->problem->network;
    const ls_steering *steering = runner->transfers[LS_FOR_STEERING];
    const uint8_t *bounds = runner->transfers[LS_FOR_BOUNDS];
    ls_step_outcome outcome = {
        .applied = steering->verdict.apply,
        .failed = steering->totals.failures,
        .stop = steering->totals.stop_requests,
        .checkpoint = steering->totals.checkpoint_requests,
        .loss = ls_exact_value(&steering->totals.loss),
        .weight = ls_exact_value(&steering->totals.weight),
        .loss_is_finite = !steering->totals.loss.not_finite,
    };
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        if (parameter->learning != LS_NEVER_LEARNS &&
            !ls_bound_is_finite(bounds[parameter->first_line], &steering->control))
            outcome.not_finite = parameter->layer;
    }
    return outcome;
}

int ls_step_finish(ls_step_outcome *outcome, ls_runner *runner, const ls_step *step,
                   ls_error *err) {
    const ls_network *network = runner->problem->network;
    const ls_control *control = &((ls_steering *)runner->transfers[LS_FOR_STEERING])->control;
    const uint8_t *bounds = runner->transfers[LS_FOR_BOUNDS];
    for (bool redone = false;; redone = true) {
        LS_TRY(ls_runner_wait_for_step(runner, err));
        *outcome = read_outcome(runner);
        outcome->redone = redone;
        if (outcome->failed || outcome->not_finite || !outcome->loss_is_finite) return 0;
        if (outcome->applied) {
            ls_peaks_follow(runner->transfers[LS_FOR_PEAKS], network, bounds, control);
            return 0;
        }
        if (redone)
            return ls_comm_agree(runner->comm,
                                 LS_FAIL(err, "one batch gave two different gradients; check the "
                                              "hardware with 'lockstep doctor'"),
                                 err);
        ls_codes_from_bounds(runner->transfers[LS_FOR_CODES], network, bounds, control);
        LS_TRY(attempt(runner, step, err));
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
    LS_TRY(ls_runner_run(runner, &phase->once[LS_TO_CLEAR], err));
    LS_TRY(put_requests(runner, idle, err));
    for (int later = LS_TO_CLEAR + 1; later < LS_STEP_PROGRAMS; later++)
        LS_TRY(ls_runner_run(runner, &phase->once[later], err));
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
