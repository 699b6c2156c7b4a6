/* deliver_windows.c: writes what training's loader gives each rank in one epoch, to OUT.RANK.
 *
 *   deliver_windows OUT EPOCH KEY=VALUE...
 *
 * Each sample is its id, its input and its target. Rank 0 prints the bytes that it read.
 */
#include <stdio.h>
#include <stdlib.h>

#include "run/session.h"

static int write_epoch(FILE *out, ls_session *session, int64_t epoch, ls_error *err) {
    const ls_problem *problem = &session->problem;
    ls_batch *batch = &session->runner.batches[0];
    int64_t input = ls_sample_bytes(&problem->training.form);
    int64_t target = ls_target_bytes(&problem->training.form);
    ls_loader_seek(session->training_loader, epoch, 0);
    do {
        LS_TRY(ls_loader_next(batch, session->training_loader, err));
        int64_t mine = ls_rank_samples(batch->samples, session->plan.choices.micro_batch,
                                       problem->rank, problem->ranks);
        for (int64_t n = 0; n < mine; n++) {
            fwrite(&batch->ids[n], sizeof *batch->ids, 1, out);
            fwrite((char *)batch->inputs + n * input, 1, (size_t)input, out);
            fwrite((char *)batch->targets + n * target, 1, (size_t)target, out);
        }
    } while (batch->samples);
    if (!problem->rank) printf("%" PRId64 "\n", ls_dataset_bytes_read(session->training));
    return 0;
}

static int run(ls_session *session, int count, char **words, ls_error *err) {
    lockstep_strings overrides = {(const char *const *)words + 3, count - 3};
    LS_TRY(ls_settings_read(&session->settings, NULL, NULL, overrides, &session->pool, err));
    LS_TRY(ls_session_for_training(session, false, err));
    LS_TRY(ls_session_start(session, NULL, err));
    char *path;
    LS_TRY(LS_PRINT(path, &session->pool, err, "%s.%d", words[1], session->problem.rank));
    FILE *out = fopen(path, "wbe");
    if (!out) return LS_FAIL(err, "cannot write %s", path);
    int status = write_epoch(out, session, strtoll(words[2], NULL, 10), err);
    return fclose(out) ? LS_FAIL(err, "cannot write %s", path) : status;
}

int main(int count, char **words) {
    ls_session session = {0};
    ls_error err;
    int status = lockstep_job_open(&session.job, &(lockstep_job_options){0}, &err);
    if (!status)
        status = count < 3 ? LS_REFUSE(&err, "too few words") : run(&session, count, words, &err);
    if (status) fprintf(stderr, "error: %s\n", err.message);
    ls_session_close(&session);
    lockstep_job_close(session.job);
    return status;
}
