/* direct.c: any convolution, as products of weights with small blocks of patches.
 *
 * A patch is the window of inputs under one output pixel, laid out as a row of weights is. Only a
 * block of them exists at a time, in the cache, so the workspace can be a few kilobytes.
 */
#include "kernels/convert.h"
#include "kernels/cpu/bands.h"
#include "kernels/cpu/loops/activation.h"
#include "kernels/cpu/loops/matrix.h"
#include "kernels/cpu/loops/window.h"

#define BLOCK_BYTES (192 * LS_KIB) /* of patches and outputs: well inside a second-level cache */
#define FIRST_CACHE_BYTES (28 * LS_KIB)

enum { FEWEST_BLOCK_PIXELS = 48, MOST_BLOCK_PIXELS = 192, COLUMNS_BLOCK_PIXELS = 128 };
enum { FEWEST_PIECE_PIXELS = 768 };
enum { SMALL_FILTER = 16384 }; /* weights, of which each piece can have a gradient of its own */

/* The sizes of one group of channels, and how its work is cut. */
typedef struct {
    const ls_call *call;
    int64_t in, out, patch;
    int64_t patch_pitch, out_pitch; /* in the workspace */
    bool in_place;                  /* patches are the rows of X as it is */
    bool in_columns;                /* each tap has a row, along which the pixels lie */
    int parts;
    int64_t block;       /* pixels */
    int64_t part_floats; /* of workspace: patches, then outputs, then one band of DX */
    int64_t band;        /* rows of DX that one part sums, in whole images where it has volumes */
    int pieces;          /* of a small filter's gradient, whose sums follow the parts' floats */
    int64_t group;
} direct_plan;

/* Rows of a matrix. */
typedef struct {
    float *first;
    int64_t pitch;
} matrix_rows;

/* Of X: in an image, or a volume. */
static int64_t sample_rows(const ls_kernel_desc *desc) {
    return ls_depth_of(desc).x * desc->x.h;
}

/* A whole sample's if every part can have one, as bands repeat the patches that they share. */
static int64_t band_rows(const ls_kernel_desc *desc, int parts) {
    int64_t bands = ls_ceil_div(parts, desc->x.n / ls_depth_of(desc).x);
    return ls_round_up(ls_ceil_div(sample_rows(desc), bands),
                       ls_takes_volumes(desc) ? desc->x.h : 1);
}

static bool is_small(const direct_plan *plan) {
    return plan->patch * plan->out <= SMALL_FILTER &&
           pixels_of(plan->call->desc->y) > MOST_BLOCK_PIXELS;
}

static int64_t piece_floats(const direct_plan *plan) {
    return whole_lines(plan->patch * plan->out);
}

/* They leave half of the workspace to the parts. */
static int small_filter_pieces(const direct_plan *plan, int64_t work) {
    int64_t worth =
        ls_min(pixels_of(plan->call->desc->y) / FEWEST_PIECE_PIXELS, 2 * work / LS_LEAST_SHARED);
    return ls_pieces(ls_min(worth, plan->call->workspace_limit / 8 / piece_floats(plan)));
}

static int64_t fastest_block(const direct_plan *plan, ls_kernel_kind pass) {
    int64_t block = BLOCK_BYTES / 4 / (plan->patch + plan->out) / TILE_ROWS * TILE_ROWS;
    int64_t fewest = pass == LS_CONV ? FEWEST_BLOCK_PIXELS : 2 * FEWEST_BLOCK_PIXELS;
    block = ls_min(ls_max(block, fewest), MOST_BLOCK_PIXELS);
    int64_t cached =
        FIRST_CACHE_BYTES / 4 / (plan->patch_pitch + plan->out) / TILE_ROWS * TILE_ROWS;
    if (is_small(plan) && cached >= FEWEST_BLOCK_PIXELS / 2) block = cached;
    if (plan->in_columns) block = COLUMNS_BLOCK_PIXELS;
    return ls_min(block, pixels_of(plan->call->desc->y));
}

