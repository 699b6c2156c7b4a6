/* direct_weights.c: the gradient of any convolution's weights, as products over blocks of pixels.
 *
 * DW is made a rectangle at a time: some filters, and a part of each. A block's DY and patches are
 * packed with a row for each pixel, or in bf16 for two, and the next block is fetched meanwhile.
 */
#include "kernels/cpu/loops/direct.h"

#define PIECE_BYTES (2 * LS_MIB) /* of all pieces' gradients */

enum { BLOCK_WORDS = LANES == 16 ? 96 : 192 }; /* deep, so that a panel fits the first cache */
enum { WIDEST = LANES == 16 ? 512 : 256 };     /* either side of a rectangle */
enum { FEWEST_PIECE_PIXELS = 768 };

typedef struct {
    const ls_call *call;
    patch_layout layout;
    int64_t filters, patch; /* of one group */
    patch_part first;
    int64_t most_filters, block; /* of a rectangle, and pixels */
    int64_t filter_pitch, patch_pitch, part_floats;
    int pieces;  /* each with a gradient of its own, and then one of the bias; or 0 */
    bool turned; /* those are [patch][filter], as fewer lanes are then wasted */
    int parts;
} weights_plan;

static int64_t piece_floats(const weights_plan *plan) {
    return whole_lines((plan->patch + 1) * plan->filters);
}

static int64_t tile_work(int64_t rows, int64_t columns) {
    return ls_round_up(rows, tile_rows_for(columns)) * ls_ceil_div(columns, LANES);
}

/* Blocks and pieces cut the sum, so they follow the limit and not the threads. */
static weights_plan plan_weights(const ls_call *call) {
    const ls_kernel_desc *desc = call->desc;
    weights_plan plan = {call, forward_patches(desc), .filters = desc->y.c / desc->conv.groups};
    find_runs(&plan.layout, false);
    plan.patch = plan.layout.runs * plan.layout.run;
    int64_t pixels = plan.layout.pixels, work = ls_times(pixels * plan.filters, plan.patch) / 32;
    int64_t room = ls_min(call->workspace_limit / 2, PIECE_BYTES) / 4 / piece_floats(&plan);
    int64_t worth = ls_min(pixels / FEWEST_PIECE_PIXELS, 2 * work / LS_LEAST_SHARED);
    plan.pieces = ls_min(room, worth) > 1 ? ls_pieces(ls_min(room, worth)) : 0;
    plan.turned =
        plan.pieces && tile_work(plan.patch, plan.filters) < tile_work(plan.filters, plan.patch);
    plan.parts = ls_parts(call->threads, work);

    room = call->workspace_limit / 4 - plan.pieces * piece_floats(&plan);
    for (int64_t widest = WIDEST, depth = BLOCK_WORDS;; *(widest > PANEL ? &widest : &depth) /= 2) {
        int64_t share = ls_ceil_div(plan.filters, ls_ceil_div(plan.filters, widest));
        plan.most_filters = ls_min(ls_round_up(share, 3L * LINE_FLOATS), plan.filters);
        plan.first = first_part(&plan.layout, widest);
        plan.block = ls_min(depth, words_for(pixels)) * WORD_VALUES;
        plan.filter_pitch = packed_pitch(plan.most_filters);
        plan.patch_pitch = packed_pitch(part_values(plan.first));
        plan.part_floats = words_for(plan.block) * (plan.filter_pitch + plan.patch_pitch) +
                           reader_floats(&plan.layout, plan.first);
        if (plan.part_floats <= room || depth == 1) return plan;
    }
}

/* What one thread has in hand. */
typedef struct {
    const weights_plan *plan;
    int64_t group;
    ls_span filters;
    float *dw, *db; /* of the group; the second may be NULL */
    word *packed_dy, *packed_patches;
    patch_reader reader;
} weights_work;

/* A block of one factor, as words. */
typedef struct {
    const void *first;
    int64_t step, width;
} block_rows;

/* Rows of floats that spread over the cache need no packing. Products read past their ends. */
static bool serves_in_place(int64_t pitch, int64_t pixels_after) {
    return !LS_NARROW && (pitch % 128 || pitch == 128) && pixels_after * pitch >= LINE_FLOATS;
}

