/* Trains a classifier until its loss is low, evaluates it, and classifies a sample in memory.
 *
 *   cc train_and_predict.c $(pkg-config --cflags --libs lockstep) -o train_and_predict
 *   mpirun -np 2 ./train_and_predict fashion-mnist train.h5 test.h5
 */
#include <inttypes.h>
#include <lockstep.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define GOOD_ENOUGH_LOSS 0.3
/* A checkpoint is a model too, and a run leaves one whether it ends or is stopped. */
#define MODEL "runs/example/checkpoint.safetensors"

static void on_message(void *context, lockstep_level level, const char *line) {
    (void)context;
    (void)fprintf(level == LOCKSTEP_INFO ? stdout : stderr, "%s\n", line);
}

/* Returning false stops the run. Only training has epochs. */
static bool on_progress(void *context, const lockstep_progress *progress) {
    (void)context;
    if (progress->logged) printf("step %" PRId64 ": loss %.3f\n", progress->done, progress->loss);
    return !progress->epochs || progress->loss > GOOD_ENOUGH_LOSS;
}

static int train(lockstep_job *job, const char *name, const char *data, lockstep_error *err) {
    char train_file[4096];
    (void)snprintf(train_file, sizeof train_file, "train=%s", data);
    const char *overrides[] = {train_file, "validation=none", "output=runs/example"};
    lockstep_config *config;
    int status = lockstep_config_load(&config, job, name, (lockstep_strings){overrides, 3}, err);
    if (!status) status = lockstep_train(job, &(lockstep_train_request){config, true}, err);
    lockstep_config_free(config);
    return status == LOCKSTEP_STOPPED ? LOCKSTEP_OK : status;
}

static int evaluate(lockstep_job *job, const char *data, lockstep_error *err) {
    lockstep_model_request request = {.model = MODEL, .files = {&data, 1}};
    lockstep_answer answer;
    int status = lockstep_eval(&answer, job, &request, err);
    if (!status && lockstep_job_rank(job) == 0) printf("%s", answer.text);
    lockstep_answer_free(&answer);
    return status;
}

static int classify_black_image(lockstep_predictor *predictor, lockstep_error *err) {
    const lockstep_predictor_facts *facts = lockstep_predictor_describe(predictor);
    float *pixels = calloc((size_t)(facts->height * facts->width * facts->channels), sizeof(float));
    float *probabilities = calloc((size_t)facts->outputs, sizeof(float));
    if (!pixels || !probabilities) abort();
    int status = lockstep_predictor_run(probabilities, predictor, pixels, 1, err);
    for (int64_t c = 0; !status && c < facts->outputs; c++)
        printf("a black image is class %" PRId64 " with probability %.3f\n", c, probabilities[c]);
    free(probabilities);
    free(pixels);
    return status;
}

static int predict(lockstep_job *job, lockstep_error *err) {
    lockstep_predictor *predictor; /* all ranks open it; each may then use it alone */
    int status = lockstep_predictor_open(&predictor, job, MODEL, (lockstep_strings){0}, err);
    if (!status && lockstep_job_rank(job) == 0) status = classify_black_image(predictor, err);
    lockstep_predictor_close(predictor);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        (void)fprintf(stderr, "usage: %s CONFIG TRAINING_DATA TEST_DATA\n", argv[0]);
        return LOCKSTEP_BAD_INPUT;
    }
    (void)signal(SIGPIPE, SIG_IGN); /* training goes on if the reader of its log leaves */
    lockstep_job_options options = {.on_message = on_message, .on_progress = on_progress};
    lockstep_job *job;
    lockstep_error err;
    int status = lockstep_job_open(&job, &options, &err);
    if (!status) status = train(job, argv[1], argv[2], &err);
    if (!status) status = evaluate(job, argv[3], &err);
    if (!status) status = predict(job, &err);

    if (status && (!job || !err.shared || lockstep_job_rank(job) == 0))
        (void)fprintf(stderr, "%s\n", err.message);
    if (status && job && !err.shared) lockstep_job_abort(job, status);
    lockstep_job_close(job);
    return status;
}
