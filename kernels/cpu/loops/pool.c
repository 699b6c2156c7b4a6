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

/* Runs `body(window, rows, columns, ..., first, count)` on each vector of `pixels` neighbours whose
 * windows have the same taps inside. */
#define EACH_OF_NEIGHBOURS(desc, window, pixels, rows, columns, body, ...)    \
    for (int64_t left = (pixels); left > 0; left--) {                         \
        EACH_VECTOR((desc).x.c, body, &(window), rows, columns, __VA_ARGS__); \
        (window).first += (desc).window.stride.w * (desc).x.c;                \
        (window).output += (desc).x.c;                                        \
    }

/* The same for a row of Y. The usual sizes are constants, so that the loops over taps unroll. */
#define EACH_POOLED_VECTOR(call, row, body, ...)                                           \
    do {                                                                                   \
        const struct {                                                                     \
            ls_shape x;                                                                    \
            ls_window window;                                                              \
        } own = {(call)->desc->x, (call)->desc->window};                                   \
        const element *sample = sample_under(call, row);                                   \
        window_reach down = reach_down((call)->desc, (row) % (call)->desc->y.h);           \
        ls_span inner = inner_columns((call)->desc);                                       \
        for (int64_t column = 0, pixels; column < (call)->desc->y.w; column += pixels) {   \
            pool_window window = window_at((call)->desc, sample, down, row, column);       \
            pixels = column >= inner.first && column < inner.end ? inner.end - column : 1; \
            if (window.rows == 2 && window.columns == 2)                                   \
                EACH_OF_NEIGHBOURS(own, window, pixels, 2, 2, body, __VA_ARGS__)           \
            else if (window.rows == 3 && window.columns == 3)                              \
                EACH_OF_NEIGHBOURS(own, window, pixels, 3, 3, body, __VA_ARGS__)           \
            else                                                                           \
                EACH_OF_NEIGHBOURS(own, window, pixels, window.rows, window.columns, body, \
                                   __VA_ARGS__)                                            \
        }                                                                                  \
    } while (0)

/* The last two rows and columns of taps are all that is new, with the usual strides. */
INLINE vec stream_tap(const pool_window *window, int64_t rows, int64_t columns, int64_t h,
                      int64_t w, int64_t c, int count) {
    const element *tap = window->first + h * window->row_step + w * window->column_step + c;
    if (h + 2 >= rows && w + 2 >= columns)
        fetch_ahead(tap, 2 * window->row_step * LS_SIZEOF(element));
    return load(tap, count);
}

typedef struct {
    channel_terms terms; /* without a mean if there is no norm */
    curve shape;
    element *y;
    index_array index;
} maxpool_pass;

INLINE void maxpool_vector(const pool_window *window, int64_t rows, int64_t columns,
                           const maxpool_pass *pass, int64_t c, int count) {
    affine map = pass->terms.mean ? affine_at(&pass->terms, c, count) : (affine){.scale = splat(1)};
    vec best = splat(-INFINITY);
    vec winner = (vec)tap_number(window, 0, 0);
    for (int64_t h = 0; h < rows; h++)
        for (int64_t w = 0; w < columns; w++) {
            vec x = stream_tap(window, rows, columns, h, w, c, count);
            vec value = clamp(&pass->shape, apply_affine(&map, x));
            ivec wins = (value > best) | is_nan(value);
            best = choose(wins, value, best);
            winner = choose(wins, (vec)tap_number(window, h, w), winner);
        }
    store(pass->y + window->output + c, best, count);
    if (pass->index.values) store_index(pass->index, window->output + c, (ivec)winner, count);
}

void maxpool_row(const ls_call *call, const channel_terms *terms, int64_t row) {
    maxpool_pass pass = {terms ? *terms : (channel_terms){0},
                         curve_of(terms ? terms->activation : LS_IDENTITY), call->arguments[LS_Y],
                         index_of(call)};
    EACH_POOLED_VECTOR(call, row, maxpool_vector, &pass);
}

INLINE void winner_vector(const pool_window *window, int64_t rows, int64_t columns,
                          index_array index, element *winners, int64_t first, int64_t c,
                          int count) {
    ivec taps = load_index(index, window->output + c, count);
    vec winner = {0};
    for (int64_t h = 0; h < rows; h++)
        for (int64_t w = 0; w < columns; w++)
            winner = choose(taps == tap_number(window, h, w),
                            stream_tap(window, rows, columns, h, w, c, count), winner);
    store(winners + (window->output - first) + c, winner, count);
}

