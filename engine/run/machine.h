/* machine.h: the back end that this job's ranks agree on, opened on each. */
#ifndef LS_RUN_MACHINE_H
#define LS_RUN_MACHINE_H

#include "base/text.h"
#include "comm/job.h"
#include "config/settings.h"
#include "plan/kernel_cache.h"

typedef struct {
    const ls_backend *backend;
    ls_backend_kind kind;
    char reason[256]; /* why `auto` chose it; or empty */
    bool misses_gpu;  /* and it runs on the CPU although a host has a GPU */
    ls_device *device;
    ls_device_facts facts;
    ls_kernel_cache kernels;
    ls_collectives collectives; /* of a device with queues, once it is connected */
} ls_machine;

/* Collective. Resolves the settings' precision. `deviceless` names a GPU to plan for, or is NULL.
 * Close it even if this fails. */
int ls_machine_open(ls_machine *machine, lockstep_job *job, ls_settings *settings,
                    const char *deviceless, ls_error *err);
/* Collective (peers.c): connects the ranks' GPUs, if they have any, and makes their library take
 * all the memory that it will want. */
int ls_machine_connect(ls_machine *machine, ls_comm *comm, ls_error *err);
/* All zeros where the arena is host memory. */
int ls_machine_measure(ls_device_memory *memory, const ls_machine *machine, ls_error *err);
void ls_machine_close(ls_machine *machine);

/* Collective (cores.c): the cores that each rank has to itself, the same on all. */
int ls_count_threads(int64_t *threads, ls_comm *comm, ls_pool *pool, ls_error *err);

/* The CUDA back end, or NULL with `err` saying why not. */
const ls_backend *ls_load_cuda(ls_error *err);

#endif
