/* train.c: lockstep_train, which sets a run up, new or resumed, and ends it. */
#include <math.h>
#include <unistd.h>

#include "base/locale.h"
#include "config/config.h"
#include "data/volume/volumes.h"
#include "plan/work.h"
#include "train/own_files.h"
#include "train/trainer.h"

#define FIRST_LOSS_SCALE 65536

/* These go into config.yaml and the checkpoint, so that they say what made the weights. */
static void pin_choices(ls_trainer *trainer) {
    const ls_choices *choices = &trainer->session.plan.choices;
    ls_settings *settings = &trainer->session.settings;
    settings->training.micro_batch = choices->micro_batch;
    settings->model.norm_group = choices->norm_group;
    settings->memory.workspace = choices->workspace;
    settings->memory.slice = choices->slice;
    settings->data.shuffle_buffer = choices->shuffle_buffer;
    if (settings->training.schedule == LS_PLATEAU)
        settings->training.plateau_patience = ls_plateau_patience(&settings->training);
    settings->run.backend = trainer->session.machine.kind;
    settings->run.threads = trainer->asked.run.threads; /* the weights do not depend on it */
    if (!ls_has_no_steps_left(trainer)) return;
    ls_settings_copy_steering(settings, &trainer->earlier.resolved);
    ls_settings_copy_steering(&trainer->asked, &trainer->earlier.asked);
}

/* As if all classes were as common, or for a yes or no, both answers. */
static double balanced_weight(const ls_session *session, int64_t c) {
    const int64_t *counts = ls_dataset_class_counts(session->training);
    const ls_volumes *volumes = ls_volumes_of(session->training);
    int64_t all =
        volumes ? volumes->counted_targets : ls_subset_samples(session->training, LS_ALL_SAMPLES);
    double weight = (double)all / (double)session->network.outputs / (double)counts[c];
    if (session->settings.training.loss.answer == LS_YES_OR_NO)
        return counts[c] && weight > 1 ? weight - 1 : 1;
    return counts[c] ? weight : 0;
}

static int put_loss_table(ls_session *session, ls_error *err) {
    if (session->problem.target_scales)
        return ls_runner_put_all(&session->runner, LS_IN_LOSS_TABLE, session->problem.target_scales,
                                 session->network.outputs * LS_SIZEOF(ls_target_scale), err);
    const ls_class_weights *asked = &session->settings.training.class_weights;
    if (!ls_weighs_classes(&session->settings.training)) return 0;
    int64_t classes = session->network.outputs;
    float *weights;
    LS_TRY(LS_NEW(weights, classes, &session->pool, err));
    for (int64_t c = 0; c < classes; c++)
        weights[c] = (float)(asked->balanced ? balanced_weight(session, c) : asked->given.items[c]);
    session->problem.class_weights = weights;
    return ls_runner_put_all(&session->runner, LS_IN_LOSS_TABLE, weights, 4 * classes, err);
}

static int fill_arena(ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    ls_runner *runner = &session->runner;
    LS_TRY(ls_runner_put_all(runner, LS_IN_BLOCKS, session->plan.blocks,
                             session->plan.block_count * LS_SIZEOF(ls_block), err));
    LS_TRY(put_loss_table(session, err));
    if (trainer->resumed) LS_TRY(ls_check_best(trainer, err));
    LS_TRY(trainer->resumed
               ? ls_checkpoint_load(runner, &session->weights, err)
               : ls_weights_load(runner, &session->weights, session->settings.training.seed, err));
    if (trainer->resumed && session->weights.path && trainer->ended.whole &&
        trainer->ended.step == trainer->state.step && !ls_ending_stands(trainer))
        trainer->other_model =
            ls_has_other_weights(ls_path_in(trainer->folder, "model.safetensors").text,
                                 &session->weights, session->network.parameters->name);
    ls_tensor_file_close(&session->weights);
    return 0;
}

