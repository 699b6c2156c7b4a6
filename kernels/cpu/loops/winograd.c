/* winograd.c: 3x3 and 3x3x3 convolutions of stride 1, with a quarter of the multiplications.
 *
 * An image is cut into tiles of 4x4 outputs. A tile of inputs and a filter each become 36 numbers,
 * and for each of those planes the sum over channels is one matrix product.
 *
 * Transformed filters are four times the size of the weights, so they are never kept: each call
 * makes them for a slab of output channels at a time, as wide as the workspace allows, and takes
 * blocks of tiles past the slab. The gradient of the input is the same with the filters turned.
 *
 * A volume is transformed slice by slice, and each layer of the filters adds a product of its own.
 * Its slices are taken a few at a time, and a tile stands for the same place in all of those.
 */
#include "kernels/cpu/loops/winograd.h"

#include <stddef.h>

#include "kernels/cpu/loops/activation.h"
#include "kernels/cpu/loops/matrix.h"

#define SLAB_BYTES (10 * LS_MIB)
#define TILE_BLOCK_BYTES (256 * LS_KIB)

/* The slices on both sides of these are transformed twice. */
enum { SLICES_AT_ONCE = 8 };
/* Of the sum that makes DW. With fewer pieces, threads do better to share each block. */
enum { FEWEST_PIECES = 16, FEWEST_CUT_ROWS = 2048, PIECE_ROWS = 512 };

typedef struct {
    const ls_call *call;
    ls_shape from, to; /* the images that are read and made; for DW, those of X and DY */
    ls_pair padding, tiles;
    int64_t tile_count;
    int64_t layers, slices; /* of a filter and of a sample */
    int parts;
    bool shares_block; /* else each part has tiles and a block of its own */
    int pieces;        /* of DW, where each part has filters of its own too; else 0 */
    int64_t slab;      /* channels of `to` */
    int64_t block;     /* tiles */
    int64_t depth;     /* the tiles of one product. For DW, a block may have several */
    /* Each is a set of planes: the filters, and a block's inputs and outputs. */
    int64_t filter_plane, input_plane, output_plane;
    int64_t input_pitch, output_pitch;
    int64_t panel; /* the width of a panel of filters */

    ls_span channels, tiles_in_hand;
    ls_span to_slices, from_slices; /* in hand */
    int owner;
    float *gradient; /* DW, or a piece of it */
    ls_pile *left;   /* tiles, where each part has a block of its own */
} winograd_plan;

/* A size in floats that spreads successive rows or planes over all sets of the cache. */
static int64_t odd_lines(int64_t floats) {
    return whole_lines(floats) | LINE_FLOATS;
}

static int64_t row_pitch(int64_t channels) {
    return channels % 128 ? ls_round_up(channels, LANES) : odd_lines(channels);
}

static int64_t weight_floats(const winograd_plan *plan) {
    return plan->from.c * plan->to.c * plan->layers * TAPS * TAPS;
}

/* The workspace has a row of zeros for padding, the pieces, the filters, and then the blocks. */
static int64_t filters_start(const winograd_plan *plan, int64_t owner) {
    return whole_lines(ls_max(plan->from.c, plan->to.c)) +
           plan->pieces * whole_lines(weight_floats(plan)) + owner * PLANES * plan->filter_plane;
}

static int64_t block_start(const winograd_plan *plan, int64_t owner) {
    return filters_start(plan, plan->pieces ? plan->parts : 1) +
           owner * PLANES * (plan->input_plane + plan->output_plane);
}

static int64_t winograd_floats(const winograd_plan *plan) {
    return block_start(plan, plan->shares_block ? 1 : plan->parts);
}

static int64_t slices_at_once(const winograd_plan *plan) {
    return ls_ceil_div(plan->slices, ls_ceil_div(plan->slices, SLICES_AT_ONCE));
}

static void size_planes(winograd_plan *plan, ls_kernel_kind pass) {
    int64_t made = slices_at_once(plan), read = ls_min(made + plan->layers - 1, plan->slices);
    plan->input_pitch = row_pitch(plan->from.c);
    plan->output_pitch = row_pitch(plan->slab);
    plan->input_plane = odd_lines(plan->block * read * plan->input_pitch);
    plan->output_plane = odd_lines(plan->block * made * plan->output_pitch);
    plan->filter_plane =
        odd_lines(plan->slab * plan->layers *
                  (pass == LS_CONV_GRAD_WEIGHTS ? plan->input_pitch : plan->from.c));
}

