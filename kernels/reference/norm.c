/* norm.c: batch norm over groups of samples. */
#include "kernels/reference/reference.h"
#include "kernels/tally.h"

/* One channel's values in one norm group: the elements first, first + x.c, ... below end. */
typedef struct {
    int64_t channel, first, end;
    double count;
    float *mean, *inverse_deviation;
} column;

static column column_at(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                        int64_t first_sample, int64_t channel) {
    int64_t group = ls_norm_group(desc), size = ls_sample_elements(desc->x);
    int64_t samples = ls_min(group, desc->x.n - first_sample);
    float *stats = (float *)arguments[LS_STATS] + first_sample / group * 2 * desc->x.c;
    return (column){.channel = channel,
                    .first = first_sample * size + channel,
                    .end = (first_sample + samples) * size,
                    .count = (double)(samples * desc->x.h * desc->x.w),
                    .mean = stats + channel,
                    .inverse_deviation = stats + desc->x.c + channel};
}

typedef struct {
    double mean, variance;
} moments;

static moments measure(const ls_kernel_desc *desc, const void *x, const column *values) {
    double sum = 0, squares = 0;
    for (int64_t i = values->first; i < values->end; i += desc->x.c)
        sum += ls_get(desc, x, i);
    double mean = sum / values->count;
    for (int64_t i = values->first; i < values->end; i += desc->x.c) {
        double deviation = ls_get(desc, x, i) - mean;
        squares += deviation * deviation;
    }
    return (moments){mean, squares / values->count};
}

static void record(const ls_kernel_desc *desc, ls_tally *tally, const column *values, moments of) {
    *values->mean = (float)of.mean;
    *values->inverse_deviation = (float)(1 / sqrt(of.variance + desc->norm.eps));
    if (values->count < 2) return;
    double samples = values->count / (double)(desc->x.h * desc->x.w);
    ls_tally_add(&tally[values->channel], samples * of.mean);
    ls_tally_add(&tally[desc->x.c + values->channel],
                 samples * of.variance * values->count / (values->count - 1));
    if (values->channel == 0) ls_tally_add(&tally[2 * desc->x.c], samples);
}

void ls_reference_norm_record(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                              int64_t first_sample, int64_t channel, double mean, double variance) {
    column values = column_at(desc, arguments, first_sample, channel);
    /* Squares in floats overflow, and those under 1e-38 are flushed to zero. */
    bool doubtful = !isfinite(variance) || (variance > 0 && variance < 1e-32);
    record(desc, arguments[LS_TALLY], &values,
           doubtful ? measure(desc, arguments[LS_X], &values) : (moments){mean, variance});
}

void ls_reference_norm_measure(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    for (int64_t sample = 0; sample < desc->x.n; sample += ls_norm_group(desc))
        for (int64_t c = 0; c < desc->x.c; c++) {
            column values = column_at(desc, arguments, sample, c);
            record(desc, arguments[LS_TALLY], &values, measure(desc, arguments[LS_X], &values));
        }
}

void ls_reference_norm_recall(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const float *running = arguments[LS_RUNNING];
    float *stats = arguments[LS_STATS];
    for (int64_t c = 0; c < desc->x.c; c++) {
        stats[c] = running[c];
        stats[desc->x.c + c] = (float)(1 / sqrt((double)running[desc->x.c + c] + desc->norm.eps));
    }
}

static double standardized(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                           const column *values, int64_t i) {
    return ((double)ls_get(desc, arguments[LS_X], i) - *values->mean) * *values->inverse_deviation;
}

static double normalized(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                         const column *values, int64_t i) {
    const float *weight = arguments[LS_W], *bias = arguments[LS_B];
    return standardized(desc, arguments, values, i) * weight[values->channel] +
           bias[values->channel];
}

/* What the residual's own norm, if it has one, changes it by. */
static double residual_change(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                              int64_t sample, int64_t i) {
    if (!arguments[LS_NORM_STATS]) return 0;
    void *its_own[LS_ROLES] = {[LS_X] = arguments[LS_RESIDUAL],
                               [LS_STATS] = arguments[LS_NORM_STATS],
                               [LS_W] = arguments[LS_NORM_W],
                               [LS_B] = arguments[LS_NORM_B]};
    column values = column_at(desc, its_own, sample, i % desc->x.c);
    return normalized(desc, its_own, &values, i) - ls_get(desc, its_own[LS_X], i);
}

