/* answer.c: prints a predictor's outputs for a file of floats, or its error.
 *
 *   answer MODEL FLOATS [KEY=VALUE]...
 */
#include <lockstep.h>
#include <stdio.h>

enum { MOST_FLOATS = 1 << 16 };

static int answer(lockstep_predictor *predictor, FILE *file, lockstep_error *err) {
    static float inputs[MOST_FLOATS], outputs[MOST_FLOATS];
    const lockstep_predictor_facts *facts = lockstep_predictor_describe(predictor);
    size_t sample = (size_t)(facts->height * facts->width * facts->channels);
    int64_t count = (int64_t)fread(inputs, sample * sizeof *inputs, MOST_FLOATS / sample, file);
    int status = lockstep_predictor_run(outputs, predictor, inputs, count, err);
    for (int64_t i = 0; !status && i < count * facts->outputs; i++)
        printf("%.9g\n", outputs[i]);
    return status;
}

int main(int count, char **words) {
    FILE *file = count < 3 ? NULL : fopen(words[2], "rbe");
    if (!file) return 1;
    lockstep_job *job = NULL;
    lockstep_predictor *predictor = NULL;
    lockstep_error err;
    lockstep_strings overrides = {(const char *const *)words + 3, count - 3};
    int status = lockstep_job_open(&job, &(lockstep_job_options){0}, &err);
    if (!status) status = lockstep_predictor_open(&predictor, job, words[1], overrides, &err);
    if (!status) status = answer(predictor, file, &err);
    if (status) fprintf(stderr, "%s\n", err.message);
    lockstep_predictor_close(predictor);
    lockstep_job_close(job);
    fclose(file);
    return status;
}
