/* direct.c: any convolution, and its gradient for X, as a product of patches with weights.
 *
 * Each call packs a slab of the weights at a time, which stays in the second cache while the pixels
 * go by. So it keeps no copy of them. DX is one such convolution of DY for each phase of the
 * stride, with the taps that reach that phase in reverse.
 */
#include "kernels/cpu/loops/direct.h"

#include "kernels/cpu/loops/activation.h"

#define PACKED_BYTES ((LANES == 16 ? 512 : 192) * LS_KIB)

enum { DEEPEST_SLAB = 2048 };     /* words */
enum { SUMMED_PIXELS = 480 };     /* at most, whose sums wait for another part of their patches */
enum { FEWEST_OWN_PIXELS = 256 }; /* for a thread to pack all the weights for itself */

typedef struct {
    const ls_call *call;
    bool forward;
    patch_layout layout;
    int64_t outputs;                        /* channels of one group */
    int64_t last_tap[AXES], tap_step[AXES]; /* for DX: the tap of W that a patch starts with */
    patch_part first;
    bool sums_apart;     /* in floats, before they become the output */
    int64_t slab, block; /* channels and pixels */
    int64_t slab_floats, sum_floats, part_floats;
    int parts;
} direct_plan;

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

/* For pixels `phase`, `phase + stride`, ... of DX. */
static void reverse_axis(direct_plan *plan, int which, int64_t phase) {
    patch_axis *axis = &plan->layout.axes[which];
    int64_t stride = axis->stride, shared = common_divisor(stride, axis->dilation);
    int64_t step = plan->tap_step[which] = stride / shared, tap = 0;
    while (tap < axis->taps && (phase + axis->padding - tap * axis->dilation) % stride)
        tap++;
    int64_t taps = ls_ceil_div(axis->taps - tap, step);
    int64_t last = plan->last_tap[which] = tap + (taps - 1) * step;
    *axis = (patch_axis){.inputs = axis->outputs,
                         .outputs = ls_ceil_div(axis->inputs - phase, stride),
                         .taps = taps,
                         .stride = 1,
                         .dilation = axis->dilation / shared,
                         .padding = (last * axis->dilation - phase - axis->padding) / stride,
                         .first = phase,
                         .spacing = stride,
                         .size = axis->inputs};
}

static int64_t part_words(patch_part part) {
    return ls_length(part.runs) * words_for(ls_length(part.values));
}

static bool has_one_part(const direct_plan *plan) {
    return part_values(plan->first) >= plan->layout.runs * plan->layout.run;
}

/* Parts of the patches cut its sums, so they follow the limit and not the threads. */
static void size_space(direct_plan *plan) {
    const ls_call *call = plan->call;
    int64_t columns = ls_round_up(plan->outputs, LANES), room = call->workspace_limit / 4;
    int64_t panel = ls_min(columns, PANEL);
    for (int64_t depth = DEEPEST_SLAB;; depth /= 2) {
        plan->first = first_part(&plan->layout, depth * WORD_VALUES);
        int64_t words = ls_max(part_words(plan->first), 1);
        int64_t widest = ls_max(ls_min(PACKED_BYTES / 4, room / 4) / words / PANEL * PANEL, panel);
        plan->slab = ls_round_up(ls_ceil_div(columns, ls_ceil_div(columns, widest)), PANEL);
        plan->slab = ls_min(plan->slab, columns);
        plan->slab_floats = words * plan->slab;
        plan->block = has_one_part(plan) ? 1 : room / 4 / plan->slab / MOST_TILE_ROWS;
        plan->block = ls_min(ls_max(plan->block, 1) * MOST_TILE_ROWS, SUMMED_PIXELS);
        plan->sum_floats = ls_min(plan->block, plan->layout.pixels) * plan->slab;
        plan->part_floats = whole_lines(plan->slab_floats + plan->sum_floats) +
                            reader_floats(&plan->layout, plan->first);
        if (plan->part_floats <= room || depth == LINE_FLOATS) return;
    }
}

static int64_t count_phases(const patch_axis *axis) {
    return ls_min(axis->stride, axis->inputs);
}

/* Returns false past the last phase. */
static bool plan_phase(direct_plan *plan, const ls_call *call, bool forward, int64_t phase) {
    const ls_kernel_desc *desc = call->desc;
    *plan = (direct_plan){call, forward, forward_patches(desc),
                          .outputs = desc->y.c / desc->conv.groups};
    patch_layout *layout = &plan->layout;
    for (int axis = ACROSS; !forward && axis >= 0; axis--) {
        int64_t phases = count_phases(&layout->axes[axis]);
        reverse_axis(plan, axis, phase % phases);
        phase /= phases;
    }
    if (phase) return false;
    if (!forward) {
        plan->outputs = layout->channels;
        layout->channels = desc->y.c / desc->conv.groups;
        layout->pitch = desc->y.c;
    }
    find_runs(layout, true);
    size_space(plan);
    plan->sums_apart = !has_one_part(plan) || (forward && finishes_apart(desc));
    int64_t patch = ls_max(layout->runs * layout->run, LINE_FLOATS);
    plan->parts = ls_parts(call->threads, ls_times(layout->pixels * desc->y.c, patch) / 32);
    return true;
}

