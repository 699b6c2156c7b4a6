/* predict.c: lockstep_predict, from files to a file, and the predictor, from memory to memory. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/locale.h"
#include "commands/own_answers.h"
#include "commands/predict_masks.h"
#include "data/npy.h"
#include "data/output.h"
#include "data/predictions.h"
#include "eval/answers.h"
#include "run/inference.h"
#include "run/session.h"
#include "run/weights.h"

/* A batch is one micro-batch from each rank, in order. Rank 0 writes its own answers, and then
 * takes each other rank's into the same memory. After a failure it still takes them, as they wait.
 */
static int write_batch(void *file, ls_runner *runner, const ls_batch *batch, int64_t mine,
                       ls_error *err) {
    const ls_problem *problem = runner->problem;
    ls_comm *comm = runner->comm;
    float *scores = runner->transfers[LS_FOR_SCORES];
    int64_t outputs = problem->network->outputs;
    ls_scores_to_answers(scores, mine, outputs, problem->settings->training.loss.answer);
    if (problem->rank) {
        LS_TRY(ls_comm_exchange(comm, &(ls_piece){0, scores, 4 * mine * outputs}, 1, NULL, 0, err));
        return ls_comm_agree(comm, 0, err);
    }
    int status = ls_predictions_append(file, scores, mine, err);
    for (int rank = 1; rank < problem->ranks; rank++) {
        int64_t rows = ls_rank_samples(batch->samples, runner->plan->choices.micro_batch, rank,
                                       problem->ranks);
        ls_comm_pulse(comm);
        LS_TRY(
            ls_comm_exchange(comm, NULL, 0, &(ls_piece){rank, scores, 4 * rows * outputs}, 1, err));
        if (!status) status = ls_predictions_append(file, scores, rows, err);
    }
    return ls_comm_agree(comm, status, err);
}

static int check_owner(const ls_session *session, const char *path, ls_error *err) {
    if (ls_names_npy(path)) return ls_npy_check_output(session->job, path, err);
    if (!ls_output_is_taken(session->job, path) ||
        ls_holds_own_answers(path, session->network.outputs, session->job->comm))
        return 0;
    return ls_refuse_output(path, "answers in the form that predict writes", err);
}

/* Before the data is opened. A model for masks has other files, and checks them itself. */
static int check_output(const ls_session *session, const lockstep_model_request *request,
                        const char *path, ls_error *err) {
    LS_TRY(ls_spare_inputs(path, (lockstep_strings){&request->model, 1}, err));
    LS_TRY(ls_spare_inputs(path, request->files, err));
    if (ls_is_model_for_masks(request->model)) return 0;
    if (!ls_ends_with(path, ".csv") && !ls_predictions_are_hdf5(path) && !ls_names_npy(path) &&
        !ls_is_stream(path))
        return LS_REFUSE(
            err, "%s: cannot tell which format to write; end the name in .csv, .h5 or .npy", path);
    return check_owner(session, path, err);
}

static int open_file(ls_predictions **file, const ls_session *session, const char *path,
                     ls_error *err) {
    LS_TRY(ls_spare_inputs(path, session->settings.data.validation_labels, err));
    if (ls_predictions_are_hdf5(path)) /* the model's outputs tell more */
        LS_TRY(check_owner(session, path, err));
    return ls_predictions_open(file, path, session->inference, session->problem.inference.subset,
                               session->classes.count ? &session->classes : NULL,
                               session->network.outputs, err);
}

/* Rank 0 opens the file, and all ranks count its memory, so that they plan alike. */
static int prepare_output(ls_predictions **file, ls_session *session, const char *path,
                          ls_error *err) {
    ls_comm *comm = session->job->comm;
    int status = ls_comm_reserve_exchange(comm, 1, err);
    if (!status && !ls_comm_rank(comm)) status = open_file(file, session, path, err);
    LS_TRY(ls_comm_agree(comm, status, err));
    int64_t bytes = *file ? ls_predictions_bytes(*file) : 0;
    LS_TRY(ls_comm_combine(comm, &bytes, 1, LS_GREATEST, err));
    session->problem.result_bytes += bytes;
    return 0;
}