static direct_plan plan_direct(const ls_call *call, ls_kernel_kind pass) {
    const ls_kernel_desc *desc = call->desc;
    const ls_window *window = &desc->window;
    direct_plan plan = {.call = call,
                        .in = desc->conv.channels / desc->conv.groups,
                        .out = desc->y.c / desc->conv.groups};
    plan.patch = ls_taps(desc) * plan.in;
    plan.in_place = !LS_NARROW && ls_taps(desc) == 1 && window->stride.h * window->stride.w == 1 &&
                    window->padding.h + window->padding.w == 0 &&
                    desc->x.c == desc->conv.channels &&
                    desc->x.h * desc->x.w == desc->y.h * desc->y.w && !ls_takes_volumes(desc);
    /* A vector may be stored past a patch's end. An odd number of lines spreads over the cache. */
    plan.patch_pitch = plan.in_place ? 0 : whole_lines(plan.patch + LANES) | LINE_FLOATS;
    plan.in_columns = desc->x.c * window->stride.w == 1 && desc->y.w >= LANES && !plan.in_place &&
                      (pass == LS_CONV || (pass == LS_CONV_GRAD_WEIGHTS && is_small(&plan)));
    plan.out_pitch = LS_NARROW ? whole_lines(plan.out) : 0;
    int64_t work = ls_times(pixels_of(desc->y) * plan.out, plan.patch) / 16;
    plan.parts = ls_parts(call->threads, work);
    if (pass == LS_CONV_GRAD_WEIGHTS && is_small(&plan)) {
        plan.pieces = small_filter_pieces(&plan, work);
        plan.parts = parts_for_pieces(call, plan.pieces);
    }

    int64_t fixed = 0, each = plan.patch_pitch + plan.out_pitch;
    plan.band = band_rows(desc, plan.parts);
    if (pass == LS_CONV_GRAD && LS_NARROW) fixed = whole_lines(plan.band * desc->x.w * plan.in);
    /* Blocks cut the sum that makes DW, so there they cannot shrink to make room for more parts. */
    int64_t room = pass == LS_CONV_GRAD_WEIGHTS
                       ? call->workspace_limit / 4 - plan.pieces * piece_floats(&plan)
                       : call->workspace_limit / 4 / plan.parts - fixed;
    plan.block = fastest_block(&plan, pass);
    if (each) plan.block = ls_max(1, ls_min(plan.block, room / each));
    plan.part_floats = plan.block * each + fixed;
    return plan;
}

static float *patch_space(const direct_plan *plan, int part) {
    return (float *)plan->call->arguments[LS_WORKSPACE] + part * plan->part_floats;
}

static float *output_space(const direct_plan *plan, int part) {
    return patch_space(plan, part) + plan->block * plan->patch_pitch;
}

static float *band_space(const direct_plan *plan, int part) {
    return output_space(plan, part) + plan->block * plan->out_pitch;
}

static float *piece_sums(const direct_plan *plan, int64_t piece) {
    return patch_space(plan, plan->parts) + piece * piece_floats(plan);
}

/* Walks output pixels in order without dividing. */
typedef struct {
    int64_t image, row, column;
} cursor;

INLINE cursor cursor_at(const ls_shape *y, int64_t pixel) {
    return (cursor){pixel / (y->h * y->w), pixel / y->w % y->h, pixel % y->w};
}

/* By `pixels`, which must not pass the end of the row. */
INLINE void advance(cursor *at, const ls_shape *y, int64_t pixels) {
    at->column += pixels;
    if (at->column < y->w) return;
    at->column = 0;
    if (++at->row < y->h) return;
    at->row = 0;
    at->image++;
}

/* Stores whole vectors: what spills over is overwritten by the next run, or lies in the margin. */
INLINE void widen_vector(float *to, const element *from, int64_t i, int count) {
    store_floats(to + i, load(from + i, count), LANES);
}

INLINE void zero_run(float *to, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        store_floats(to + i, (vec){0}, LANES);
}

/* Copies one run of `length` values into each of `count` patches. Where X goes on for long enough,
 * a run's last vector is read whole too. */
INLINE void copy_runs(matrix_rows to, const element *from, int64_t step, int64_t count,
                      int64_t length, const element *end) {
    if (end - from < (count - 1) * step + length + LANES) {
        for (int64_t i = 0; i < count; i++)
            EACH_VECTOR(length, widen_vector, to.first + i * to.pitch, from + i * step);
    } else if (length <= LANES) {
        for (int64_t i = 0; i < count; i++)
            widen_vector(to.first + i * to.pitch, from + i * step, 0, LANES);
    } else {
        for (int64_t i = 0; i < count; i++)
            for (int64_t k = 0; k < length; k += LANES)
                widen_vector(to.first + i * to.pitch, from + i * step, k, LANES);
    }
}

