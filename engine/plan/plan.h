/* plan.h: every program that a run will need, and all the memory that it will take. */
#ifndef LS_PLAN_PLAN_H
#define LS_PLAN_PLAN_H

#include "data/loader/loader.h"
#include "model/network.h"
#include "plan/arena.h"

typedef enum { LS_HOST, LS_DEVICE, LS_SIDES } ls_side;

typedef struct {
    const ls_dataset *dataset; /* NULL if there is none, or it is only imagined */
    ls_subset subset;
    ls_sample_form form; /* the network's shape, as this source stores it */
    bool used;
} ls_source;

/* What there is to plan for. */
typedef struct {
    const ls_settings *settings;
    const ls_network *network;
    ls_source training, inference;
    int rank, ranks;
    bool runs_alone; /* the ranks may not count on each other to infer */
    int threads;     /* at most */
    ls_kernel_cache *kernels;
    ls_side arena_side;
    int64_t caps[LS_SIDES];
    int64_t one_rank_cap;                 /* the host's, if this were a job of one rank */
    int64_t device_library_bytes;         /* estimated, until a run has measured them */
    int64_t surplus[LS_SIDES];            /* measured beyond the estimate for libraries */
    int64_t result_bytes;                 /* of host memory, for what the command gathers */
    const float *class_weights;           /* once they are known, if there are any */
    const ls_target_scale *target_scales; /* likewise, for each output */
    bool renews_last_layer;               /* that of the starting weights is far from those */
} ls_problem;

/* What each rank holds only its share of. Each includes those before it. */
typedef enum {
    LS_SHARD_NOTHING,
    LS_SHARD_OPTIMIZER,
    LS_SHARD_GRADIENTS,
    LS_SHARD_WEIGHTS
} ls_sharding;

/* What the search varies. */
typedef struct {
    int64_t micro_batch, norm_group, workspace, slice, shuffle_buffer; /* these affect the result */
    /* See data/volume/tiles.h. It is settled with those, as it regroups tiles. */
    int64_t column_tiles;
    int recompute; /* a level */
    int threads;
    ls_sharding shard;
    bool hoist;
} ls_choices;

enum { LS_EVERY_RANK = -1 };

/* A run of the flat gradients that is summed as one, once a step. Sharded gradients have none, as
 * their collectives are in the programs. */
typedef struct {
    ls_span span;
    int owner; /* the rank that needs the sum, or LS_EVERY_RANK */
} ls_bucket;

/* Those that run once a step. The two for tallies are empty unless ranks have some to add. */
enum {
    LS_TO_CLEAR,
    LS_TO_FIND_PLACES,
    LS_TO_ALIGN_TALLIES,
    LS_TO_CHECK_STEP,
    LS_TO_MEASURE_STEP, /* clipping, and the norms of which trust is made */
    LS_TO_UPDATE,
    LS_STEP_PROGRAMS
};

enum { LS_MICRO_SIZES = 3 }; /* whole, the rest of a batch, the rest of the last batch */

typedef struct {
    ls_program micro[LS_MICRO_SIZES];
    int micro_count; /* 0 if the run has no such phase */
    ls_program once[LS_STEP_PROGRAMS];
    ls_bucket *buckets;
    int bucket_count;
} ls_phase_plan;

typedef enum {
    LS_PART_WEIGHTS,
    LS_PART_GRADIENTS,
    LS_PART_OPTIMIZER,
    LS_PART_ACTIVATIONS,
    LS_PART_WEIGHT_COPIES,
    LS_PART_WORKSPACE,
    LS_PART_DATA,
    LS_PART_LIBRARIES,
    LS_PARTS
} ls_part;

extern const char *const ls_part_names[LS_PARTS];

enum { LS_SLOTS = 2 }; /* a device runs one micro-batch while the next arrives */