static bool fits_workspace(winograd_plan *plan, ls_kernel_kind pass) {
    size_planes(plan, pass);
    return 4 * winograd_floats(plan) <= plan->call->workspace_limit;
}

static void shrink_to_fit(winograd_plan *plan, ls_kernel_kind pass) {
    while (!fits_workspace(plan, pass))
        if (plan->block * slices_at_once(plan) > ls_max(12, plan->slab / 2))
            plan->block /= 2;
        else if (plan->slab > ls_max(plan->panel, 32))
            plan->slab = ls_round_up(plan->slab / 2, plan->panel);
        else
            return; /* any smaller, and another method is faster */
}

/* Products cut the sum that makes DW, so they stay as deep as on one thread. More threads take more
 * of them at once, and so meet less often. */
static void widen_block(winograd_plan *plan) {
    for (int products = plan->parts; products > 0; products--) {
        plan->block = ls_min(plan->depth * products, plan->tile_count);
        if (fits_workspace(plan, LS_CONV_GRAD_WEIGHTS)) return;
    }
}

/* They leave half of the workspace to the parts. */
static bool cut_gradient(winograd_plan *plan) {
    int64_t limit = plan->call->workspace_limit;
    int64_t room = ls_min(SLAB_BYTES, ls_min(limit / 2, limit - 4 * winograd_floats(plan)));
    int64_t rows = plan->tile_count * plan->slices;
    int pieces = ls_pieces(ls_min(ls_max(rows / PIECE_ROWS, FEWEST_PIECES),
                                  room / 4 / whole_lines(weight_floats(plan))));
    if (pieces < FEWEST_PIECES || rows < FEWEST_CUT_ROWS || plan->slab < plan->to.c) return false;
    plan->pieces = pieces;
    plan->parts = parts_for_pieces(plan->call, pieces);
    plan->shares_block = false;
    return true;
}

static void choose_block(winograd_plan *plan, bool sums_tiles) {
    int64_t slices = slices_at_once(plan);
    int64_t rows = TILE_BLOCK_BYTES / ((plan->from.c + plan->slab) * PLANES * 4);
    /* Filters that have left the second cache need more rows to pay for fetching them. */
    int64_t fewest = plan->layers * plan->from.c * plan->slab > 2048 ? 24 : 12;
    plan->shares_block = sums_tiles || plan->tile_count * slices < plan->parts * fewest;
    if (plan->shares_block)
        rows = ls_max(rows, 2 * fewest) * (sums_tiles ? 1 : plan->parts);
    else
        rows = ls_max(rows / TILE_ROWS * TILE_ROWS, fewest);
    plan->block = ls_min(ls_ceil_div(rows, slices),
                         ls_ceil_div(plan->tile_count, plan->shares_block ? 1 : plan->parts));
}

static winograd_plan plan_winograd(const ls_call *call, ls_kernel_kind pass) {
    const ls_kernel_desc *desc = call->desc;
    winograd_plan plan = {.call = call, .from = desc->x, .to = desc->y};
    plan.padding = desc->window.padding;
    if (pass == LS_CONV_GRAD) {
        plan.from = desc->y;
        plan.to = desc->x;
        plan.padding = (ls_pair){TAPS - 1 - plan.padding.h, TAPS - 1 - plan.padding.w};
    }
    plan.tiles = (ls_pair){ls_ceil_div(plan.to.h, OUTPUTS), ls_ceil_div(plan.to.w, OUTPUTS)};
    plan.layers = ls_depth_of(desc).size;
    plan.slices = ls_depth_of(desc).x;
    plan.tile_count = plan.to.n / plan.slices * plan.tiles.h * plan.tiles.w;
    plan.parts =
        ls_parts(call->threads, ls_times(plan.tile_count * plan.slices * plan.from.c, plan.to.c));
    plan.panel = plan.to.c < PANEL ? ls_max(LANES, ls_round_up(plan.to.c, LANES)) : PANEL;

    int64_t panels = ls_ceil_div(plan.to.c, plan.panel);
    int64_t slabs = 1 + plan.layers * plan.from.c * panels * plan.panel * PLANES * 4 / SLAB_BYTES;
    plan.slab = ls_ceil_div(panels, slabs) * plan.panel;
    choose_block(&plan, pass == LS_CONV_GRAD_WEIGHTS);
    shrink_to_fit(&plan, pass);
    plan.depth = plan.block;
    if (pass == LS_CONV_GRAD_WEIGHTS && !cut_gradient(&plan)) widen_block(&plan);
    return plan;
}

