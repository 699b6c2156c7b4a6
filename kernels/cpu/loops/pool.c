/* pool.c: max and average pooling. */
#include "kernels/cpu/loops/pool.h"

#include "kernels/cpu/loops/window.h"

typedef struct {
    void *values;
    bool wide;
} index_array;

INLINE index_array index_of(const ls_call *call) {
    return (index_array){call->arguments[LS_INDEX], ls_index_dtype(&call->desc->window) == LS_I32};
}

INLINE ivec load_index(index_array index, int64_t i, int count) {
    if (__builtin_expect(index.wide, 0)) {
        ivec taps = {0};
        copy_lanes(&taps, (const int32_t *)index.values + i, count, 4);
        return taps;
    }
    byte_vec taps = {0};
    copy_lanes(&taps, (const uint8_t *)index.values + i, count, 1);
    return widen_bytes(taps);
}

INLINE void store_index(index_array index, int64_t i, ivec taps, int count) {
    if (__builtin_expect(index.wide, 0)) {
        copy_lanes((int32_t *)index.values + i, &taps, count, 4);
        return;
    }
    byte_vec bytes = narrow_to_bytes(taps);
    copy_lanes((uint8_t *)index.values + i, &bytes, count, 1);
}

/* The part of one output pixel's window that lies inside the image. */
typedef struct {
    const element *first;
    int64_t rows, columns, row_step, column_step;
    int32_t first_tap, taps_across;
    int64_t output; /* the pixel's first element in Y */
} pool_window;

INLINE pool_window window_at(const ls_kernel_desc *desc, const element *sample, window_reach down,
                             int64_t row, int64_t column) {
    const ls_pair *dilation = &desc->window.dilation;
    window_reach across = reach_across(desc, column);
    int64_t top = down.origin + down.taps.first * dilation->h;
    int64_t left = across.origin + across.taps.first * dilation->w;
    return (pool_window){.first = sample + (top * desc->x.w + left) * desc->x.c,
                         .rows = down.taps.end - down.taps.first,
                         .columns = across.taps.end - across.taps.first,
                         .row_step = dilation->h * desc->x.w * desc->x.c,
                         .column_step = dilation->w * desc->x.c,
                         .first_tap =
                             (int32_t)(down.taps.first * desc->window.size.w + across.taps.first),
                         .taps_across = (int32_t)desc->window.size.w,
                         .output = (row * desc->y.w + column) * desc->x.c};
}

INLINE const element *sample_under(const ls_call *call, int64_t row) {
    return elements_from(call->arguments[LS_X],
                         row / call->desc->y.h * ls_sample_elements(call->desc->x));
}

INLINE vec load_tap(const pool_window *window, int64_t h, int64_t w, int64_t c, int count) {
    return load(window->first + h * window->row_step + w * window->column_step + c, count);
}

INLINE ivec tap_number(const pool_window *window, int64_t h, int64_t w) {
    return splat_int(window->first_tap + (int32_t)(h * window->taps_across + w));
}

/* Runs EACH_VECTOR with the window's size as two more arguments, constants for the usual sizes so
 * that the loops over taps unroll. */
#define EACH_POOLED_VECTOR(channels, body, window, ...)                                           \
    do {                                                                                          \
        if ((window).rows == 2 && (window).columns == 2)                                          \
            EACH_VECTOR(channels, body, &(window), 2, 2, __VA_ARGS__);                            \
        else if ((window).rows == 3 && (window).columns == 3)                                     \
            EACH_VECTOR(channels, body, &(window), 3, 3, __VA_ARGS__);                            \
        else                                                                                      \
            EACH_VECTOR(channels, body, &(window), (window).rows, (window).columns, __VA_ARGS__); \
    } while (0)

typedef struct {
    const channel_terms *terms;
    curve shape;
    element *y;
    index_array index;
} maxpool_pass;

INLINE void maxpool_vector(const pool_window *window, int64_t rows, int64_t columns,
                           const maxpool_pass *pass, int64_t c, int count) {
    affine map = pass->terms ? affine_at(pass->terms, c, count) : (affine){.scale = splat(1)};
    vec best = splat(-INFINITY), winner = (vec)tap_number(window, 0, 0);
    for (int64_t h = 0; h < rows; h++)
        for (int64_t w = 0; w < columns; w++) {
            vec value = clamp(&pass->shape, apply_affine(&map, load_tap(window, h, w, c, count)));
            ivec wins = (value > best) | is_nan(value);
            best = choose(wins, value, best);
            winner = choose(wins, (vec)tap_number(window, h, w), winner);
        }
    store(pass->y + window->output + c, best, count);
    if (pass->index.values) store_index(pass->index, window->output + c, (ivec)winner, count);
}

