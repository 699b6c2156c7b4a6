/* resample.h: antialiased bilinear resizing, with the filter that Pillow uses. */
#ifndef LS_DATA_IMAGE_RESAMPLE_H
#define LS_DATA_IMAGE_RESAMPLE_H

#include "data/buffer.h"
#include "data/image/framing.h"

typedef struct {
    const uint8_t *pixels; /* channels last */
    int64_t height, width, channels;
    int64_t stride; /* bytes from row to row */
    bool deep;      /* its values, and the sample's, are uint16 */
} ls_image;

/* Along one axis, each of the sample's pixels has `taps` weights, from the image's pixel `first`.
 */
typedef struct {
    int32_t *first;
    float *weights;
    int64_t taps;
} ls_filter;

/* A zeroed one is ready. Its owner frees the buffer. */
typedef struct {
    ls_buffer scratch;
    /* Of the sample that is being made: */
    ls_filter down, across;
    float *blend;
    int64_t height, width, rows_done;
} ls_resampler;

/* For images whose longer side is at most `side`. */
int64_t ls_resampler_bytes(int64_t side, ls_shape shape);
int ls_resampler_reserve(ls_resampler *resampler, int64_t side, ls_shape shape, ls_error *err);

/* The image's pixels that an extent draws on. */
ls_span ls_extent_reach(const ls_extent *extent);
int ls_resample(uint8_t *sample, ls_resampler *resampler, const ls_image *image,
                const ls_frame *frame, ls_error *err);

/* The same, for an image that arrives a row at a time. */
int ls_resample_begin(ls_resampler *resampler, const ls_frame *frame, int64_t channels,
                      ls_error *err);
/* Makes what the rows before `end` allow. `recent` starts at the first column that is drawn on, and
 * has row y at y % its height, which must be at least `down.taps`. */
void ls_resample_rows(uint8_t *sample, ls_resampler *resampler, const ls_image *recent,
                      int64_t end);

#endif
