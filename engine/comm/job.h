/* job.h: what every command is given. */
#ifndef LS_COMM_JOB_H
#define LS_COMM_JOB_H

#include "base/log.h"
#include "comm/comm.h"

struct lockstep_job {
    ls_comm *comm;
    ls_log log;
    bool overwrites;
};

/* Refuses a command that is not made for several ranks. */
int ls_job_require_alone(const lockstep_job *job, const char *command, ls_error *err);

#endif
