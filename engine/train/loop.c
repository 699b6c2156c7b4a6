/* loop.c: steps, epochs and checkpoints. Nothing here allocates. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "kernels/random.h"
#include "optim/mixing.h"
#include "run/step.h"
#include "train/trainer.h"

enum { STEPS_TO_DOUBLE_LOSS_SCALE = 2000, STEPS_BETWEEN_PACE_CHECKS = 20 };

typedef struct {
    ls_batch *batch;
    bool loaded;
    ls_error failure; /* on this rank; its status is 0 if there is none */
} batch_slot;

typedef struct {
    ls_trainer *trainer;
    ls_runner *runner;
    ls_run_state *state;
    ls_log *log;
    batch_slot slots[LS_SLOTS];
    int64_t first_step, saved_step;
    double started, saved_at, timed_at;
    struct {
        double at;
        int64_t samples;
    } since_log;
    bool evaluated;
    ls_error log_failure; /* it waits for the next step's sums to tell the other ranks */
} loop;

static int agree(const loop *run, int status, ls_error *err) {
    return ls_comm_agree(run->runner->comm, status, err);
}

static void count_epoch_time(loop *run) {
    double now = ls_now();
    run->state->epoch.seconds += now - run->timed_at;
    run->timed_at = now;
}

/* Time that is not training is left out of the rate. */
static void count_pause(loop *run, ls_activity activity, double started) {
    ls_profile_activity(&run->trainer->profile, activity, started);
    run->since_log.at += ls_now() - started;
}

static int save(loop *run, ls_error *err) {
    ls_trainer *trainer = run->trainer;
    double started = ls_now();
    count_epoch_time(run);
    run->state->metrics_bytes = trainer->metrics.bytes;
    run->state->events_bytes = trainer->metrics.events.bytes;
    if (run->log_failure.status) *err = run->log_failure;
    LS_TRY(agree(run, run->log_failure.status ? err->status : ls_folder_sync_metrics(trainer, err),
                 err));
    LS_TRY(ls_checkpoint_save(run->runner, &trainer->headers, run->state, trainer->folder, err));
    run->saved_step = run->state->step;
    run->saved_at = ls_now();
    count_pause(run, LS_SAVING, started);
    return 0;
}

static int stop(loop *run, ls_error *err) {
    if (run->saved_step != run->state->step) LS_TRY(save(run, err));
    return agree(run,
                 LS_ERROR(err, LOCKSTEP_STOPPED,
                          "stopped after step %" PRId64 " of %" PRId64
                          ", with a checkpoint in %s; the same command resumes",
                          run->state->step, run->trainer->schedule.steps, run->trainer->folder),
                 err);
}

/* ---- A step ---- */

static batch_slot *load(loop *run, int64_t step) {
    const ls_trainer *trainer = run->trainer;
    batch_slot *slot = &run->slots[run->runner->queues ? step % LS_SLOTS : 0];
    if (slot->loaded) return slot;
    double started = ls_now();
    slot->failure.status =
        ls_loader_next(slot->batch, trainer->session.training_loader, &slot->failure);
    slot->loaded = true;
    int64_t per_epoch = trainer->schedule.steps_per_epoch;
    if ((step + 1) % per_epoch == 0 && step + 1 < trainer->schedule.steps)
        ls_loader_seek(trainer->session.training_loader, (step + 1) / per_epoch, 0);
    ls_profile_activity(run->runner->profile, LS_WAITING_FOR_DATA, started);
    return slot;
}

static bool is_due(ls_interval interval, int64_t step, double since) {
    return interval.steps ? step % interval.steps == 0
                          : interval.seconds > 0 && ls_now() - since >= interval.seconds;
}

