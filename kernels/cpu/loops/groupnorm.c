/* groupnorm.c: group norm. Each sample is one thread's. */
#include "kernels/convert.h"
#include "kernels/cpu/loops/channels.h"

/* The workspace has these blocks for each part, and then the gradient's totals for each piece. */
enum { GROUPNORM_TERMS, GROUPNORM_SUMS, GROUPNORM_BLOCKS };

static int groupnorm_parts(const ls_call *call) {
    return ls_parts(call->threads, ls_elements(call->desc->x));
}

/* They leave half of the workspace to the parts. */
static int groupnorm_pieces(const ls_call *call) {
    const ls_shape *x = &call->desc->x;
    if (call->desc->kind == LS_GROUPNORM) return 0;
    return (int)ls_min(x->n, channel_pieces(pixels_of(*x), x->c, call->workspace_limit / 2));
}

static int first_total_block(const ls_call *call) {
    return GROUPNORM_BLOCKS * groupnorm_parts(call);
}

static int64_t groupnorm_workspace(const ls_call *call) {
    return channel_block_bytes(call->desc->x.c) *
           (first_total_block(call) + groupnorm_pieces(call));
}

/* Writes one group's STATS from its channels' moments, each about an origin of its own. */
static void measure_group(float *stats, const ls_kernel_desc *desc, channel_sums sums,
                          const element *origin, ls_span channels) {
    double pixels = (double)(desc->x.h * desc->x.w), mean = 0, squares = 0;
    double count = pixels * (double)(channels.end - channels.first);
    for (int64_t c = channels.first; c < channels.end; c++)
        mean += sums.first[c] + pixels * ls_load(origin, c, ELEMENT_DTYPE);
    mean /= count;
    for (int64_t c = channels.first; c < channels.end; c++) {
        double shift = ls_load(origin, c, ELEMENT_DTYPE) - mean;
        squares += sums.second[c] + shift * (2 * sums.first[c] + pixels * shift);
    }
    stats[0] = (float)mean;
    stats[1] = (float)(1 / sqrt((squares < 0 ? 0 : squares) / count + desc->norm.eps));
}

static void spread_stats(const channel_terms *terms, const ls_call *call, const float *stats) {
    const float *weight = call->arguments[LS_W];
    int64_t width = terms->channels / call->desc->count;
    for (int64_t g = 0; g < call->desc->count; g++)
        for (int64_t c = g * width; c < (g + 1) * width; c++) {
            terms->mean[c] = stats[2 * g];
            terms->scale[c] = stats[2 * g + 1] * weight[c];
        }
}

static void groupnorm_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_kernel_desc *desc = call->desc;
    int64_t pixels = desc->x.h * desc->x.w, width = desc->x.c / desc->count;
    channel_terms terms = terms_in(call, GROUPNORM_BLOCKS * part + GROUPNORM_TERMS);
    ls_span samples = ls_share(desc->x.n, part, parts);
    for (int64_t n = samples.first; n < samples.end; n++) {
        pixel_run run = run_of(call, (ls_span){n * pixels, (n + 1) * pixels});
        float *stats = (float *)call->arguments[LS_STATS] + 2 * n * desc->count;
        channel_sums sums =
            zeroed_sums_in(call, GROUPNORM_BLOCKS * part + GROUPNORM_SUMS, desc->x.c);
        add_moments(sums, run.x, pixels, desc->x.c, run.x);
        for (int64_t g = 0; g < desc->count; g++)
            measure_group(stats + 2 * g, desc, sums, run.x, (ls_span){g * width, (g + 1) * width});
        spread_stats(&terms, call, stats);
        normalize(&terms, &run);
    }
}

static void take_group_sums(const channel_terms *terms, channel_sums totals, const ls_call *call,
                            channel_sums sums, double inverse_deviation, ls_span channels) {
    const float *weight = call->arguments[LS_W];
    double sum = 0, product = 0;
    for (int64_t c = channels.first; c < channels.end; c++) {
        totals.first[c] += sums.first[c];
        totals.second[c] += sums.second[c] * inverse_deviation;
        sum += sums.first[c] * weight[c];
        product += sums.second[c] * inverse_deviation * weight[c];
    }
    const ls_shape *x = &call->desc->x;
    double share = inverse_deviation / (double)(x->h * x->w * (channels.end - channels.first));
    for (int64_t c = channels.first; c < channels.end; c++) {
        terms->offset[c] = (float)(-sum * share);
        terms->slope[c] = (float)(-product * share * inverse_deviation);
    }
}

static void groupnorm_grad_piece(const ls_call *call, int64_t piece, int part) {
    const ls_kernel_desc *desc = call->desc;
    int64_t pixels = desc->x.h * desc->x.w, width = desc->x.c / desc->count;
    channel_terms terms = terms_in(call, GROUPNORM_BLOCKS * part + GROUPNORM_TERMS);
    terms.bias = terms.mean; /* B is not given, and nothing depends on it */
    channel_sums totals = zeroed_sums_in(call, first_total_block(call) + piece, desc->x.c);
    ls_span samples = ls_share(desc->x.n, piece, groupnorm_pieces(call));
    for (int64_t n = samples.first; n < samples.end; n++) {
        pixel_run run = run_of(call, (ls_span){n * pixels, (n + 1) * pixels});
        const float *stats = (const float *)call->arguments[LS_STATS] + 2 * n * desc->count;
        channel_sums sums =
            zeroed_sums_in(call, GROUPNORM_BLOCKS * part + GROUPNORM_SUMS, desc->x.c);
        spread_stats(&terms, call, stats);
        add_gradient_sums(sums, &terms, &run);
        for (int64_t g = 0; g < desc->count; g++)
            take_group_sums(&terms, totals, call, sums, stats[2 * g + 1],
                            (ls_span){g * width, (g + 1) * width});
        if (run.dx) normalize_grad(&terms, &run);
    }
}

static void groupnorm_grad_task(const void *context, int part, int parts) {
    ls_span mine = ls_share(groupnorm_pieces(context), part, parts);
    for (int64_t piece = mine.first; piece < mine.end; piece++)
        groupnorm_grad_piece(context, piece, part);
}

static void run_groupnorm(const ls_call *call) {
    ls_parallel(groupnorm_parts(call), groupnorm_task, call);
}

static void run_groupnorm_grad(const ls_call *call) {
    float *dw = call->arguments[LS_DW], *db = call->arguments[LS_DB];
    int64_t channels = call->desc->x.c;
    ls_parallel(groupnorm_parts(call), groupnorm_grad_task, call);
    channel_sums totals =
        gather_sums(call, first_total_block(call), groupnorm_pieces(call), channels);
    for (int64_t c = 0; c < channels; c++) {
        if (db) db[c] = (float)totals.first[c];
        if (dw) dw[c] = (float)totals.second[c];
    }
}

const ls_routine groupnorm_routine = {run_groupnorm, groupnorm_workspace};
const ls_routine groupnorm_grad_routine = {run_groupnorm_grad, groupnorm_workspace};
