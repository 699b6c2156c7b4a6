/* tiled.c: convolutions in bf16 on AMX, and their gradients for X.
 *
 * The rows of A are the positions of a strip, and B is reordered weights: [16 outputs][row of the
 * window][32 values of its run], each a tile. DX is one such convolution of DY for each phase of
 * the stride, with the taps that reach that phase in reverse.
 */
#include "kernels/backend.h"
#include "kernels/cpu/loops/activation.h"
#include "kernels/cpu/loops/strip.h"
#include "kernels/cpu/loops/window.h"

typedef struct {
    const ls_call *call;
    strip_layout layout;
    int64_t outputs;    /* channels */
    int64_t run_tiles;  /* in depth, for one row of the window */
    int64_t first_word; /* in REORDERED */
    ls_pair last_tap;   /* for DX: that of W which the window starts with */
    bool forward;
    int parts;
} tiled_plan;

/* Pixels `phase`, `phase + stride`, ... of DX, along one axis of the forward convolution. */
static strip_axis reversed_axis(int64_t *last_tap, const strip_axis *forward, int64_t phase) {
    int64_t stride = forward->stride, first_tap = (phase + forward->padding) % stride;
    int64_t taps = ls_ceil_div(ls_max(0, forward->taps - first_tap), stride);
    *last_tap = first_tap + (taps - 1) * stride;
    return (strip_axis){.inputs = forward->outputs,
                        .outputs = ls_ceil_div(ls_max(0, forward->inputs - phase), stride),
                        .taps = taps,
                        .stride = 1,
                        .padding = taps - 1 - (phase + forward->padding) / stride,
                        .first = phase,
                        .spacing = stride,
                        .size = forward->inputs};
}

static int64_t panel_words(const tiled_plan *plan) {
    return plan->layout.down.taps * plan->run_tiles * TILE_WORDS;
}

static int64_t plan_words(const tiled_plan *plan) {
    return ls_ceil_div(plan->outputs, SIDE) * panel_words(plan);
}

/* Calls `visit`, if given, on each convolution that the pass is made of, and returns their needs.
 */
static ls_kernel_needs each_plan(const ls_call *call, bool forward, ls_task *visit) {
    const ls_kernel_desc *desc = call->desc;
    const strip_layout whole = forward_layout(desc);
    ls_kernel_needs needs = {0};
    for (int64_t phase = 0; phase < (forward ? 1 : whole.down.stride * whole.across.stride);
         phase++) {
        tiled_plan plan = {call, whole, desc->y.c, .first_word = needs.reordered / LS_SIZEOF(word),
                           .forward = forward};
        strip_layout *layout = &plan.layout;
        if (!forward) {
            plan.outputs = desc->x.c;
            layout->channels = desc->y.c;
            layout->down =
                reversed_axis(&plan.last_tap.h, &whole.down, phase / whole.across.stride);
            layout->across =
                reversed_axis(&plan.last_tap.w, &whole.across, phase % whole.across.stride);
        }
        if (!layout->down.taps || !layout->across.taps || !layout->down.outputs ||
            !layout->across.outputs)
            continue;
        plan.run_tiles = ls_ceil_div(layout->across.taps * layout->channels, SQUARE);
        plan.parts = ls_parts(call->threads, ls_times(pixels_of(desc->y), plan_words(&plan)) / 64);
        cut_strips(layout, call->workspace_limit / plan.parts, 0, plan.parts);
        needs.workspace = ls_max(needs.workspace, plan.parts * strip_bytes(layout, 0));
        needs.reordered += plan_words(&plan) * LS_SIZEOF(word);
        if (visit) ls_parallel(plan.parts, visit, &plan);
    }
    return needs;
}

static word *reordered_tile(const tiled_plan *plan, int64_t output, int64_t tap, int64_t depth) {
    return (word *)plan->call->arguments[LS_REORDERED] + plan->first_word +
           output / SIDE * panel_words(plan) + (tap * plan->run_tiles + depth) * TILE_WORDS;
}