static ls_step describe_step(const loop *run, const batch_slot *slot) {
    const ls_trainer *trainer = run->trainer;
    const ls_settings *settings = &trainer->session.settings;
    int64_t number = run->state->step, epoch = number / trainer->schedule.steps_per_epoch;
    bool unfrozen = run->runner->plan->phases[LS_UNFROZEN_PHASE].micro_count &&
                    epoch + 1 >= settings->model.unfreeze_epoch;
    uint64_t key = ls_epoch_key(settings->training.seed, epoch);
    return (ls_step){
        .batch = slot->batch,
        .phase = unfrozen ? LS_UNFROZEN_PHASE : LS_FIRST_PHASE,
        .key = key,
        .learning_rate = ls_learning_rate(&trainer->schedule, number, &run->state->plateau),
        .mixing = ls_draw_mixing(&settings->training, trainer->session.problem.training.form.shape,
                                 key, number),
        .loss_scale = run->state->loss_scale,
        .updates = run->state->updates,
        .failed = slot->failure.status || run->log_failure.status,
        .asks_stop = run->log->stop_requested,
        .asks_checkpoint = is_due(settings->run.checkpoint_every, number + 1, run->saved_at),
    };
}

static int refuse_bad_step(const loop *run, const ls_step_outcome *outcome, ls_error *err) {
    const char *layer = outcome->not_finite;
    ls_error_set(err, LOCKSTEP_FAILED, "step %" PRId64 ": %s%s%s %s not finite; %s",
                 run->state->step + 1,
                 outcome->loss_is_finite ? ""
                 : layer                 ? "the loss and "
                                         : "the loss",
                 layer ? "the gradient of layer " : "", layer ? layer : "",
                 layer && !outcome->loss_is_finite ? "are" : "is",
                 run->state->step ? "lower learning_rate, perhaps with warmup_epochs or clip_norm"
                                  : "no weight has moved yet, so scale the data or the targets "
                                    "down, or add normalization layers");
    if (run->trainer->session.settings.training.scale_targets == LS_OFF)
        ls_append(err->message, sizeof err->message,
                  ". If the targets are far from 1, start again with scale_targets=true");
    if (run->saved_step)
        ls_append(err->message, sizeof err->message,
                  ". The checkpoint of step %" PRId64
                  " is kept; if that diverges too, use --restart",
                  run->saved_step);
    return agree(run, LOCKSTEP_FAILED, err);
}

/* fp16 skips a step that overflows, until its loss scale can fall no further. */
static int account_for(loop *run, const ls_step *step, const ls_step_outcome *outcome,
                       ls_error *err) {
    ls_run_state *state = run->state;
    const ls_problem *problem = run->runner->problem;
    if (!outcome->applied) {
        if (state->loss_scale <= 1) return refuse_bad_step(run, outcome, err);
        state->loss_scale /= 2;
        state->steps_at_loss_scale = 0;
    } else if (problem->settings->training.precision == LS_MIXED_FP16 &&
               ++state->steps_at_loss_scale == STEPS_TO_DOUBLE_LOSS_SCALE) {
        state->loss_scale = fmin(2 * state->loss_scale, 0x1p24);
        state->steps_at_loss_scale = 0;
    }
    for (ls_phase learning = 0; learning <= step->phase; learning++)
        state->updates[learning] += outcome->applied;
    if (outcome->loss_is_finite) {
        state->epoch.loss += outcome->loss;
        state->epoch.weight += outcome->weight;
    }
    state->step++;
    run->trainer->redone_steps += outcome->redone;
    run->trainer->skipped_steps += !outcome->applied;
    state->epoch.samples += step->batch->samples;
    run->since_log.samples += step->batch->samples;
    run->trainer->samples +=
        ls_rank_samples(step->batch->samples, run->runner->plan->choices.micro_batch, problem->rank,
                        problem->ranks);
    return 0;
}

static void log_step(loop *run, const ls_step *step, const ls_step_outcome *outcome) {
    const ls_schedule *schedule = &run->trainer->schedule;
    int64_t done = run->state->step;
    double now = ls_now();
    lockstep_progress progress = {
        .task = "train",
        .done = done,
        .total = schedule->steps,
        .seconds_left = (now - run->started) / (double)(done - run->first_step) *
                        (double)(schedule->steps - done),
        .samples_per_second = (double)run->since_log.samples / (now - run->since_log.at),
        .epoch = ls_ceil_div(done, schedule->steps_per_epoch),
        .epochs = schedule->epochs,
        .loss = outcome->loss_is_finite ? outcome->loss / outcome->weight : NAN,
        .learning_rate = step->learning_rate,
        .logged = is_due(run->trainer->session.settings.run.log_every, done, run->since_log.at),
    };
    if (progress.logged) {
        (void)ls_metrics_step(&run->trainer->metrics, &progress, &run->log_failure);
        run->since_log.at = now;
        run->since_log.samples = 0;
    }
    ls_show_progress(run->log, &progress);
}

