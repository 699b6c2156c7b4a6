/* norm.c: batch norm, with the sum, activation and max pool that follow it.
 *
 * Norm groups are taken one at a time, each by all threads, so a group's second pass finds it in
 * the cache and its result does not depend on the groups beside it. A sum's pieces are taken
 * last first: the cache then still has what the kernel before wrote, and what the next pass reads.
 */
#include "kernels/cpu/loops/pool.h"
#include "kernels/reference/reference.h"

/* The workspace's blocks. After each piece's sums comes a row of pixels for each part. */
enum { TERMS_BLOCK, TOTALS_BLOCK, RESIDUAL_TERMS_BLOCK = TOTALS_BLOCK, PIECE_BLOCKS };

typedef struct {
    const ls_call *call;
    ls_span samples;
    int parts, pieces;
    const float *stats;
    channel_terms terms;
} norm_group;

static int64_t pool_row_bytes(const ls_kernel_desc *desc) {
    if (desc->kind != LS_NORM_POOL_GRAD) return 0;
    return whole_lines(ls_max(desc->x.w, desc->y.w) * desc->x.c) * 4;
}

/* Those of a group's sums. They leave half of the workspace to the parts' rows. */
static int group_pieces(const ls_call *call, int64_t samples) {
    const ls_kernel_desc *desc = call->desc;
    if (desc->kind == LS_NORM || desc->kind == LS_NORM_POOL) return 0;
    int64_t taken = PIECE_BLOCKS * channel_block_bytes(desc->x.c) + pool_row_bytes(desc);
    return channel_pieces(samples * desc->x.h * desc->x.w, desc->x.c,
                          (call->workspace_limit - taken) / 2);
}

static int64_t block_bytes_of_norm(const ls_call *call) {
    const ls_kernel_desc *desc = call->desc;
    int pieces = group_pieces(call, ls_min(ls_norm_group(desc), desc->x.n));
    return (PIECE_BLOCKS + pieces) * channel_block_bytes(desc->x.c);
}

static int64_t norm_workspace(const ls_call *call) {
    return block_bytes_of_norm(call) + call->threads * pool_row_bytes(call->desc);
}

static element *pool_row_of(const ls_call *call, int part) {
    int64_t offset = block_bytes_of_norm(call) + part * pool_row_bytes(call->desc);
    return (element *)((char *)call->arguments[LS_WORKSPACE] + offset);
}

static norm_group group_from(const ls_call *call, int64_t sample) {
    const ls_kernel_desc *desc = call->desc;
    int64_t size = ls_norm_group(desc), samples = ls_min(size, desc->x.n - sample);
    return (norm_group){.call = call,
                        .samples = {sample, sample + samples},
                        .parts = ls_parts(call->threads, samples * ls_sample_elements(desc->x)),
                        .pieces = group_pieces(call, samples),
                        .stats = (float *)call->arguments[LS_STATS] + sample / size * 2 * desc->x.c,
                        .terms = terms_in(call, TERMS_BLOCK)};
}

/* A part's or a piece's share of a group's pixels or rows, of which a sample has `each`. */
static ls_span group_share(const norm_group *group, int64_t each, int64_t part, int parts) {
    ls_span share = ls_share((group->samples.end - group->samples.first) * each, part, parts);
    return (ls_span){group->samples.first * each + share.first,
                     group->samples.first * each + share.end};
}

static pixel_run group_run(const norm_group *group, int64_t part, int parts) {
    const ls_shape *x = &group->call->desc->x;
    return run_of(group->call, group_share(group, x->h * x->w, part, parts));
}

static double values_in(const norm_group *group) {
    const ls_shape *x = &group->call->desc->x;
    return (double)((group->samples.end - group->samples.first) * x->h * x->w);
}

static void measure_task(const void *context, int part, int parts) {
    const norm_group *group = context;
    int64_t channels = group->terms.channels;
    ls_span mine = ls_share(group->pieces, part, parts);
    for (int64_t piece = mine.end - 1; piece >= mine.first; piece--) {
        pixel_run run = group_run(group, piece, group->pieces);
        add_moments(zeroed_sums_in(group->call, PIECE_BLOCKS + piece, channels), run.x, run.pixels,
                    channels, group_run(group, 0, 1).x);
    }
}

static channel_sums sum_pieces(const norm_group *group, ls_task *task) {
    ls_parallel(parts_for_pieces(group->call, group->pieces), task, group);
    return gather_sums(group->call, PIECE_BLOCKS, group->pieces, group->terms.channels);
}

static void run_norm_measure(const ls_call *call) {
    const ls_kernel_desc *desc = call->desc;
    for (int64_t sample = 0; sample < desc->x.n; sample += ls_norm_group(desc)) {
        norm_group group = group_from(call, sample);
        channel_sums sums = sum_pieces(&group, measure_task);
        const element *origin = group_run(&group, 0, 1).x;
        double count = values_in(&group);
        for (int64_t c = 0; c < desc->x.c; c++) {
            double shift = sums.first[c] / count, variance = sums.second[c] / count - shift * shift;
            ls_reference_norm_record(desc, call->arguments, sample, c,
                                     ls_load(origin, c, ELEMENT_DTYPE) + shift,
                                     variance < 0 ? 0 : variance);
        }
    }
}