static float *zero_pixel(const winograd_plan *plan) {
    return plan->call->arguments[LS_WORKSPACE];
}

static float *filter_planes(const winograd_plan *plan) {
    return zero_pixel(plan) + filters_start(plan, plan->pieces ? plan->owner : 0);
}

static float *input_planes(const winograd_plan *plan) {
    return zero_pixel(plan) + block_start(plan, plan->owner);
}

static float *output_planes(const winograd_plan *plan) {
    return input_planes(plan) + PLANES * plan->input_plane;
}

static int64_t length_of(ls_span span) {
    return span.end - span.first;
}

/* Takes the slices from `first` in hand. Returns false if there are none. */
static bool take_slices(winograd_plan *plan, int64_t first) {
    int64_t end = ls_min(first + slices_at_once(plan), plan->slices), reach = plan->layers / 2;
    plan->to_slices = (ls_span){first, end};
    plan->from_slices = (ls_span){ls_max(first - reach, 0), ls_min(end + reach, plan->slices)};
    return first < end;
}

/* A tile's first output, and its row in each plane. The rows of a product go slice by slice. */
typedef struct {
    int64_t image, top, left;
    int64_t row, slice_rows;
} tile_corner;

/* Of the block's tile `i`, in the first of `slices`. */
static tile_corner corner_of(const winograd_plan *plan, int64_t i, ls_span slices) {
    int64_t tile = plan->tiles_in_hand.first + i, down = tile / plan->tiles.w;
    int64_t before = i - i % plan->depth;
    return (tile_corner){.image = down / plan->tiles.h * plan->slices + slices.first,
                         .top = down % plan->tiles.h * OUTPUTS,
                         .left = tile % plan->tiles.w * OUTPUTS,
                         .row = before * length_of(slices) + i - before,
                         .slice_rows =
                             ls_min(plan->depth, length_of(plan->tiles_in_hand) - before)};
}

#define EACH_SLICE(corner, slices)                                 \
    for (int64_t slices_left = length_of(slices); slices_left > 0; \
         slices_left--, (corner).image++, (corner).row += (corner).slice_rows)

/* The rows that a layer of the filters pairs up, in a product of `tiles`. */
typedef struct {
    int64_t from, to, count;
} row_pairs;

static row_pairs rows_under(const winograd_plan *plan, int64_t layer, int64_t tiles) {
    int64_t shift = layer - plan->layers / 2;
    int64_t first = ls_max(plan->to_slices.first, -shift);
    int64_t end = ls_min(plan->to_slices.end, plan->slices - shift);
    return (row_pairs){(first + shift - plan->from_slices.first) * tiles,
                       (first - plan->to_slices.first) * tiles, (end - first) * tiles};
}

/* The pixels of a square, row by row, with `zeros` for those outside the image. */
INLINE void locate_square(const void **pixels, int side, const element *image,
                          const ls_shape *shape, tile_corner corner, const void *zeros) {
    if (ls_min(corner.top, corner.left) >= 0 && corner.top + side <= shape->h &&
        corner.left + side <= shape->w) {
        image += ((corner.image * shape->h + corner.top) * shape->w + corner.left) * shape->c;
        UNROLL for (int64_t down = 0; down < side; down++) {
            UNROLL for (int64_t across = 0; across < side; across++) {
                *pixels++ = image + (down * shape->w + across) * shape->c;
            }
        }
        return;
    }
    for (int down = 0; down < side; down++) {
        int64_t h = corner.top + down, row = (corner.image * shape->h + h) * shape->w;
        UNROLL for (int across = 0; across < side; across++) {
            int64_t w = corner.left + across;
            bool inside = h >= 0 && h < shape->h && w >= 0 && w < shape->w;
            *pixels++ = inside ? image + (row + w) * shape->c : zeros;
        }
    }
}

