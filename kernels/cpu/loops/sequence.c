/* sequence.c: embeddings, and pooling over time. */
#include "kernels/sequence.h"

#include "kernels/cpu/loops/variant.h"

static int64_t real_steps_of(const ls_call *call, int64_t n) {
    return ls_real_steps(call->desc, ((const int32_t *)call->arguments[LS_LENGTHS])[n]);
}

static int64_t sequence_work(const ls_call *call) {
    return call->desc->x.n * call->desc->x.w * call->desc->y.c;
}

static void clear_padding(element *sample, const ls_call *call, int64_t steps) {
    int64_t channels = call->desc->y.c;
    memset(sample + steps * channels, 0,
           (size_t)((call->desc->x.w - steps) * channels) * sizeof *sample);
}

INLINE void look_up_vector(element *to, const float *row, int64_t c, int count) {
    store(to + c, load_floats(row + c, count), count);
}

static void embedding_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_kernel_desc *desc = call->desc;
    const float *weights = call->arguments[LS_W];
    ls_span samples = ls_share(desc->x.n, part, parts);
    for (int64_t n = samples.first; n < samples.end; n++) {
        element *y = elements_from(call->arguments[LS_Y], n * desc->x.w * desc->y.c);
        int64_t steps = real_steps_of(call, n);
        for (int64_t t = 0; t < steps; t++) {
            int64_t row = ls_row_at(desc, call->arguments[LS_X], n, t);
            if (row >= 0)
                EACH_VECTOR(desc->y.c, look_up_vector, y + t * desc->y.c,
                            weights + row * desc->y.c);
            else if (!desc->sequence.adds)
                memset(y + t * desc->y.c, 0, (size_t)desc->y.c * sizeof *y);
        }
        if (!desc->sequence.adds) clear_padding(y, call, steps);
    }
}

INLINE void scatter_vector(float *row, const element *dy, int64_t c, int count) {
    store_floats(row + c, load_floats(row + c, count) + load(dy + c, count), count);
}

/* Each thread has some words to itself, and meets them in the same order as any other would. */
static void embedding_grad_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_kernel_desc *desc = call->desc;
    float *gradient = call->arguments[LS_DW];
    ls_span words = ls_share(desc->count, part, parts);
    if (!desc->sequence.adds)
        memset(gradient + words.first * desc->y.c, 0,
               (size_t)((words.end - words.first) * desc->y.c) * sizeof *gradient);
    for (int64_t n = 0; n < desc->x.n; n++)
        for (int64_t t = 0, steps = real_steps_of(call, n); t < steps; t++) {
            int64_t row = ls_row_at(desc, call->arguments[LS_X], n, t);
            if (ls_row_learns(desc, row) && row >= words.first && row < words.end)
                EACH_VECTOR(desc->y.c, scatter_vector, gradient + row * desc->y.c,
                            elements_from(call->arguments[LS_DY], (n * desc->x.w + t) * desc->y.c));
        }
}

static float pool_share_of(const ls_call *call, int64_t n) {
    return ls_pool_share(call->desc->sequence.pooling,
                         ((const int32_t *)call->arguments[LS_LENGTHS])[n]);
}

INLINE void pool_over_time(const ls_call *call, int64_t n, int64_t c, int count) {
    const ls_kernel_desc *desc = call->desc;
    int64_t channels = desc->x.c, at = 2 * n * channels + c;
    const element *x = elements_from(call->arguments[LS_X], n * desc->x.w * channels + c);
    const float *state = call->arguments[LS_STATE];
    vec value = state ? load_floats(state + at, count) : splat(0);
    vec winner = state ? load_floats(state + at + channels, count) : splat(0);
    ls_pooling pooling = desc->sequence.pooling;
    for (int64_t t = 0, steps = real_steps_of(call, n); t < steps; t++) {
        vec next = load(x + t * channels, count);
        int64_t step = desc->sequence.first + t;
        ivec wins = pooling == LS_POOL_MAX && step ? (next > value) | is_nan(next) : splat_int(-1);
        value = pooling == LS_POOL_MEAN ? value + next : choose(wins, next, value);
        winner = pooling == LS_POOL_MEAN ? splat(0) : choose(wins, splat((float)step), winner);
    }
    store_floats((float *)call->arguments[LS_NEXT_STATE] + at, value, count);
    store_floats((float *)call->arguments[LS_NEXT_STATE] + at + channels, winner, count);
    if (call->arguments[LS_Y])
        store(elements_from(call->arguments[LS_Y], n * channels + c),
              value * pool_share_of(call, n), count);
}

INLINE void spread_over_time(const ls_call *call, int64_t n, int64_t c, int count) {
    const ls_kernel_desc *desc = call->desc;
    int64_t channels = desc->x.c;
    element *dx = elements_from(call->arguments[LS_DX], n * desc->x.w * channels + c);
    vec dy = load(elements_from(call->arguments[LS_DY], n * channels + c), count) *
             pool_share_of(call, n);
    vec winner =
        load_floats((float *)call->arguments[LS_NEXT_STATE] + (2 * n + 1) * channels + c, count);
    ivec all = splat_int(desc->sequence.pooling == LS_POOL_MEAN ? -1 : 0);
    for (int64_t t = 0, steps = real_steps_of(call, n); t < steps; t++)
        store(dx + t * channels, where(all | (winner == (float)(desc->sequence.first + t)), dy),
              count);
}

static void sequence_pool_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_kernel_desc *desc = call->desc;
    ls_span samples = ls_share(desc->x.n, part, parts);
    for (int64_t n = samples.first; n < samples.end; n++) {
        if (desc->kind == LS_SEQUENCE_POOL) {
            EACH_VECTOR(desc->x.c, pool_over_time, call, n);
            continue;
        }
        EACH_VECTOR(desc->x.c, spread_over_time, call, n);
        clear_padding(elements_from(call->arguments[LS_DX], n * desc->x.w * desc->x.c), call,
                      real_steps_of(call, n));
    }
}

static void run_along_time(const ls_call *call) {
    ls_kernel_kind kind = call->desc->kind;
    ls_parallel(ls_parts(call->threads, sequence_work(call)),
                kind == LS_EMBEDDING        ? embedding_task
                : kind == LS_EMBEDDING_GRAD ? embedding_grad_task
                                            : sequence_pool_task,
                call);
}

const ls_routine embedding_routine = {.run = run_along_time};
const ls_routine embedding_grad_routine = {.run = run_along_time};
const ls_routine sequence_pool_routine = {.run = run_along_time};
const ls_routine sequence_pool_grad_routine = {.run = run_along_time};
