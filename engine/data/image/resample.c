/* Rows are blended first, as that runs along memory, and each blend is then narrowed. */
#include "data/image/resample.h"

#include <math.h>
#include <string.h>

enum { LANES = 4 };
typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));

static double radius_of(const ls_extent *extent) {
    return fmax(extent->step, 1);
}

static double centre_of(const ls_extent *extent, int64_t pixel) {
    return extent->start + ((double)pixel + 0.5) * extent->step;
}

static ls_span reach_of(const ls_extent *extent, int64_t pixel) {
    double centre = centre_of(extent, pixel), radius = radius_of(extent);
    int64_t most = (int64_t)ceil(extent->most);
    int64_t first = ls_max((int64_t)floor(centre - radius + 0.5), (int64_t)floor(extent->least));
    int64_t end = ls_min((int64_t)floor(centre + radius + 0.5), most);
    return (ls_span){ls_min(first, most - 1), ls_max(end, ls_min(first + 1, most))};
}

ls_span ls_extent_reach(const ls_extent *extent) {
    return (ls_span){reach_of(extent, 0).first, reach_of(extent, extent->count - 1).end};
}

/* Only the outermost pixels of a shrunk image can lie partly outside the extent. */
static void weigh_ends(float *weights, int64_t first, int64_t taps, const ls_extent *extent) {
    if ((double)first < extent->least) weights[0] *= (float)((double)first + 1 - extent->least);
    double last = (double)(first + taps - 1);
    if (last + 1 > extent->most) weights[taps - 1] *= (float)(extent->most - last);
}

/* Returns the scratch memory after the filter's. */
static float *make_filter(ls_filter *self, float *scratch, const ls_extent *extent) {
    ls_span all = ls_extent_reach(extent);
    double radius = radius_of(extent);
    self->taps = 1;
    for (int64_t pixel = 0; pixel < extent->count; pixel++) {
        ls_span reach = reach_of(extent, pixel);
        self->taps = ls_max(self->taps, reach.end - reach.first);
    }
    self->first = (int32_t *)scratch;
    self->weights = scratch + extent->count;
    for (int64_t pixel = 0; pixel < extent->count; pixel++) {
        float *weights = self->weights + pixel * self->taps, total = 0;
        int64_t first = ls_min(reach_of(extent, pixel).first, all.end - self->taps);
        self->first[pixel] = (int32_t)first;
        for (int64_t tap = 0; tap < self->taps; tap++) {
            double distance = fabs((double)(first + tap) + 0.5 - centre_of(extent, pixel));
            weights[tap] = (float)fmax(1 - distance / radius, 1e-12);
        }
        weigh_ends(weights, first, self->taps, extent);
        for (int64_t tap = 0; tap < self->taps; tap++)
            total += weights[tap];
        for (int64_t tap = 0; tap < self->taps; tap++)
            weights[tap] /= total;
    }
    return self->weights + extent->count * self->taps;
}

int64_t ls_resampler_bytes(int64_t side, ls_shape shape) {
    int64_t filters = 4 * side + 4 * (shape.h + shape.w);
    return (filters + (side + shape.w) * shape.c + LANES + LANES) * LS_SIZEOF(float);
}

int ls_resampler_reserve(ls_resampler *resampler, int64_t side, ls_shape shape, ls_error *err) {
    return ls_buffer_reserve(&resampler->scratch, ls_resampler_bytes(side, shape), err);
}

#define DEFINE_BLEND(name, type)                                                                  \
    static void name(float *restrict blend, const ls_image *image, int64_t first, int64_t length, \
                     const float *weights, int64_t taps) {                                        \
        int64_t tap = taps % 2, at = first % image->height;                                       \
        const type *restrict row = tap ? next_row(image, &at) : NULL;                             \
        for (int64_t i = 0; i < length; i++)                                                      \
            blend[i] = tap ? weights[0] * (float)row[i] : 0;                                      \
        for (; tap < taps; tap += 2) {                                                            \
            const type *restrict upper = next_row(image, &at);                                    \
            const type *restrict lower = next_row(image, &at);                                    \
            float a = weights[tap], b = weights[tap + 1];                                         \
            for (int64_t i = 0; i < length; i++)                                                  \
                blend[i] += a * (float)upper[i] + b * (float)lower[i];                            \
        }                                                                                         \
    }

