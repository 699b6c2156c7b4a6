/* sample.c: kernels that take a sample at a time: input, dropout, transposition, mixing. */
#include "kernels/augment.h"
#include "kernels/convert.h"
#include "kernels/cpu/loops/matrix.h"
#include "kernels/mix.h"

/* A run of one channel along a row. */
typedef struct {
    element *to;
    int64_t to_step, from, from_step, count;
    float scale, shift;
} input_run;

INLINE void convert_as(input_run run, const void *stored, ls_dtype dtype) {
    for (int64_t i = 0; i < run.count; i++)
        ls_store(run.to, i * run.to_step, ELEMENT_DTYPE,
                 ls_load(stored, run.from + i * run.from_step, dtype) / ls_full_scale(dtype) *
                         run.scale +
                     run.shift);
}

static void convert_run(input_run run, const void *stored, ls_dtype dtype) {
    if (dtype == LS_U8)
        convert_as(run, stored, LS_U8);
    else if (dtype == LS_F32)
        convert_as(run, stored, LS_F32);
    else
        convert_as(run, stored, dtype);
}

/* Photos, whose channels are few, and lie as Y has them. */
enum { FEW_CHANNELS = 4 };

static void convert_pixels(element *to, const uint8_t *from, int64_t pixels, int64_t channels,
                           const float *table, bool mirrored) {
    float scales[LANES + FEW_CHANNELS], shifts[LANES + FEW_CHANNELS];
    for (int64_t i = 0, c = 0; i < LANES + FEW_CHANNELS; i++, c = c + 1 < channels ? c + 1 : 0) {
        scales[i] = table[c];
        shifts[i] = table[channels + c];
    }
    int64_t length = pixels * channels, turn = LANES % channels;
    for (int64_t i = 0, c = 0; i < length;
         i += LANES, c += c + turn < channels ? turn : turn - channels) {
        byte_vec bytes = {0};
        copy_lanes(&bytes, from + i, lanes_below(length, i), 1);
        vec value = __builtin_convertvector(widen_bytes(bytes), vec) / ls_full_scale(LS_U8);
        store(to + i, value * load_floats(scales + c, LANES) + load_floats(shifts + c, LANES),
              lanes_below(length, i));
    }
    for (int64_t c = 0; mirrored && c < channels; c++)
        for (int64_t left = c, right = length - channels + c; left < right;
             left += channels, right -= channels) {
            element kept = to[left];
            to[left] = to[right];
            to[right] = kept;
        }
}

static void input_row(const ls_call *call, const ls_draw *draw, int64_t n, int64_t row) {
    const ls_kernel_desc *desc = call->desc;
    const ls_shape *x = &desc->x;
    const float *scale = call->arguments[LS_TABLE], *shift = scale + x->c;
    int64_t pitch = desc->y.c, pixel_step = desc->input.planar ? 1 : x->c;
    element *y = elements_from(call->arguments[LS_Y], (n * x->h + row) * x->w * pitch);

    ls_span inside = {0, x->w}; /* the columns that are not padding */
    while (inside.first < x->w && ls_source_pixel(draw, x, row, inside.first) < 0)
        inside.first++;
    while (inside.end > inside.first && ls_source_pixel(draw, x, row, inside.end - 1) < 0)
        inside.end--;
    if (pitch > x->c) memset(y, 0, (size_t)(x->w * pitch) * sizeof *y);
    bool as_pixels = desc->input.stored == LS_U8 && pixel_step == x->c && pitch == x->c &&
                     x->c <= FEW_CHANNELS && inside.first < inside.end;
    if (as_pixels) {
        int64_t first =
            ls_source_pixel(draw, x, row, draw->mirrored ? inside.end - 1 : inside.first);
        convert_pixels(y + inside.first * pitch,
                       (const uint8_t *)call->arguments[LS_X] + n * ls_sample_elements(*x) +
                           first * pitch,
                       ls_length(inside), pitch, scale, draw->mirrored);
    }
    for (int64_t c = 0; c < x->c; c++) {
        for (int64_t column = 0; column < inside.first; column++)
            ls_store(y, column * pitch + c, ELEMENT_DTYPE, shift[c]);
        for (int64_t column = inside.end; column < x->w; column++)
            ls_store(y, column * pitch + c, ELEMENT_DTYPE, shift[c]);
        if (inside.first == inside.end || as_pixels) continue;
        int64_t from = n * ls_sample_elements(*x) + c * (desc->input.planar ? x->h * x->w : 1) +
                       ls_source_pixel(draw, x, row, inside.first) * pixel_step;
        convert_run((input_run){y + inside.first * pitch + c, pitch, from,
                                draw->mirrored ? -pixel_step : pixel_step,
                                inside.end - inside.first, scale[c], shift[c]},
                    call->arguments[LS_X], desc->input.stored);
    }

    for (const ls_hole *hole = draw->holes; hole < draw->holes + LS_COUNT(draw->holes); hole++) {
        ls_span cut = {ls_max(hole->columns.first, 0), ls_min(hole->columns.end, x->w)};
        if (cut.first < cut.end && ls_is_in_hole(hole, row, cut.first))
            memset(y + cut.first * pitch, 0, (size_t)(ls_length(cut) * pitch) * sizeof *y);
    }
}