static int predict(ls_predictions **file, ls_session *session,
                   const lockstep_model_request *request, const char *path, ls_error *err) {
    ls_comm *comm = session->job->comm;
    if (!request->files.count)
        return ls_comm_agree(comm, LS_REFUSE(err, "predict needs data; name a file"), err);
    LS_TRY(ls_comm_agree(comm, ls_comm_rank(comm) ? 0 : check_output(session, request, path, err),
                         err));
    LS_TRY(ls_session_for_model(session, request, false, err));
    if (session->network.input.masked) return ls_predict_masks(session, path, err);
    LS_TRY(prepare_output(file, session, path, err));
    LS_TRY(ls_session_start(session, NULL, err));
    LS_TRY(ls_weights_load(&session->runner, &session->weights, 0, err));
    LS_TRY(ls_infer_all(&session->runner, session->inference_loader, &session->job->log, "predict",
                        write_batch, *file, err));
    LS_TRY(ls_comm_agree(comm, *file ? ls_predictions_publish(*file, err) : 0, err));
    ls_say(&session->job->log, LOCKSTEP_INFO, "wrote %s to %s",
           ls_counted(ls_subset_samples(session->inference, session->problem.inference.subset),
                      "prediction")
               .text,
           path);
    return 0;
}

int lockstep_predict(lockstep_job *job, const lockstep_model_request *request, const char *out,
                     lockstep_error *err) {
    LS_USE_C_LOCALE;
    ls_session session = {.job = job};
    ls_predictions *file = NULL;
    int status = predict(&file, &session, request, out, err);
    if (status == LOCKSTEP_STOPPED) job->log.stop_requested = false;
    ls_predictions_close(file);
    ls_session_close(&session);
    return status;
}

enum { MOST_CHECKED = 256 }; /* samples of a call */

struct lockstep_predictor {
    ls_session session;
    lockstep_predictor_facts facts;
    double *sizes; /* for each of the units' channels */
};

static int open_predictor(lockstep_predictor *predictor, const lockstep_model_request *request,
                          ls_error *err) {
    ls_session *session = &predictor->session;
    session->problem.runs_alone = true;
    LS_TRY(ls_session_for_model(session, request, false, err));
    LS_TRY(ls_session_start(session, NULL, err));
    LS_TRY(ls_weights_load(&session->runner, &session->weights, 0, err));
    ls_tensor_file_close(&session->weights);
    const ls_sample_form *form = &session->network.input;
    predictor->facts = (lockstep_predictor_facts){form->shape.h,
                                                  form->shape.w,
                                                  form->shape.c,
                                                  ls_score_count(&session->network, form),
                                                  form->masked ? NULL : session->classes.names,
                                                  ls_size_of(form).at[LS_DEPTH],
                                                  form->masked ? ls_pixel_count(form) : 1};
    return LS_NEW(predictor->sizes, session->units.mean.count, &session->pool, err);
}

int lockstep_predictor_open(lockstep_predictor **predictor, lockstep_job *job, const char *model,
                            lockstep_strings overrides, lockstep_error *err) {
    LS_USE_C_LOCALE;
    if (!(*predictor = calloc(1, sizeof **predictor)))
        return LS_FAIL(err, "no memory left for a predictor");
    (*predictor)->session.job = job;
    lockstep_model_request request = {.model = model, .overrides = overrides};
    int status = open_predictor(*predictor, &request, err);
    if (status) {
        lockstep_predictor_close(*predictor);
        *predictor = NULL;
    }
    return status;
}

const lockstep_predictor_facts *lockstep_predictor_describe(const lockstep_predictor *predictor) {
    return &predictor->facts;
}