typedef void transform(vec *to, const vec *from, int64_t step);

/* Applies `line` down and across a square of pixels or weights, for one vector of channels. */
INLINE void square_to_planes(transform *line, int side, float *planes, int64_t plane,
                             const void *const *pixels, int64_t c, int count) {
    vec columns[PLANES], values[POINTS];
    UNROLL for (int64_t w = 0; w < side; w++) {
        UNROLL for (int64_t h = 0; h < side; h++) {
            const void *from = pixels[h * side + w];
            values[h] = side == TAPS ? load_floats((const float *)from + c, count)
                                     : load((const element *)from + c, count);
        }
        line(columns + w * POINTS, values, 1);
    }
    planes += c;
    UNROLL for (int h = 0; h < POINTS; h++) {
        line(values, columns + h, POINTS);
        UNROLL for (int w = 0; w < POINTS; w++, planes += plane) {
            store_floats(planes, values[w], LANES);
        }
    }
}

/* The way back, to a square of vectors, row by row. */
INLINE void planes_to_square(transform *line, int side, vec *square, const float *planes,
                             int64_t plane) {
    vec rows[POINTS * OUTPUTS], values[POINTS];
    UNROLL for (int64_t h = 0; h < POINTS; h++) {
        UNROLL for (int w = 0; w < POINTS; w++, planes += plane) {
            values[w] = load_floats(planes, LANES);
        }
        line(rows + h * side, values, 1);
    }
    UNROLL for (int w = 0; w < side; w++) {
        line(values, rows + w, side);
        UNROLL for (int h = 0; h < side; h++) {
            square[h * side + w] = values[h];
        }
    }
}

/* The transforms jump about too much for the processor to see them coming. So each also asks for
 * the next tile's new pixels, of `channels` values, sharing a line's work among its vectors. */
INLINE void stream_to_planes(transform *line, int side, float *planes, int64_t plane,
                             const void *const *pixels, int64_t channels, int64_t c, int count) {
    const void *const *fresh = pixels + (ptrdiff_t)(side - OUTPUTS) * (side + 1);
    UNROLL for (int h = 0; h < OUTPUTS; h++) {
        if (LANES < 16 && h / 2 != (c & LANES) / LANES) continue;
        UNROLL for (int w = 0; w < OUTPUTS; w++) {
            fetch_ahead(fresh[h * side + w], (c + channels * OUTPUTS) * LS_SIZEOF(element));
        }
    }
    square_to_planes(line, side, planes, plane, pixels, c, count);
}

static void transform_inputs(const winograd_plan *plan, int64_t i) {
    const ls_call *call = plan->call;
    const element *from = call->arguments[call->desc->kind == LS_CONV_GRAD ? LS_DY : LS_X];
    tile_corner corner = corner_of(plan, i, plan->from_slices);
    corner.top -= plan->padding.h;
    corner.left -= plan->padding.w;
    EACH_SLICE(corner, plan->from_slices) {
        const void *pixels[PLANES];
        locate_square(pixels, POINTS, from, &plan->from, corner, zero_pixel(plan));
        float *row = input_planes(plan) + corner.row * plan->input_pitch;
        int64_t plane = plan->input_plane;
        EACH_VECTOR(plan->from.c, stream_to_planes, inputs_to_points, POINTS, row, plane, pixels,
                    plan->from.c);
    }
}

/* One row of a panel of filters, from the nine rows of weights at `taps`. */
static void transform_filter(float *row, int64_t plane, const void *const *taps, int64_t width) {
    EACH_VECTOR(width, square_to_planes, filter_to_points, TAPS, row, plane, taps);
}

