/* channels.c: sums and affine maps over the channels of a run of pixels. */
#include "kernels/cpu/loops/channels.h"

/* Pixels whose sum is taken in floats, in registers, before it joins one in doubles. */
enum { STRIP = 16 };

typedef double wide_vec __attribute__((vector_size(8 * LANES), aligned(8)));

INLINE void add_to_sums(channel_sums sums, int64_t c, vec first, vec second) {
    *(wide_vec *)(sums.first + c) += __builtin_convertvector(first, wide_vec);
    *(wide_vec *)(sums.second + c) += __builtin_convertvector(second, wide_vec);
}

channel_sums gather_sums(const ls_call *call, int block, int count, int64_t channels) {
    channel_sums total = sums_in(call, block, channels);
    for (int other = 1; other < count; other++) {
        channel_sums sums = sums_in(call, block + other, channels);
        for (int64_t c = 0; c < channels; c++) {
            total.first[c] += sums.first[c];
            total.second[c] += sums.second[c];
        }
    }
    return total;
}

pixel_run run_of(const ls_call *call, ls_span pixels) {
    void *const *arguments = call->arguments;
    int64_t channels = call->desc->x.c, first = pixels.first * channels;
    uint8_t *mask = arguments[LS_MASK];
    bool pools = call->desc->kind == LS_NORM_POOL_GRAD;
    return (pixel_run){.pixels = pixels.end - pixels.first,
                       .x = elements_from(arguments[LS_X], first),
                       .residual = elements_from(arguments[LS_RESIDUAL], first),
                       .dy = pools ? NULL : elements_from(arguments[LS_DY], first),
                       .y = elements_from(arguments[LS_Y], first),
                       .dx = elements_from(arguments[LS_DX], first),
                       .dresidual = elements_from(arguments[LS_DRESIDUAL], first),
                       .mask = mask ? mask + pixels.first * ls_mask_pitch(channels) : NULL};
}

INLINE void moments_strip(channel_sums sums, const element *x, int64_t pixels, int64_t channels,
                          const element *origin, int64_t c, int count) {
    vec zero = origin ? load(origin + c, count) : (vec){0}, sum = {0}, squares = {0};
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        vec deviation = load(x + pixel * channels + c, count) - zero;
        sum += deviation;
        squares += deviation * deviation;
    }
    add_to_sums(sums, c, sum, squares);
}

void add_moments(channel_sums sums, const element *x, int64_t pixels, int64_t channels,
                 const element *origin) {
    for (int64_t first = 0; first < pixels; first += STRIP)
        EACH_VECTOR(channels, moments_strip, sums, x + first * channels,
                    ls_min(STRIP, pixels - first), channels, origin);
}

/* A pass's own copy of what it reads, which the compiler can keep in registers. */
typedef struct {
    channel_terms terms;
    pixel_run run;
    curve shape;
    int64_t mask_pitch;
} channel_pass;

INLINE channel_pass pass_of(const channel_terms *terms, const pixel_run *run) {
    return (channel_pass){*terms, *run, curve_of(terms->activation),
                          ls_mask_pitch(terms->channels)};
}

INLINE vec inner_gradient(const channel_pass *pass, const affine *map, vec x, int64_t pixel,
                          int64_t c, int count) {
    vec dy = load(pass->run.dy + pixel * pass->terms.channels + c, count);
    if (pass->run.mask)
        return where(load_mask(pass->run.mask + pixel * pass->mask_pitch, c, count), dy);
    return activation_grad(&pass->shape, apply_affine(map, x), dy);
}

INLINE void gradient_strip(channel_sums sums, const channel_pass *pass, ls_span pixels, int64_t c,
                           int count) {
    affine map = affine_at(&pass->terms, c, count);
    vec sum = {0}, product = {0};
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++) {
        vec x = load(pass->run.x + pixel * pass->terms.channels + c, count);
        vec gradient = inner_gradient(pass, &map, x, pixel, c, count);
        sum += gradient;
        product += gradient * (x - map.mean);
    }
    add_to_sums(sums, c, sum, product);
}

void add_gradient_sums(channel_sums sums, const channel_terms *terms, const pixel_run *run) {
    channel_pass pass = pass_of(terms, run);
    for (int64_t first = 0; first < run->pixels; first += STRIP) {
        ls_span pixels = {first, ls_min(first + STRIP, run->pixels)};
        EACH_VECTOR(terms->channels, gradient_strip, sums, &pass, pixels);
    }
}

INLINE void normalize_vector(const channel_pass *pass, int64_t pixel, int64_t c, int count) {
    const pixel_run *run = &pass->run;
    int64_t i = pixel * pass->terms.channels + c;
    affine map = affine_at(&pass->terms, c, count);
    vec input = apply_affine(&map, load(run->x + i, count));
    if (run->residual) input += load(run->residual + i, count);
    store(run->y + i, activate(&pass->shape, input), count);
    if (run->mask)
        store_mask(run->mask + pixel * pass->mask_pitch, c, passes(&pass->shape, input), count);
}

void normalize(const channel_terms *terms, const pixel_run *run) {
    channel_pass pass = pass_of(terms, run);
    for (int64_t pixel = 0; pixel < pass.run.pixels; pixel++)
        EACH_VECTOR(pass.terms.channels, normalize_vector, &pass, pixel);
}

INLINE void normalize_grad_vector(const channel_pass *pass, int64_t pixel, int64_t c, int count) {
    const pixel_run *run = &pass->run;
    int64_t i = pixel * pass->terms.channels + c;
    affine map = affine_at(&pass->terms, c, count);
    vec x = load(run->x + i, count), gradient = inner_gradient(pass, &map, x, pixel, c, count);
    if (run->dresidual) store(run->dresidual + i, gradient, count);
    if (!run->dx) return;
    /* Not fused, so that the gradient of a lone value cancels exactly. */
    vec centred = gradient * map.scale + load_floats(pass->terms.offset + c, count);
    store(run->dx + i, fused(x - map.mean, load_floats(pass->terms.slope + c, count), centred),
          count);
}

void normalize_grad(const channel_terms *terms, const pixel_run *run) {
    channel_pass pass = pass_of(terms, run);
    for (int64_t pixel = 0; pixel < pass.run.pixels; pixel++)
        EACH_VECTOR(pass.terms.channels, normalize_grad_vector, &pass, pixel);
}

static void bias_grad_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    int64_t channels = call->desc->y.c;
    ls_span pixels = ls_share(pixels_of(call->desc->y), part, parts);
    add_moments(zeroed_sums_in(call, part, channels),
                elements_from(call->arguments[LS_DY], pixels.first * channels),
                pixels.end - pixels.first, channels, NULL);
}

static int bias_grad_parts(const ls_call *call) {
    return ls_parts(call->threads, ls_elements(call->desc->y));
}

static void run_bias_grad(const ls_call *call) {
    float *db = call->arguments[LS_DB];
    if (!db) return;
    ls_parallel(bias_grad_parts(call), bias_grad_task, call);
    channel_sums sums = gather_sums(call, 0, bias_grad_parts(call), call->desc->y.c);
    for (int64_t c = 0; c < call->desc->y.c; c++)
        db[c] = (float)sums.first[c];
}

static int64_t bias_grad_workspace(const ls_call *call) {
    if (!ls_has_role(call->desc, LS_DB)) return 0;
    return bias_grad_parts(call) * channel_block_bytes(call->desc->y.c);
}

const ls_routine bias_grad_routine = {run_bias_grad, bias_grad_workspace};