static void reorder_forward_task(const void *context, int part, int parts) {
    const tiled_plan *plan = context;
    const float *weights = plan->call->arguments[LS_W];
    int64_t taps = plan->layout.down.taps, run = plan->layout.run;
    ls_span panels = ls_share(ls_ceil_div(plan->outputs, SIDE), part, parts);
    for (int64_t output = panels.first * SIDE; output < panels.end * SIDE; output += SIDE)
        for (int64_t tap = 0; tap < taps; tap++)
            for (int64_t depth = 0; depth < plan->run_tiles; depth++) {
                uvec rows[SIDE] = {0};
                for (int i = 0; i < lanes_below(plan->outputs, output); i++) {
                    const float *from = weights + ((output + i) * taps + tap) * run;
                    rows[i] = narrow_floats(floats_or_zeros(from, run, depth * SQUARE),
                                            floats_or_zeros(from, run, depth * SQUARE + SIDE));
                }
                store_transposed(reordered_tile(plan, output, tap, depth), rows);
            }
}

/* The weights of every channel of X for value `i` of a run of DY, or NULL past the run's end. */
static const float *reversed_weights(const tiled_plan *plan, int64_t tap, int64_t i) {
    const ls_kernel_desc *desc = plan->call->desc;
    const ls_window *window = &desc->window;
    if (i >= plan->layout.run) return NULL;
    int64_t h = plan->last_tap.h - tap * window->stride.h;
    int64_t w = plan->last_tap.w - i / desc->y.c * window->stride.w;
    return (const float *)plan->call->arguments[LS_W] +
           ((i % desc->y.c * window->size.h + h) * window->size.w + w) * desc->x.c;
}

static void reorder_grad_task(const void *context, int part, int parts) {
    const tiled_plan *plan = context;
    int64_t outputs = plan->outputs;
    ls_span pairs = ls_share(plan->run_tiles * SIDE, part, parts);
    for (int64_t pair = pairs.first; pair < pairs.end; pair++)
        for (int64_t tap = 0; tap < plan->layout.down.taps; tap++) {
            const float *even = reversed_weights(plan, tap, 2 * pair),
                        *odd = reversed_weights(plan, tap, 2 * pair + 1);
            for (int64_t output = 0; output < outputs; output += SIDE) {
                uvec halves = narrow_floats(floats_or_zeros(even, even ? outputs : 0, output),
                                            floats_or_zeros(odd, odd ? outputs : 0, output));
                uvec words = pair_up((element *)&halves, (element *)&halves + SIDE, SIDE);
                memcpy(reordered_tile(plan, output, tap, pair / SIDE) + pair % SIDE * SIDE, &words,
                       sizeof words);
            }
        }
}

INLINE void finish_square(const finish *end, square sums, const int64_t *pixels, int64_t channels,
                          int64_t first, int count) {
    for (int i = 0; i < SQUARE; i++) {
        if (pixels[i] < 0) continue;
        int64_t at = pixels[i] * channels + first;
        for (int c = 0; c < count; c += LANES)
            if (end->bias || end->residual || end->shape.kind != LS_IDENTITY)
                finish_vector(end, load_floats(&sums[i][c], LANES), at + c, first + c,
                              lanes_below(count, c));
            else
                store(end->y + at + c, load_floats(&sums[i][c], LANES), lanes_below(count, c));
    }
}

