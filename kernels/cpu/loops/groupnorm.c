/* groupnorm.c: group norm, with the activation after it.
 *
 * Each sample is one thread's, unless they are few and large: then all threads take each in turn.
 */
#include "kernels/convert.h"
#include "kernels/cpu/loops/channels.h"

/* The workspace has a block of terms and `pieces` of sums for each part, and then `totals`. */
typedef struct {
    const ls_call *call;
    int parts, sample_parts; /* that share out the samples, and one sample */
    int pieces;              /* of a sample's sums */
    int totals;              /* the pieces of the sum over samples that makes DW and DB */

    int64_t sample; /* in hand */
    int first_block;
    channel_terms terms;
} groupnorm_plan;

/* Pieces and totals leave half of the workspace to the parts. */
static groupnorm_plan plan_groupnorm(const ls_call *call) {
    const ls_shape *x = &call->desc->x;
    int64_t room = call->workspace_limit / 2;
    int pieces = channel_pieces(x->h * x->w, x->c, room), learns = call->desc->kind != LS_GROUPNORM;
    if (pieces > 2 * x->n)
        return (groupnorm_plan){call, 1, call->threads, pieces, .totals = learns};
    int totals = (int)ls_min(x->n, channel_pieces(pixels_of(*x), x->c, room));
    return (groupnorm_plan){call, ls_parts(call->threads, ls_elements(*x)), 1, 1,
                            .totals = learns * totals};
}

static int first_total_block(const groupnorm_plan *plan) {
    return plan->parts * (1 + plan->pieces);
}

static int64_t groupnorm_workspace(const ls_call *call) {
    groupnorm_plan plan = plan_groupnorm(call);
    return channel_block_bytes(call->desc->x.c) * (first_total_block(&plan) + plan.totals);
}

static groupnorm_plan plan_of_part(const void *context, int part) {
    groupnorm_plan plan = *(const groupnorm_plan *)context;
    plan.first_block = part * (1 + plan.pieces);
    plan.terms = terms_in(plan.call, plan.first_block);
    return plan;
}

/* A share of the sample in hand. */
static pixel_run sample_run(const groupnorm_plan *plan, int64_t part, int parts) {
    int64_t pixels = plan->call->desc->x.h * plan->call->desc->x.w, first = plan->sample * pixels;
    ls_span share = ls_share(pixels, part, parts);
    return run_of(plan->call, (ls_span){first + share.first, first + share.end});
}

static float *sample_stats(const groupnorm_plan *plan) {
    return (float *)plan->call->arguments[LS_STATS] + 2 * plan->sample * plan->call->desc->count;
}

static void sum_sample_task(const void *context, int part, int parts) {
    const groupnorm_plan *plan = context;
    int64_t channels = plan->terms.channels;
    ls_span mine = ls_share(plan->pieces, part, parts);
    for (int64_t piece = mine.first; piece < mine.end; piece++) {
        pixel_run run = sample_run(plan, piece, plan->pieces);
        channel_sums sums = zeroed_sums_in(plan->call, plan->first_block + 1 + piece, channels);
        if (run.dy)
            add_gradient_sums(sums, &plan->terms, &run);
        else
            add_moments(sums, run.x, run.pixels, channels, sample_run(plan, 0, 1).x);
    }
}

static channel_sums sum_sample(const groupnorm_plan *plan) {
    ls_parallel((int)ls_min(plan->sample_parts, plan->pieces), sum_sample_task, plan);
    return gather_sums(plan->call, plan->first_block + 1, plan->pieces, plan->terms.channels);
}

static void map_sample_task(const void *context, int part, int parts) {
    const groupnorm_plan *plan = context;
    pixel_run run = sample_run(plan, part, parts);
    (run.dy ? normalize_grad : normalize)(&plan->terms, &run);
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
    groupnorm_plan plan = plan_of_part(context, part);
    const ls_kernel_desc *desc = plan.call->desc;
    int64_t width = desc->x.c / desc->count;
    ls_span samples = ls_share(desc->x.n, part, parts);
    for (plan.sample = samples.first; plan.sample < samples.end; plan.sample++) {
        channel_sums sums = sum_sample(&plan);
        const element *origin = sample_run(&plan, 0, 1).x;
        float *stats = sample_stats(&plan);
        for (int64_t g = 0; g < desc->count; g++)
            measure_group(stats + 2 * g, desc, sums, origin, (ls_span){g * width, (g + 1) * width});
        spread_stats(&plan.terms, plan.call, stats);
        ls_parallel(plan.sample_parts, map_sample_task, &plan);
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

static void groupnorm_grad_piece(groupnorm_plan plan, int64_t piece) {
    const ls_call *call = plan.call;
    const ls_kernel_desc *desc = call->desc;
    int64_t width = desc->x.c / desc->count;
    channel_sums totals = zeroed_sums_in(call, first_total_block(&plan) + piece, desc->x.c);
    ls_span samples = ls_share(desc->x.n, piece, plan.totals);
    for (plan.sample = samples.first; plan.sample < samples.end; plan.sample++) {
        const float *stats = sample_stats(&plan);
        spread_stats(&plan.terms, call, stats);
        channel_sums sums = sum_sample(&plan);
        for (int64_t g = 0; g < desc->count; g++)
            take_group_sums(&plan.terms, totals, call, sums, stats[2 * g + 1],
                            (ls_span){g * width, (g + 1) * width});
        if (call->arguments[LS_DX]) ls_parallel(plan.sample_parts, map_sample_task, &plan);
    }
}

static void groupnorm_grad_task(const void *context, int part, int parts) {
    groupnorm_plan plan = plan_of_part(context, part);
    ls_span mine = ls_share(plan.totals, part, parts);
    for (int64_t piece = mine.first; piece < mine.end; piece++)
        groupnorm_grad_piece(plan, piece);
}

static void run_groupnorm(const ls_call *call) {
    groupnorm_plan plan = plan_groupnorm(call);
    ls_parallel(plan.parts, groupnorm_task, &plan);
}

static void run_groupnorm_grad(const ls_call *call) {
    float *dw = call->arguments[LS_DW], *db = call->arguments[LS_DB];
    int64_t channels = call->desc->x.c;
    groupnorm_plan plan = plan_groupnorm(call);
    ls_parallel(plan.parts, groupnorm_grad_task, &plan);
    channel_sums totals = gather_sums(call, first_total_block(&plan), plan.totals, channels);
    for (int64_t c = 0; c < channels; c++) {
        if (db) db[c] = (float)totals.first[c];
        if (dw) dw[c] = (float)totals.second[c];
    }
}

const ls_routine groupnorm_routine = {run_groupnorm, groupnorm_workspace};
const ls_routine groupnorm_grad_routine = {run_groupnorm_grad, groupnorm_workspace};