/* Each plane of filters is [panel][layer][channel of `from`][channel of `to` in the panel]. */
static void transform_layer(const winograd_plan *plan, int64_t layer, int part, int parts) {
    int64_t depth = plan->from.c, inputs = plan->call->desc->x.c;
    int64_t square = inputs * TAPS * TAPS, filter = plan->layers * square;
    bool turned = plan->call->desc->kind == LS_CONV_GRAD;
    const float *weights = (const float *)plan->call->arguments[LS_REORDERED] +
                           (turned ? plan->layers - 1 - layer : layer) * square;
    _Alignas(64) float transposed[TAPS * TAPS][LINE_FLOATS * PANEL];
    int64_t runs = ls_ceil_div(depth, LINE_FLOATS);
    int64_t panels = ls_ceil_div(length_of(plan->channels), plan->panel);
    ls_span share = ls_share(panels * runs, part, parts);
    for (int64_t item = share.first; item < share.end; item++) {
        /* Either way, in the order in which the weights lie. */
        int64_t panel = turned ? item % panels : item / runs;
        int64_t first = (turned ? item / panels : item % runs) * LINE_FLOATS;
        int64_t to = plan->channels.first + panel * plan->panel;
        int64_t width = ls_min(plan->panel, plan->channels.end - to);
        int64_t length = ls_min(LINE_FLOATS, depth - first);
        for (int tap = 0; !turned && tap < TAPS * TAPS; tap++)
            transpose(transposed[tap], PANEL, weights + to * filter + tap * inputs + first, filter,
                      width, length);
        for (int64_t k = 0; k < length; k++) {
            const void *taps[TAPS * TAPS];
            for (int tap = 0; tap < TAPS * TAPS; tap++)
                taps[tap] = turned
                                ? weights + (first + k) * filter + square - (tap + 1) * inputs + to
                                : transposed[tap] + k * PANEL;
            int64_t row = (panel * plan->layers + layer) * depth + first + k;
            transform_filter(filter_planes(plan) + row * plan->panel, plan->filter_plane, taps,
                             width);
        }
    }
}

static void transform_filters_task(const void *context, int part, int parts) {
    const winograd_plan *plan = context;
    for (int64_t layer = 0; layer < plan->layers; layer++)
        transform_layer(plan, layer, (int)((part + layer) % parts), parts);
}

/* Where a tile's outputs go. */
typedef struct {
    finish end;
    bool plain; /* with nothing to add or activate */
    int64_t first, first_channel, row_step, column_step, rows, columns;
} tile_target;

INLINE void write_outputs(const tile_target *target, const float *row, int64_t plane, int64_t c,
                          int count) {
    vec square[OUTPUTS * OUTPUTS];
    planes_to_square(points_to_outputs, OUTPUTS, square, row + c, plane);
    for (int64_t h = 0; h < target->rows; h++)
        for (int64_t w = 0; w < target->columns; w++) {
            int64_t i = target->first + h * target->row_step + w * target->column_step + c;
            fetch_ahead(target->end.y + i, target->column_step * OUTPUTS * LS_SIZEOF(element));
            if (target->plain)
                store(target->end.y + i, square[h * OUTPUTS + w], count);
            else
                finish_vector(&target->end, square[h * OUTPUTS + w], i, target->first_channel + c,
                              count);
        }
}

static void transform_outputs(const winograd_plan *plan, int64_t i) {
    const ls_call *call = plan->call;
    const ls_shape *to = &plan->to;
    tile_corner corner = corner_of(plan, i, plan->to_slices);
    bool forward = call->desc->kind == LS_CONV;
    tile_target target = {.end = forward ? finish_of(call) : (finish){.y = call->arguments[LS_DX]},
                          .plain = !forward || !ls_has_finish(call->desc),
                          .first_channel = plan->channels.first,
                          .row_step = to->w * to->c,
                          .column_step = to->c,
                          .rows = ls_min(OUTPUTS, to->h - corner.top),
                          .columns = ls_min(OUTPUTS, to->w - corner.left)};
    EACH_SLICE(corner, plan->to_slices) {
        int64_t pixel = (corner.image * to->h + corner.top) * to->w + corner.left;
        const float *row = output_planes(plan) + corner.row * plan->output_pitch;
        int64_t plane = plan->output_plane;
        target.first = pixel * to->c + plan->channels.first;
        EACH_VECTOR(length_of(plan->channels), write_outputs, &target, row, plane);
    }
}

/* Each step takes a share of the block in hand, which lies in the planes of `plan->owner`. */
static ls_span block_share(const winograd_plan *plan, int part, int parts) {
    return ls_share(length_of(plan->tiles_in_hand), part, parts);
}

