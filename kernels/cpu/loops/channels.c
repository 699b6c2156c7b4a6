/* channels.c: sums and affine maps over the channels of a run of pixels. */
#include "kernels/cpu/loops/channels.h"

/* Pixels whose sum is taken in floats, in registers, before it joins one in doubles. */
enum { STRIP = 32 };

INLINE void add_lanes(double *sums, vec value) {
    typedef float half __attribute__((vector_size(2 * LANES)));
    typedef double doubles __attribute__((vector_size(4 * LANES), aligned(8)));
    half halves[2];
    memcpy(halves, &value, sizeof value);
    UNROLL for (int i = 0; i < 2; i++) {
        ((doubles *)sums)[i] += __builtin_convertvector(halves[i], doubles);
    }
}

INLINE void add_to_sums(channel_sums sums, int64_t c, vec first, vec second) {
    add_lanes(sums.first + c, first);
    add_lanes(sums.second + c, second);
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

static element *if_given(void *array, int64_t first) {
    return array ? elements_from(array, first) : NULL;
}

pixel_run run_of(const ls_call *call, ls_span pixels) {
    void *const *arguments = call->arguments;
    int64_t channels = call->desc->x.c, first = pixels.first * channels;
    uint8_t *mask = arguments[LS_MASK];
    bool pools = call->desc->kind == LS_NORM_POOL_GRAD;
    void *y = arguments[LS_Y];
    bool streams = y != arguments[LS_X] && y != arguments[LS_RESIDUAL] &&
                   should_stream(y, pixels_of(call->desc->x), channels);
    return (pixel_run){.pixels = pixels.end - pixels.first,
                       .x = if_given(arguments[LS_X], first),
                       .residual = if_given(arguments[LS_RESIDUAL], first),
                       .dy = pools ? NULL : if_given(arguments[LS_DY], first),
                       .y = if_given(arguments[LS_Y], first),
                       .dx = if_given(arguments[LS_DX], first),
                       .dresidual = if_given(arguments[LS_DRESIDUAL], first),
                       .mask = mask ? mask + pixels.first * ls_mask_pitch(channels) : NULL,
                       .streams = streams};
}

/* A strip is read column by column, but the next is asked for in the order in which it lies. */
INLINE void fetch_next_strip(const element *strip, int64_t channels, int64_t c, int64_t pixel,
                             int count) {
    int64_t ahead = ls_max(STRIP * channels, 4 * LS_KIB / LS_SIZEOF(element));
    fetch_ahead(strip, (ahead + c * STRIP + pixel * count) * LS_SIZEOF(element));
}

INLINE void moments_strip(channel_sums sums, const element *x, int64_t pixels, int64_t channels,
                          const element *origin, int64_t c, int count) {
    vec zero = origin ? load(origin + c, count) : (vec){0}, sum = {0}, squares = {0};
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        fetch_next_strip(x, channels, c, pixel, count);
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

/* The passes that most networks are made of get loops of their own, with no tests in them: a norm
 * and a clamp, the same with a residual and a mask, and a norm and a SiLU. */
typedef enum { PLAIN_PASS, RESIDUAL_PASS, SILU_PASS, ANY_PASS } pass_form;

static pass_form form_of(const channel_terms *terms, const pixel_run *run) {
    if (terms->activation == LS_SILU) return SILU_PASS;
    if (ls_is_smooth(terms->activation) || terms->of_residual || (run->dresidual && !run->dx))
        return ANY_PASS;
    bool adds = run->residual || run->dresidual;
    return adds && run->mask ? RESIDUAL_PASS : adds || run->mask ? ANY_PASS : PLAIN_PASS;
}

/* Whether a pass has an argument that belongs to a residual. */
INLINE bool given(pass_form form, const void *argument) {
    return form == ANY_PASS ? argument != NULL : form == RESIDUAL_PASS;
}

#define IN_ITS_FORM(loop, terms, run, ...)                         \
    do {                                                           \
        pass_form its_form = form_of(terms, run);                  \
        if (its_form == PLAIN_PASS)                                \
            loop(PLAIN_PASS, pass_of(terms, run), __VA_ARGS__);    \
        else if (its_form == RESIDUAL_PASS)                        \
            loop(RESIDUAL_PASS, pass_of(terms, run), __VA_ARGS__); \
        else if (its_form == SILU_PASS)                            \
            loop(SILU_PASS, pass_of(terms, run), __VA_ARGS__);     \
        else                                                       \
            loop(ANY_PASS, pass_of(terms, run), __VA_ARGS__);      \
    } while (0)

INLINE vec inner_gradient(pass_form form, const channel_pass *pass, const affine *map, vec x,
                          int64_t pixel, int64_t c, int count) {
    vec dy = load(pass->run.dy + pixel * pass->terms.channels + c, count);
    if (given(form, pass->run.mask))
        return where(load_mask(pass->run.mask + pixel * pass->mask_pitch, c, count), dy);
    if (form == SILU_PASS) return dy * smooth_slope(LS_SILU, apply_affine(map, x));
    if (form == ANY_PASS) return activation_grad(&pass->shape, apply_affine(map, x), dy);
    return where(passes(&pass->shape, apply_affine(map, x)), dy);
}

INLINE void gradient_strip(pass_form form, const channel_pass *pass, channel_sums sums,
                           ls_span pixels, int64_t c, int count) {
    int64_t channels = pass->terms.channels, start = pixels.first * channels;
    affine map = affine_at(&pass->terms, c, count);
    vec sum = {0}, product = {0};
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++) {
        fetch_next_strip(pass->run.x + start, channels, c, pixel - pixels.first, count);
        fetch_next_strip(pass->run.dy + start, channels, c, pixel - pixels.first, count);
        vec x = load(pass->run.x + pixel * channels + c, count);
        vec gradient = inner_gradient(form, pass, &map, x, pixel, c, count);
        sum += gradient;
        product += gradient * (x - map.mean);
    }
    add_to_sums(sums, c, sum, product);
}

INLINE void gradient_strips(pass_form form, channel_pass pass, channel_sums sums) {
    for (int64_t first = 0; first < pass.run.pixels; first += STRIP) {
        ls_span pixels = {first, ls_min(first + STRIP, pass.run.pixels)};
        EACH_VECTOR(pass.terms.channels, gradient_strip, form, &pass, sums, pixels);
    }
}

void add_gradient_sums(channel_sums sums, const channel_terms *terms, const pixel_run *run) {
    IN_ITS_FORM(gradient_strips, terms, run, sums);
}

INLINE void normalize_vector(pass_form form, const channel_pass *pass, int64_t pixel, int64_t c,
                             int count) {
    const pixel_run *run = &pass->run;
    int64_t i = pixel * pass->terms.channels + c;
    affine map = affine_at(&pass->terms, c, count);
    fetch_stream(run->x + i);
    if (!run->streams) fetch_stream(run->y + i);
    vec input = apply_affine(&map, load(run->x + i, count));
    if (form == ANY_PASS && pass->terms.of_residual) {
        affine its_own = affine_at(pass->terms.of_residual, c, count);
        input += apply_affine(&its_own, load(run->residual + i, count));
    } else if (given(form, run->residual)) {
        input += load(run->residual + i, count);
    }
    vec output = form == SILU_PASS  ? smooth_value(LS_SILU, input)
                 : form == ANY_PASS ? activate(&pass->shape, input)
                                    : clamp(&pass->shape, input);
    if (run->streams)
        stream(run->y + i, output);
    else
        store(run->y + i, output, count);
    if (given(form, run->mask))
        store_mask(run->mask + pixel * pass->mask_pitch, c, passes(&pass->shape, input), count);
}

INLINE void normalize_grad_vector(pass_form form, const channel_pass *pass, int64_t pixel,
                                  int64_t c, int count) {
    const pixel_run *run = &pass->run;
    int64_t i = pixel * pass->terms.channels + c;
    affine map = affine_at(&pass->terms, c, count);
    fetch_stream(run->x + i);
    fetch_stream(run->dy + i);
    vec x = load(run->x + i, count);
    vec gradient = inner_gradient(form, pass, &map, x, pixel, c, count);
    if (given(form, run->dresidual)) store(run->dresidual + i, gradient, count);
    if (form == ANY_PASS && !run->dx) return;
    /* Not fused, so that the gradient of a lone value cancels exactly. */
    vec centred = gradient * map.scale + load_floats(pass->terms.offset + c, count);
    store(run->dx + i, fused(x - map.mean, load_floats(pass->terms.slope + c, count), centred),
          count);
}

INLINE void map_pixels(pass_form form, channel_pass pass, bool forward) {
    for (int64_t pixel = 0; pixel < pass.run.pixels; pixel++)
        if (forward)
            EACH_VECTOR(pass.terms.channels, normalize_vector, form, &pass, pixel);
        else
            EACH_VECTOR(pass.terms.channels, normalize_grad_vector, form, &pass, pixel);
}

void normalize(const channel_terms *terms, const pixel_run *run) {
    IN_ITS_FORM(map_pixels, terms, run, true);
}

void normalize_grad(const channel_terms *terms, const pixel_run *run) {
    IN_ITS_FORM(map_pixels, terms, run, false);
}

static int bias_grad_pieces(const ls_call *call) {
    return channel_pieces(pixels_of(call->desc->y), call->desc->y.c, call->workspace_limit);
}

static void bias_grad_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    int64_t channels = call->desc->y.c, pieces = bias_grad_pieces(call);
    ls_span mine = ls_share(pieces, part, parts);
    for (int64_t piece = mine.first; piece < mine.end; piece++) {
        ls_span pixels = ls_share(pixels_of(call->desc->y), piece, pieces);
        add_moments(zeroed_sums_in(call, piece, channels),
                    elements_from(call->arguments[LS_DY], pixels.first * channels),
                    pixels.end - pixels.first, channels, NULL);
    }
}

static void run_bias_grad(const ls_call *call) {
    float *db = call->arguments[LS_DB];
    if (!db) return;
    int pieces = bias_grad_pieces(call);
    ls_parallel(parts_for_pieces(call, pieces), bias_grad_task, call);
    channel_sums sums = gather_sums(call, 0, pieces, call->desc->y.c);
    for (int64_t c = 0; c < call->desc->y.c; c++)
        db[c] = (float)sums.first[c];
}

static int64_t bias_grad_workspace(const ls_call *call) {
    if (!ls_has_role(call->desc, LS_DB)) return 0;
    return bias_grad_pieces(call) * channel_block_bytes(call->desc->y.c);
}

const ls_routine bias_grad_routine = {run_bias_grad, bias_grad_workspace};
