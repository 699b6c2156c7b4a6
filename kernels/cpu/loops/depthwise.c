/* depthwise.c: convolutions with a filter of its own for each channel.
 *
 * Weights are packed as [tap][channel]. All three passes go over pixels, and for each first list
 * the taps that meet the other image; the channels then share that list.
 */
#include "kernels/cpu/loops/activation.h"
#include "kernels/cpu/loops/matrix.h"
#include "kernels/cpu/loops/window.h"

enum { MOST_TAPS = 81 };

/* Offsets of a pixel in the other image and of its tap in the packed weights. */
typedef struct {
    int count;
    int64_t pixel[MOST_TAPS], weight[MOST_TAPS];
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
        int64_t over = stride == 1 ? left : stride == 2 ? left / 2 : left / stride;
        if (left < 0 || over * stride != left || over >= desc->y.w) continue;
        for (int64_t h = 0; h < window->size.h; h++)
            if (rows[h] >= 0)
                list_tap(taps, rows[h] * desc->y.w + over, h * window->size.w + w, desc->x.c);
    }
}

/* Runs EACH_VECTOR with the number of taps first, as a constant for a whole 3x3 window. */
#define EACH_FILTERED_VECTOR(channels, body, taps, ...)                      \
    do {                                                                     \
        if ((taps).count == 9)                                               \
            EACH_VECTOR(channels, body, 9, &(taps), __VA_ARGS__);            \
        else                                                                 \
            EACH_VECTOR(channels, body, (taps).count, &(taps), __VA_ARGS__); \
    } while (0)

INLINE void filter_vector(int length, const tap_list *taps, const element *source,
                          const float *weights, const finish *end, int64_t to, int64_t c,
                          int count) {
    vec sum = {0};
    for (int t = 0; t < length; t++)
        sum = fused(load(source + c + taps->pixel[t], count),
                    load_floats(weights + c + taps->weight[t], count), sum);
    finish_vector(end, sum, to + c, c, count);
}

static void depthwise_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_kernel_desc desc = *call->desc;
    bool forward = desc.kind == LS_CONV;
    const ls_shape *made = forward ? &desc.y : &desc.x;
    const element *source = call->arguments[forward ? LS_X : LS_DY];
    const float *weights = call->arguments[LS_PACKED];
    finish end = forward ? finish_of(call)
                         : (finish){.shape = curve_of(LS_IDENTITY), .y = call->arguments[LS_DX]};
    tap_list taps;
    int64_t over[MOST_TAPS] = {0};
    ls_span rows = ls_share(made->n * made->h, part, parts);
    for (int64_t row = rows.first; row < rows.end; row++) {
        int64_t sample = row / made->h;
        window_reach down = reach_down(&desc, row % made->h);
        for (int64_t h = 0; !forward && h < desc.window.size.h; h++) {
            over[h] = row_over(&desc, row % made->h, h);
            if (over[h] >= 0) over[h] += sample * desc.y.h;
        }
        for (int64_t column = 0; column < made->w; column++) {
            if (forward)
                list_inputs(&taps, &desc, sample, down, column);
            else
                list_outputs(&taps, &desc, over, column);
            EACH_FILTERED_VECTOR(made->c, filter_vector, taps, source, weights, &end,
                                 (row * made->w + column) * made->c);
        }
    }
}

INLINE void correlate_vector(int length, const tap_list *taps, const element *x, const element *dy,
                             float *sums, int64_t c, int count) {
    vec gradient = load(dy + c, count);
    for (int t = 0; t < length; t++) {
        float *sum = sums + c + taps->weight[t];
        store_floats(sum,
                     fused(load(x + c + taps->pixel[t], count), gradient, load_floats(sum, count)),
                     count);
    }
}

static int depthwise_parts(const ls_call *call) {
    return ls_parts(call->threads, 4 * ls_elements(call->desc->y));
}

static int64_t filter_floats(const ls_kernel_desc *desc) {
    return whole_lines(taps_of(desc) * desc->x.c);
}

/* Each part has a total, and then the sum of its latest rows, which keeps rounding small. */
static float *part_total(const ls_call *call, int part) {
    return (float *)call->arguments[LS_WORKSPACE] + filter_floats(call->desc) * 2 * part;
}

static void move_sums(float *total, float *sums, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        total[i] += sums[i];
        sums[i] = 0;
    }
}

static void depthwise_grad_weights_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_kernel_desc desc = *call->desc;
    const element *x = call->arguments[LS_X], *dy = call->arguments[LS_DY];
    int64_t size = filter_floats(&desc), rows_per_sum = ls_ceil_div(512, desc.y.w);
    float *total = part_total(call, part), *sums = total + size;
    memset(total, 0, 2 * (size_t)size * sizeof *total);
    tap_list taps;
    ls_span rows = ls_share(desc.y.n * desc.y.h, part, parts);
    for (int64_t row = rows.first; row < rows.end; row++) {
        int64_t sample = row / desc.y.h;
        window_reach down = reach_down(&desc, row % desc.y.h);
        for (int64_t column = 0; column < desc.y.w; column++) {
            list_inputs(&taps, &desc, sample, down, column);
            EACH_FILTERED_VECTOR(desc.x.c, correlate_vector, taps, x,
                                 dy + (row * desc.y.w + column) * desc.x.c, sums);
        }
        if ((rows.end - 1 - row) % rows_per_sum == 0) move_sums(total, sums, size);
    }
}

static void run_depthwise(const ls_call *call) {
    ls_parallel(depthwise_parts(call), depthwise_task, call);
}

static void run_depthwise_grad_weights(const ls_call *call) {
    const ls_kernel_desc *desc = call->desc;
    ls_parallel(depthwise_parts(call), depthwise_grad_weights_task, call);
    for (int part = 1; part < depthwise_parts(call); part++)
        move_sums(part_total(call, 0), part_total(call, part), filter_floats(desc));
    transpose(call->arguments[LS_DW], taps_of(desc), part_total(call, 0), desc->x.c, taps_of(desc),
              desc->x.c);
    bias_grad_routine.run(call);
}

static int64_t depthwise_workspace(const ls_call *call) {
    return ls_max(filter_floats(call->desc) * 8 * depthwise_parts(call),
                  bias_grad_routine.workspace(call));
}

static void pack_depthwise(const ls_call *call) {
    const ls_kernel_desc *desc = call->desc;
    transpose(call->arguments[LS_PACKED], desc->x.c, call->arguments[LS_W], taps_of(desc),
              desc->x.c, taps_of(desc));
}

static bool suits_depthwise(const ls_kernel_desc *desc) {
    return desc->conv.groups > 1 && desc->conv.groups == desc->x.c &&
           desc->conv.groups == desc->y.c && taps_of(desc) <= MOST_TAPS;
}

const ls_conv_method depthwise_method = {
    .suits = suits_depthwise,
    .forward = {.run = run_depthwise},
    .grad = {.run = run_depthwise},
    .grad_weights = {run_depthwise_grad_weights, depthwise_workspace},
    .pack = pack_depthwise,
    .pack_for_grad = pack_depthwise,
};