/* One layer of the patches of `count` neighbours in a row, which have the same taps inside X. */
INLINE void gather_neighbours(matrix_rows to, const direct_plan *plan, cursor at, int64_t layer,
                              int64_t count) {
    const ls_kernel_desc *desc = plan->call->desc;
    const ls_window *window = &desc->window;
    const element *x = plan->call->arguments[LS_X];
    const element *end = x + pixels_of(desc->x) * desc->x.c;
    window_reach down = reach_down(desc, at.row), across = reach_across(desc, at.column);
    int64_t image = ls_image_under(desc, at.image, layer);
    int64_t in = plan->in, inside = across.taps.end - across.taps.first;
    bool adjacent = in == desc->x.c && window->dilation.w == 1; /* taps across are one run */
    int64_t runs = adjacent ? inside > 0 : inside, length = adjacent ? inside * in : in;
    for (int64_t h = 0; h < window->size.h; h++) {
        float *taps = to.first + (layer * window->size.h + h) * window->size.w * in;
        bool has_row = image >= 0 && h >= down.taps.first && h < down.taps.end;
        for (int64_t i = 0; (!has_row || across.taps.first > 0) && i < count; i++)
            zero_run(taps + i * to.pitch, (has_row ? across.taps.first : window->size.w) * in);
        if (!has_row) continue;
        int64_t row = image * desc->x.h + down.origin + h * window->dilation.h;
        for (int64_t w = across.taps.first; w < across.taps.first + runs; w++) {
            int64_t from = row * desc->x.w + across.origin + w * window->dilation.w;
            copy_runs((matrix_rows){taps + w * in, to.pitch},
                      x + from * desc->x.c + plan->group * in, window->stride.w * desc->x.c, count,
                      length, end);
        }
        for (int64_t i = 0; across.taps.end < window->size.w && i < count; i++)
            zero_run(taps + i * to.pitch + across.taps.end * in,
                     (window->size.w - across.taps.end) * in);
    }
}

INLINE void copy_vector(float *to, const element *from, int64_t i, int count) {
    store_floats(to + i, load(from + i, count), count);
}

/* With one channel, what a tap meets under `count` neighbours in a row is one run of X. */
INLINE void gather_taps(matrix_rows to, const ls_kernel_desc *desc, const element *x, cursor at,
                        int64_t count) {
    const ls_window *window = &desc->window;
    window_reach down = reach_down(desc, at.row);
    for (int64_t layer = 0; layer < ls_depth_of(desc).size; layer++) {
        int64_t image = ls_image_under(desc, at.image, layer);
        for (int64_t h = down.taps.first; image >= 0 && h < down.taps.end; h++) {
            int64_t row = (image * desc->x.h + down.origin + h * window->dilation.h) * desc->x.w;
            float *tap = to.first + (layer * window->size.h + h) * window->size.w * to.pitch;
            for (int64_t w = 0; w < window->size.w; w++, tap += to.pitch) {
                int64_t left = at.column - window->padding.w + w * window->dilation.w;
                int64_t first = ls_max(0, -left), end = ls_min(count, desc->x.w - left);
                if (first < end)
                    EACH_VECTOR(end - first, copy_vector, tap + first, x + row + left + first);
            }
        }
    }
}

/* Returns a row for each tap. */
static matrix_rows gather_columns(const direct_plan *plan, int part, ls_span pixels) {
    const ls_kernel_desc desc = *plan->call->desc;
    matrix_rows taps = {patch_space(plan, part), plan->block}, next = taps;
    memset(taps.first, 0, (size_t)(plan->patch * taps.pitch) * sizeof(float));
    cursor at = cursor_at(&desc.y, pixels.first);
    for (int64_t left = pixels.end - pixels.first, count; left > 0; left -= count) {
        count = ls_min(left, desc.y.w - at.column);
        gather_taps(next, &desc, plan->call->arguments[LS_X], at, count);
        next.first += count;
        advance(&at, &desc.y, count);
    }
    return taps;
}

