/* depthwise.c: convolutions with a filter of its own for each channel.
 *
 * Weights are reordered as [tap][channel]. All three passes go along rows in runs of pixels that
 * have the same taps inside the other image, so a vector's weights or sums stay in registers.
 */
#include "kernels/cpu/loops/activation.h"
#include "kernels/cpu/loops/matrix.h"
#include "kernels/cpu/loops/window.h"

enum { MOST_TAPS = 81, USUAL_TAPS = 9, LONGEST_RUN = 16 };

/* A run of pixels. For the first, offsets in the other image and in the reordered weights. */
typedef struct {
    int count;
    int64_t pixel[MOST_TAPS], weight[MOST_TAPS];
    int64_t first, pixels, step, other_step; /* `first` and the steps are in elements */
} tap_list;

INLINE void list_tap(tap_list *taps, int64_t pixel, int64_t tap, int64_t channels) {
    taps->pixel[taps->count] = pixel * channels;
    taps->weight[taps->count++] = tap * channels;
}

INLINE void list_inputs(tap_list *taps, const ls_kernel_desc *desc, int64_t sample,
                        window_reach down, int64_t column) {
    const ls_window *window = &desc->window;
    window_reach across = reach_across(desc, column);
    taps->count = 0;
    for (int64_t h = down.taps.first; h < down.taps.end; h++) {
        int64_t row = sample * desc->x.h + down.origin + h * window->dilation.h;
        for (int64_t w = across.taps.first; w < across.taps.end; w++)
            list_tap(taps, row * desc->x.w + across.origin + w * window->dilation.w,
                     h * window->size.w + w, desc->x.c);
    }
}

/* `rows` has, for each tap down, the row of outputs over this row of inputs, or -1. */
INLINE void list_outputs(tap_list *taps, const ls_kernel_desc *desc, const int64_t *rows,
                         int64_t column) {
    const ls_window *window = &desc->window;
    int64_t stride = window->stride.w;
    taps->count = 0;
    for (int64_t w = 0; w < window->size.w; w++) {
        int64_t left = column + window->padding.w - w * window->dilation.w;
        int64_t over = left / stride;
        if (left < 0 || over * stride != left || over >= desc->y.w) continue;
        for (int64_t h = 0; h < window->size.h; h++)
            if (rows[h] >= 0)
                list_tap(taps, rows[h] * desc->y.w + over, h * window->size.w + w, desc->x.c);
    }
}

typedef struct {
    bool correlates; /* X with DY, for the gradient of the weights */
    const element *other, *dy;
    float *weights; /* or the sums of their gradient */
    element *out;
} depthwise_pass;

INLINE int64_t bytes_in_run(int64_t step) {
    return step * LONGEST_RUN * LS_SIZEOF(element);
}

/* Only the last taps meet pixels that are new to the cache. */
INLINE void fetch_next_run(const tap_list *taps, const element *other, int64_t i, int length) {
    if (length == 0) return;
    const element *pixel = other + i * taps->other_step;
    fetch_ahead(pixel + taps->pixel[length - 1], bytes_in_run(taps->other_step));
}

INLINE void filter_vector(int length, const tap_list *taps, const depthwise_pass *pass, int64_t c,
                          int count) {
    vec weights[MOST_TAPS];
    for (int t = 0; t < length; t++)
        weights[t] = load_floats(pass->weights + taps->weight[t] + c, count);
    const element *other = pass->other + c;
    for (int64_t i = 0; i < taps->pixels; i++) {
        vec sum = {0};
        fetch_next_run(taps, other, i, length);
        for (int t = 0; t < length; t++)
            sum =
                fused(load(other + i * taps->other_step + taps->pixel[t], count), weights[t], sum);
        fetch_ahead(pass->out + taps->first + i * taps->step + c, bytes_in_run(taps->step));
        store(pass->out + taps->first + i * taps->step + c, sum, count);
    }
}

