/* activation.c: activations alone, after a sum, or after a convolution. */
#include "kernels/cpu/loops/activation.h"

vec call_smooth_value(ls_activation kind, vec x) {
    return smooth_value(kind, x);
}

vec call_smooth_slope(ls_activation kind, vec x) {
    return smooth_slope(kind, x);
}

typedef struct {
    curve shape;
    const element *x, *other; /* RESIDUAL or DY */
    element *out;
    uint8_t *mask;
} activation_pass;

INLINE void activation_vector(const activation_pass *pass, int64_t row, int64_t mask_row, int64_t c,
                              int count) {
    vec x = load(pass->x + row + c, count);
    if (pass->other) x += load(pass->other + row + c, count);
    store(pass->out + row + c, activate(&pass->shape, x), count);
    if (pass->mask) store_mask(pass->mask + mask_row, c, passes(&pass->shape, x), count);
}

INLINE void activation_grad_vector(const activation_pass *pass, int64_t row, int64_t mask_row,
                                   int64_t c, int count) {
    vec dy = load(pass->other + row + c, count);
    vec dx = pass->mask ? where(load_mask(pass->mask + mask_row, c, count), dy)
                        : activation_grad(&pass->shape, load(pass->x + row + c, count), dy);
    store(pass->out + row + c, dx, count);
}

INLINE void smooth_vector(ls_activation kind, const activation_pass *pass, bool forward,
                          int64_t first, int64_t i, int count) {
    i += first;
    fetch_stream(pass->x + i);
    fetch_stream(pass->out + i);
    vec x = load(pass->x + i, count), other = {0};
    if (pass->other) {
        fetch_stream(pass->other + i);
        other = load(pass->other + i, count);
    }
    store(pass->out + i,
          !forward              ? other * smooth_slope(kind, x)
          : kind == LS_IDENTITY ? x + other
                                : smooth_value(kind, x + other),
          count);
}

/* Without a mask, pixels are of no account. */
static void map_values(activation_pass pass, bool forward, ls_span values) {
    int64_t length = ls_length(values);
    if (pass.shape.kind == LS_IDENTITY)
        EACH_VECTOR(length, smooth_vector, LS_IDENTITY, &pass, true, values.first);
    else if (pass.shape.kind == LS_SILU && forward)
        EACH_VECTOR(length, smooth_vector, LS_SILU, &pass, true, values.first);
    else if (pass.shape.kind == LS_SILU)
        EACH_VECTOR(length, smooth_vector, LS_SILU, &pass, false, values.first);
    else if (forward)
        EACH_VECTOR(length, smooth_vector, LS_GELU, &pass, true, values.first);
    else
        EACH_VECTOR(length, smooth_vector, LS_GELU, &pass, false, values.first);
}

static void activation_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    void *const *arguments = call->arguments;
    bool forward = call->desc->kind == LS_ACTIVATION;
    activation_pass pass = {curve_of(call->desc->activation), arguments[LS_X],
                            arguments[forward ? LS_RESIDUAL : LS_DY],
                            arguments[forward ? LS_Y : LS_DX], arguments[LS_MASK]};
    int64_t channels = call->desc->x.c, pitch = ls_mask_pitch(channels);
    ls_span pixels = ls_share(pixels_of(call->desc->x), part, parts);
    if (!pass.mask &&
        (ls_is_smooth(pass.shape.kind) || (forward && pass.shape.kind == LS_IDENTITY))) {
        map_values(pass, forward, (ls_span){pixels.first * channels, pixels.end * channels});
        return;
    }
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++)
        if (forward)
            EACH_VECTOR(channels, activation_vector, &pass, pixel * channels, pixel * pitch);
        else
            EACH_VECTOR(channels, activation_grad_vector, &pass, pixel * channels, pixel * pitch);
}

static void run_activation(const ls_call *call) {
    ls_parallel(ls_parts(call->threads, ls_elements(call->desc->x)), activation_task, call);
}

const ls_routine activation_routine = {.run = run_activation};
const ls_routine activation_grad_routine = {.run = run_activation};

INLINE void finish_sum(const finish *end, const float *sums, int64_t row, int64_t first, int64_t k,
                       int count) {
    finish_vector(end, load_floats(sums + k, count), row + first + k, first + k, count);
}

void finish_pixels(const ls_call *call, const float *sums, int64_t pitch, ls_span pixels,
                   ls_span channels) {
    finish end = finish_of(call);
    int64_t width = call->desc->y.c;
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++, sums += pitch)
        EACH_VECTOR(channels.end - channels.first, finish_sum, &end, sums, pixel * width,
                    channels.first);
}

INLINE void finish_output(const finish *end, int64_t row, int64_t c, int count) {
    finish_vector(end, load(end->y + row + c, count), row + c, c, count);
}

void finish_in_place(const ls_call *call, ls_span pixels) {
    finish end = finish_of(call);
    int64_t channels = call->desc->y.c, pixel = pixels.first;
    float biases[LANES * LANES];
    if (channels < LANES) { /* as in a layer of classes: LANES pixels then fill whole vectors */
        for (int64_t i = 0; end.bias && i < LANES * channels; i++)
            biases[i] = end.bias[i % channels];
        if (end.bias) end.bias = biases;
        for (; pixel + LANES <= pixels.end; pixel += LANES)
            EACH_VECTOR(LANES * channels, finish_output, &end, pixel * channels);
    }
    for (; pixel < pixels.end; pixel++)
        EACH_VECTOR(channels, finish_output, &end, pixel * channels);
}

static void finish_conv_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    finish_in_place(call, ls_share(pixels_of(call->desc->y), part, parts));
}

static void run_finish_conv(const ls_call *call) {
    if (ls_has_finish(call->desc))
        ls_parallel(ls_parts(call->threads, ls_elements(call->desc->y)), finish_conv_task, call);
}

const ls_routine finish_conv_routine = {.run = run_finish_conv};
