/* program.h: kernels and collectives in the order that they run, and the buffers that they are
 * given. */
#ifndef LS_PLAN_PROGRAM_H
#define LS_PLAN_PROGRAM_H

#include "base/pool.h"
#include "ir/op.h"
#include "plan/kernel_cache.h"

/* Buffers are numbered from 1. */
typedef struct {
    ls_region region;
    int whole;      /* the scratch buffer that this one is a part of, or 0 */
    int64_t offset; /* in that, or else in its region; in scratch, once the program is placed */
    int64_t bytes;  /* in scratch */
} ls_buffer;

enum { LS_MOST_ARGUMENTS = 16 };

/* The buffer for each of a kernel's arguments, or 0. */
typedef struct {
    int buffers[LS_ROLES];
} ls_arguments;

typedef struct {
    const ls_cached_kernel *kernel; /* NULL for a collective, which has one buffer */
    ls_collective collective;
    ls_span span;      /* of the flat parameters, which that holds */
    const char *layer; /* for messages */
    bool repeated;     /* it makes again what the forward pass did not keep */
    bool from_weights; /* it depends on the weights alone */
    bool held;         /* it runs in the launch of the next */
    int count;
    uint8_t roles[LS_MOST_ARGUMENTS]; /* rising */
    int buffers[LS_MOST_ARGUMENTS];
} ls_launch;

typedef struct {
    ls_launch *launches;
    ls_buffer *buffers;
    int launch_count, buffer_count;
    int64_t launch_capacity, buffer_capacity;
    int prologue; /* launches at the start that depend on the weights alone */
    int output;   /* a buffer that must outlive the last launch, or 0 */
    int64_t samples;
    int *bucket_ends; /* for each bucket, the number of launches after which it is whole */
} ls_program;

/* What a program is written with. */
typedef struct {
    ls_program *program;
    ls_kernel_cache *kernels;
    int64_t workspace_limit;
    ls_pool *pool;
    ls_launch next; /* has the layer and the flags of those that are added */
} ls_program_writer;

int ls_add_buffer(int *id, ls_program_writer *writer, ls_buffer buffer, ls_error *err);
/* Prepares the kernel, and gives it a workspace. Scratch outputs grow to what it writes. */
int ls_add_kernel(ls_program_writer *writer, ls_kernel_desc desc, ls_arguments arguments,
                  ls_error *err);
int ls_add_collective(ls_program_writer *writer, ls_collective collective, ls_span span, int buffer,
                      ls_error *err);
/* Into memory of its exact size. */
int ls_program_keep(ls_program *program, ls_pool *pool, ls_error *err);
int64_t ls_program_bytes(const ls_program *program);

/* Moves all that depends on the weights alone to the prologue, which costs memory and saves doing
 * it every micro-batch. */
int ls_gather_prologue(ls_program *program, ls_pool *pool, ls_error *err);
/* Lets small kernels share launches, for which some are put off. None crosses the end of the
 * prologue or of a bucket, or the start of sums, so each of those stays after the same number of
 * launches. */
void ls_merge_launches(ls_program *program, int bucket_count);

static inline const ls_kernel_desc *ls_desc_of(const ls_launch *launch) {
    return &launch->kernel->desc;
}

/* Empty but for a convolution. */
static inline const char *ls_engine_name(const ls_launch *launch) {
    return launch->kernel ? launch->kernel->needs.engine.name : "";
}

static inline bool ls_launch_writes(const ls_launch *launch, int k) {
    if (launch->collective)
        return launch->collective == LS_START_GATHER || launch->collective == LS_OPEN_SUMS;
    return launch->roles[k] == LS_WORKSPACE ||
           ls_kernel_table[ls_desc_of(launch)->kind].writes & LS_ROLE_BIT(launch->roles[k]);
}

/* The launch's `k`th buffer, or the one that it is a part of, if that is in scratch; or else 0. */
static inline int ls_scratch_buffer(const ls_program *program, const ls_launch *launch, int k) {
    const ls_buffer *buffer = &program->buffers[launch->buffers[k]];
    return buffer->region != LS_IN_SCRATCH ? 0 : buffer->whole ? buffer->whole : launch->buffers[k];
}

/* The place of an argument among the launch's, or -1. */
static inline int ls_find_argument(const ls_launch *launch, ls_role role) {
    int k = launch->count - 1;
    while (k >= 0 && launch->roles[k] != role)
        k--;
    return k;
}

#endif
