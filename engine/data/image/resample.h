/* resample.h: antialiased bilinear resizing of 8-bit pixels, with the filter that Pillow uses. */
#ifndef LS_DATA_IMAGE_RESAMPLE_H
#define LS_DATA_IMAGE_RESAMPLE_H

#include "data/buffer.h"
#include "data/image/framing.h"

typedef struct {
    const uint8_t *pixels; /* channels last */
    int64_t height, width, channels;
    int64_t stride; /* bytes from row to row */
} ls_image;

/* A zeroed one is ready. Its owner frees the buffer. */
typedef struct {
    ls_buffer scratch;
} ls_resampler;

/* For images whose longer side is at most `side`. */
int64_t ls_resampler_bytes(int64_t side, ls_shape shape);
int ls_resampler_reserve(ls_resampler *resampler, int64_t side, ls_shape shape, ls_error *err);

/* The image's pixels that an extent draws on. */
ls_span ls_extent_reach(const ls_extent *extent);
int ls_resample(uint8_t *sample, ls_resampler *resampler, const ls_image *image,
                const ls_frame *frame, ls_error *err);

#endif
