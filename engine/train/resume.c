/* resume.c: what a run takes from its checkpoint, and what it may change. */
#include <inttypes.h>
#include <string.h>

#include "run/onnx_model.h"
#include "train/trainer.h"

static int open_checkpoint(ls_trainer *trainer, ls_error *err) {
    ls_tensor_file *file = &trainer->session.weights;
    LS_TRY(ls_checkpoint_find(file, trainer->folder, trainer->session.job, err));
    if (!file->path) return 0;
    ls_pool pool = {0};
    ls_metadata metadata; /* reading it checks the format */
    int status = ls_metadata_read(&metadata, file, file->path, NULL, &pool, err);
    ls_pool_free(&pool);
    return status ? status : ls_checkpoint_state(&trainer->state, file, err);
}

/* fp32 and tf32 differ only in rounding, and not every GPU has both, so a run may go from one to
 * the other. `auto` leaves it as it was asked for. */
static void adopt_precision(ls_trainer *trainer, ls_precision *asked, ls_precision *resolved) {
    ls_precision *now = &trainer->asked.training.precision;
    if (ls_activation_dtype(*now) != LS_F32 || ls_activation_dtype(*resolved) != LS_F32) return;
    if (*now == LS_AUTO_PRECISION) *now = *asked;
    *asked = *resolved = *now;
}

bool ls_same_strings(lockstep_strings one, lockstep_strings other) {
    bool same = one.count == other.count;
    for (int i = 0; same && i < one.count; i++)
        same = !strcmp(one.items[i], other.items[i]);
    return same;
}

/* Unless another list is given, the bans stay, with those that a rehearsal added. */
static void adopt_bans(ls_trainer *trainer, lockstep_strings asked, lockstep_strings resolved) {
    lockstep_strings *now = &trainer->asked.run.ban_engines;
    if (!now->count) *now = asked;
    if (ls_same_strings(*now, asked)) trainer->session.settings.run.ban_engines = resolved;
}

/* A name may settle what had been guessed. The data's fingerprint tells if it is the same. */
static void adopt_name(const char **asked, const char **resolved, const char *now) {
    if (!*asked) *asked = *resolved = now;
}

/* The files that a run started from may move. Their fingerprints tell if they are the same. */
static bool adopt_file(const char **asked, const char **resolved, const char *now) {
    if (!*asked || !now || !strcmp(*asked, now)) return false;
    *asked = *resolved = now;
    return true;
}

static int adopt_recipe(ls_trainer *trainer, const char *asked_text, const char *resolved_text,
                        ls_error *err) {
    ls_session *session = &trainer->session;
    ls_changes changes;
    lockstep_strings none = {0};
    LS_TRY(ls_settings_read(&trainer->earlier.asked, asked_text, LS_CHECKPOINT_NAME, none,
                            &session->pool, err));
    LS_TRY(ls_settings_read(&trainer->earlier.resolved, resolved_text, LS_CHECKPOINT_NAME, none,
                            &session->pool, err));
    ls_settings asked = trainer->earlier.asked, resolved = trainer->earlier.resolved;
    const ls_model_settings *model = &trainer->asked.model;
    trainer->moved_onnx = adopt_file(&asked.model.onnx, &resolved.model.onnx, model->onnx);
    trainer->moved_weights =
        adopt_file(&asked.model.weights, &resolved.model.weights, model->weights);
    adopt_precision(trainer, &asked.training.precision, &resolved.training.precision);
    adopt_bans(trainer, asked.run.ban_engines, resolved.run.ban_engines);
    adopt_name(&asked.data.inputs, &resolved.data.inputs, trainer->asked.data.inputs);
    adopt_name(&asked.data.labels, &resolved.data.labels, trainer->asked.data.labels);
    LS_TRY(ls_settings_compare(&changes, &asked, &resolved, &trainer->asked, &session->pool, err));
    if (*changes.forbidden)
        return LS_REFUSE(err,
                         "%s holds a run with another recipe: %s. Use --restart to start over, or "
                         "set another output",
                         trainer->folder, changes.forbidden);
    if (*changes.allowed)
        ls_say(&session->job->log, LOCKSTEP_NOTICE, "changed since the checkpoint: %s",
               changes.allowed);
    ls_settings_copy_recipe(&trainer->asked, &asked);
    ls_settings_copy_recipe(&session->settings, &resolved);
    trainer->resumed = true;
    return 0;
}

int ls_resume(ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    ls_comm *comm = session->job->comm;
    LS_TRY(ls_comm_agree(comm, ls_comm_rank(comm) ? 0 : open_checkpoint(trainer, err), err));
    const char *asked = ls_tensor_file_metadata(&session->weights, LS_ASKED_KEY);
    const char *resolved = ls_tensor_file_metadata(&session->weights, LS_RESOLVED_KEY);
    LS_TRY(ls_comm_share_text(comm, &asked, &session->pool, err));
    LS_TRY(ls_comm_share_text(comm, &resolved, &session->pool, err));
    if (!asked) return 0;
    LS_TRY(ls_comm_broadcast(comm, &trainer->state, sizeof trainer->state, 0, err));
    return ls_comm_agree(comm, adopt_recipe(trainer, asked, resolved, err), err);
}

/* Format 1 has the fingerprint alone, and so 0 for the details. */
static bool differs(uint64_t *fingerprint, uint64_t *details, const ls_dataset *dataset) {
    const ls_dataset_facts *facts = dataset ? ls_dataset_describe(dataset) : &(ls_dataset_facts){0};
    uint64_t now = facts->label_digest ^ facts->packing_digest;
    bool other = *fingerprint != facts->fingerprint || (*details && *details != now);
    *fingerprint = facts->fingerprint;
    *details = now;
    return other;
}

