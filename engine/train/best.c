/* best.c: validation, and what follows from it: the best model, a plateau and an early end. */
#include "train/trainer.h"

/* The first step that is applied starts the averages. */
static int swap_averages(ls_trainer *trainer, ls_error *err) {
    if (trainer->session.settings.training.ema == 0 || !trainer->state.updates[LS_FIRST_PHASE])
        return 0;
    return ls_swap_averages(&trainer->session.runner, err);
}

int ls_validate(ls_trainer *trainer, ls_error *err) {
    LS_TRY(swap_averages(trainer, err));
    int status = ls_evaluate(&trainer->validation, "validate", err);
    if (!status || status == LOCKSTEP_STOPPED) LS_TRY(swap_averages(trainer, err));
    return status;
}

int ls_save_validated(ls_trainer *trainer, const char *name, ls_error *err) {
    uint64_t digest;
    LS_TRY(swap_averages(trainer, err));
    LS_TRY(ls_model_save(&digest, &trainer->session.runner, &trainer->headers, trainer->folder,
                         name, err));
    return swap_averages(trainer, err);
}

/* The figure for `best_by`, turned so that less is better. Where the data leaves that undefined, as
 * a single class does AUC, the loss stands in. */
static double badness_of(const ls_trainer *trainer) {
    const ls_measurement *measured = &trainer->validation.measured;
    ls_metric_kind kind = trainer->session.settings.training.best_by;
    double value = measured->values[kind], loss = ls_loss_of(measured);
    if (!isfinite(loss)) return INFINITY;
    return isnan(value) ? loss : ls_metric_table[kind].is_error ? value : -value;
}

void ls_note_best(ls_trainer *trainer) {
    trainer->state.best_loss = ls_loss_of(&trainer->validation.measured);
    trainer->state.best_badness = badness_of(trainer);
}

/* A run that has not warmed up or unfrozen has not yet shown what it can do. */
static bool is_under_way(const ls_trainer *trainer) {
    const ls_schedule *schedule = &trainer->schedule;
    int64_t step = trainer->state.step;
    return (double)step > ls_warmup_steps(schedule) &&
           ls_ceil_div(step, schedule->steps_per_epoch) >=
               trainer->session.settings.model.unfreeze_epoch;
}

bool ls_judge_epoch(ls_trainer *trainer) {
    const ls_training_settings *training = &trainer->session.settings.training;
    ls_run_state *state = &trainer->state;
    double badness = badness_of(trainer), loss = ls_loss_of(&trainer->validation.measured);
    double best = state->best_loss >= LS_UNJUDGED       ? INFINITY
                  : training->best_by == LS_LOSS_METRIC ? state->best_loss
                                                        : state->best_badness;
    bool counts = is_under_way(trainer);
    bool gains = badness < (state->has_record ? state->record : INFINITY);
    if (gains) state->has_record = true, state->record = badness;
    state->stale_epochs = gains || !counts ? 0 : state->stale_epochs + 1;
    if (counts && training->schedule == LS_PLATEAU)
        ls_plateau_follow(&state->plateau, training, badness);
    bool better = badness < best || (isfinite(loss) && badness == best && loss < state->best_loss);
    if (better) ls_note_best(trainer);
    return better;
}
