/* conv.c: convolution and its two gradients. */
#include "kernels/reference/reference.h"

/* Channels in each group. */
typedef struct {
    int64_t in, out;
} group_size;

static group_size group_size_of(const ls_kernel_desc *desc) {
    return (group_size){desc->conv.channels / desc->conv.groups, desc->y.c / desc->conv.groups};
}

/* A weight, rounded as a kernel of this precision would read it. */
static double weight_at(const ls_kernel_desc *desc, const float *weights, int64_t i) {
    union {
        float wide;
        uint16_t narrow;
    } rounded;
    ls_put(desc, &rounded, 0, weights[i]);
    return ls_get(desc, &rounded, 0);
}

void ls_reference_fold(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const float *weights = arguments[LS_W], *bias = arguments[LS_B];
    const float *norm_weight = arguments[LS_NORM_W], *norm_bias = arguments[LS_NORM_B];
    const float *mean = arguments[LS_RUNNING], *variance = mean + desc->y.c;
    float *folded_weights = arguments[LS_DW], *folded_bias = arguments[LS_DB];
    int64_t size = ls_taps(desc) * group_size_of(desc).in;
    for (int64_t out = 0; out < desc->y.c; out++) {
        double scale = norm_weight[out] / sqrt((double)variance[out] + desc->norm.eps);
        for (int64_t i = out * size; i < (out + 1) * size; i++)
            folded_weights[i] = (float)(weights[i] * scale);
        folded_bias[out] = (float)(((bias ? bias[out] : 0.0) - mean[out]) * scale + norm_bias[out]);
    }
}

double ls_reference_conv_sum(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                             int64_t i) {
    const float *weights = arguments[LS_REORDERED], *bias = arguments[LS_B];
    group_size group = group_size_of(desc);
    int64_t to = i / desc->y.c, out = i % desc->y.c;
    double sum = bias ? bias[out] : 0;
    for (int64_t tap = 0; tap < ls_taps(desc); tap++) {
        int64_t from = ls_pixel_under(desc, to, tap);
        int64_t x = from * desc->x.c + out / group.out * group.in;
        int64_t w = (out * ls_taps(desc) + tap) * group.in;
        for (int64_t in = 0; from >= 0 && in < group.in; in++)
            sum += weight_at(desc, weights, w + in) * ls_get(desc, arguments[LS_X], x + in);
    }
    return sum;
}

double ls_reference_conv_grad_sum(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                                  int64_t i) {
    const float *weights = arguments[LS_REORDERED];
    group_size group = group_size_of(desc);
    int64_t from = i / desc->x.c, in = i % desc->x.c, first = in / group.in * group.out;
    double sum = desc->gradient.adds_to_dx ? ls_get(desc, arguments[LS_DX], i) : 0;
    for (int64_t tap = 0; in < desc->conv.channels && tap < ls_taps(desc); tap++) {
        int64_t to = ls_pixel_over(desc, from, tap);
        for (int64_t out = first; to >= 0 && out < first + group.out; out++) {
            int64_t w = (out * ls_taps(desc) + tap) * group.in + in % group.in;
            sum +=
                weight_at(desc, weights, w) * ls_get(desc, arguments[LS_DY], to * desc->y.c + out);
        }
    }
    return sum;
}

double ls_reference_conv_grad_weights_sum(const ls_kernel_desc *desc,
                                          void *const arguments[LS_ROLES], int64_t i) {
    group_size group = group_size_of(desc);
    int64_t out = i / group.in / ls_taps(desc), tap = i / group.in % ls_taps(desc);
    int64_t in = out / group.out * group.in + i % group.in;
    double sum = 0;
    for (int64_t to = 0; to < ls_pixels(desc->y); to++) {
        int64_t from = ls_pixel_under(desc, to, tap);
        if (from < 0) continue;
        sum += (double)ls_get(desc, arguments[LS_DY], to * desc->y.c + out) *
               ls_get(desc, arguments[LS_X], from * desc->x.c + in);
    }
    return sum;
}

void ls_reference_conv(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    for (int64_t i = 0, count = ls_elements(desc->y); i < count; i++)
        ls_reference_activate(desc, arguments, i, ls_reference_conv_sum(desc, arguments, i));
}

void ls_reference_conv_grad(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    for (int64_t i = 0, count = ls_elements(desc->x); i < count; i++)
        ls_put(desc, arguments[LS_DX], i, ls_reference_conv_grad_sum(desc, arguments, i));
}

void ls_reference_conv_grad_weights(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    for (int64_t i = 0, count = desc->y.c * ls_taps(desc) * group_size_of(desc).in; i < count; i++)
        ls_store(arguments[LS_DW], i, ls_dw_dtype(desc),
                 (float)ls_reference_conv_grad_weights_sum(desc, arguments, i));
    float *db = arguments[LS_DB];
    for (int64_t out = 0; db && out < desc->y.c; out++) {
        double sum = 0;
        for (int64_t to = 0; to < ls_pixels(desc->y); to++)
            sum += ls_get(desc, arguments[LS_DY], to * desc->y.c + out);
        db[out] = (float)sum;
    }
}