static void transform_inputs_task(const void *context, int part, int parts) {
    const winograd_plan *plan = context;
    ls_span share = block_share(plan, part, parts);
    for (int64_t i = share.first; i < share.end; i++)
        transform_inputs(plan, i);
}

static void multiply_planes_task(const void *context, int part, int parts) {
    const winograd_plan *plan = context;
    int64_t width = ls_round_up(length_of(plan->channels), LANES);
    int64_t panels = ls_ceil_div(width, plan->panel);
    const float *inputs = input_planes(plan), *filters = filter_planes(plan);
    float *outputs = output_planes(plan);
    ls_span share = ls_share(PLANES * panels, part, parts);
    for (int64_t item = share.first; item < share.end; item++) {
        int64_t plane = item / panels, to = item % panels * plan->panel;
        /* The middle layer goes first, as only it reaches every row. */
        for (int64_t k = 0, layer = plan->layers / 2; k < plan->layers; layer = 2 * k++) {
            row_pairs rows = rows_under(plan, layer, length_of(plan->tiles_in_hand));
            multiply(&(matrix_product){
                .rows = rows.count,
                .columns = ls_min(plan->panel, width - to),
                .depth = plan->from.c,
                .a = inputs + plane * plan->input_plane + rows.from * plan->input_pitch,
                .a_row = plan->input_pitch,
                .a_step = 1,
                .b = filters + plane * plan->filter_plane +
                     (to * plan->layers + layer * plan->panel) * plan->from.c,
                .b_step = plan->panel,
                .c = outputs + plane * plan->output_plane + rows.to * plan->output_pitch + to,
                .c_row = plan->output_pitch,
                .add = k > 0});
        }
    }
}

static void transform_outputs_task(const void *context, int part, int parts) {
    const winograd_plan *plan = context;
    ls_span share = block_share(plan, part, parts);
    for (int64_t i = share.first; i < share.end; i++)
        transform_outputs(plan, i);
}

static void filter_tiles(winograd_plan plan, ls_span tiles, int parts) {
    for (int64_t first = tiles.first; first < tiles.end; first += plan.block) {
        plan.tiles_in_hand = (ls_span){first, ls_min(first + plan.block, tiles.end)};
        ls_parallel(parts, transform_inputs_task, &plan);
        ls_parallel(parts, multiply_planes_task, &plan);
        ls_parallel(parts, transform_outputs_task, &plan);
    }
}

static void filter_own_tiles_task(const void *context, int part, int parts) {
    winograd_plan plan = *(const winograd_plan *)context;
    plan.owner = part;
    for (ls_span own; own = ls_take_from(plan.left, plan.block, parts), own.first < own.end;)
        filter_tiles(plan, own, 1);
}

static winograd_plan start_winograd(const ls_call *call) {
    winograd_plan plan = plan_winograd(call, call->desc->kind);
    memset(zero_pixel(&plan), 0, (size_t)ls_max(plan.from.c, plan.to.c) * sizeof(float));
    return plan;
}

static void run_winograd(const ls_call *call) {
    winograd_plan plan = start_winograd(call);
    for (int64_t first = 0; first < plan.to.c; first += plan.slab) {
        plan.channels = (ls_span){first, ls_min(first + plan.slab, plan.to.c)};
        ls_parallel(plan.parts, transform_filters_task, &plan);
        for (int64_t slice = 0; take_slices(&plan, slice); slice = plan.to_slices.end) {
            ls_pile tiles = {.count = plan.tile_count};
            plan.left = &tiles;
            if (plan.shares_block)
                filter_tiles(plan, (ls_span){0, plan.tile_count}, plan.parts);
            else
                ls_parallel(plan.parts, filter_own_tiles_task, &plan);
        }
    }
}