static const void *next_row(const ls_image *image, int64_t *at) {
    const uint8_t *row = image->pixels + *at * image->stride;
    if (++*at == image->height) *at = 0;
    return row;
}

DEFINE_BLEND(blend_bytes, uint8_t)
DEFINE_BLEND(blend_words, uint16_t)

/* A pixel's channels go side by side in one vector. What spills over is overwritten by the next. */
static void narrow(float *row, const float *blend, const ls_filter *across, int64_t width,
                   int64_t channels) {
    for (int64_t x = 0; x < width; x++) {
        const float *weights = across->weights + x * across->taps;
        const float *from = blend + (across->first[x] - across->first[0]) * channels;
        for (int64_t c = 0; c < channels; c += LANES) {
            lanes sum = {0.5F, 0.5F, 0.5F, 0.5F}, pixel;
            for (int64_t tap = 0; tap < across->taps; tap++) {
                memcpy(&pixel, from + tap * channels + c, sizeof pixel);
                sum += weights[tap] * pixel;
            }
            memcpy(row + x * channels + c, &sum, sizeof sum);
        }
    }
}

static void store_row(uint8_t *restrict sample, const float *row, int64_t count, bool deep) {
    if (deep)
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)sample)[i] = (uint16_t)ls_min((int32_t)row[i], UINT16_MAX);
    else
        for (int64_t i = 0; i < count; i++)
            sample[i] = (uint8_t)(int32_t)row[i];
}

static int64_t blend_length(const ls_resampler *self, int64_t channels) {
    const ls_filter *across = &self->across;
    return (across->first[self->width - 1] + across->taps - across->first[0]) * channels;
}

int ls_resample_begin(ls_resampler *resampler, const ls_frame *frame, int64_t channels,
                      ls_error *err) {
    ls_shape shape = {.n = 1, .h = frame->rows.count, .w = frame->columns.count, .c = channels};
    ls_span rows = ls_extent_reach(&frame->rows), columns = ls_extent_reach(&frame->columns);
    int64_t side = ls_max(rows.end - rows.first, columns.end - columns.first);
    LS_TRY(ls_resampler_reserve(resampler, side, shape, err));
    float *rest = make_filter(&resampler->down, (float *)resampler->scratch.bytes, &frame->rows);
    resampler->blend = make_filter(&resampler->across, rest, &frame->columns);
    resampler->height = shape.h;
    resampler->width = shape.w;
    resampler->rows_done = 0;
    memset(resampler->blend + blend_length(resampler, channels), 0, sizeof(lanes));
    return 0;
}

void ls_resample_rows(uint8_t *sample, ls_resampler *resampler, const ls_image *recent,
                      int64_t end) {
    const ls_filter *down = &resampler->down;
    int64_t length = blend_length(resampler, recent->channels);
    int64_t count = resampler->width * recent->channels, y = resampler->rows_done;
    float *blend = resampler->blend, *row = blend + length + LANES;
    for (; y < resampler->height && down->first[y] + down->taps <= end; y++) {
        (recent->deep ? blend_words : blend_bytes)(blend, recent, down->first[y], length,
                                                   down->weights + y * down->taps, down->taps);
        narrow(row, blend, &resampler->across, resampler->width, recent->channels);
        store_row(sample + (y * count << recent->deep), row, count, recent->deep);
    }
    resampler->rows_done = y;
}

int ls_resample(uint8_t *sample, ls_resampler *resampler, const ls_image *image,
                const ls_frame *frame, ls_error *err) {
    LS_TRY(ls_resample_begin(resampler, frame, image->channels, err));
    ls_image drawn_on = *image;
    drawn_on.pixels += resampler->across.first[0] * image->channels << image->deep;
    ls_resample_rows(sample, resampler, &drawn_on, image->height);
    return 0;
}
