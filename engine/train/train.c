/* train.c: lockstep_train, which sets a run up, new or resumed, and ends it. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "api/config.h"
#include "base/locale.h"
#include "plan/work.h"
#include "train/trainer.h"

#define FIRST_LOSS_SCALE 65536

/* Format 1 has the fingerprint alone, and so 0 for the details. */
static bool differs(uint64_t *fingerprint, uint64_t *details, const ls_dataset *dataset) {
    const ls_dataset_facts *facts = dataset ? ls_dataset_describe(dataset) : &(ls_dataset_facts){0};
    uint64_t now = facts->label_digest ^ facts->packing_digest;
    bool other = *fingerprint != facts->fingerprint || (*details && *details != now);
    *fingerprint = facts->fingerprint;
    *details = now;
    return other;
}

static int check_data(ls_trainer *trainer, ls_error *err) {
    const ls_session *session = &trainer->session;
    ls_run_state *state = &trainer->state;
    bool other_training =
        differs(&state->training_fingerprint, &state->training_details, session->training);
    bool other_validation =
        differs(&state->validation_fingerprint, &state->validation_details, session->inference);
    if (!trainer->resumed || !(other_training || other_validation)) return 0;
    return LS_REFUSE(
        err,
        "%s holds a run on other data: %s%s%s changed. Use --restart to start over, or "
        "set another output",
        trainer->folder, other_training ? "train" : "",
        other_training && other_validation ? " and " : "", other_validation ? "validation" : "");
}

static int check_length(const ls_trainer *trainer, ls_error *err) {
    if (trainer->state.step <= trainer->schedule.steps) return 0;
    return LS_REFUSE(
        err,
        "%s holds a run that has taken %" PRId64 " steps, and this one would end after %" PRId64
        "; raise %s, set another output, or use --restart to start over",
        trainer->folder, trainer->state.step, trainer->schedule.steps, ls_length_key(trainer));
}

/* A resumed run keeps its threads, and so its rounding, if there are still cores for them. */
static int keep_threads(ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    int64_t *threads = &session->settings.run.threads;
    if (*threads) return 0;
    LS_TRY(ls_count_threads(threads, session->job->comm, &session->pool, err));
    *threads = ls_min(*threads, trainer->earlier_threads);
    return 0;
}

/* These go into config.yaml, so that it repeats the run. */
static void pin_choices(ls_session *session) {
    const ls_choices *choices = &session->plan.choices;
    ls_settings *settings = &session->settings;
    settings->training.micro_batch = choices->micro_batch;
    settings->model.norm_group = choices->norm_group;
    settings->memory.workspace = choices->workspace;
    settings->data.shuffle_buffer = choices->shuffle_buffer;
    settings->run.backend = session->machine.kind;
}

static int put_class_weights(ls_session *session, ls_error *err) {
    const ls_class_weights *asked = &session->settings.training.class_weights;
    if (!asked->balanced && !asked->given.count) return 0;
    const int64_t *counts = ls_dataset_class_counts(session->training);
    int64_t classes = session->classes.count;
    double even_share =
        (double)ls_subset_samples(session->training, LS_ALL_SAMPLES) / (double)classes;
    float *weights;
    LS_TRY(LS_NEW(weights, classes, &session->pool, err));
    for (int64_t c = 0; c < classes; c++)
        weights[c] = (float)(!asked->balanced ? asked->given.items[c]
                             : counts[c]      ? even_share / (double)counts[c]
                                              : 0);
    return ls_runner_put_all(&session->runner, LS_IN_CLASS_WEIGHTS, weights, 4 * classes, err);
}

static int fill_arena(ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    ls_runner *runner = &session->runner;
    LS_TRY(ls_runner_put_all(runner, LS_IN_BLOCKS, session->plan.blocks,
                             session->plan.block_count * LS_SIZEOF(ls_block), err));
    LS_TRY(put_class_weights(session, err));
    LS_TRY(trainer->resumed
               ? ls_checkpoint_load(runner, &session->weights, err)
               : ls_weights_load(runner, &session->weights, session->settings.training.seed, err));
    ls_tensor_file_close(&session->weights);
    return 0;
}

static int prepare_outputs(ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    ls_comm *comm = session->job->comm;
    LS_TRY(ls_comm_agree(comm,
                         ls_headers_make(&trainer->headers, &session->runner, &trainer->asked,
                                         &session->classes, &session->record, &session->pool, err),
                         err));
    LS_TRY(LS_NEW(trainer->paces, ls_comm_ranks(comm), &session->pool, err));
    if (session->confusion_cells)
        LS_TRY(LS_NEW(trainer->confusion, session->confusion_cells, &session->pool, err));
    LS_TRY(ls_folder_begin(trainer, err));
    LS_TRY(ls_say_setup(trainer, err));
    bool fine = session->settings.run.profile;
    ls_path trace = ls_path_in(trainer->folder, "trace.json");
    session->runner.profile = &trainer->profile;
    return ls_comm_agree(comm,
                         ls_profile_open(&trainer->profile, fine,
                                         fine && !ls_comm_rank(comm) ? trace.text : NULL, err),
                         err);
}

static int set_up(ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    ls_comm_set_timeout(session->job->comm, session->settings.run.timeout);
    LS_TRY(ls_folder_claim(trainer, err));
    if (!trainer->restarts) LS_TRY(ls_folder_resume(trainer, err));
    session->resumes = trainer->resumed;
    LS_TRY(ls_session_for_training(session, false, err));
    LS_TRY(ls_comm_agree(session->job->comm, check_data(trainer, err), err));
    if (trainer->resumed)
        LS_TRY(keep_threads(trainer, err));
    else if (session->settings.model.weights)
        LS_TRY(ls_session_open_weights(session, err));

    LS_TRY(ls_session_start(session, trainer->resumed ? &trainer->earlier : NULL, err));
    pin_choices(session);
    trainer->schedule = ls_schedule_make(
        &session->settings, ls_subset_samples(session->training, session->problem.training.subset));
    LS_TRY(ls_comm_agree(session->job->comm, check_length(trainer, err), err));
    LS_TRY(fill_arena(trainer, err));
    return prepare_outputs(trainer, err);
}

static int finish(ls_trainer *trainer, ls_error *err) {
    const ls_voice *voice = &trainer->session.job->voice;
    LS_TRY(ls_model_save(&trainer->digest, &trainer->session.runner, &trainer->headers,
                         trainer->folder, "model.safetensors", err));
    LS_TRY(ls_write_summary(trainer, err));
    json_t *engines = ls_engines_json(&trainer->session.plan);
    ls_profile_say(&trainer->profile, engines, voice);
    json_decref(engines);
    if (trainer->profile.trace)
        ls_say(voice, LOCKSTEP_INFO, "trace: %s/trace.json, which ui.perfetto.dev opens",
               trainer->folder);
    ls_say(voice, LOCKSTEP_INFO, "model: %s/model.safetensors", trainer->folder);
    return 0;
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
    if (!status) status = ls_train_loop(&trainer, err);
    if (!status) status = finish(&trainer, err);
    if (status == LOCKSTEP_STOPPED) job->voice.stop_requested = false;
    ls_profile_close(&trainer.profile);
    ls_metrics_close(&trainer.metrics);
    ls_session_close(&trainer.session);
    if (trainer.lock >= 0) close(trainer.lock);
    return status;
}