/* What one thread has in hand. */
typedef struct {
    const direct_plan *plan;
    int64_t group;
    ls_span columns; /* among the group's outputs */
    word *slab;
    float *sums;
    patch_reader reader;
} direct_work;

/* The weights of the slab's channels of X for value `i` of a run of DY. */
INLINE const float *weights_for_grad(const direct_work *work, const int64_t taps[AXES], int64_t i) {
    const direct_plan *plan = work->plan;
    const ls_kernel_desc *desc = plan->call->desc;
    int64_t sizes[AXES] = {0, desc->window.size.h, desc->window.size.w};
    int64_t channels = plan->layout.channels, tap = 0, later = i < channels ? 0 : i / channels;
    UNROLL for (int axis = 0; axis < AXES; axis++) {
        tap = tap * sizes[axis] + plan->last_tap[axis] -
              (taps[axis] + (axis == ACROSS) * later) * plan->tap_step[axis];
    }
    int64_t filter = work->group * channels + i - later * channels;
    return (const float *)plan->call->arguments[LS_REORDERED] +
           (filter * ls_taps(desc) + tap) * plan->outputs + work->columns.first;
}

static void pack_run_for_grad(panel_rows to, const direct_work *work, int64_t run, ls_span values) {
    enum { ROWS_AHEAD = 8 };
    int64_t taps[AXES], filter = 4 * ls_taps(work->plan->call->desc) * work->plan->outputs;
    taps_of_run(taps, &work->plan->layout, run);
    for (int64_t i = values.first; i < values.end; i += WORD_VALUES, to.first++) {
        const float *low = weights_for_grad(work, taps, i);
        for (int64_t k = ROWS_AHEAD; k < ROWS_AHEAD + WORD_VALUES; k++)
            for (int64_t c = 0; c < to.columns; c += LINE_FLOATS)
                fetch_ahead(low + c, k * filter);
        pack_row(to, low,
                 LS_NARROW && i + 1 < values.end ? weights_for_grad(work, taps, i + 1) : NULL,
                 true);
    }
}

static void pack_slab(const direct_work *work, patch_part part) {
    const direct_plan *plan = work->plan;
    int64_t run = plan->layout.run, patch = plan->layout.runs * run;
    panel_rows to = {work->slab, ls_length(work->columns), part_words(part), 0};
    const float *weights = plan->call->arguments[LS_REORDERED];
    for (int64_t i = part.runs.first; i < part.runs.end; i++) {
        int64_t filter = work->group * plan->outputs + work->columns.first;
        if (plan->forward)
            pack_turned(to,
                        (source_matrix){weights + filter * patch + i * run + part.values.first,
                                        patch, true},
                        ls_length(part.values));
        else
            pack_run_for_grad(to, work, i, part.values);
        to.first += words_for(ls_length(part.values));
    }
}

/* Bytes from one pixel to the one that a later tile has in its place. */
static int64_t bytes_ahead(int64_t step, int rows) {
    enum { LEAST_BYTES = 4096 };
    int64_t tile = step * rows * LS_SIZEOF(element);
    return ls_round_up(LEAST_BYTES, tile);
}