static void set_forward_terms(const channel_terms *terms, const float *stats, const float *weight) {
    for (int64_t c = 0; c < terms->channels; c++) {
        terms->mean[c] = stats[c];
        terms->scale[c] = stats[terms->channels + c] * weight[c];
        terms->offset[c] = terms->slope[c] = 0;
    }
}

static void norm_task(const void *context, int part, int parts) {
    const norm_group *group = context;
    if (group->call->desc->kind == LS_NORM) {
        pixel_run run = group_run(group, part, parts);
        normalize(&group->terms, &run);
        return;
    }
    ls_span rows = group_share(group, group->call->desc->y.h, part, parts);
    for (int64_t row = rows.first; row < rows.end; row++)
        maxpool_row(group->call, &group->terms, row);
}

static void run_norm(const ls_call *call) {
    const float *stats = call->arguments[LS_STATS],
                *residual_stats = call->arguments[LS_NORM_STATS];
    channel_terms of_residual = terms_in(call, RESIDUAL_TERMS_BLOCK);
    of_residual.bias = call->arguments[LS_NORM_B];
    for (int64_t sample = 0; sample < call->desc->x.n; sample += ls_norm_group(call->desc)) {
        norm_group group = group_from(call, sample);
        set_forward_terms(&group.terms, group.stats, call->arguments[LS_W]);
        if (residual_stats) {
            set_forward_terms(&of_residual, residual_stats + (group.stats - stats),
                              call->arguments[LS_NORM_W]);
            group.terms.of_residual = &of_residual;
        }
        ls_parallel(group.parts, norm_task, &group);
    }
}

/* Behind a max pool only the winners have a gradient, so the sums go over the pool's outputs. */
static void sum_gradient_piece(const norm_group *group, int64_t piece, int part) {
    const ls_call *call = group->call;
    const ls_shape *y = &call->desc->y;
    channel_sums sums = zeroed_sums_in(call, PIECE_BLOCKS + piece, y->c);
    if (call->desc->kind == LS_NORM_GRAD) {
        pixel_run run = group_run(group, piece, group->pieces);
        add_gradient_sums(sums, &group->terms, &run);
        return;
    }
    element *winners = pool_row_of(call, part);
    ls_span rows = group_share(group, y->h, piece, group->pieces);
    for (int64_t row = rows.first; row < rows.end; row++) {
        gather_winners(winners, call, row);
        pixel_run run = {.pixels = y->w,
                         .x = winners,
                         .dy = elements_from(call->arguments[LS_DY], row * y->w * y->c)};
        add_gradient_sums(sums, &group->terms, &run);
    }
}

static void gradient_sums_task(const void *context, int part, int parts) {
    const norm_group *group = context;
    ls_span mine = ls_share(group->pieces, part, parts);
    for (int64_t piece = mine.end - 1; piece >= mine.first; piece--)
        sum_gradient_piece(group, piece, part);
}

static void norm_grad_task(const void *context, int part, int parts) {
    const norm_group *group = context;
    const ls_call *call = group->call;
    const ls_shape *x = &call->desc->x;
    if (call->desc->kind == LS_NORM_GRAD) {
        pixel_run run = group_run(group, part, parts);
        normalize_grad(&group->terms, &run);
        return;
    }
    element *gradient = pool_row_of(call, part);
    ls_span rows = group_share(group, x->h, part, parts);
    for (int64_t row = rows.first; row < rows.end; row++) {
        unpool_row(gradient, call, row);
        pixel_run run = run_of(call, (ls_span){row * x->w, (row + 1) * x->w});
        run.dy = gradient;
        normalize_grad(&group->terms, &run);
    }
}

/* Adds to the gradients of bias and weight, and sets what the statistics add to DX. */
static void take_gradient_sums(const norm_group *group, channel_sums totals) {
    const channel_terms *terms = &group->terms;
    channel_sums sums = sum_pieces(group, gradient_sums_task);
    double count = values_in(group);
    for (int64_t c = 0; c < terms->channels; c++) {
        double inverse_deviation = group->stats[terms->channels + c];
        double product = sums.second[c] * inverse_deviation;
        totals.first[c] += sums.first[c];
        totals.second[c] += product;
        if (!group->call->desc->norm.group) continue;
        terms->offset[c] = (float)(-terms->scale[c] * sums.first[c] / count);
        terms->slope[c] = (float)(-terms->scale[c] * inverse_deviation * product / count);
    }
}

static void run_norm_grad(const ls_call *call) {
    const ls_kernel_desc *desc = call->desc;
    float *dw = call->arguments[LS_DW], *db = call->arguments[LS_DB];
    channel_sums totals = zeroed_sums_in(call, TOTALS_BLOCK, desc->x.c);
    for (int64_t sample = 0; sample < desc->x.n; sample += ls_norm_group(desc)) {
        norm_group group = group_from(call, sample);
        set_forward_terms(&group.terms, group.stats, call->arguments[LS_W]);
        if (desc->norm.group || dw || db) take_gradient_sums(&group, totals);
        if (ls_norm_grad_spreads(desc)) ls_parallel(group.parts, norm_grad_task, &group);
    }
    for (int64_t c = 0; c < desc->x.c; c++) {
        if (db) db[c] = (float)totals.first[c];
        if (dw) dw[c] = (float)totals.second[c];
    }
}

const ls_routine norm_measure_routine = {run_norm_measure, norm_workspace};
const ls_routine norm_routine = {run_norm, norm_workspace};
const ls_routine norm_grad_routine = {run_norm_grad, norm_workspace};