void ls_reference_norm(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    for (int64_t sample = 0; sample < desc->x.n; sample += ls_norm_group(desc))
        for (int64_t c = 0; c < desc->x.c; c++) {
            column values = column_at(desc, arguments, sample, c);
            for (int64_t i = values.first; i < values.end; i += desc->x.c)
                ls_reference_activate(desc, arguments, i,
                                      normalized(desc, arguments, &values, i) +
                                          residual_change(desc, arguments, sample, i));
        }
}

/* It is not rounded to the activations' type before it is compared. */
static float activated(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t i) {
    int64_t sample = i / ls_sample_elements(desc->x);
    column values =
        column_at(desc, arguments, sample - sample % ls_norm_group(desc), i % desc->x.c);
    return ls_activate(desc->activation, (float)normalized(desc, arguments, &values, i));
}

void ls_reference_norm_pool(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    ls_reference_pool_maxima(desc, arguments, activated);
}

/* The gradient at the activation's input. */
static double inner_gradient(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                             const column *values, int64_t i) {
    if (arguments[LS_MASK]) return ls_masked_gradient(desc, arguments, i);
    float dy = desc->kind == LS_NORM_POOL_GRAD ? (float)ls_reference_unpool(desc, arguments, i)
                                               : ls_get(desc, arguments[LS_DY], i);
    return ls_activation_grad(desc->activation, (float)normalized(desc, arguments, values, i), dy);
}

void ls_reference_norm_grad(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const float *weight = arguments[LS_W];
    float *dw = arguments[LS_DW], *db = arguments[LS_DB];
    for (int64_t c = 0; c < desc->x.c; c++) {
        double weight_gradient = 0, bias_gradient = 0;
        for (int64_t sample = 0; sample < desc->x.n; sample += ls_norm_group(desc)) {
            column values = column_at(desc, arguments, sample, c);
            double sum = 0, product = 0;
            for (int64_t i = values.first; i < values.end; i += desc->x.c) {
                double gradient = inner_gradient(desc, arguments, &values, i);
                sum += gradient;
                product += gradient * standardized(desc, arguments, &values, i);
            }
            for (int64_t i = values.first; i < values.end; i += desc->x.c) {
                double gradient = inner_gradient(desc, arguments, &values, i), dx = gradient;
                if (desc->norm.group)
                    dx -=
                        (sum + standardized(desc, arguments, &values, i) * product) / values.count;
                if (arguments[LS_DRESIDUAL]) ls_put(desc, arguments[LS_DRESIDUAL], i, gradient);
                if (arguments[LS_DX])
                    ls_put(desc, arguments[LS_DX], i, dx * weight[c] * *values.inverse_deviation);
            }
            weight_gradient += product;
            bias_gradient += sum;
        }
        if (dw) dw[c] = (float)weight_gradient;
        if (db) db[c] = (float)bias_gradient;
    }
}

void ls_reference_find_places(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_tally *tallies = arguments[LS_TALLY];
    uint8_t *places = arguments[LS_PLACES];
    for (int64_t i = 0; i < desc->count; i++)
        places[i] = ls_tally_place(tallies[i]);
}

void ls_reference_align_tallies(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    ls_tally *tallies = arguments[LS_TALLY];
    const uint8_t *places = arguments[LS_PLACES];
    for (int64_t i = 0; i < desc->count; i++)
        tallies[i] = ls_tally_aligned(tallies[i], places[i], desc->sums.keeps_places);
}

void ls_reference_norm_commit(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_verdict *verdict = arguments[LS_VERDICT];
    const ls_tally *tally = arguments[LS_TALLY];
    float *running = arguments[LS_RUNNING];
    double samples = ls_tally_value(tally[2 * desc->x.c]);
    if (!verdict->apply || samples == 0) return;
    for (int64_t i = 0; i < 2 * desc->x.c; i++)
        running[i] = ls_moved_statistic(running[i], tally[i], samples, desc->norm.momentum);
}