/* Validation data changes no weight that has been learnt. `validation_split` is of the recipe. */
static int check_data(ls_trainer *trainer, ls_error *err) {
    const ls_session *session = &trainer->session;
    ls_run_state *state = &trainer->state;
    bool other_training =
        differs(&state->training_fingerprint, &state->training_details, session->training);
    uint64_t inputs = ls_dataset_describe(session->training)->input_digest;
    other_training |= inputs && state->training_inputs && inputs != state->training_inputs;
    if (inputs) state->training_inputs = inputs;
    bool other_validation =
        differs(&state->validation_fingerprint, &state->validation_details, session->inference);
    trainer->other_validation = trainer->resumed && other_validation;
    if (!trainer->resumed || !other_training) return 0;
    return LS_REFUSE(err,
                     "%s holds a run on other data: train changed. Use --restart to start over, or "
                     "set another output",
                     trainer->folder);
}

static int read_fingerprint(uint64_t *fingerprint, const char *weights, ls_error *err) {
    ls_tensor_file file = {0};
    int status = ls_tensor_file_open(&file, weights, err);
    *fingerprint = 0;
    for (int i = 0; !status && i < file.tensor_count; i++)
        *fingerprint += ls_tensor_fingerprint(&file, &file.tensors[i]);
    ls_tensor_file_close(&file);
    return status;
}

static int note_start(ls_trainer *trainer, ls_error *err) {
    const ls_session *session = &trainer->session;
    const char *weights = session->settings.model.weights;
    trainer->state.onnx_fingerprint = session->onnx.fingerprints.architecture;
    trainer->state.start_fingerprint = session->onnx.fingerprints.weights;
    return weights ? read_fingerprint(&trainer->state.start_fingerprint, weights, err) : 0;
}

static int refuse_other_start(const ls_trainer *trainer, const char *path, ls_error *err) {
    return LS_REFUSE(err,
                     "%s holds a%s run that started from other weights than those of %s. Use "
                     "--restart to start over, or set another output",
                     trainer->folder, ls_has_no_steps_left(trainer) ? " finished" : "", path);
}

static int check_weights_file(const ls_trainer *trainer, ls_error *err) {
    const char *path = trainer->session.settings.model.weights;
    uint64_t now;
    if (!trainer->moved_weights) return 0;
    LS_TRY(read_fingerprint(&now, path, err));
    return now == trainer->state.start_fingerprint ? 0 : refuse_other_start(trainer, path, err);
}

/* The file is no longer needed, but if it now holds another model, that one is meant. Its weights
 * may differ, as a script that is run again draws new ones. */
static int check_onnx_file(ls_trainer *trainer, ls_error *err) {
    const ls_model_settings *model = &trainer->session.settings.model;
    ls_fingerprints now;
    if (!model->onnx) return 0;
    int status = ls_onnx_model_fingerprints(&now, model->onnx, err);
    if (status) return trainer->moved_onnx ? status : 0;
    if (now.architecture != trainer->state.onnx_fingerprint)
        return trainer->moved_onnx
                   ? LS_REFUSE(err,
                               "%s holds a run of another model than %s. Use --restart to start "
                               "over, or set another output",
                               trainer->folder, model->onnx)
                   : LS_REFUSE(err,
                               "%s holds a run of another model: %s changed. Use --restart to "
                               "start over, set another output, or move that file away to go on "
                               "with the earlier model",
                               trainer->folder, model->onnx);
    if (!trainer->moved_onnx || model->weights || now.weights == trainer->state.start_fingerprint)
        return 0;
    if (ls_has_no_steps_left(trainer)) return refuse_other_start(trainer, model->onnx, err);
    trainer->state.start_fingerprint = now.weights;
    ls_say(&trainer->session.job->log, LOCKSTEP_WARNING,
           "%s has other weights than the run started from; it goes on from its checkpoint, and "
           "--restart would start from those",
           model->onnx);
    return 0;
}

/* On rank 0, which alone reads those files and writes the state. */
static int check_start(ls_trainer *trainer, ls_error *err) {
    if (!trainer->resumed) return note_start(trainer, err);
    LS_TRY(check_weights_file(trainer, err));
    return check_onnx_file(trainer, err);
}

/* The summary is ahead of the checkpoint if the last of those was lost. */
static int check_length(ls_trainer *trainer, ls_error *err) {
    int64_t taken = trainer->state.step;
    if (ls_max(taken, trainer->ended.step) < trainer->schedule.steps && !ls_ends_early(trainer))
        return 0;
    if (taken > trainer->schedule.steps)
        return LS_REFUSE(err,
                         "%s holds a run that has taken %" PRId64
                         " steps, and this one would end after %" PRId64
                         "; raise %s, set another output, or use --restart to start over",
                         trainer->folder, taken, trainer->schedule.steps, ls_length_key(trainer));
    ls_changes changes;
    LS_TRY(ls_settings_compare(&changes, &trainer->earlier.asked, &trainer->earlier.resolved,
                               &trainer->asked, &trainer->session.pool, err));
    if (!*changes.steering) return 0;
    return LS_REFUSE(err,
                     "%s holds a finished run with another recipe: %s. Raise %s to go on with "
                     "that, use --restart to start over, or set another output",
                     trainer->folder, changes.steering, ls_length_key(trainer));
}

int ls_check_resumption(ls_trainer *trainer, ls_error *err) {
    int status = check_data(trainer, err);
    if (!status && !ls_comm_rank(trainer->session.job->comm)) status = check_start(trainer, err);
    if (!status && trainer->resumed) status = check_length(trainer, err);
    return ls_comm_agree(trainer->session.job->comm, status, err);
}