static void transform_pairs_task(const void *context, int part, int parts) {
    const winograd_plan *plan = context;
    const element *dy = elements_from(plan->call->arguments[LS_DY], plan->channels.first);
    ls_span share = block_share(plan, part, parts);
    for (int64_t i = share.first; i < share.end; i++) {
        transform_inputs(plan, i);
        tile_corner corner = corner_of(plan, i, plan->to_slices);
        EACH_SLICE(corner, plan->to_slices) {
            const void *pixels[OUTPUTS * OUTPUTS];
            locate_square(pixels, OUTPUTS, dy, &plan->to, corner, zero_pixel(plan));
            float *row = output_planes(plan) + corner.row * plan->output_pitch;
            int64_t plane = plan->output_plane;
            EACH_VECTOR(length_of(plan->channels), stream_to_planes, outputs_to_points, OUTPUTS,
                        row, plane, pixels, plan->to.c);
        }
    }
}

/* Adds the product that starts at the block's tile `i` to some rows of a plane of filters. Here
 * that is a gradient, [channel of DY][layer][channel of X]. */
static void correlate(const winograd_plan *plan, int64_t plane, ls_span channels, int64_t i) {
    int64_t in = plan->input_pitch, out = plan->output_pitch;
    const float *dy = output_planes(plan) + plane * plan->output_plane + channels.first;
    const float *x = input_planes(plan) + plane * plan->input_plane;
    float *sums = filter_planes(plan) + plane * plan->filter_plane;
    for (int64_t layer = 0; layer < plan->layers; layer++) {
        row_pairs rows =
            rows_under(plan, layer, ls_min(plan->depth, length_of(plan->tiles_in_hand) - i));
        multiply(&(matrix_product){
            .rows = length_of(channels),
            .columns = ls_round_up(plan->from.c, LANES),
            .depth = rows.count,
            .a = dy + (i * length_of(plan->to_slices) + rows.to) * out,
            .a_row = 1,
            .a_step = out,
            .b = x + (i * length_of(plan->from_slices) + rows.from) * in,
            .b_step = in,
            .c = sums + (channels.first * plan->layers + layer) * in,
            .c_row = plan->layers * in,
            .add = plan->pieces || plan->to_slices.first + plan->tiles_in_hand.first + i > 0});
    }
}

static void correlate_planes_task(const void *context, int part, int parts) {
    const winograd_plan *plan = context;
    int64_t width = length_of(plan->channels);
    ls_span share = ls_share(PLANES * width, part, parts);
    for (int64_t item = share.first, rows; item < share.end; item += rows) {
        int64_t row = item % width;
        rows = ls_min(width - row, share.end - item);
        for (int64_t i = 0; i < length_of(plan->tiles_in_hand); i += plan->depth)
            correlate(plan, item / width, (ls_span){row, row + rows}, i);
    }
}

static void write_filters_task(const void *context, int part, int parts) {
    const winograd_plan *plan = context;
    int64_t inputs = plan->from.c;
    ls_span share = ls_share(length_of(plan->channels) * plan->layers, part, parts);
    for (int64_t square = share.first; square < share.end; square++) {
        float *dw =
            plan->gradient + (plan->channels.first * plan->layers + square) * TAPS * TAPS * inputs;
        const float *row = filter_planes(plan) + square * plan->input_pitch;
        for (int64_t c = 0; c < inputs; c += LANES) {
            vec taps[TAPS * TAPS];
            planes_to_square(points_to_filter, TAPS, taps, row + c, plan->filter_plane);
            for (int tap = 0; tap < TAPS * TAPS; tap++)
                store_floats(dw + tap * inputs + c, taps[tap], lanes_below(inputs, c));
        }
    }
}

/* Writes one of `pieces` of the gradient. Its tiles are counted through all the slices' turns. */
static void sum_gradient(winograd_plan plan, int64_t piece, int pieces, int parts) {
    int64_t turns = ls_ceil_div(plan.slices, slices_at_once(&plan));
    ls_span tiles = ls_share(turns * plan.tile_count, piece, pieces);
    for (; tiles.first < tiles.end; tiles.first += length_of(plan.tiles_in_hand)) {
        int64_t first = tiles.first % plan.tile_count;
        int64_t end = ls_min(first + ls_min(plan.block, length_of(tiles)), plan.tile_count);
        take_slices(&plan, tiles.first / plan.tile_count * slices_at_once(&plan));
        plan.tiles_in_hand = (ls_span){first, end};
        ls_parallel(parts, transform_pairs_task, &plan);
        ls_parallel(parts, correlate_planes_task, &plan);
    }
    ls_parallel(parts, write_filters_task, &plan);
}

