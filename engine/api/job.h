/* job.h: what every command is given. */
#ifndef LS_API_JOB_H
#define LS_API_JOB_H

#include "base/voice.h"
#include "comm/comm.h"

struct lockstep_job {
    ls_comm *comm;
    ls_voice voice;
    bool overwrites;
};

/* Refuses a command that is not made for several ranks. */
int ls_job_require_alone(const lockstep_job *job, const char *command, ls_error *err);

#endif
