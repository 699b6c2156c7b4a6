/* channels.h: the passes that batch norm and group norm are made of.
 *
 * Each goes over a run of pixels with a few numbers for each channel, and knows nothing of which
 * values share statistics.
 */
#ifndef LS_KERNELS_CPU_LOOPS_CHANNELS_H
#define LS_KERNELS_CPU_LOOPS_CHANNELS_H

#include "kernels/cpu/loops/activation.h"

/*  y = activation((x - mean) * scale + bias + residual)
 * dx = g * scale + offset + (x - mean) * slope, where g is the gradient at the activation's input
 */
typedef struct channel_terms {
    int64_t channels;
    ls_activation activation;
    float *mean, *scale, *offset, *slope;
    const float *bias;
    const struct channel_terms *of_residual; /* if that goes through a norm of its own */
} channel_terms;

/* Each pointer is at the run's first pixel, or NULL. */
typedef struct {
    int64_t pixels;
    const element *x, *residual, *dy;
    element *y, *dx, *dresidual;
    uint8_t *mask;
    bool streams; /* Y */
} pixel_run;

/* Two sums for each channel, padded to whole vectors. */
typedef struct {
    double *first, *second;
} channel_sums;

/* Each of these takes four floats of workspace for each channel, in whole lines. */
static inline int64_t channel_block_bytes(int64_t channels) {
    return 16 * whole_lines(channels);
}

static inline channel_terms terms_in(const ls_call *call, int64_t block) {
    int64_t pitch = whole_lines(call->desc->x.c);
    float *floats = (float *)call->arguments[LS_WORKSPACE] + 4 * pitch * block;
    return (channel_terms){
        call->desc->x.c,    call->desc->activation, floats, floats + pitch, floats + 2 * pitch,
        floats + 3 * pitch, call->arguments[LS_B],  NULL};
}

static inline channel_sums sums_in(const ls_call *call, int64_t block, int64_t channels) {
    int64_t pitch = whole_lines(channels);
    double *doubles = (double *)call->arguments[LS_WORKSPACE] + 2 * pitch * block;
    return (channel_sums){doubles, doubles + pitch};
}

static inline channel_sums zeroed_sums_in(const ls_call *call, int64_t block, int64_t channels) {
    channel_sums sums = sums_in(call, block, channels);
    memset(sums.first, 0, (size_t)channel_block_bytes(channels));
    return sums;
}

/* The pieces of a sum over pixels, where `room` bytes are left for their blocks. */
static inline int channel_pieces(int64_t pixels, int64_t channels, int64_t room) {
    enum { FEWEST_PIXELS = 128 }; /* for a block of sums to cost little beside them */
    int64_t worth =
        ls_min(pixels / FEWEST_PIXELS, 2 * ls_times(pixels, channels) / LS_LEAST_SHARED);
    return ls_pieces(ls_min(worth, room / channel_block_bytes(channels)));
}

/* Adds `count` consecutive blocks of sums into the first, in order. */
channel_sums gather_sums(const ls_call *call, int block, int count, int64_t channels)
    PER_VARIANT(gather_sums);

/* The call's own arguments, for these pixels of X. */
pixel_run run_of(const ls_call *call, ls_span pixels) PER_VARIANT(run_of);

/* Adds x - origin and its square. With an origin among the values, which is one pixel, the variance
 * keeps its digits however large the mean is. A NULL origin is zero. */
void add_moments(channel_sums sums, const element *x, int64_t pixels, int64_t channels,
                 const element *origin) PER_VARIANT(add_moments);
/* Adds g and g * (x - mean). */
void add_gradient_sums(channel_sums sums, const channel_terms *terms, const pixel_run *run)
    PER_VARIANT(add_gradient_sums);
void normalize(const channel_terms *terms, const pixel_run *run) PER_VARIANT(normalize);
void normalize_grad(const channel_terms *terms, const pixel_run *run) PER_VARIANT(normalize_grad);

/* One vector's forward terms. */
typedef struct {
    vec mean, scale, bias;
} affine;

INLINE affine affine_at(const channel_terms *terms, int64_t c, int count) {
    return (affine){load_floats(terms->mean + c, count), load_floats(terms->scale + c, count),
                    load_floats(terms->bias + c, count)};
}

INLINE vec apply_affine(const affine *map, vec x) {
    return fused(x - map->mean, map->scale, map->bias);
}

#endif