static float *gradient_piece(const winograd_plan *plan, int64_t piece) {
    return zero_pixel(plan) + whole_lines(ls_max(plan->from.c, plan->to.c)) +
           piece * whole_lines(weight_floats(plan));
}

static void sum_own_pieces_task(const void *context, int part, int parts) {
    winograd_plan plan = *(const winograd_plan *)context;
    plan.owner = part;
    for (int64_t piece; (piece = ls_take_from(plan.left, 1, parts).first) < plan.pieces;) {
        plan.gradient = gradient_piece(&plan, piece);
        memset(filter_planes(&plan), 0, (size_t)(PLANES * plan.filter_plane) * sizeof(float));
        sum_gradient(plan, piece, plan.pieces, 1);
    }
}

static void add_pieces_task(const void *context, int part, int parts) {
    const winograd_plan *plan = context;
    ls_span mine = ls_share(weight_floats(plan), part, parts);
    float *dw = plan->gradient + mine.first;
    memset(dw, 0, (size_t)length_of(mine) * sizeof *dw);
    for (int piece = 0; piece < plan->pieces; piece++)
        EACH_VECTOR(length_of(mine), add_vector, dw, gradient_piece(plan, piece) + mine.first);
}

static void run_winograd_grad_weights(const ls_call *call) {
    winograd_plan plan = start_winograd(call);
    ls_pile pieces = {.count = plan.pieces};
    plan.left = &pieces;
    plan.gradient = call->arguments[LS_DW];
    for (int64_t first = 0; first < plan.to.c; first += plan.slab) {
        plan.channels = (ls_span){first, ls_min(first + plan.slab, plan.to.c)};
        if (plan.pieces) {
            ls_parallel(plan.parts, sum_own_pieces_task, &plan);
            ls_parallel(plan.parts, add_pieces_task, &plan);
        } else {
            sum_gradient(plan, 0, 1, plan.parts);
        }
    }
    bias_grad_routine.run(call);
}

static int64_t winograd_workspace(const ls_call *call, ls_kernel_kind pass) {
    winograd_plan plan = plan_winograd(call, pass);
    return ls_max(4 * winograd_floats(&plan), bias_grad_routine.workspace(call));
}

static bool is_square(ls_pair pair, int64_t side) {
    return pair.h == side && pair.w == side;
}

static bool keeps_depth(ls_depth depth) {
    return depth.size == TAPS && depth.stride * depth.dilation == 1 && depth.padding == 1 &&
           depth.x == depth.y && depth.x > 1;
}

static bool pays_for_filters(const ls_kernel_desc *desc, int64_t tiles) {
    enum { FEWEST_TILES = LS_NARROW ? 128 : 32 }; /* to pay for transforming three layers */
    return desc->kind == LS_CONV_GRAD_WEIGHTS || !ls_takes_volumes(desc) ||
           desc->y.n * tiles >= FEWEST_TILES;
}

/* The transforms need enough channels to pay for them, and tiles that are mostly inside. */
static bool suits_winograd(const ls_kernel_desc *desc) {
    const ls_window *window = &desc->window;
    int64_t tiles = ls_ceil_div(desc->y.h, OUTPUTS) * ls_ceil_div(desc->y.w, OUTPUTS);
    if (ls_takes_volumes(desc) && !keeps_depth(desc->conv.depth)) return false;
    return pays_for_filters(desc, tiles) && desc->conv.groups == 1 &&
           desc->conv.channels == desc->x.c && is_square(window->size, TAPS) &&
           is_square(window->stride, 1) && is_square(window->dilation, 1) &&
           ls_max(window->padding.h, window->padding.w) < TAPS &&
           ls_min(desc->x.c, desc->y.c) >= (ls_takes_volumes(desc) ? 8 : 12) &&
           8 * tiles < desc->y.h * desc->y.w;
}

const ls_conv_method winograd_method = {
    .suits = suits_winograd,
    .takes_volumes = true,
    .workspace = winograd_workspace,
    .forward = run_winograd,
    .grad = run_winograd,
    .grad_weights = run_winograd_grad_weights,
};