static bool ends_epoch(const loop *run, int64_t steps_done) {
    const ls_schedule *schedule = &run->trainer->schedule;
    return steps_done % schedule->steps_per_epoch == 0 || steps_done >= schedule->steps;
}

static int take_step(ls_step_outcome *outcome, loop *run, ls_error *err) {
    double started = ls_now();
    int64_t number = run->state->step;
    batch_slot *slot = load(run, number);
    ls_step step = describe_step(run, slot);
    if (step.phase == LS_UNFROZEN_PHASE && !run->state->updates[step.phase] &&
        number % run->trainer->schedule.steps_per_epoch == 0)
        ls_say(run->log, LOCKSTEP_INFO, "the frozen layers learn from here on");
    LS_TRY(ls_step_begin(run->runner, &step, err));
    if (run->runner->queues && !ends_epoch(run, number + 1)) {
        const batch_slot *next = load(run, number + 1);
        if (!next->failure.status) LS_TRY(ls_runner_send_ahead(run->runner, next->batch, err));
    }
    LS_TRY(ls_step_finish(outcome, run->runner, &step, err));
    slot->loaded = false;
    if (outcome->failed) {
        *err = slot->failure.status ? slot->failure : run->log_failure;
        return agree(run, err->status, err);
    }
    LS_TRY(account_for(run, &step, outcome, err));
    ls_profile_activity(run->runner->profile, LS_STEPPING, started);
    log_step(run, &step, outcome);
    return run->state->step % STEPS_BETWEEN_PACE_CHECKS ? 0
                                                        : ls_watch_for_straggler(run->trainer, err);
}

/* ---- An epoch's end ---- */

static int evaluate(loop *run, ls_error *err) {
    double started = ls_now();
    run->runner->profile = NULL; /* the profile is of training steps */
    LS_TRY(ls_validate(run->trainer, err));
    run->runner->profile = &run->trainer->profile;
    count_pause(run, LS_VALIDATING, started);
    run->evaluated = true;
    return 0;
}

static int validate(ls_epoch_record *record, loop *run, ls_error *err) {
    ls_trainer *trainer = run->trainer;
    LS_TRY(evaluate(run, err));
    record->validation = trainer->validation.measured;
    bool finite = isfinite(ls_loss_of(&record->validation)), best = ls_judge_epoch(trainer);
    if (!finite && ls_has_no_steps_left(trainer))
        return agree(run,
                     LS_FAIL(err, "the last validation loss is not finite, so the model's answers "
                                  "would be worthless; lower learning_rate, and use --restart"),
                     err);
    if (!finite)
        ls_say(run->log, LOCKSTEP_WARNING,
               "the validation loss is not finite; if it stays so, the run will fail at its end");
    if (!best) return 0;
    double started = ls_now();
    LS_TRY(ls_save_validated(trainer, "best.safetensors", err));
    count_pause(run, LS_SAVING, started);
    return 0;
}

static void add_dice(char *line, size_t size, const ls_measurement *measured) {
    enum { MOST_SHOWN = 6 };
    if (measured->mask_classes > MOST_SHOWN)
        ls_append(line, size, " validation_mean_dice=%.4f", measured->values[LS_DICE_METRIC]);
    for (int64_t c = 0; measured->mask_classes <= MOST_SHOWN && c < measured->mask_classes; c++)
        ls_append(line, size, "%s%s", c ? "," : " validation_dice=",
                  ls_metric_text(LS_DICE_METRIC, measured->by_class[0][c]).text);
}

static void say_epoch(const loop *run, const ls_epoch_record *record) {
    char line[512] = "";
    for (ls_metric_kind kind = 0; record->validation.samples && (int)kind < LS_FIRST_MASK_METRIC;
         kind++) {
        double value = record->validation.values[kind];
        if (kind == LS_LOSS_METRIC || !isnan(value))
            ls_append(line, sizeof line, " validation_%s=%s", ls_metric_names[kind],
                      ls_metric_text(kind, value).text);
    }
    add_dice(line, sizeof line, &record->validation);
    ls_say(run->log, LOCKSTEP_INFO, "epoch %" PRId64 "/%" PRId64 " loss=%s%s seconds=%.1f",
           record->epoch, run->trainer->schedule.epochs, ls_loss_text(record->loss).text, line,
           record->seconds);
}

