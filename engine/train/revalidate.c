/* revalidate.c: the best model of a run whose validation data has changed.
 *
 * A checkpoint records the change before best.safetensors is touched. So wherever the job is
 * killed, and whichever data it is then given, no model is judged against another set's loss.
 */
#include <math.h>

#include "model/adapt.h"
#include "run/weights.h"
#include "train/own_files.h"
#include "train/trainer.h"

#define ROUNDING 1e-3 /* by which other kernels may move a loss, as a share of it */

/* Leaves `loss` alone if there is no such file, and makes it NaN if that is of another network. */
static int score_best(double *loss, ls_tensor_file *file, ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    ls_comm *comm = session->job->comm;
    ls_path path = ls_path_in(trainer->folder, "best.safetensors");
    bool exists = !ls_comm_rank(comm) && ls_is_own_model(path.text);
    bool found[] = {exists, exists && !ls_tensor_file_open(file, path.text, err) &&
                                !ls_weights_check(file, &session->network, err)};
    LS_TRY(ls_comm_broadcast(comm, found, sizeof found, 0, err));
    if (found[0]) *loss = NAN;
    if (!found[1]) return 0;
    LS_TRY(ls_weights_load(&session->runner, file, 0, err));
    LS_TRY(ls_evaluate(&trainer->validation, "validate", err));
    *loss = ls_loss_of(&trainer->validation.measured);
    return 0;
}

int ls_check_best(ls_trainer *trainer, ls_error *err) {
    const ls_session *session = &trainer->session;
    double recorded = trainer->state.best_loss, loss = recorded;
    bool suspect =
        !ls_same_strings(trainer->earlier.asked.data.validation, trainer->asked.data.validation) ||
        (trainer->ended.step == trainer->state.step && !ls_has_no_steps_left(trainer));
    if (!suspect || trainer->other_validation || recorded >= LS_UNJUDGED) return 0;
    ls_tensor_file file = {0};
    int status = score_best(&loss, &file, trainer, err);
    ls_tensor_file_close(&file);
    trainer->other_validation = !(fabs(loss - recorded) <= ROUNDING * recorded);
    if (!status && trainer->other_validation)
        ls_say(&session->job->log, LOCKSTEP_NOTICE,
               "best.safetensors no longer has the validation loss of %s that it was chosen for",
               ls_loss_text(recorded).text);
    return status;
}

static bool is_unjudged(const ls_trainer *trainer) {
    return trainer->other_validation || trainer->state.best_loss == LS_UNJUDGED;
}

int ls_revalidate(bool *validated, ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    /* Otherwise the loop has an epoch to validate. */
    bool closed =
        ls_has_no_steps_left(trainer) && trainer->state.closed_step == trainer->state.step;
    *validated = closed && is_unjudged(trainer) && session->inference_loader;
    if (!*validated) return 0;
    LS_TRY(ls_validate(trainer, err));
    if (isfinite(ls_loss_of(&trainer->validation.measured))) return 0;
    return ls_comm_agree(session->job->comm,
                         LS_REFUSE(err,
                                   "the loss of the finished run in %s is not finite on this "
                                   "validation data; look for huge values in it",
                                   trainer->folder),
                         err);
}

static int log_change(ls_trainer *trainer, bool validated, ls_error *err) {
    ls_comm *comm = trainer->session.job->comm;
    ls_epoch_record record = {
        .epoch = ls_ceil_div(trainer->state.step, trainer->schedule.steps_per_epoch),
        .step = trainer->state.step,
    };
    if (validated) record.validation = trainer->validation.measured;
    int status = ls_metrics_validation_changed(&trainer->metrics, &record, err);
    if (!status) status = ls_folder_sync_metrics(trainer, err);
    trainer->state.metrics_bytes = trainer->metrics.bytes;
    trainer->state.events_bytes = trainer->metrics.events.bytes;
    return ls_comm_agree(comm, status, err);
}

/* No step has been taken with this start's settings, so the checkpoint keeps those it had. */
static int save_state(ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    ls_settings now = session->settings, asked = trainer->asked;
    ls_settings_copy_steering(&asked, &trainer->earlier.asked);
    ls_settings_copy_steering(&session->settings, &trainer->earlier.resolved);
    session->settings.training.epochs = trainer->earlier.resolved.training.epochs;
    session->settings.training.steps = trainer->earlier.resolved.training.steps;
    int status = ls_make_headers(trainer, &asked, err);
    session->settings = now;
    LS_TRY(status);
    LS_TRY(ls_checkpoint_save(&session->runner, &trainer->headers, &trainer->state, trainer->folder,
                              err));
    return ls_make_headers(trainer, &trainer->asked, err);
}

int ls_renew_best(ls_trainer *trainer, bool validated, ls_error *err) {
    ls_session *session = &trainer->session;
    ls_comm *comm = session->job->comm;
    if (!is_unjudged(trainer)) return 0;
    trainer->state.best_loss = LS_UNJUDGED;
    trainer->state.has_record = false;
    trainer->state.plateau = (ls_plateau){.cuts = trainer->state.plateau.cuts};
    if (trainer->other_validation) {
        ls_say(&session->job->log, LOCKSTEP_NOTICE, "%s",
               session->inference ? "the validation data has changed, so best is judged afresh"
                                  : "there is no validation data any more, and so no best model");
        LS_TRY(log_change(trainer, validated, err));
        LS_TRY(save_state(trainer, err));
    }
    const char *reason = "it is from before the validation data changed";
    LS_TRY(ls_comm_agree(comm, ls_comm_rank(comm) ? 0 : ls_folder_retire_best(trainer, reason, err),
                         err));
    if (!validated) return 0;
    ls_say(&session->job->log, LOCKSTEP_INFO, "validation_loss=%s",
           ls_loss_text(ls_loss_of(&trainer->validation.measured)).text);
    LS_TRY(ls_save_validated(trainer, "best.safetensors", err));
    ls_note_best(trainer);
    return save_state(trainer, err);
}
