/* runner.h: holds a plan's memory and runs its programs, on the host or through a device's queues.
 *
 * With a device, these calls queue work and return; only those that say so wait for it.
 */
#ifndef LS_RUN_RUNNER_H
#define LS_RUN_RUNNER_H

#include "plan/plan.h"
#include "run/machine.h"
#include "run/profile.h"

/* A run of a program's launches, which a device records once for each input slot and then replays.
 */
typedef struct {
    const ls_program *program;
    int first;
    ls_recording *recordings[LS_SLOTS];
} ls_segment;

/* A place in the queue of collectives, which later work can wait for. */
typedef enum { LS_GATHERED, LS_SUMMED, LS_MARKS } ls_mark;

/* A scratch buffer's own allocation, for a memory checker. */
typedef struct {
    int64_t offset, bytes;
    char *start;
} ls_separate_buffer;

typedef struct {
    const ls_machine *machine;
    const ls_queues *queues; /* NULL if the arena is host memory */
    const ls_problem *problem;
    const ls_plan *plan;
    ls_comm *comm;
    ls_collectives collectives; /* empty in a job of one rank */
    ls_profile *profile;
    ls_pool pool;

    char *arena, *transfer_block;
    int64_t transfer_bytes;
    char *regions[LS_REGIONS];
    char *slots[LS_SLOTS][LS_REGIONS]; /* on a device, for the regions of a micro-batch */
    ls_separate_buffer *buffers;
    int buffer_count;
    void *transfers[LS_TRANSFERS];
    ls_batch batches[LS_SLOTS];

    const ls_program *primed; /* whose prologue's results are in scratch */
    bool summing;             /* collectives on the host are waiting to be polled */
    int64_t marks[LS_MARKS];  /* on the host */
    bool alone;               /* in a rehearsal, where programs run without their collectives */
    double batch_weight;      /* of this step, if its loss needs that beforehand */
    int slot;
    const ls_batch *sent_ahead; /* whose first micro-batch is in that slot already */
    ls_segment *segments;
    int segment_count;
} ls_runner;

/* Takes the host's memory for transfers. Not collective. Close it even if this fails. */
int ls_runner_open(ls_runner *runner, const ls_machine *machine, const ls_problem *problem,
                   const ls_plan *plan, ls_comm *comm, ls_error *err);
/* Collective: gets the collectives that the plan needs. */
int ls_runner_connect(ls_runner *runner, ls_error *err);
/* Takes and zeroes the arena. Not collective. */
int ls_runner_take_arena(ls_runner *runner, ls_error *err);
void ls_runner_close(ls_runner *runner);

/* On the host they are measured, over the arena, which may fit a cache. */
ls_peaks ls_runner_peaks(const ls_runner *runner);

/* Where a launch's arguments lie now. */
int ls_runner_locate(void *arguments[LS_ROLES], ls_runner *runner, const ls_program *program,
                     const ls_launch *launch, ls_error *err);

/* A micro-batch is fed, its program is run in one or more spans of launches, and it is released. */
int ls_runner_feed(ls_runner *runner, const ls_program *program, const ls_batch *batch,
                   const ls_sample_form *form, int64_t first_sample, ls_error *err);
int ls_runner_run_span(ls_runner *runner, const ls_program *program, int first, int end,
                       ls_error *err);
int ls_runner_release(ls_runner *runner, ls_error *err);
/* Starts to copy the next training batch to a device, while the current step still runs. */
int ls_runner_send_ahead(ls_runner *runner, const ls_batch *batch, ls_error *err);
/* Runs a program that takes no samples. */
int ls_runner_run(ls_runner *runner, const ls_program *program, ls_error *err);

/* Copies between the arena and the transfer block. */
int ls_runner_put(ls_runner *runner, ls_region region, int64_t offset, const void *from,
                  int64_t bytes, ls_error *err);
int ls_runner_get(ls_runner *runner, void *to, ls_region region, int64_t offset, int64_t bytes,
                  ls_error *err);
int ls_runner_get_output(ls_runner *runner, void *to, const ls_program *program, ls_error *err);
/* The same for any host memory and a region's start, through the staging buffer. These wait. */
int ls_runner_put_all(ls_runner *runner, ls_region region, const void *from, int64_t bytes,
                      ls_error *err);
int ls_runner_get_all(ls_runner *runner, void *to, ls_region region, int64_t bytes, ls_error *err);

/* Collectives queued after the first call see all the work before it, and the work after the
 * second sees their results. */
int ls_runner_begin_sums(ls_runner *runner, ls_error *err);
int ls_runner_end_sums(ls_runner *runner, ls_error *err);
/* Like the second, but only for those that were queued before the mark was set. */
int ls_runner_set_mark(ls_runner *runner, ls_mark mark, ls_error *err);
int ls_runner_await_mark(ls_runner *runner, ls_mark mark, ls_error *err);

/* Waits until everything queued is done. */
int ls_runner_wait(ls_runner *runner, ls_error *err);
/* The same, counting the time after the end of this rank's share as waiting for the others. */
int ls_runner_end_share(ls_runner *runner, ls_error *err);
int ls_runner_wait_for_step(ls_runner *runner, ls_error *err);

#endif