/* Takes these pixels past the slab. */
static void multiply_pixels(direct_work *work, ls_span pixels, bool first_part, bool last_part) {
    const direct_plan *plan = work->plan;
    const ls_call *call = plan->call;
    const patch_axis *across = &plan->layout.axes[ACROSS];
    patch_reader *reader = &work->reader;
    int64_t pitch = plan->forward ? call->desc->y.c : call->desc->x.c;
    int64_t first = work->group * plan->outputs + work->columns.first;
    element *out = elements_from(call->arguments[plan->forward ? LS_Y : LS_DX], first);
    const float *bias = call->arguments[LS_B];
    bool finishes = plan->forward && plan->sums_apart && last_part;
    int rows = tile_rows_for(ls_length(work->columns));
    run_product tile = {.columns = ls_length(work->columns),
                        .run_count = ls_length(reader->part.runs),
                        .depth = words_for(ls_length(reader->part.values)),
                        .runs = reader->runs,
                        .b = work->slab,
                        .addend = bias && !plan->sums_apart ? bias + first : NULL,
                        .addend_row = plan->sums_apart ? plan->slab : 0,
                        .c_has_floats = finishes || !last_part,
                        .a_ahead = bytes_ahead(across->stride * plan->layout.pitch, rows)};
    if (!tile.c_has_floats) tile.c_ahead = bytes_ahead(across->spacing * pitch, rows);
    tile.streams =
        !tile.c_has_floats && tile.columns % LANES == 0 &&
        should_stream(out, pixels_of(plan->forward ? call->desc->y : call->desc->x), pitch);
    seek_pixel(reader, pixels.first);
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel += rows) {
        float *sums =
            work->sums + (first_part && last_part ? 0 : (pixel - pixels.first) * plan->slab);
        tile.rows = (int)ls_min(rows, pixels.end - pixel);
        read_patches(reader, tile.rows, rows);
        for (int r = 0; r < rows; r++)
            tile.c[r] = tile.c_has_floats ? (void *)(sums + ls_min(r, tile.rows - 1) * plan->slab)
                                          : out + reader->outputs[r] * pitch;
        if (!first_part) tile.addend = sums;
        multiply_runs(&tile);
        if (finishes)
            finish_pixels(call, sums, plan->slab, (ls_span){pixel, pixel + tile.rows},
                          (ls_span){first, first + tile.columns});
    }
}

static void take_slab(direct_work *work, ls_span pixels) {
    const direct_plan *plan = work->plan;
    const patch_layout *layout = &plan->layout;
    const element *source = elements_from(plan->call->arguments[plan->forward ? LS_X : LS_DY],
                                          work->group * layout->channels);
    float *space = (float *)work->slab + whole_lines(plan->slab_floats + plan->sum_floats);
    int64_t block = has_one_part(plan) ? ls_length(pixels) : plan->block;
    for (int64_t first = pixels.first; first < pixels.end; first += block) {
        patch_part part = plan->first;
        for (bool starts = true, ends = false; !ends; starts = false) {
            patch_part next = next_part(layout, plan->first, part);
            ends = !ls_length(next.runs);
            pack_slab(work, part);
            open_reader(&work->reader, layout, source, part, space);
            multiply_pixels(work, (ls_span){first, ls_min(first + block, pixels.end)}, starts,
                            ends);
            part = next;
        }
    }
}

/* Threads share out pixels, or channels where pixels are few. */
static void direct_task(const void *context, int part, int parts) {
    const direct_plan *plan = context;
    bool by_channels = plan->layout.pixels < (int64_t)parts * FEWEST_OWN_PIXELS &&
                       plan->outputs >= (int64_t)parts * LANES;
    ls_span pixels = ls_share(plan->layout.pixels, by_channels ? 0 : part, by_channels ? 1 : parts);
    ls_span vectors = ls_share(ls_ceil_div(plan->outputs, LANES), by_channels ? part : 0,
                               by_channels ? parts : 1);
    int64_t end = ls_min(vectors.end * LANES, plan->outputs);
    float *space = (float *)plan->call->arguments[LS_WORKSPACE] + part * plan->part_floats;
    direct_work work;
    work.plan = plan;
    work.slab = (word *)space;
    work.sums = space + plan->slab_floats;
    for (work.group = 0; work.group < plan->call->desc->conv.groups; work.group++)
        for (int64_t first = vectors.first * LANES; first < end; first += plan->slab) {
            work.columns = (ls_span){first, ls_min(first + plan->slab, end)};
            take_slab(&work, pixels);
        }
}

static void run_direct(const ls_call *call) {
    const ls_kernel_desc *desc = call->desc;
    if (desc->kind == LS_CONV_GRAD && desc->conv.channels < desc->x.c)
        memset(call->arguments[LS_DX], 0, (size_t)ls_argument_bytes(desc, LS_DX));
    direct_plan plan;
    for (int64_t phase = 0; plan_phase(&plan, call, desc->kind == LS_CONV, phase); phase++)
        ls_parallel(plan.parts, direct_task, &plan);
}

static int64_t direct_workspace(const ls_call *call, ls_kernel_kind pass) {
    if (pass == LS_CONV_GRAD_WEIGHTS) return direct_grad_weights_workspace(call);
    int64_t floats = 0;
    direct_plan plan;
    for (int64_t phase = 0; plan_phase(&plan, call, pass == LS_CONV, phase); phase++)
        floats = ls_max(floats, plan.parts * plan.part_floats);
    return 4 * floats;
}

static bool suits_direct(const ls_kernel_desc *desc) {
    (void)desc;
    return true;
}

const ls_conv_method direct_method = {
    .suits = suits_direct,
    .takes_volumes = true,
    .workspace = direct_workspace,
    .forward = run_direct,
    .grad = run_direct,
    .grad_weights = run_direct_grad_weights,
};
