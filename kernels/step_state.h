/* step_state.h: the values in the arena through which the host steers a step and learns how it
 * went. They are data, not kernel parameters, so that recorded launches stay valid. */
#ifndef LS_KERNELS_STEP_STATE_H
#define LS_KERNELS_STEP_STATE_H

#include <stdbool.h>
#include <stdint.h>

#include "kernels/exact_sum.h"

/* How a step mixes each sample with its partner (mix.h). A zeroed one leaves them alone. */
typedef struct {
    float share;                      /* of the partner, in the target */
    float blend;                      /* likewise in each pixel, but for those in the box */
    int32_t top, bottom, left, right; /* of a box that is wholly the partner's */
} ls_mixing;

typedef struct {
    uint64_t key; /* of this seed and epoch, for random numbers */
    /* The batch's weight is known only at the step's end. Gradients are taken as if it were this,
     * and the verdict's factor makes up for it. */
    double assumed_weight;
    double loss_factor; /* on each sample's loss gradient: the loss scale over that weight */
    /* The batch's true weight over its samples. Only Dice needs it, which is a mean over samples
     * and so must undo the division by that weight. */
    double sample_weight;
    float learning_rate;
    float unscale;       /* 1 / the loss scale, a power of two */
    int32_t level_shift; /* bits that unscaling, and adding up all micro-batches, add to a bound */
    float average_share; /* of the new weights in their averages */
    ls_mixing mixing;
} ls_control;

/* A parameter as a matrix. Its lines, which have a quantum each, are in this order: the whole
 * tensor, each row, and each column. */
typedef struct {
    int64_t rows, width;
    int64_t columns; /* that are lines: all of them or none */
} ls_grid;

/* One for each parameter tensor. */
typedef struct {
    int64_t first, first_line; /* among those of all parameters */
    ls_grid grid;
    int32_t frozen;
    float first_correction;  /* Adam's 1 / (1 - beta1^t) */
    float second_correction; /* Adam's 1 / sqrt(1 - beta2^t) */
    float rate;              /* a factor on the learning rate */
    float weight_decay;
    float trust; /* which a kernel finds, for LAMB and LARS */
} ls_scale;

/* Sums of squares, over a block or a tensor. */
typedef struct {
    double weights, direction;
} ls_norms;

/* What ranks add up in every step besides gradients and batch-norm statistics. */
typedef struct {
    ls_exact_sum loss, weight;
    int64_t failures;            /* ranks whose batch is not valid */
    int64_t stop_requests;       /* ranks that were asked to stop */
    int64_t checkpoint_requests; /* ranks that think it is time to save */
} ls_totals;

typedef struct {
    int64_t apply; /* gates every change to weights, moments and running statistics */
    double factor; /* on every gradient */
} ls_verdict;

enum { LS_BLOCK_ELEMENTS = 4096 };

/* A run of one tensor in the flat parameters: the unit of the gradient norm and of shards. */
typedef struct {
    int64_t first; /* a multiple of 4 */
    int32_t count; /* at most LS_BLOCK_ELEMENTS */
    int32_t parameter;
} ls_block;

#endif
