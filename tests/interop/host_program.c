/* host_program.c: an MPI program that uses the shared library. If all is well it prints nothing.
 *
 *   mpirun -np 3 host_program CONFIG
 *
 * Ranks 0 and 2 are one job, and rank 1 is another. Each trains into job0 or job1, stopping once on
 * the way, and its first rank answers the floats in `samples` with those in its folder's `answers`.
 * The second job also runs the commands for files. The environment's locale must write 0,5.
 */
#include <locale.h>
#include <lockstep.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STOP_AT = 3, MOST_FLOATS = 1 << 18 };

static lockstep_error err;

static void check(bool holds, int line) {
    if (holds) return;
    (void)fprintf(stderr, "line %d failed; the last error was: %s\n", line, err.message);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}
#define CHECK(condition) check(condition, __LINE__)

static void check_own_locale(void) {
    char half[8];
    CHECK(snprintf(half, sizeof half, "%.1f", 0.5) == 3 && !strcmp(half, "0,5"));
}

static void on_message(void *context, lockstep_level level, const char *line) {
    (void)context, (void)level, (void)line;
    check_own_locale();
}

static bool on_progress(void *context, const lockstep_progress *progress) {
    check_own_locale();
    if (strcmp(progress->task, "train") != 0) return true;
    int64_t *steps_heard = context;
    CHECK(progress->done == ++*steps_heard);
    return progress->done != STOP_AT;
}

static void refuse_a_bad_key(lockstep_job *job, const char *name) {
    const char *typo = "epoch=2";
    lockstep_config *config;
    CHECK(lockstep_config_load(&config, job, name, (lockstep_strings){&typo, 1}, &err) ==
          LOCKSTEP_BAD_INPUT);
    CHECK(!config && err.shared && strstr(err.message, "epochs"));
}

static void train(lockstep_job *job, const char *name, const char *output) {
    lockstep_config *config;
    lockstep_answer answer;
    CHECK(!lockstep_config_load(&config, job, name, (lockstep_strings){&output, 1}, &err));
    CHECK(!lockstep_plan(&answer, job, &(lockstep_plan_request){.config = config}, &err));
    CHECK(strstr(answer.json, "\"fits\": true") && strstr(answer.text, "It fits."));
    lockstep_answer_free(&answer);
    lockstep_train_request request = {.config = config};
    CHECK(lockstep_train(job, &request, &err) == LOCKSTEP_STOPPED);
    CHECK(!lockstep_train(job, &request, &err));
    lockstep_config_free(config);
}

static void answer_samples(lockstep_predictor *predictor, const char *path) {
    static float inputs[MOST_FLOATS], outputs[MOST_FLOATS];
    const lockstep_predictor_facts *facts = lockstep_predictor_describe(predictor);
    size_t sample = (size_t)(facts->height * facts->width * facts->channels);
    FILE *in = fopen("samples", "rbe"), *out = fopen(path, "wbe");
    CHECK(in && out);
    size_t count = fread(inputs, sample * sizeof *inputs, MOST_FLOATS / sample, in);
    CHECK(!lockstep_predictor_run(outputs, predictor, inputs, (int64_t)count, &err));
    CHECK(fwrite(outputs, (size_t)facts->outputs * sizeof *outputs, count, out) == count);
    CHECK(!fclose(in) && !fclose(out));
}

static void keep(lockstep_answer *answer, const char *path) {
    FILE *out = fopen(path, "we");
    CHECK(out && fputs(answer->text, out) >= 0 && !fclose(out));
    lockstep_answer_free(answer);
}

static void use_files(lockstep_job *job, const char *model) {
    const char *table = "table.csv", *packed = "job1/table.h5", *data = "new.h5";
    lockstep_model_request request = {model, .files = {&data, 1}};
    lockstep_answer answer;
    CHECK(!lockstep_pack(job, &(lockstep_pack_request){{&table, 1}, .out = packed}, &err));
    CHECK(
        !lockstep_inspect(&answer, job, &(lockstep_inspect_request){.files = {&packed, 1}}, &err));
    keep(&answer, "job1/inspect.txt");
    CHECK(!lockstep_eval(&answer, job, &request, &err));
    keep(&answer, "job1/eval.txt");
    CHECK(!lockstep_predict(job, &request, "job1/answers.csv", &err));
    FILE *mine = fopen("job1/model.onnx", "we");
    CHECK(mine && fputs("mine", mine) >= 0 && !fclose(mine));
    CHECK(lockstep_export(job, model, "job1/model.onnx", &err) == LOCKSTEP_BAD_INPUT);
    lockstep_job_set_overwrite(job, true);
    CHECK(!lockstep_export(job, model, "job1/model.onnx", &err));
    CHECK(!lockstep_report(job, "job1", "job1/page.html", &err));
}

int main(int argc, char **argv) {
    int rank, level;
    MPI_Comm group;
    CHECK(!MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level) && argc == 2);
    CHECK(setlocale(LC_ALL, ""));
    CHECK(!MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    CHECK(!MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &group));

    int handle = MPI_Comm_c2f(group);
    int64_t steps_heard = 0;
    lockstep_job_options options = {&handle, .no_watchdog = true, .on_message = on_message,
                                    .on_progress = on_progress, .context = &steps_heard};
    lockstep_job *job;
    CHECK(!lockstep_job_open(&job, &options, &err));
    CHECK(lockstep_job_rank(job) == rank / 2 && lockstep_job_ranks(job) == 2 - rank % 2);
    bool first = lockstep_job_rank(job) == 0;
    refuse_a_bad_key(job, argv[1]);
    train(job, argv[1], rank % 2 ? "output=job1" : "output=job0");
    CHECK(first ? steps_heard > STOP_AT : !steps_heard);

    lockstep_predictor *predictor;
    const char *model = rank % 2 ? "job1/model.safetensors" : "job0/model.safetensors";
    const char *ignored = "shard_weights=true"; /* one rank must be able to answer alone */
    CHECK(!lockstep_predictor_open(&predictor, job, model, (lockstep_strings){&ignored, 1}, &err));
    if (first) answer_samples(predictor, rank % 2 ? "job1/answers" : "job0/answers");
    lockstep_predictor_close(predictor);
    if (rank % 2) use_files(job, model);
    lockstep_job_close(job);
    check_own_locale();

    CHECK(!MPI_Barrier(group) && !MPI_Comm_free(&group)); /* MPI is still the caller's */
    return MPI_Finalize();
}
