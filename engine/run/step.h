/* step.h: one training step on one rank, from a loaded batch to a verdict that all ranks share. */
#ifndef LS_RUN_STEP_H
#define LS_RUN_STEP_H

#include "run/runner.h"

typedef struct {
    const ls_batch *batch;
    ls_phase phase;
    uint64_t key;
    double learning_rate, loss_scale;
    ls_mixing mixing;
    const int64_t *updates; /* so far, for each ls_learning that learns */
    bool failed;            /* this rank has no valid batch, and only joins the sums */
    bool asks_stop, asks_checkpoint;
} ls_step;

typedef struct {
    bool applied, redone;
    bool failed, stop, checkpoint; /* on some rank */
    double loss, weight;           /* sums over the batch */
    bool loss_is_finite;
    const char *not_finite; /* the layer nearest the loss whose gradient is not, or NULL */
} ls_step_outcome;

/* On a device the first returns at once, so that the caller can load the next batch. The second
 * waits, and does the step again if its quanta did not serve. */
int ls_step_begin(ls_runner *runner, const ls_step *step, ls_error *err);
int ls_step_finish(ls_step_outcome *outcome, ls_runner *runner, const ls_step *step, ls_error *err);

/* These run every training kernel, and every collective, leaving weights and moments alone. Only
 * the second is collective, so a rank that fails in the first leaves no other waiting. */
int ls_step_rehearse_kernels(ls_runner *runner, ls_error *err);
int ls_step_rehearse_sums(ls_runner *runner, ls_error *err);

#endif
