/* agreement.h: sees to it that every rank would compute the same bits. Both are collective. */
#ifndef LS_RUN_AGREEMENT_H
#define LS_RUN_AGREEMENT_H

#include "comm/job.h"

/* Holds the ranks that run `on_cpu` to the best instruction set that all have. */
int ls_agree_on_isa(lockstep_job *job, bool on_cpu, ls_error *err);
/* Refuses devices or libraries that differ, and two ranks on one GPU. */
int ls_check_devices(const ls_backend *backend, const ls_device_facts *facts, ls_comm *comm,
                     ls_error *err);

#endif
