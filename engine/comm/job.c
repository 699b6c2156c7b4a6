#include "comm/job.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/locale.h"

int lockstep_job_open(lockstep_job **job, const lockstep_job_options *options,
                      lockstep_error *err) {
    LS_USE_C_LOCALE;
    lockstep_job_options given = options ? *options : (lockstep_job_options){0};
    *job = NULL;
    LS_TRY(ls_reserve_standard_streams(err));
    if (!(*job = calloc(1, sizeof **job))) return LS_FAIL(err, "no memory left to start a job");
    int status = ls_comm_open(&(*job)->comm, given.communicator, !given.no_watchdog, err);
    if (status) {
        lockstep_job_close(*job);
        *job = NULL;
    } else if (lockstep_job_rank(*job) == 0) {
        (*job)->log.on_message = given.on_message;
        (*job)->log.on_progress = given.on_progress;
        (*job)->log.context = given.context;
    }
    return status;
}

void lockstep_job_close(lockstep_job *job) {
    if (job) ls_comm_close(job->comm);
    free(job);
}

int lockstep_job_rank(const lockstep_job *job) {
    return ls_comm_rank(job->comm);
}

int lockstep_job_ranks(const lockstep_job *job) {
    return ls_comm_ranks(job->comm);
}

void lockstep_job_set_overwrite(lockstep_job *job, bool overwrite) {
    job->overwrites = overwrite;
}

void lockstep_job_stop(lockstep_job *job) {
    job->log.stop_requested = true;
}

void lockstep_job_abort(lockstep_job *job, int status) {
    ls_comm_abort(job->comm, status);
}

void lockstep_answer_free(lockstep_answer *answer) {
    free(answer->text);
    free(answer->json);
    *answer = (lockstep_answer){0};
}

int ls_job_require_alone(const lockstep_job *job, const char *command, ls_error *err) {
    if (lockstep_job_ranks(job) == 1) return 0;
    ls_error_set(err, LOCKSTEP_BAD_INPUT, "%s runs as one process; start it without mpirun or srun",
                 command);
    err->shared = true;
    return LOCKSTEP_BAD_INPUT;
}
