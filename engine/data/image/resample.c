/* Rows are blended first, as that runs along memory, and each blend is then narrowed. */
#include "data/image/resample.h"

#include <math.h>
#include <string.h>

enum { LANES = 4 };
typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));

/* Along one axis: each of the sample's pixels has `taps` weights, from the image's pixel `first`.
 */
typedef struct {
    int32_t *first;
    float *weights;
    int64_t taps;
} filter;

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

/* Returns the scratch memory after the filter's. */
static float *make_filter(filter *self, float *scratch, const ls_extent *extent) {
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
            total += weights[tap] = (float)fmax(1 - distance / radius, 1e-12);
        }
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

static void blend_rows(float *restrict blend, const uint8_t *restrict row, int64_t length,
                       int64_t stride, const float *weights, int64_t taps) {
    int64_t tap = taps % 2;
    for (int64_t i = 0; i < length; i++)
        blend[i] = tap ? weights[0] * (float)row[i] : 0;
    for (; tap < taps; tap += 2) {
        const uint8_t *upper = row + tap * stride, *lower = upper + stride;
        float a = weights[tap], b = weights[tap + 1];
        for (int64_t i = 0; i < length; i++)
            blend[i] += a * (float)upper[i] + b * (float)lower[i];
    }
}

/* A pixel's channels go side by side in one vector. What spills over is overwritten by the next. */
static void narrow(float *row, const float *blend, const filter *across, int64_t width,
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

int ls_resample(uint8_t *sample, ls_resampler *resampler, const ls_image *image,
                const ls_frame *frame, ls_error *err) {
    int64_t channels = image->channels, width = frame->columns.count;
    ls_shape shape = {.n = 1, .h = frame->rows.count, .w = width, .c = channels};
    LS_TRY(ls_resampler_reserve(resampler, ls_max(image->height, image->width), shape, err));
    filter down, across;
    float *blend = make_filter(&down, (float *)resampler->scratch.bytes, &frame->rows);
    blend = make_filter(&across, blend, &frame->columns);
    int64_t left = across.first[0];
    int64_t length = (across.first[width - 1] + across.taps - left) * channels;
    float *row = blend + length + LANES;
    memset(blend + length, 0, sizeof(lanes));
    for (int64_t y = 0; y < shape.h; y++, sample += width * channels) {
        blend_rows(blend, image->pixels + down.first[y] * image->stride + left * channels, length,
                   image->stride, down.weights + y * down.taps, down.taps);
        narrow(row, blend, &across, width, channels);
        for (int64_t i = 0; i < width * channels; i++)
            sample[i] = (uint8_t)(int32_t)row[i];
    }
    return 0;
}