static int close_epoch(loop *run, ls_error *err) {
    ls_run_state *state = run->state;
    ls_epoch_record record = {
        .epoch = ls_ceil_div(state->step, run->trainer->schedule.steps_per_epoch),
        .step = state->step,
        .samples = state->epoch.samples,
        .loss = state->epoch.loss / state->epoch.weight,
    };
    int64_t cuts = state->plateau.cuts;
    if (run->trainer->session.inference_loader) LS_TRY(validate(&record, run, err));
    count_epoch_time(run);
    record.seconds = state->epoch.seconds;
    LS_TRY(agree(run, ls_metrics_epoch(&run->trainer->metrics, &record, err), err));
    say_epoch(run, &record);
    const char *metric = ls_metric_names[run->trainer->session.settings.training.best_by];
    if (ls_ends_early(run->trainer))
        ls_say(run->log, LOCKSTEP_INFO, "the run ends, after %s without a gain in validation_%s",
               ls_counted(state->stale_epochs, "epoch").text, metric);
    else if (state->plateau.cuts > cuts && !ls_has_no_steps_left(run->trainer))
        ls_say(run->log, LOCKSTEP_INFO,
               "validation_%s is on a plateau, so learning_rate falls to %g", metric,
               ls_learning_rate(&run->trainer->schedule, state->step, &state->plateau));
    state->closed_step = state->step;
    state->epoch = (ls_run_state){0}.epoch;
    return 0;
}

/* A run that ends inside an epoch is saved first, so that a longer one can finish that epoch. Of
 * its last validation, the checkpoint learns only if that has replaced the best model. */
static int end_epoch(loop *run, ls_error *err) {
    bool partial = run->state->step % run->trainer->schedule.steps_per_epoch;
    if (partial && run->saved_step != run->state->step) LS_TRY(save(run, err));
    ls_run_state open = *run->state;
    int status = close_epoch(run, err);
    if (status == LOCKSTEP_STOPPED) return stop(run, err);
    LS_TRY(status);
    if (!partial) return ls_has_no_steps_left(run->trainer) ? save(run, err) : 0;
    if (open.best_loss == run->state->best_loss) return 0;
    open.best_loss = run->state->best_loss;
    open.best_badness = run->state->best_badness;
    return ls_checkpoint_save(run->runner, &run->trainer->headers, &open, run->trainer->folder,
                              err);
}

int ls_train_loop(ls_trainer *trainer, ls_error *err) {
    ls_run_state *state = &trainer->state;
    ls_runner *runner = &trainer->session.runner;
    int64_t per_epoch = trainer->schedule.steps_per_epoch;
    double now = ls_now();
    loop run = {trainer,
                runner,
                state,
                &trainer->session.job->log,
                .first_step = state->step,
                .saved_step = state->step,
                .started = now,
                .saved_at = now,
                .timed_at = now,
                .since_log.at = now};
    for (int i = 0; i < LS_SLOTS; i++)
        run.slots[i].batch = &runner->batches[i];
    if (!ls_has_no_steps_left(trainer))
        ls_loader_seek(trainer->session.training_loader, state->step / per_epoch,
                       state->step % per_epoch);
    if (state->closed_step < state->step && ends_epoch(&run, state->step))
        LS_TRY(end_epoch(&run, err));

    while (!ls_has_no_steps_left(trainer)) {
        ls_step_outcome outcome;
        LS_TRY(take_step(&outcome, &run, err));
        if (outcome.stop) return stop(&run, err);
        if (ends_epoch(&run, state->step)) LS_TRY(end_epoch(&run, err));
        if (outcome.checkpoint && run.saved_step != state->step) LS_TRY(save(&run, err));
    }
    /* A run that was cut off after its last checkpoint still needs a validation for its summary. */
    return trainer->session.inference_loader && !run.evaluated ? evaluate(&run, err) : 0;
}