static matrix_rows gather_patches(const direct_plan *plan, int part, ls_span pixels) {
    const ls_kernel_desc *desc = plan->call->desc;
    if (plan->in_place) {
        float *x = plan->call->arguments[LS_X];
        return (matrix_rows){x + pixels.first * desc->x.c + plan->group * plan->in, desc->x.c};
    }
    if (plan->in_columns) return gather_columns(plan, part, pixels);
    matrix_rows patches = {patch_space(plan, part), plan->patch_pitch}, next = patches;
    ls_span inner = inner_columns(desc);
    int64_t layers = ls_depth_of(desc).size;
    cursor at = cursor_at(&desc->y, pixels.first);
    for (int64_t left = pixels.end - pixels.first, count; left > 0; left -= count) {
        bool is_inner = at.column >= inner.first && at.column < inner.end;
        count = is_inner ? ls_min(left, inner.end - at.column) : 1;
        for (int64_t layer = 0; layer < layers; layer++)
            gather_neighbours(next, plan, at, layer, count);
        next.first += count * next.pitch;
        advance(&at, &desc->y, count);
    }
    return patches;
}

/* This group's channels of DY, as floats. */
static matrix_rows gather_gradients(const direct_plan *plan, int part, ls_span pixels) {
    int64_t channels = plan->call->desc->y.c;
    element *dy = elements_from(plan->call->arguments[LS_DY],
                                pixels.first * channels + plan->group * plan->out);
    if (!LS_NARROW) return (matrix_rows){(float *)dy, channels};
    float *rows = output_space(plan, part);
    for (int64_t i = 0; i < pixels.end - pixels.first; i++)
        EACH_VECTOR(plan->out, widen_vector, rows + i * plan->out_pitch, dy + i * channels);
    return (matrix_rows){rows, plan->out_pitch};
}

/* A part's share of `columns`, in whole panels. */
static ls_span panel_share(int64_t columns, int part, int parts) {
    ls_span panels = ls_share(ls_ceil_div(columns, PANEL), part, parts);
    return (ls_span){ls_min(panels.first * PANEL, columns), ls_min(panels.end * PANEL, columns)};
}

static ls_span block_from(const direct_plan *plan, int64_t first, int64_t end) {
    return (ls_span){first, ls_min(first + plan->block, end)};
}

/* Weights become [group][panel of outputs][patch][output in the panel]. */
static void reorder_direct_task(const void *context, int part, int parts) {
    const direct_plan *plan = context;
    const ls_call *call = plan->call;
    ls_span outputs = panel_share(plan->out, part, parts);
    for (int64_t group = 0; group < call->desc->conv.groups; group++)
        for (int64_t out = outputs.first; out < outputs.end; out += PANEL) {
            int64_t first = (group * plan->out + out) * plan->patch;
            int64_t width = ls_min(PANEL, plan->out - out);
            transpose((float *)call->arguments[LS_REORDERED] + first, width,
                      (const float *)call->arguments[LS_W] + first, plan->patch, width,
                      plan->patch);
        }
}

static void forward_block(const direct_plan *plan, int part, ls_span pixels, ls_span outputs) {
    const ls_call *call = plan->call;
    int64_t channels = call->desc->y.c, base = plan->group * plan->out;
    matrix_rows patches = gather_patches(plan, part, pixels);
    matrix_rows sums =
        LS_NARROW ? (matrix_rows){output_space(plan, part), plan->out_pitch}
                  : (matrix_rows){(float *)call->arguments[LS_Y] + pixels.first * channels + base,
                                  channels};
    for (int64_t out = outputs.first; out < outputs.end; out += PANEL) {
        int64_t width = ls_min(PANEL, plan->out - out);
        multiply(&(matrix_product){.rows = pixels.end - pixels.first,
                                   .columns = width,
                                   .depth = plan->patch,
                                   .a = patches.first,
                                   .a_row = plan->in_columns ? 1 : patches.pitch,
                                   .a_step = plan->in_columns ? patches.pitch : 1,
                                   .b = (float *)call->arguments[LS_REORDERED] +
                                        (base + out) * plan->patch,
                                   .b_step = width,
                                   .c = sums.first + out,
                                   .c_row = sums.pitch});
    }
    if (LS_NARROW || ls_has_finish(call->desc))
        finish_pixels(call, sums.first + outputs.first, sums.pitch, pixels,
                      (ls_span){base + outputs.first, base + outputs.end});
}