void maxpool_row(const ls_call *call, const channel_terms *terms, int64_t row) {
    const ls_kernel_desc *desc = call->desc;
    maxpool_pass pass = {terms, curve_of(terms ? terms->activation : LS_IDENTITY),
                         call->arguments[LS_Y], index_of(call)};
    const element *sample = sample_under(call, row);
    window_reach down = reach_down(desc, row % desc->y.h);
    for (int64_t column = 0; column < desc->y.w; column++) {
        pool_window window = window_at(desc, sample, down, row, column);
        EACH_POOLED_VECTOR(desc->x.c, maxpool_vector, window, &pass);
    }
}

INLINE void winner_vector(const pool_window *window, int64_t rows, int64_t columns,
                          index_array index, element *winners, int64_t c, int count) {
    ivec taps = load_index(index, window->output + c, count);
    vec winner = {0};
    for (int64_t h = 0; h < rows; h++)
        for (int64_t w = 0; w < columns; w++)
            winner =
                choose(taps == tap_number(window, h, w), load_tap(window, h, w, c, count), winner);
    store(winners + c, winner, count);
}

void gather_winners(element *winners, const ls_call *call, int64_t row) {
    const ls_kernel_desc *desc = call->desc;
    const element *sample = sample_under(call, row);
    index_array index = index_of(call);
    window_reach down = reach_down(desc, row % desc->y.h);
    for (int64_t column = 0; column < desc->y.w; column++) {
        pool_window window = window_at(desc, sample, down, row, column);
        EACH_POOLED_VECTOR(desc->x.c, winner_vector, window, index, winners + column * desc->x.c);
    }
}

INLINE void avgpool_vector(const pool_window *window, element *y, float share, int64_t c,
                           int count) {
    vec sum = {0};
    for (int64_t h = 0; h < window->rows; h++) {
        vec row = {0};
        for (int64_t w = 0; w < window->columns; w++)
            row += load_tap(window, h, w, c, count);
        sum += row;
    }
    store(y + window->output + c, sum * share, count);
}

static void avgpool_row(const ls_call *call, int64_t row) {
    const ls_kernel_desc *desc = call->desc;
    const element *sample = sample_under(call, row);
    window_reach down = reach_down(desc, row % desc->y.h);
    float share = 1 / (float)ls_taps(desc);
    for (int64_t column = 0; column < desc->y.w; column++) {
        pool_window window = window_at(desc, sample, down, row, column);
        EACH_VECTOR(desc->x.c, avgpool_vector, &window, call->arguments[LS_Y], share);
    }
}

typedef struct {
    const element *dy;
    index_array index;
    float share;
    ivec tap;
} unpool_pass;

INLINE void unpool_vector(const unpool_pass *pass, element *to, int64_t from, int64_t c,
                          int count) {
    vec dy = load(pass->dy + from + c, count);
    dy = pass->index.values ? where(load_index(pass->index, from + c, count) == pass->tap, dy)
                            : dy * pass->share;
    store(to + c, load(to + c, count) + dy, count);
}

void unpool_row(element *gradient, const ls_call *call, int64_t row) {
    const ls_kernel_desc *desc = call->desc;
    const ls_window *window = &desc->window;
    int64_t channels = desc->x.c, stride = window->stride.w;
    unpool_pass pass = {call->arguments[LS_DY], index_of(call), 1 / (float)ls_taps(desc), {0}};
    memset(gradient, 0, (size_t)(desc->x.w * channels) * sizeof *gradient);
    for (int64_t h = 0; h < window->size.h; h++) {
        int64_t over = row_over(desc, row % desc->x.h, h);
        int64_t first = (row / desc->x.h * desc->y.h + over) * desc->y.w;
        for (int64_t w = 0; over >= 0 && w < window->size.w; w++) {
            int64_t shift = w * window->dilation.w - window->padding.w;
            ls_span columns = outputs_inside(shift, stride, desc->x.w, desc->y.w);
            pass.tap = splat_int((int32_t)(h * window->size.w + w));
            for (int64_t column = columns.first; column < columns.end; column++)
                EACH_VECTOR(channels, unpool_vector, &pass,
                            gradient + (column * stride + shift) * channels,
                            (first + column) * channels);
        }
    }
}

static void pool_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    ls_span rows = ls_share(call->desc->y.n * call->desc->y.h, part, parts);
    for (int64_t row = rows.first; row < rows.end; row++)
        if (call->desc->kind == LS_MAXPOOL)
            maxpool_row(call, NULL, row);
        else
            avgpool_row(call, row);
}

static void pool_grad_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_shape *x = &call->desc->x;
    ls_span rows = ls_share(x->n * x->h, part, parts);
    for (int64_t row = rows.first; row < rows.end; row++)
        unpool_row(elements_from(call->arguments[LS_DX], row * x->w * x->c), call, row);
}

static void run_pool(const ls_call *call) {
    ls_parallel(ls_parts(call->threads, ls_elements(call->desc->x)), pool_task, call);
}

static void run_pool_grad(const ls_call *call) {
    ls_parallel(ls_parts(call->threads, ls_elements(call->desc->x)), pool_grad_task, call);
}

const ls_routine maxpool_routine = {.run = run_pool};
const ls_routine avgpool_routine = {.run = run_pool};
const ls_routine pool_grad_routine = {.run = run_pool_grad};