INLINE void correlate_vector(int length, const tap_list *taps, const depthwise_pass *pass,
                             int64_t c, int count) {
    vec sums[MOST_TAPS];
    for (int t = 0; t < length; t++)
        sums[t] = (vec){0};
    const element *x = pass->other + c;
    for (int64_t i = 0; i < taps->pixels; i++) {
        fetch_next_run(taps, x, i, length);
        fetch_ahead(pass->dy + taps->first + i * taps->step + c, bytes_in_run(taps->step));
        vec dy = load(pass->dy + taps->first + i * taps->step + c, count);
        for (int t = 0; t < length; t++)
            sums[t] = fused(load(x + i * taps->other_step + taps->pixel[t], count), dy, sums[t]);
    }
    for (int t = 0; t < length; t++) {
        float *total = pass->weights + taps->weight[t] + c;
        store_floats(total, load_floats(total, count) + sums[t], count);
    }
}

static void take_run(const depthwise_pass *pass, const tap_list *taps, int64_t channels) {
    if (pass->correlates && taps->count == USUAL_TAPS)
        EACH_VECTOR(channels, correlate_vector, USUAL_TAPS, taps, pass);
    else if (pass->correlates)
        EACH_VECTOR(channels, correlate_vector, taps->count, taps, pass);
    else if (taps->count == USUAL_TAPS)
        EACH_VECTOR(channels, filter_vector, USUAL_TAPS, taps, pass);
    else
        EACH_VECTOR(channels, filter_vector, taps->count, taps, pass);
}

/* The pixels of the run that starts at `column`, where every `period`th has the same taps. */
static int64_t run_length(ls_span inner, int64_t column, int64_t period) {
    if (column < inner.first || column >= inner.end) return 1;
    return ls_min(LONGEST_RUN, ls_ceil_div(inner.end - column, period));
}

static void take_output_row(const depthwise_pass *pass, const ls_kernel_desc *desc, int64_t row) {
    ls_span inner = inner_columns(desc);
    window_reach down = reach_down(desc, row % desc->y.h);
    int64_t sample = row / desc->y.h;
    tap_list taps;
    taps.step = desc->x.c;
    taps.other_step = desc->window.stride.w * desc->x.c;
    for (int64_t column = 0; column < desc->y.w; column += taps.pixels) {
        list_inputs(&taps, desc, sample, down, column);
        taps.first = (row * desc->y.w + column) * desc->x.c;
        taps.pixels = run_length(inner, column, 1);
        take_run(pass, &taps, desc->x.c);
    }
}

static void take_input_row(const depthwise_pass *pass, const ls_kernel_desc *desc, int64_t row) {
    const ls_window *window = &desc->window;
    int64_t over[MOST_TAPS] = {0}, stride = window->stride.w;
    for (int64_t h = 0; h < window->size.h; h++) {
        over[h] = row_over(desc, row % desc->x.h, h);
        if (over[h] >= 0) over[h] += row / desc->x.h * desc->y.h;
    }
    ls_span inner = {(window->size.w - 1) * window->dilation.w - window->padding.w,
                     ls_min(desc->x.w, desc->y.w * stride - window->padding.w)};
    tap_list taps;
    taps.step = stride * desc->x.c;
    taps.other_step = desc->x.c;
    for (int64_t phase = 0; phase < stride; phase++)
        for (int64_t column = phase; column < desc->x.w; column += taps.pixels * stride) {
            list_outputs(&taps, desc, over, column);
            taps.first = (row * desc->x.w + column) * desc->x.c;
            taps.pixels = run_length(inner, column, stride);
            take_run(pass, &taps, desc->x.c);
        }
}

static void depthwise_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_kernel_desc *desc = call->desc;
    bool forward = desc->kind == LS_CONV;
    depthwise_pass pass = {.other = call->arguments[forward ? LS_X : LS_DY],
                           .weights = call->arguments[LS_REORDERED],
                           .out = call->arguments[forward ? LS_Y : LS_DX]};
    ls_span rows = ls_share(desc->x.n * (forward ? desc->y.h : desc->x.h), part, parts);
    for (int64_t row = rows.first; row < rows.end; row++) {
        (forward ? take_output_row : take_input_row)(&pass, desc, row);
        if (forward && ls_has_finish(call->desc))
            finish_in_place(call, (ls_span){row * desc->y.w, (row + 1) * desc->y.w});
    }
}