static block_rows pack_rows(word *to, int64_t step, block_rows from, int64_t pixels,
                            int64_t pixels_after) {
    if (serves_in_place(from.step, pixels_after)) return from;
    pair_rows(to, step, from.first, from.step, pixels, from.width);
    return (block_rows){to, step, from.width};
}

/* Each run's last vector spills into the place of the next. */
static block_rows pack_patches(weights_work *work, int64_t pixels) {
    patch_reader *reader = &work->reader;
    int64_t step = work->plan->patch_pitch, length = ls_length(reader->part.values);
    int64_t runs = ls_length(reader->part.runs);
    word *to = work->packed_patches;
    for (; pixels > 0; pixels -= MOST_TILE_ROWS) {
        int count = (int)ls_min(pixels, MOST_TILE_ROWS);
        read_patches(reader, count, count);
        for (int row = 0; row < count; row += WORD_VALUES, to += step)
            for (int64_t i = 0; i < runs; i++)
                EACH_VECTOR(length, pair_vector, to + i * length, reader->runs[i][row],
                            LS_NARROW && row + 1 < count ? reader->runs[i][row + 1]
                                                         : reader->zeros);
    }
    return (block_rows){work->packed_patches, step, runs * length};
}

INLINE void sum_vector(float *db, bool adds, block_rows dy, int64_t depth, int64_t c, int count) {
    enum { CHAINS = 4 };
    uvec ones = pair_floats(splat(1), splat(1));
    vec earlier = adds ? load_floats(db + c, count) : (vec){0};
    vec sums[CHAINS] = {{0}};
    for (int64_t first = 0; first < depth; first += CHAINS)
        UNROLL for (int k = 0; k < CHAINS; k++) {
            if (first + k < depth)
                sums[k] = add_products(
                    load_words((const word *)dy.first + (first + k) * dy.step + c), ones, sums[k]);
        }
    store_floats(db + c, earlier + (sums[0] + sums[1] + (sums[2] + sums[3])), count);
}

static fetch_list rows_to_fetch(block_rows rows, int64_t after, int64_t count) {
    int64_t bytes = rows.width * LS_SIZEOF(element), pitch = rows.step * LS_SIZEOF(element);
    const char *next = (const char *)rows.first + (count > 0) * after * pitch;
    if (2 * bytes > pitch) return (fetch_list){next, count > 0, .bytes = count * pitch};
    return (fetch_list){next, ls_max(count, 0), bytes, .pitch = pitch};
}

/* About the inputs that come under the windows in the next block. */
static fetch_list inputs_to_fetch(const weights_work *work, int64_t pixel, int64_t count) {
    const patch_layout *layout = &work->plan->layout;
    const ls_shape *x = &work->plan->call->desc->x;
    double each = (double)pixels_of(*x) / (double)layout->pixels;
    const patch_axis *down = &layout->axes[DOWN];
    int64_t lead = ls_max(down->taps - down->padding - down->stride, 0) * x->w;
    int64_t first = ls_min((int64_t)((double)pixel * each) + lead, pixels_of(*x) - 1);
    block_rows rows = {work->reader.source + first * x->c, x->c, x->c};
    return rows_to_fetch(rows, 0, (int64_t)((double)count * each));
}

static void take_block(weights_work *work, ls_span pixels, int64_t next, bool adds) {
    const weights_plan *plan = work->plan;
    const patch_layout *layout = &plan->layout;
    patch_part part = work->reader.part;
    int64_t count = ls_length(pixels), after = layout->pixels - pixels.end;
    int64_t channels = plan->call->desc->y.c, filter = work->filters.first;
    int64_t value = part.runs.first * layout->run + part.values.first;
    block_rows dy = {elements_from(plan->call->arguments[LS_DY],
                                   pixels.first * channels + work->group * plan->filters + filter),
                     channels, ls_length(work->filters)};
    outer_product product = {.depth = words_for(count), .c_has_floats = true, .add = adds};
    product.to_fetch[0] = rows_to_fetch(dy, count, next);
    dy = pack_rows(work->packed_dy, plan->filter_pitch, dy, count, after);

    block_rows patches;
    if (layout->is_one_row) {
        patches = (block_rows){work->reader.source + pixels.first * layout->pitch + value,
                               layout->pitch, ls_length(part.values)};
        product.to_fetch[1] = rows_to_fetch(patches, count, next);
        patches = pack_rows(work->packed_patches, plan->patch_pitch, patches, count, after);
    } else {
        product.to_fetch[1] = inputs_to_fetch(work, pixels.end, next);
        patches = pack_patches(work, count);
    }

    block_rows a = plan->turned ? patches : dy, b = plan->turned ? dy : patches;
    product.rows = a.width;
    product.columns = b.width;
    product.a = a.first;
    product.a_step = a.step;
    product.b = b.first;
    product.b_step = b.step;
    product.c_row = plan->turned ? plan->filters : plan->patch;
    product.c =
        work->dw + (plan->turned ? value * plan->filters + filter : filter * plan->patch + value);
    multiply_outer(&product);
    if (work->db && !value)
        EACH_VECTOR(dy.width, sum_vector, work->db + filter, adds, dy, product.depth);
}