/* Threads share out pixels, or channels where pixels are few. */
static bool has_few_pixels(const direct_plan *plan) {
    return pixels_of(plan->call->desc->y) < (int64_t)plan->parts * FEWEST_BLOCK_PIXELS;
}

static void direct_forward_task(const void *context, int part, int parts) {
    direct_plan plan = *(const direct_plan *)context;
    const ls_kernel_desc *desc = plan.call->desc;
    bool few = has_few_pixels(&plan);
    ls_span pixels = ls_share(pixels_of(desc->y), few ? 0 : part, few ? 1 : parts);
    ls_span outputs = panel_share(plan.out, few ? part : 0, few ? parts : 1);
    if (outputs.first == outputs.end) return;
    for (int64_t first = pixels.first; first < pixels.end; first += plan.block)
        for (plan.group = 0; plan.group < desc->conv.groups; plan.group++)
            forward_block(&plan, part, block_from(&plan, first, pixels.end), outputs);
}

/* Some columns of the gradients of a block of patches. */
static void patch_gradients(matrix_rows to, const direct_plan *plan, int part, ls_span pixels,
                            ls_span columns) {
    const float *weights = plan->call->arguments[LS_REORDERED];
    matrix_rows dy = gather_gradients(plan, part, pixels);
    multiply(&(matrix_product){.rows = pixels.end - pixels.first,
                               .columns = columns.end - columns.first,
                               .depth = plan->out,
                               .a = dy.first,
                               .a_row = dy.pitch,
                               .a_step = 1,
                               .b = weights + plan->group * plan->out * plan->patch + columns.first,
                               .b_step = plan->patch,
                               .c = to.first + columns.first,
                               .c_row = to.pitch,
                               .scattered_b = plan->patch > PANEL});
}

static void in_place_grad_task(const void *context, int part, int parts) {
    direct_plan plan = *(const direct_plan *)context;
    const ls_kernel_desc *desc = plan.call->desc;
    bool few = has_few_pixels(&plan);
    ls_span pixels = ls_share(pixels_of(desc->y), few ? 0 : part, few ? 1 : parts);
    ls_span inputs = panel_share(plan.in, few ? part : 0, few ? parts : 1);
    for (int64_t first = pixels.first; first < pixels.end; first += plan.block)
        for (plan.group = 0; plan.group < desc->conv.groups; plan.group++) {
            float *dx =
                (float *)plan.call->arguments[LS_DX] + first * desc->x.c + plan.group * plan.in;
            patch_gradients((matrix_rows){dx, desc->x.c}, &plan, part,
                            block_from(&plan, first, pixels.end), inputs);
        }
}

INLINE void narrow_vector(element *to, const float *from, int64_t i, int count) {
    store(to + i, load_floats(from + i, count), count);
}

/* Adds what falls on a band of a patch's gradient to it. `rows` count through all images. */
INLINE void scatter_patch(matrix_rows band, ls_span rows, const float *patch,
                          const ls_kernel_desc *desc, int64_t in, cursor at) {
    const ls_window *window = &desc->window;
    window_reach down = reach_down(desc, at.row), across = reach_across(desc, at.column);
    for (int64_t layer = 0; layer < ls_depth_of(desc).size; layer++) {
        int64_t image = ls_image_under(desc, at.image, layer);
        for (int64_t h = down.taps.first; image >= 0 && h < down.taps.end; h++) {
            int64_t row = image * desc->x.h + down.origin + h * window->dilation.h;
            if (row < rows.first || row >= rows.end) continue;
            const float *taps = patch + (layer * window->size.h + h) * window->size.w * in;
            int64_t origin = (row - rows.first) * desc->x.w + across.origin;
            for (int64_t w = across.taps.first; w < across.taps.end; w++)
                EACH_VECTOR(in, add_vector,
                            band.first + (origin + w * window->dilation.w) * band.pitch,
                            taps + w * in);
        }
    }
}

static element *band_of_dx(const direct_plan *plan, ls_span rows) {
    const ls_shape *x = &plan->call->desc->x;
    return elements_from(plan->call->arguments[LS_DX],
                         rows.first * x->w * x->c + plan->group * plan->in);
}