static void convolve_strip(const tiled_plan *plan, const strip *part, int64_t positions,
                           finish end) {
    const strip_layout *layout = &plan->layout;
    int64_t step = layout->step * LS_SIZEOF(element);
    tile_factor a = {.row = step, .other = SIDE * step, .step = SIDE * sizeof(word), .two = true};
    tile_factor b = {.row = SIDE * sizeof(word),
                     .other = panel_words(plan) * LS_SIZEOF(word),
                     .step = TILE_WORDS * sizeof(word)};
    _Alignas(64) square sums;
    for (int64_t output = 0; output < plan->outputs; output += SQUARE) {
        int count = (int)ls_min(SQUARE, plan->outputs - output);
        b.two = count > SIDE;
        for (int64_t position = 0; position < positions; position += SQUARE) {
            begin_square();
            for (int64_t tap = 0; tap < layout->down.taps; tap++) {
                a.first = window_row(part, layout, tap) + position * step;
                b.first = reordered_tile(plan, output, tap, 0);
                add_to_square(&a, &b, plan->run_tiles);
            }
            end_square(sums, &a, &b);
            if (count == SQUARE)
                finish_square(&end, sums, part->pixels + position, plan->outputs, output, SQUARE);
            else
                finish_square(&end, sums, part->pixels + position, plan->outputs, output, count);
        }
    }
}

static void convolve_task(const void *context, int part, int parts) {
    const tiled_plan *plan = context;
    const strip_layout *layout = &plan->layout;
    void *const *arguments = plan->call->arguments;
    finish end = plan->forward ? finish_of(plan->call)
                               : (finish){curve_of(LS_IDENTITY), .y = arguments[LS_DX]};
    char *space = (char *)arguments[LS_WORKSPACE] + part * strip_bytes(layout, 0);
    ls_span mine = ls_share(layout->all_rows, part, parts);
    open_tiles();
    for (int64_t first = mine.first; first < mine.end; first += layout->rows) {
        ls_span rows = {first, ls_min(first + layout->rows, mine.end)};
        strip filled = fill_strip(space, layout, arguments[plan->forward ? LS_X : LS_DY], rows);
        convolve_strip(plan, &filled, positions_in(layout, rows.end - first), end);
    }
    close_tiles();
}

static void reorder_tiled(const ls_call *call) {
    bool forward = call->desc->kind == LS_REORDER_FOR_CONV;
    each_plan(call, forward, forward ? reorder_forward_task : reorder_grad_task);
}

static void run_tiled(const ls_call *call) {
    each_plan(call, true, convolve_task);
}

static void run_tiled_grad(const ls_call *call) {
    const ls_window *window = &call->desc->window;
    if (window->size.h < window->stride.h ||
        window->size.w < window->stride.w) /* no tap reaches some phases */
        memset(call->arguments[LS_DX], 0, (size_t)ls_argument_bytes(call->desc, LS_DX));
    each_plan(call, false, convolve_task);
}

static int64_t tiled_workspace(const ls_call *call, ls_kernel_kind pass) {
    if (pass == LS_CONV_GRAD_WEIGHTS) return tiled_grad_weights_workspace(call);
    return each_plan(call, pass == LS_CONV, NULL).workspace;
}

static int64_t tiled_reordered_bytes(const ls_call *call) {
    return each_plan(call, call->desc->kind == LS_REORDER_FOR_CONV, NULL).reordered;
}

double multiply_tiles_at_peak(int64_t rounds) {
    static const word factors[TILE_WORDS];
    _Alignas(64) square sums;
    tile_factor both = {factors, SIDE * sizeof(word), .two = true};
    int64_t steps = rounds / 8; /* to take about as long as vectors do */
    open_tiles();
    begin_square();
    add_to_square(&both, &both, steps);
    end_square(sums, &both, &both);
    close_tiles();
    return 2.0 * (double)steps * SQUARE * SQUARE * SQUARE;
}

static bool suits_tiled(const ls_kernel_desc *desc) {
    const ls_pair *dilation = &desc->window.dilation;
    return desc->conv.groups == 1 && desc->conv.channels == desc->x.c &&
           dilation->h * dilation->w == 1;
}

const ls_conv_method tiled_method = {
    .suits = suits_tiled,
    .workspace = tiled_workspace,
    .forward = run_tiled,
    .grad = run_tiled_grad,
    .grad_weights = run_tiled_grad_weights,
    .reorder = reorder_tiled,
    .reordered_bytes = tiled_reordered_bytes,
};