static void input_sample(const ls_call *call, int64_t n) {
    const ls_kernel_desc *desc = call->desc;
    const int64_t *ids = call->arguments[LS_IDS];
    ls_draw draw = ls_draw_for(&desc->input.augment, &desc->x, call->arguments[LS_CONTROL], ids[n]);
    for (int64_t row = 0; row < desc->x.h; row++)
        input_row(call, &draw, n, row);
}

static void dropout_sample(const ls_call *call, int64_t n) {
    const ls_kernel_desc *desc = call->desc;
    const int64_t *ids = call->arguments[LS_IDS];
    uint64_t key = ls_dropout_key(call->arguments[LS_CONTROL], ids[n], desc->dropout.layer);
    int64_t size = ls_sample_elements(desc->x);
    const element *x = elements_from(call->arguments[LS_X], n * size);
    element *y = elements_from(call->arguments[LS_Y], n * size);
    float p = desc->dropout.p;
    vec kept = splat(p < 1 ? 1 / (1 - p) : 0);
    for (int64_t i = 0; i < size; i += LANES) {
        int count = lanes_below(size, i);
        vec value = load(x + i, count);
        if (mask_bits(value != 0)) { /* the padding of a sequence needs no draws */
            float draws[LANES];
            for (int lane = 0; lane < LANES; lane++)
                draws[lane] = ls_uniform(key, i + lane);
            value *= where(load_floats(draws, LANES) >= p, kept);
        }
        store(y + i, value, count);
    }
}

static void transpose_sample(const ls_call *call, int64_t n) {
    const ls_shape *shape = &call->desc->x;
    int64_t pixels = shape->h * shape->w;
    const element *x = elements_from(call->arguments[LS_X], n * pixels * shape->c);
    element *y = elements_from(call->arguments[LS_Y], n * pixels * shape->c);
#if LS_NARROW
    for (int64_t c = 0; c < shape->c; c++)
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            y[c * pixels + pixel] = x[pixel * shape->c + c];
#else
    transpose(y, pixels, x, shape->c, pixels, shape->c);
#endif
}

static void sample_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    ls_kernel_kind kind = call->desc->kind;
    ls_span samples = ls_share(call->desc->x.n, part, parts);
    for (int64_t n = samples.first; n < samples.end; n++)
        (kind == LS_INPUT     ? input_sample
         : kind == LS_DROPOUT ? dropout_sample
                              : transpose_sample)(call, n);
}

static void run_samples(const ls_call *call) {
    ls_parallel(ls_parts(call->threads, ls_elements(call->desc->x)), sample_task, call);
}

/* A span of two samples' values. All is read before it is written, as Y may lie over X. */
static void mix_span(const ls_call *call, const int64_t starts[2], ls_span span, bool pasted) {
    const element *x = call->arguments[LS_X];
    element *y = call->arguments[LS_Y];
    float blend = ((const ls_control *)call->arguments[LS_CONTROL])->mixing.blend;
    for (int64_t i = span.first; i < span.end; i += LANES) {
        int count = lanes_below(span.end, i);
        vec a = load(x + starts[0] + i, count), b = load(x + starts[1] + i, count);
        store(y + starts[0] + i, pasted ? b : a + blend * (b - a), count);
        store(y + starts[1] + i, pasted ? a : b + blend * (a - b), count);
    }
}

static void mix_task(const void *context, int part, int parts) {
    const ls_call *call = context;
    const ls_mixing *mixing = &((const ls_control *)call->arguments[LS_CONTROL])->mixing;
    const ls_shape *x = &call->desc->x;
    int64_t width = x->w * x->c;
    ls_span rows = ls_share(ls_ceil_div(x->n, 2) * x->h, part, parts);
    for (int64_t r = rows.first; r < rows.end; r++) {
        int64_t n = r / x->h * 2, row = r % x->h;
        int64_t starts[] = {(n * x->h + row) * width,
                            (ls_partner_of(n, x->n) * x->h + row) * width};
        ls_span box = {0, 0};
        if (ls_is_pasted(mixing, row, mixing->left))
            box = (ls_span){mixing->left * x->c, mixing->right * x->c};
        mix_span(call, starts, (ls_span){0, box.first}, false);
        mix_span(call, starts, box, true);
        mix_span(call, starts, (ls_span){box.end, width}, false);
    }
}

static void run_mix(const ls_call *call) {
    ls_parallel(ls_parts(call->threads, ls_elements(call->desc->x)), mix_task, call);
}

const ls_routine mix_routine = {.run = run_mix};
const ls_routine input_routine = {.run = run_samples};
const ls_routine dropout_routine = {.run = run_samples};
const ls_routine transpose_routine = {.run = run_samples};
