/* groupnorm.c: normalisation over groups of one sample's channels. */
#include "kernels/reference/reference.h"

/* The values of one sample's one group, numbered from 0 to count - 1. */
typedef struct {
    int64_t first, width, count;
    float *stats;
} group;

/* Groups are counted through the whole batch. */
static group group_at(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t g) {
    int64_t width = desc->x.c / desc->count;
    return (group){.first = g / desc->count * ls_sample_elements(desc->x) + g % desc->count * width,
                   .width = width,
                   .count = desc->x.h * desc->x.w * width,
                   .stats = (float *)arguments[LS_STATS] + 2 * g};
}

static int64_t element(const ls_kernel_desc *desc, const group *values, int64_t k) {
    return values->first + k / values->width * desc->x.c + k % values->width;
}

static double standardized(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                           const group *values, int64_t i) {
    return ((double)ls_get(desc, arguments[LS_X], i) - values->stats[0]) * values->stats[1];
}

static float normalized(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                        const group *values, int64_t i) {
    const float *weight = arguments[LS_W], *bias = arguments[LS_B];
    int64_t c = i % desc->x.c;
    return (float)(standardized(desc, arguments, values, i) * weight[c] + bias[c]);
}

/* At the activation's input. */
static double inner_gradient(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                             const group *values, int64_t i) {
    return ls_activation_grad(desc->activation, normalized(desc, arguments, values, i),
                              ls_get(desc, arguments[LS_DY], i));
}

void ls_reference_groupnorm(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    for (int64_t g = 0; g < desc->x.n * desc->count; g++) {
        group values = group_at(desc, arguments, g);
        double sum = 0, squares = 0;
        for (int64_t k = 0; k < values.count; k++)
            sum += ls_get(desc, arguments[LS_X], element(desc, &values, k));
        double mean = sum / (double)values.count;
        for (int64_t k = 0; k < values.count; k++) {
            double deviation = ls_get(desc, arguments[LS_X], element(desc, &values, k)) - mean;
            squares += deviation * deviation;
        }
        values.stats[0] = (float)mean;
        values.stats[1] = (float)(1 / sqrt(squares / (double)values.count + desc->norm.eps));
        for (int64_t k = 0; k < values.count; k++) {
            int64_t i = element(desc, &values, k);
            ls_put(desc, arguments[LS_Y], i,
                   ls_activate(desc->activation, normalized(desc, arguments, &values, i)));
        }
    }
}

static void parameter_gradients(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    float *dw = arguments[LS_DW], *db = arguments[LS_DB];
    int64_t size = ls_sample_elements(desc->x), width = desc->x.c / desc->count;
    for (int64_t c = 0; c < desc->x.c; c++) {
        double sum = 0, product = 0;
        for (int64_t n = 0; n < desc->x.n; n++) {
            group values = group_at(desc, arguments, n * desc->count + c / width);
            for (int64_t i = n * size + c; i < (n + 1) * size; i += desc->x.c) {
                double dy = inner_gradient(desc, arguments, &values, i);
                sum += dy;
                product += dy * standardized(desc, arguments, &values, i);
            }
        }
        dw[c] = (float)product;
        db[c] = (float)sum;
    }
}

void ls_reference_groupnorm_grad(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const float *weight = arguments[LS_W];
    if (arguments[LS_DW]) parameter_gradients(desc, arguments); /* before DX overwrites DY */
    for (int64_t g = 0; arguments[LS_DX] && g < desc->x.n * desc->count; g++) {
        group values = group_at(desc, arguments, g);
        double sum = 0, product = 0;
        for (int64_t k = 0; k < values.count; k++) {
            int64_t i = element(desc, &values, k);
            double gradient = inner_gradient(desc, arguments, &values, i) * weight[i % desc->x.c];
            sum += gradient;
            product += gradient * standardized(desc, arguments, &values, i);
        }
        for (int64_t k = 0; k < values.count; k++) {
            int64_t i = element(desc, &values, k);
            double gradient = inner_gradient(desc, arguments, &values, i) * weight[i % desc->x.c];
            double shared = sum + standardized(desc, arguments, &values, i) * product;
            ls_put(desc, arguments[LS_DX], i,
                   (gradient - shared / (double)values.count) * values.stats[1]);
        }
    }
}