void gather_winners(element *winners, const ls_call *call, int64_t row) {
    index_array index = index_of(call);
    int64_t first = row * call->desc->y.w * call->desc->y.c;
    EACH_POOLED_VECTOR(call, row, winner_vector, index, winners, first);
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

enum { MOST_WINDOWS = 4 }; /* over a pixel, whose gradients are added in registers */

/* Some pixels of a row of X, a stride apart, and the windows over each. */
typedef struct {
    const element *dy;
    index_array index;
    float share;
    int64_t channels, step;
    element *to;
    int64_t pixels, count;
    int64_t from[MOST_WINDOWS]; /* in DY, for the first pixel */
    int32_t taps[MOST_WINDOWS];
} unpool_run;

INLINE void unpool_vector(const unpool_run *run, int windows, bool adds, int64_t pixel, int64_t c,
                          int count) {
    element *to = run->to + pixel * run->step + c;
    vec sum = adds ? load(to, count) : (vec){0};
    UNROLL for (int k = 0; k < windows; k++) {
        int64_t i = run->from[k] + pixel * run->channels + c;
        vec dy = load(run->dy + i, count);
        sum += run->index.values ? where(load_index(run->index, i, count) == run->taps[k], dy)
                                 : dy * run->share;
    }
    store(to, sum, count);
}

INLINE void unpool_pixels(unpool_run run, int windows, bool adds) {
    for (int64_t pixel = 0; pixel < run.pixels; pixel++)
        EACH_VECTOR(run.channels, unpool_vector, &run, windows, adds, pixel);
}

static void unpool(unpool_run *run, bool adds) {
    if (run->count == 1 && !adds)
        unpool_pixels(*run, 1, false);
    else if (run->count == 2 && !adds)
        unpool_pixels(*run, 2, false);
    else if (run->count == MOST_WINDOWS && !adds)
        unpool_pixels(*run, MOST_WINDOWS, false);
    else
        unpool_pixels(*run, (int)run->count, adds);
    run->count = 0;
}

/* Takes the pixels from `column` on that have the same taps over them. */
static void unpool_from(unpool_run *run, const ls_kernel_desc *desc, int64_t row, int64_t column) {
    const ls_window *window = &desc->window;
    int64_t stride = window->stride.w, right = column + window->padding.w;
    int64_t below = row % desc->x.h + window->padding.h, top = row / desc->x.h * desc->y.h;
    int64_t last = right / stride, first_tap = right % stride; /* of the last window over it */
    int64_t windows =
        first_tap < window->size.w ? (window->size.w - 1 - first_tap) / stride + 1 : 0;
    run->pixels = ls_ceil_div(desc->x.w - column, stride);
    run->pixels =
        last + 1 < windows || last >= desc->y.w ? 1 : ls_min(run->pixels, desc->y.w - last);
    bool adds = false;
    for (int64_t over = below / window->stride.h, h = below % window->stride.h;
         over >= 0 && h < window->size.h; over--, h += window->stride.h)
        for (int64_t k = ls_max(last - desc->y.w + 1, 0);
             over < desc->y.h && k < ls_min(windows, last + 1); k++) {
            if (run->count == MOST_WINDOWS) {
                unpool(run, adds);
                adds = true;
            }
            run->from[run->count] = ((top + over) * desc->y.w + last - k) * desc->x.c;
            run->taps[run->count++] = (int32_t)(h * window->size.w + first_tap + k * stride);
        }
    unpool(run, adds);
}

void unpool_row(element *gradient, const ls_call *call, int64_t row) {
    const ls_kernel_desc *desc = call->desc;
    int64_t stride = desc->window.stride.w;
    unpool_run run = {call->arguments[LS_DY], index_of(call), 1 / (float)ls_taps(desc), desc->x.c,
                      .step = stride * desc->x.c};
    for (int64_t phase = 0; phase < ls_min(stride, desc->x.w); phase++)
        for (int64_t column = phase; column < desc->x.w; column += run.pixels * stride) {
            run.to = gradient + column * desc->x.c;
            unpool_from(&run, desc, row, column);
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
