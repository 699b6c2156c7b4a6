/* step.c: gradients into whole quanta, and sums of quanta into new weights. */
#include <stdatomic.h>

#include "kernels/cpu/loops/variant.h"
#include "kernels/fixed_point.h"
#include "kernels/optimizer.h"

typedef struct {
    const ls_call *call;
    atomic_uint *largest;
} accumulation;

INLINE void accumulate_vector(uint32_t *sums, const float *gradient, float quanta_per_unit,
                              ivec *largest, int64_t i, int count) {
    vec value = load_floats(gradient + i, count);
    vec quanta = smaller(larger(value * quanta_per_unit, splat(-LS_LARGEST_QUANTA)),
                         splat(LS_LARGEST_QUANTA));
    uvec sum = {0};
    copy_lanes(&sum, sums + i, count, sizeof *sums);
    sum += (uvec)nearest_int(quanta);
    copy_lanes(sums + i, &sum, count, sizeof *sums);
    ivec magnitude = (ivec)value & INT32_MAX;
    *largest = (ivec)choose(magnitude > *largest, (vec)magnitude, (vec)*largest);
}

static void accumulate_task(const void *context, int part, int parts) {
    const accumulation *job = context;
    void *const *arguments = job->call->arguments;
    float quanta_per_unit = ls_quanta_per_unit(arguments[LS_SCALES], arguments[LS_CONTROL]);
    ls_span share = ls_share(job->call->desc->count, part, parts);
    uint32_t *sums = (uint32_t *)arguments[LS_SUMS] + share.first;
    const float *gradient = (const float *)arguments[LS_DW] + share.first;
    ivec largest = {0};
    EACH_VECTOR(share.end - share.first, accumulate_vector, sums, gradient, quanta_per_unit,
                &largest);
    unsigned mine = 0, seen = atomic_load(job->largest);
    for (int lane = 0; lane < LANES; lane++)
        mine = (unsigned)ls_max(mine, largest[lane]);
    while (mine > seen && !atomic_compare_exchange_weak(job->largest, &seen, mine)) {
    }
}

static void run_accumulate(const ls_call *call) {
    uint32_t *bound = call->arguments[LS_BOUNDS];
    atomic_uint largest = *bound;
    accumulation job = {call, &largest};
    ls_parallel(ls_parts(call->threads, call->desc->count), accumulate_task, &job);
    *bound = largest;
}

static void block_squares_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_block *blocks = call->arguments[LS_TABLE];
    const ls_scale *scales = call->arguments[LS_SCALES];
    double *squares = call->arguments[LS_SQUARES];
    ls_span share = ls_share(call->desc->count, part, parts);
    for (int64_t b = share.first; b < share.end; b++) {
        const int32_t *sums = (const int32_t *)call->arguments[LS_SUMS] + blocks[b].first;
        /* Lanes count from the block's start, so its sum does not depend on its address. */
        double lanes[16] = {0}, sum = 0, quantum = scales[blocks[b].parameter].quantum;
        int i = 0;
        for (; i + LS_COUNT(lanes) <= blocks[b].count; i += LS_COUNT(lanes))
            for (int lane = 0; lane < LS_COUNT(lanes); lane++)
                lanes[lane] += (double)sums[i + lane] * sums[i + lane];
        for (; i < blocks[b].count; i++)
            sum += (double)sums[i] * sums[i];
        for (int lane = 0; lane < LS_COUNT(lanes); lane++)
            sum += lanes[lane];
        squares[b] = sum * quantum * quantum;
    }
}

/* The compiler makes vectors of these loops, with the same bits as the formulas they call. */
static void update_block(const ls_call *call, const ls_block *block) {
    void *const *arguments = call->arguments;
    const ls_optimizer optimizer = call->desc->optimizer;
    const ls_scale scale = ((const ls_scale *)arguments[LS_SCALES])[block->parameter];
    if (scale.frozen) return;
    float rate = ((const ls_control *)arguments[LS_CONTROL])->learning_rate;
    float unit = scale.quantum * ((const ls_verdict *)arguments[LS_VERDICT])->factor;
    const int32_t *sums = (const int32_t *)arguments[LS_SUMS] + block->first;
    float *weights = (float *)arguments[LS_W] + block->first, *first = arguments[LS_MOMENTS];
    int count = block->count;
    if (!first) {
        for (int i = 0; i < count; i++) {
            float none = 0;
            weights[i] = ls_sgd_step(weights[i], (float)sums[i] * unit, &none, &optimizer, rate);
        }
        return;
    }
    first += block->first - optimizer.shard.first;
    if (optimizer.kind == LS_SGD) {
        for (int i = 0; i < count; i++)
            weights[i] =
                ls_sgd_step(weights[i], (float)sums[i] * unit, first + i, &optimizer, rate);
        return;
    }
    float *second = first + (optimizer.shard.end - optimizer.shard.first);
    for (int i = 0; i < count; i++)
        weights[i] = ls_adam_step(weights[i], (float)sums[i] * unit, first + i, second + i,
                                  &optimizer, &scale, rate);
}

static void update_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_block *blocks = call->arguments[LS_TABLE];
    ls_span share = ls_share(call->desc->count, part, parts);
    for (int64_t b = share.first; b < share.end; b++)
        update_block(call, &blocks[b]);
}

static int block_parts(const ls_call *call) {
    return ls_parts(call->threads, call->desc->count * LS_BLOCK_ELEMENTS);
}

static void run_block_squares(const ls_call *call) {
    ls_parallel(block_parts(call), block_squares_task, call);
}

static void run_update(const ls_call *call) {
    const ls_verdict *verdict = call->arguments[LS_VERDICT];
    if (verdict->apply) ls_parallel(block_parts(call), update_task, call);
}

const ls_routine accumulate_routine = {.run = run_accumulate};
const ls_routine block_squares_routine = {.run = run_block_squares};
const ls_routine update_routine = {.run = run_update};