typedef struct {
    ls_pool pool;
    ls_choices choices;
    ls_phase_plan phases[LS_TRAINING_PHASES];
    ls_program inference;
    ls_optimizer optimizer; /* with this rank's shard */
    ls_block *blocks;
    int64_t block_count;
    /* Each rank's share of what learns, and then each rank's of the frozen weights. */
    ls_span *shards;
    int shard_count;    /* the ranks, or 1 if nothing is sharded */
    ls_span statistics; /* the rest of the flat parameters */

    ls_span regions[LS_REGIONS]; /* in the arena */
    int64_t arena_bytes;
    ls_scratch scratch;     /* of the program that needs most */
    int64_t rank_samples;   /* the most that a rank holds of one batch */
    int64_t scored_samples; /* and of those, the most that it has scores for */
    int64_t step_samples;   /* on all ranks, in a step that is not an epoch's last */
    int busy_ranks;
    bool only_weighed;
    int64_t program_bytes;
    int64_t compiling_bytes; /* the most that making one of them took */

    int64_t parts[LS_SIDES][LS_PARTS]; /* of the fullest rank */
    int64_t bytes[LS_SIDES];
} ls_plan;

static inline int64_t ls_region_bytes(const ls_plan *plan, ls_region region) {
    return plan->regions[region].end - plan->regions[region].first;
}

/* Smaller ones start sooner, and larger ones cost less to start. */
static inline int64_t ls_bucket_elements(const ls_problem *problem) {
    return problem->arena_side == LS_DEVICE ? 4 << 20 : 1 << 20;
}

/* The micro-batches of the rank that has most of them. */
static inline int64_t ls_count_turns(const ls_plan *plan, const ls_problem *problem,
                                     int64_t samples) {
    return ls_ceil_div(ls_ceil_div(samples, plan->choices.micro_batch), problem->ranks);
}

/* What a micro-batch must be a multiple of, unless it is the whole batch. */
static inline int64_t ls_micro_batch_unit(const ls_problem *problem, int64_t norm_group) {
    int64_t unit = problem->network->measures_norms ? norm_group : 1;
    return ls_mixes(&problem->settings->training) && unit % 2 ? 2 * unit : unit;
}

/* The phase that does most, if the plan is for training. */
static inline ls_phase ls_last_phase(const ls_plan *plan) {
    return plan->phases[LS_UNFROZEN_PHASE].micro_count ? LS_UNFROZEN_PHASE : LS_FIRST_PHASE;
}

/* Pure, but for preparing kernels. Returns LOCKSTEP_NO_FIT if one cannot be had within the
 * workspace, but does not look at the caps. The plan must be freed even if this fails. */
int ls_plan_compile(ls_plan *plan, const ls_problem *problem, const ls_choices *choices,
                    ls_error *err);
/* The `bytes` of that plan, found without keeping its programs. */
int ls_plan_weigh(int64_t bytes[LS_SIDES], const ls_problem *problem, const ls_choices *choices,
                  ls_error *err);
void ls_plan_free(ls_plan *plan);

/* In one run of the inference program. */
int64_t ls_inference_samples(const ls_problem *problem, const ls_choices *choices);
ls_loader_request ls_plan_loader(const ls_problem *problem, const ls_choices *choices,
                                 bool training);

/* The block of host memory through which everything reaches or leaves the arena. */
typedef enum {
    LS_FOR_SAMPLES, /* these three: once for each batch that is held */
    LS_FOR_IDS,
    LS_FOR_TARGETS,
    LS_FOR_RAW_SCORES,
    LS_FOR_SCORES,
    LS_FOR_SCALES,
    LS_FOR_BOUNDS,
    LS_FOR_CODES,
    LS_FOR_PEAKS, /* never copied to the arena */
    LS_FOR_STEERING,
    LS_FOR_STAGING,
    LS_FOR_REORDERING,
    LS_TRANSFERS
} ls_transfer;

/* Control values on their way in, and a step's outcome on its way out. */
typedef struct {
    ls_control control;
    ls_totals requests, totals;
    ls_verdict verdict;
} ls_steering;

int64_t ls_transfer_bytes(const ls_plan *plan, const ls_problem *problem, ls_transfer transfer);
/* With a device, the next batch is loaded while this one runs. */
static inline int ls_transfer_copies(const ls_problem *problem, ls_transfer transfer) {
    return problem->arena_side == LS_DEVICE && transfer <= LS_FOR_TARGETS ? LS_SLOTS : 1;
}

/* ---- Parts of ls_plan_compile ---- */

/* A phase's buckets, and the programs that run once a step. */
int ls_plan_step(ls_plan *plan, const ls_problem *problem, ls_phase phase, ls_error *err);
void ls_plan_account(ls_plan *plan, const ls_problem *problem);

#endif