static int read_tokens(int32_t *tokens, const ls_sample_form *form, const float *inputs,
                       ls_span rows, ls_error *err) {
    for (int64_t i = rows.first * form->shape.w; i < rows.end * form->shape.w; i++) {
        double token = inputs[i];
        if (!(token >= 0 && token < (double)form->vocabulary && token == floor(token)))
            return LS_REFUSE(err,
                             "sample %" PRId64 ": %g is not one of the model's %" PRId64 " tokens",
                             i / form->shape.w, token, form->vocabulary);
        *tokens++ = (int32_t)token;
    }
    return 0;
}

/* A call may be for one quiet sample, so values that are too small are not certain. */
static int check_units(lockstep_predictor *predictor, const float *inputs, int64_t count,
                       ls_error *err) {
    static const double zero = 0;
    const ls_spread *units = &predictor->session.units;
    int channels = units->mean.count;
    if (!channels || count <= 0 || !predictor->session.settings.data.check_units) return 0;
    int64_t values =
        ls_min(count, MOST_CHECKED) * ls_sample_elements(predictor->session.network.input.shape);
    double *sizes = memset(predictor->sizes, 0, (size_t)channels * sizeof *sizes);
    for (int64_t place = 0; place + channels <= values; place += channels)
        for (int c = 0; c < channels; c++)
            if (isfinite(inputs[place + c]))
                sizes[c] += (double)inputs[place + c] * inputs[place + c];
    int64_t beyond = 0;
    for (int64_t i = 0; units->bounded && i < values; i++)
        beyond += ls_is_beyond_pixels(inputs[i]);
    for (int c = 0; c < channels; c++)
        sizes[c] = sqrt(sizes[c] * channels / (double)values);
    ls_spread found = {{sizes, channels},
                       {&zero, 1},
                       .divisor = 1,
                       .samples = 1,
                       .beyond = (double)beyond / (double)values};
    if (!ls_compare_spreads(&found, units, err)) return 0;
    ls_error_place(err, "the input");
    ls_append(err->message, sizeof err->message,
              "; give it in the training data's units, or open the predictor with mean= and std=");
    return err->status;
}

static int read_floats(float *floats, const ls_session *session, const float *inputs, ls_span rows,
                       ls_error *err) {
    int64_t size = ls_sample_elements(session->network.input.shape);
    ls_numbers fill = ls_session_fill(session);
    for (int64_t i = rows.first * size; i < rows.end * size; i++) {
        bool missing = isnan(inputs[i]) && session->record.gaps;
        *floats = missing ? (float)fill.items[i % fill.count] : inputs[i];
        if (!isfinite(*floats++))
            return LS_REFUSE(err, "sample %" PRId64 ": value %" PRId64 " is %s; replace it",
                             i / size, i % size, isnan(inputs[i]) ? "NaN" : "infinite");
    }
    return 0;
}

int lockstep_predictor_run(float *outputs, lockstep_predictor *predictor, const float *inputs,
                           int64_t count, lockstep_error *err) {
    LS_USE_C_LOCALE;
    ls_session *session = &predictor->session;
    ls_runner *runner = &session->runner;
    int64_t out = predictor->facts.outputs;
    if (session->network.input.stored != LS_I32) LS_TRY(check_units(predictor, inputs, count, err));
    for (int64_t first = 0; first < count; first += session->plan.rank_samples) {
        int64_t rows = ls_min(session->plan.rank_samples, count - first);
        if (session->network.input.stored == LS_I32)
            LS_TRY(read_tokens(runner->batches[0].inputs, &session->network.input, inputs,
                               (ls_span){first, first + rows}, err));
        else
            LS_TRY(read_floats(runner->batches[0].inputs, session, inputs,
                               (ls_span){first, first + rows}, err));
        LS_TRY(ls_infer(runner, &runner->batches[0], rows, err));
        float *answers = outputs + first * out;
        memcpy(answers, runner->transfers[LS_FOR_SCORES], (size_t)(rows * out) * sizeof *answers);
        ls_scores_to_answers(answers, rows * predictor->facts.answers, session->network.outputs,
                             session->settings.training.loss.answer);
    }
    return 0;
}

void lockstep_predictor_close(lockstep_predictor *predictor) {
    if (predictor) ls_session_close(&predictor->session);
    free(predictor);
}
