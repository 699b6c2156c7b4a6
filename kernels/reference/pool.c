/* pool.c: max and average pooling. */
#include "kernels/reference/reference.h"

void ls_reference_pool_maxima(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                              ls_pool_source *source) {
    int64_t channels = desc->x.c;
    for (int64_t i = 0; i < ls_elements(desc->y); i++) {
        float best = 0;
        int64_t winner = -1;
        for (int64_t tap = 0; tap < ls_taps(desc); tap++) {
            int64_t from = ls_pixel_under(desc, i / channels, tap);
            if (from < 0) continue;
            float value = source(desc, arguments, from * channels + i % channels);
            if (winner < 0 || value > best || isnan(value)) {
                best = value;
                winner = tap;
            }
        }
        ls_put(desc, arguments[LS_Y], i, best);
        if (arguments[LS_INDEX])
            ls_store(arguments[LS_INDEX], i, ls_index_dtype(&desc->window), (float)winner);
    }
}

static float plain(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t i) {
    return ls_get(desc, arguments[LS_X], i);
}

void ls_reference_maxpool(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    ls_reference_pool_maxima(desc, arguments, plain);
}

void ls_reference_avgpool(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    int64_t channels = desc->x.c;
    for (int64_t i = 0; i < ls_elements(desc->y); i++) {
        double sum = 0;
        for (int64_t tap = 0; tap < ls_taps(desc); tap++) {
            int64_t from = ls_pixel_under(desc, i / channels, tap);
            if (from >= 0) sum += ls_get(desc, arguments[LS_X], from * channels + i % channels);
        }
        ls_put(desc, arguments[LS_Y], i, sum / (double)ls_taps(desc));
    }
}

double ls_reference_unpool(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t i) {
    const void *index = arguments[LS_INDEX];
    double sum = 0;
    for (int64_t tap = 0; tap < ls_taps(desc); tap++) {
        int64_t to = ls_pixel_over(desc, i / desc->x.c, tap), j = to * desc->x.c + i % desc->x.c;
        if (to < 0 || (index && ls_load(index, j, ls_index_dtype(&desc->window)) != (float)tap))
            continue;
        sum += ls_get(desc, arguments[LS_DY], j);
    }
    return sum;
}

void ls_reference_maxpool_grad(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    for (int64_t i = 0; i < ls_elements(desc->x); i++)
        ls_put(desc, arguments[LS_DX], i, ls_reference_unpool(desc, arguments, i));
}

void ls_reference_avgpool_grad(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    for (int64_t i = 0; i < ls_elements(desc->x); i++)
        ls_put(desc, arguments[LS_DX], i,
               ls_reference_unpool(desc, arguments, i) / (double)ls_taps(desc));
}
