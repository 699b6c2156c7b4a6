/* parameter.h: a tensor that a model's file holds. */
#ifndef LS_IR_PARAMETER_H
#define LS_IR_PARAMETER_H

#include "ir/dims.h"
#include "kernels/step_state.h"

/* In the order of the flat parameters. A training phase learns those up to its own number. */
typedef enum { LS_LEARNS_FROM_START, LS_LEARNS_ONCE_UNFROZEN, LS_NEVER_LEARNS } ls_learning;
typedef enum { LS_FIRST_PHASE, LS_UNFROZEN_PHASE, LS_TRAINING_PHASES } ls_phase;

/* A batch norm's running variance comes right after its running mean. A buffer never changes. */
typedef enum { LS_WEIGHT, LS_RUNNING_MEAN, LS_RUNNING_VARIANCE, LS_BUFFER } ls_parameter_kind;

/* Where targets are standardized, files hold the last layer in the data's units. */
typedef enum { LS_HAS_NO_UNITS, LS_OUTPUT_WEIGHT, LS_OUTPUT_BIAS } ls_units_role;

typedef enum { LS_FILLED, LS_UNIFORM, LS_NORMAL } ls_distribution;

typedef struct {
    ls_distribution distribution;
    double size;           /* the value, the bound or the deviation */
    int64_t leading_zeros; /* elements that start as zero whatever those say */
} ls_initializer;

typedef struct {
    const char *name, *layer;
    ls_dims shape; /* PyTorch's */
    int64_t count;
    ls_parameter_kind kind;
    ls_initializer initial;

    /* The layout pass sets these. A file holds rows of [channels][pixels], and memory holds rows
     * of [pixels][channels]. */
    int64_t channels, pixels;

    /* And the network these. */
    int64_t first; /* in the flat parameters */
    ls_grid grid;
    int64_t first_line; /* if it ever learns */
    ls_learning learning;
    bool in_last_layer, decays;
    float rate; /* a factor on the learning rate */
    ls_units_role units;
    struct {
        ls_learning measured;
        int64_t tally; /* in LS_IN_TALLIES */
        float momentum;
    } norm; /* of a running mean */
} ls_parameter;

#endif