static int depthwise_parts(const ls_call *call) {
    return ls_parts(call->threads, 4 * ls_elements(call->desc->y));
}

static int64_t filter_floats(const ls_kernel_desc *desc) {
    return whole_lines(ls_taps(desc) * desc->x.c);
}

/* They leave half of the workspace to the parts. */
static int depthwise_pieces(const ls_call *call) {
    enum { FEWEST_PIXELS = 192 }; /* for a total to cost little beside them */
    const ls_shape *y = &call->desc->y;
    int64_t worth = ls_min(pixels_of(*y) / FEWEST_PIXELS, 8 * ls_elements(*y) / LS_LEAST_SHARED);
    return ls_pieces(ls_min(worth, call->workspace_limit / 8 / filter_floats(call->desc)));
}

/* The workspace has a total for each piece. Then each part has the sum of its latest rows, which
 * keeps rounding small. */
static float *filter_sums(const ls_call *call, int64_t which) {
    return (float *)call->arguments[LS_WORKSPACE] + filter_floats(call->desc) * which;
}

static void move_sums(float *total, float *sums, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        total[i] += sums[i];
        sums[i] = 0;
    }
}

static void depthwise_grad_weights_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_kernel_desc *desc = call->desc;
    int64_t size = filter_floats(desc), rows_per_sum = ls_ceil_div(4096, desc->y.w);
    int pieces = depthwise_pieces(call);
    depthwise_pass pass = {.correlates = true,
                           .other = call->arguments[LS_X],
                           .dy = call->arguments[LS_DY],
                           .weights = filter_sums(call, pieces + part)};
    memset(pass.weights, 0, (size_t)size * sizeof(float));
    ls_span mine = ls_share(pieces, part, parts);
    for (int64_t piece = mine.first; piece < mine.end; piece++) {
        float *total = filter_sums(call, piece);
        memset(total, 0, (size_t)size * sizeof *total);
        ls_span rows = ls_share(desc->y.n * desc->y.h, piece, pieces);
        for (int64_t row = rows.first; row < rows.end; row++) {
            take_output_row(&pass, desc, row);
            if ((rows.end - 1 - row) % rows_per_sum == 0) move_sums(total, pass.weights, size);
        }
    }
}

static void run_depthwise(const ls_call *call) {
    ls_parallel(depthwise_parts(call), depthwise_task, call);
}

static void run_depthwise_grad_weights(const ls_call *call) {
    const ls_kernel_desc *desc = call->desc;
    int pieces = depthwise_pieces(call);
    float *total = filter_sums(call, 0);
    ls_parallel(parts_for_pieces(call, pieces), depthwise_grad_weights_task, call);
    for (int piece = 1; piece < pieces; piece++)
        EACH_VECTOR(filter_floats(desc), add_vector, total, filter_sums(call, piece));
    transpose(call->arguments[LS_DW], ls_taps(desc), total, desc->x.c, ls_taps(desc), desc->x.c);
    bias_grad_routine.run(call);
}

static int64_t depthwise_workspace(const ls_call *call) {
    int pieces = depthwise_pieces(call);
    return ls_max(filter_floats(call->desc) * 4 * (pieces + parts_for_pieces(call, pieces)),
                  bias_grad_routine.workspace(call));
}

static void reorder_depthwise(const ls_call *call) {
    const ls_kernel_desc *desc = call->desc;
    transpose(call->arguments[LS_REORDERED], desc->x.c, call->arguments[LS_W], ls_taps(desc),
              desc->x.c, ls_taps(desc));
}

static bool suits_depthwise(const ls_kernel_desc *desc) {
    return desc->conv.groups > 1 && desc->conv.groups == desc->x.c &&
           desc->conv.groups == desc->y.c && ls_taps(desc) <= MOST_TAPS;
}

const ls_conv_method depthwise_method = {
    .suits = suits_depthwise,
    .forward = {.run = run_depthwise},
    .grad = {.run = run_depthwise},
    .grad_weights = {run_depthwise_grad_weights, depthwise_workspace},
    .reorder = reorder_depthwise,
    .reorder_for_grad = reorder_depthwise,
};