/* Settles the run, plans it and loads its weights. It changes no file of the run. */
static int set_up(ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    ls_comm_set_timeout(session->job->comm, session->settings.run.timeout);
    LS_TRY(ls_folder_claim(trainer, err));
    if (!trainer->restarts) LS_TRY(ls_resume(trainer, err));
    session->resumes = trainer->resumed;
    LS_TRY(ls_session_for_training(session, false, err));
    trainer->schedule = ls_schedule_make(
        &session->settings, ls_subset_samples(session->training, session->problem.training.subset));
    LS_TRY(ls_check_resumption(trainer, err));
    if (!trainer->resumed && (session->settings.model.weights || session->settings.model.onnx))
        LS_TRY(ls_session_open_weights(session, err));

    ls_choices earlier = {.micro_batch = trainer->earlier.resolved.training.micro_batch,
                          .workspace = trainer->earlier.resolved.memory.workspace,
                          .slice = trainer->earlier.resolved.memory.slice};
    LS_TRY(ls_session_start(session, trainer->resumed ? &earlier : NULL, err));
    pin_choices(trainer);
    LS_TRY(ls_evaluation_open(&trainer->validation, session, err));
    return fill_arena(trainer, err);
}

int ls_make_headers(ls_trainer *trainer, const ls_settings *asked, ls_error *err) {
    ls_session *session = &trainer->session;
    ls_pool_free(&trainer->header_pool);
    int status = ls_headers_make(&trainer->headers, &session->runner, asked, &session->classes,
                                 &session->record, &trainer->header_pool, err);
    return ls_comm_agree(session->job->comm, status, err);
}

static int prepare_outputs(ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    LS_TRY(LS_NEW(trainer->paces, ls_comm_ranks(session->job->comm), &session->pool, err));
    return ls_profile_open(&trainer->profile, session->settings.run.profile, NULL, err);
}

static int finish(ls_trainer *trainer, ls_error *err) {
    const ls_log *log = &trainer->session.job->log;
    if (trainer->session.settings.training.ema > 0)
        LS_TRY(ls_save_validated(trainer, LS_AVERAGE_NAME, err));
    LS_TRY(ls_model_save(&trainer->digest, &trainer->session.runner, &trainer->headers,
                         trainer->folder, "model.safetensors", err));
    LS_TRY(ls_write_summary(trainer, err));
    json_t *engines = ls_engines_json(&trainer->session.plan);
    ls_profile_say(&trainer->profile, engines, log);
    json_decref(engines);
    if (trainer->profile.trace)
        ls_say(log, LOCKSTEP_INFO, "trace: %s/trace.json, which ui.perfetto.dev opens",
               trainer->folder);
    return 0;
}

static int run(ls_trainer *trainer, ls_error *err) {
    bool validated;
    LS_TRY(ls_comm_agree(trainer->session.job->comm, prepare_outputs(trainer, err), err));
    LS_TRY(ls_make_headers(trainer, &trainer->asked, err));
    LS_TRY(ls_revalidate(&validated, trainer, err));
    LS_TRY(ls_folder_begin(trainer, err));
    LS_TRY(ls_renew_best(trainer, validated, err));
    trainer->session.runner.profile = &trainer->profile;
    if (trainer->profile.fine) trainer->profile.peaks = ls_runner_peaks(&trainer->session.runner);
    if (!validated) LS_TRY(ls_train_loop(trainer, err));
    return finish(trainer, err);
}

int lockstep_train(lockstep_job *job, const lockstep_train_request *request, lockstep_error *err) {
    LS_USE_C_LOCALE;
    const ls_settings *settings = &request->config->settings;
    ls_trainer trainer = {
        .session = {.job = job, .settings = *settings},
        .asked = *settings,
        .folder = settings->run.output,
        .lock = -1,
        .restarts = request->restart,
        .state = {.best_loss = INFINITY,
                  .loss_scale =
                      settings->training.precision == LS_MIXED_FP16 ? FIRST_LOSS_SCALE : 1},
    };
    int status = set_up(&trainer, err);
    if (!status) status = ls_say_setup(&trainer, err);
    /* A finished run that is requeued leaves its folder as it is. */
    if (!status && !(trainer.ended.whole && ls_ending_stands(&trainer)))
        status = run(&trainer, err);
    if (!status && settings->training.ema > 0)
        ls_say(&job->log, LOCKSTEP_INFO, "averaged weights: %s/" LS_AVERAGE_NAME, trainer.folder);
    if (!status) ls_say(&job->log, LOCKSTEP_INFO, "model: %s/model.safetensors", trainer.folder);
    if (status == LOCKSTEP_STOPPED) job->log.stop_requested = false;
    ls_evaluation_close(&trainer.validation);
    ls_profile_close(&trainer.profile);
    ls_metrics_close(&trainer.metrics);
    json_decref(trainer.summary);
    ls_pool_free(&trainer.header_pool);
    ls_session_close(&trainer.session);
    if (trainer.lock >= 0) close(trainer.lock);
    return status;
}