static void take_pixels(weights_work *work, ls_span pixels, ls_span filters) {
    const weights_plan *plan = work->plan;
    const element *x =
        elements_from(plan->call->arguments[LS_X], work->group * plan->layout.channels);
    word *space = work->packed_patches + words_for(plan->block) * plan->patch_pitch;
    for (patch_part part = plan->first; ls_length(part.runs);
         part = next_part(&plan->layout, plan->first, part)) {
        open_reader(&work->reader, &plan->layout, x, part, space);
        for (int64_t filter = filters.first; filter < filters.end; filter += plan->most_filters) {
            work->filters = (ls_span){filter, ls_min(filter + plan->most_filters, filters.end)};
            seek_pixel(&work->reader, pixels.first);
            for (int64_t first = pixels.first; first < pixels.end; first += plan->block) {
                int64_t end = ls_min(first + plan->block, pixels.end);
                take_block(work, (ls_span){first, end},
                           ls_min(plan->block, plan->layout.pixels - end), first > pixels.first);
            }
        }
    }
}

static float *piece_gradient(const weights_plan *plan, int64_t piece) {
    return (float *)plan->call->arguments[LS_WORKSPACE] + piece * piece_floats(plan);
}

typedef struct {
    weights_plan plan;
    int64_t group;
    float *dw, *db;
} group_job;

static void direct_weights_task(const void *context, int part, int parts) {
    const group_job *job = context;
    const weights_plan *plan = &job->plan;
    int pieces = (int)ls_max(plan->pieces, 1);
    piece_share share = share_pieces(pieces, plan->filters, part, parts);
    weights_work work;
    work.plan = plan;
    work.group = job->group;
    work.packed_dy = (word *)piece_gradient(plan, plan->pieces) + part * plan->part_floats;
    work.packed_patches = work.packed_dy + words_for(plan->block) * plan->filter_pitch;
    for (int64_t piece = share.pieces.first; piece < share.pieces.end; piece++) {
        work.dw = plan->pieces ? piece_gradient(plan, piece) : job->dw;
        work.db = plan->pieces && job->db ? work.dw + plan->filters * plan->patch : job->db;
        take_pixels(&work, ls_share(plan->layout.pixels, piece, pieces), share.outputs);
    }
}

static void add_pieces(const group_job *job) {
    const weights_plan *plan = &job->plan;
    int64_t weights = plan->filters * plan->patch;
    float *sums = piece_gradient(plan, 0);
    for (int piece = 1; piece < plan->pieces; piece++)
        EACH_VECTOR(weights + (job->db ? plan->filters : 0), add_vector, sums,
                    piece_gradient(plan, piece));
    if (plan->turned)
        transpose(job->dw, plan->patch, sums, plan->filters, plan->patch, plan->filters);
    else
        memcpy(job->dw, sums, (size_t)weights * sizeof *sums);
    if (job->db) memcpy(job->db, sums + weights, (size_t)plan->filters * sizeof *sums);
}

void run_direct_grad_weights(const ls_call *call) {
    group_job job = {plan_weights(call), 0, call->arguments[LS_DW], call->arguments[LS_DB]};
    for (; job.group < call->desc->conv.groups; job.group++) {
        ls_parallel(job.plan.parts, direct_weights_task, &job);
        if (job.plan.pieces) add_pieces(&job);
        job.dw += job.plan.filters * job.plan.patch;
        if (job.db) job.db += job.plan.filters;
    }
}

int64_t direct_grad_weights_workspace(const ls_call *call) {
    weights_plan plan = plan_weights(call);
    return 4 * (plan.pieces * piece_floats(&plan) + plan.parts * plan.part_floats);
}