/* Where this group's part of a band of DX is summed, zeroed. bf16 is summed in floats. */
static matrix_rows open_band(const direct_plan *plan, int part, ls_span rows) {
    const ls_shape *x = &plan->call->desc->x;
    int64_t pixels = (rows.end - rows.first) * x->w;
    element *dx = band_of_dx(plan, rows);
    if (plan->group == 0) memset(dx, 0, (size_t)(pixels * x->c) * sizeof *dx);
    if (!LS_NARROW) return (matrix_rows){(float *)dx, x->c};
    memset(band_space(plan, part), 0, (size_t)(pixels * plan->in) * sizeof(float));
    return (matrix_rows){band_space(plan, part), plan->in};
}

static void close_band(const direct_plan *plan, matrix_rows band, ls_span rows) {
    if (!LS_NARROW) return;
    const ls_shape *x = &plan->call->desc->x;
    for (int64_t pixel = 0; pixel < (rows.end - rows.first) * x->w; pixel++)
        EACH_VECTOR(plan->in, narrow_vector, band_of_dx(plan, rows) + pixel * x->c,
                    band.first + pixel * band.pitch);
}

/* The pixels of Y whose windows reach these rows of one sample's X. */
static ls_span pixels_over(const ls_kernel_desc *desc, ls_span rows) {
    ls_depth axis = ls_outermost_axis(desc);
    int64_t sample = rows.first / sample_rows(desc), unit = sample_rows(desc) / axis.x;
    int64_t first = rows.first / unit - sample * axis.x, end = rows.end / unit - sample * axis.x;
    int64_t last_tap = (axis.size - 1) * axis.dilation;
    ls_span over = outputs_inside(last_tap - axis.padding - first, axis.stride,
                                  end - first + last_tap, axis.y);
    int64_t each = (ls_takes_volumes(desc) ? desc->y.h : 1) * desc->y.w;
    return (ls_span){(sample * axis.y + over.first) * each, (sample * axis.y + over.end) * each};
}

static void scatter_band(const direct_plan *plan, int part, ls_span rows) {
    const ls_kernel_desc desc = *plan->call->desc;
    matrix_rows patches = {patch_space(plan, part), plan->patch_pitch};
    matrix_rows band = open_band(plan, part, rows);
    ls_span pixels = pixels_over(&desc, rows);
    cursor at = cursor_at(&desc.y, pixels.first);
    for (int64_t first = pixels.first; first < pixels.end; first += plan->block) {
        ls_span block = block_from(plan, first, pixels.end);
        patch_gradients(patches, plan, part, block, (ls_span){0, plan->patch});
        for (int64_t i = 0; i < block.end - first; i++, advance(&at, &desc.y, 1))
            scatter_patch(band, rows, patches.first + i * patches.pitch, &desc, plan->in, at);
    }
    close_band(plan, band, rows);
}

/* Patches overlap, so a band of DX is one thread's. It adds them in order however it is cut. */
static void scattered_grad_task(const void *context, int part, int parts) {
    direct_plan plan = *(const direct_plan *)context;
    const ls_kernel_desc *desc = plan.call->desc;
    int64_t rows = sample_rows(desc), bands = ls_ceil_div(rows, plan.band);
    ls_span mine = ls_share(desc->x.n * desc->x.h / rows * bands, part, parts);
    for (plan.group = 0; plan.group < desc->conv.groups; plan.group++)
        for (int64_t band = mine.first; band < mine.end; band++) {
            int64_t top = band / bands * rows, first = top + band % bands * plan.band;
            scatter_band(&plan, part, (ls_span){first, ls_min(first + plan.band, top + rows)});
        }
}

static float *group_gradient(const direct_plan *plan) {
    return (float *)plan->call->arguments[LS_DW] + plan->group * plan->out * plan->patch;
}

/* The product of the transpose of `left` with `right`, over a block of pixels. */
static matrix_product outer_products(matrix_rows to, int64_t pixels, matrix_rows left, int64_t rows,
                                     matrix_rows right, int64_t columns) {
    return (matrix_product){.rows = rows,
                            .columns = columns,
                            .depth = pixels,
                            .a = left.first,
                            .a_row = 1,
                            .a_step = left.pitch,
                            .b = right.first,
                            .b_step = right.pitch,
                            .c = to.first,
                            .c_row = to.pitch,
                            .scattered_b = right.pitch % 128 == 0 && rows > 4 * (int64_t)TILE_ROWS};
}

/* Each piece sums its pixels into a gradient of its own. That is transposed, so that vectors run
 * along outputs, which a first layer has more of than inputs. */
