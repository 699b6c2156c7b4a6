/* step_state.h: the values in the arena through which the host steers a step and learns how it
 * went. They are data, not kernel parameters, so that recorded launches stay valid. */
#ifndef LS_KERNELS_STEP_STATE_H
#define LS_KERNELS_STEP_STATE_H

#include <stdbool.h>
#include <stdint.h>

#include "kernels/inline.h"

typedef struct {
    uint64_t key; /* of this seed and epoch, for random numbers */
    float learning_rate;
    float loss_factor;   /* on each sample's loss gradient: the loss scale over the batch's size */
    float unscale;       /* 1 / the loss scale, a power of two */
    float micro_batches; /* in this step, over all ranks */
    int64_t samples;     /* likewise */
} ls_control;

/* One for each parameter tensor. */
typedef struct {
    float quantum; /* a power of two in unscaled units, or 0 while there is none */
    int32_t frozen;
    float first_correction;  /* Adam's 1 / (1 - beta1^t) */
    float second_correction; /* Adam's 1 / sqrt(1 - beta2^t) */
} ls_scale;

/* A real number in fixed point, whole + fraction / 2^40. Its parts add as int64, in any order. */
typedef struct {
    int64_t whole, fraction;
} ls_wide;

/* What ranks add up in every step besides gradients and batch-norm statistics. */
typedef struct {
    ls_wide loss, weight;
    int64_t failures;            /* ranks whose batch is not valid */
    int64_t stop_requests;       /* ranks that were asked to stop */
    int64_t checkpoint_requests; /* ranks that think it is time to save */
    int64_t unused;              /* keeps what follows aligned */
} ls_totals;

typedef struct {
    int32_t apply; /* gates every change to weights, moments and running statistics */
    float factor;  /* on every gradient */
} ls_verdict;

enum { LS_BLOCK_ELEMENTS = 4096 };

/* A run of one tensor in the flat parameters: the unit of the gradient norm and of shards. */
typedef struct {
    int64_t first; /* a multiple of 4 */
    int32_t count; /* at most LS_BLOCK_ELEMENTS */
    int32_t parameter;
} ls_block;

#endif