static void small_grad_weights_task(const void *context, int part, int parts) {
    const direct_plan *plan = context;
    ls_span mine = ls_share(plan->pieces, part, parts);
    for (int64_t piece = mine.first; piece < mine.end; piece++) {
        ls_span pixels = ls_share(pixels_of(plan->call->desc->y), piece, plan->pieces);
        matrix_rows sums = {piece_sums(plan, piece), plan->out};
        for (int64_t first = pixels.first; first < pixels.end; first += plan->block) {
            ls_span block = block_from(plan, first, pixels.end);
            matrix_product product =
                outer_products(sums, block.end - first, gather_patches(plan, part, block),
                               plan->patch, gather_gradients(plan, part, block), plan->out);
            product.add = first > pixels.first;
            if (plan->in_columns) {
                product.a_row = product.a_step;
                product.a_step = 1;
            }
            multiply(&product);
        }
    }
}

static void large_grad_weights_task(const void *context, int part, int parts) {
    const direct_plan *plan = context;
    int64_t pixels = pixels_of(plan->call->desc->y);
    ls_span outputs = ls_share(plan->out, part, parts);
    matrix_rows dw = {group_gradient(plan) + outputs.first * plan->patch, plan->patch};
    for (int64_t first = 0; outputs.first < outputs.end && first < pixels; first += plan->block) {
        ls_span block = block_from(plan, first, pixels);
        matrix_rows dy = gather_gradients(plan, part, block);
        dy.first += outputs.first;
        matrix_product product =
            outer_products(dw, block.end - first, dy, outputs.end - outputs.first,
                           gather_patches(plan, part, block), plan->patch);
        product.add = first > 0;
        multiply(&product);
    }
}

static void reorder_direct(const ls_call *call) {
    direct_plan plan = plan_direct(call, LS_CONV);
    ls_parallel(ls_parts(call->threads, plan.out * plan.patch), reorder_direct_task, &plan);
}

static void run_direct_forward(const ls_call *call) {
    direct_plan plan = plan_direct(call, LS_CONV);
    ls_parallel(plan.parts, direct_forward_task, &plan);
}

static void run_direct_grad(const ls_call *call) {
    direct_plan plan = plan_direct(call, LS_CONV_GRAD);
    ls_parallel(plan.parts, plan.in_place ? in_place_grad_task : scattered_grad_task, &plan);
}

static void run_direct_grad_weights(const ls_call *call) {
    direct_plan plan = plan_direct(call, LS_CONV_GRAD_WEIGHTS);
    for (plan.group = 0; plan.group < call->desc->conv.groups; plan.group++) {
        if (!is_small(&plan)) {
            ls_parallel(plan.parts, large_grad_weights_task, &plan);
            continue;
        }
        ls_parallel(plan.parts, small_grad_weights_task, &plan);
        float *sums = piece_sums(&plan, 0);
        for (int piece = 1; piece < plan.pieces; piece++)
            EACH_VECTOR(plan.patch * plan.out, add_vector, sums, piece_sums(&plan, piece));
        transpose(group_gradient(&plan), plan.patch, sums, plan.out, plan.patch, plan.out);
    }
    bias_grad_routine.run(call);
}

static int64_t direct_workspace(const ls_call *call, ls_kernel_kind pass) {
    direct_plan plan = plan_direct(call, pass);
    return 4 * (plan.part_floats * plan.parts + plan.pieces * piece_floats(&plan));
}

static int64_t direct_forward_workspace(const ls_call *call) {
    return direct_workspace(call, LS_CONV);
}

static int64_t direct_grad_workspace(const ls_call *call) {
    return direct_workspace(call, LS_CONV_GRAD);
}

static int64_t direct_grad_weights_workspace(const ls_call *call) {
    return ls_max(direct_workspace(call, LS_CONV_GRAD_WEIGHTS), bias_grad_routine.workspace(call));
}

static bool suits_direct(const ls_kernel_desc *desc) {
    (void)desc;
    return true;
}

const ls_conv_method direct_method = {
    .suits = suits_direct,
    .takes_volumes = true,
    .forward = {run_direct_forward, direct_forward_workspace},
    .grad = {run_direct_grad, direct_grad_workspace},
    .grad_weights = {run_direct_grad_weights, direct_grad_weights_workspace},
    .reorder = reorder_direct,
};
