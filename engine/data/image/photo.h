/* photo.h: from the bytes of a JPEG or PNG file to a sample: decoded, turned upright and framed.
 * The caller puts the place before an error. */
#ifndef LS_DATA_IMAGE_PHOTO_H
#define LS_DATA_IMAGE_PHOTO_H

#include "data/image/resample.h"

#define LS_MOST_PIXELS ((int64_t)1 << 28)

typedef struct {
    const uint8_t *bytes;
    int64_t size;
} ls_photo;

/* What its header says. */
typedef struct {
    int64_t height, width; /* as stored */
    int orientation;       /* as in EXIF: 1 to 8, and from 5 on the sides are swapped */
    bool grey;
    bool shrinks;    /* its decoder can deliver it at a half, a quarter or an eighth of its size */
    int64_t library; /* bytes that its decoder takes */
} ls_photo_facts;

/* Bytes, but for the last. */
typedef struct {
    int64_t encoded, pixels, library;
    int64_t side; /* the longer one */
} ls_photo_needs;

/* A zeroed one is ready. Its owner frees the buffer. */
typedef struct {
    ls_buffer pixels;
} ls_photo_decoder;

int ls_photo_describe(ls_photo_facts *facts, ls_photo photo, ls_error *err);
/* Decodes all of it, to see that it is whole. */
int ls_photo_check(ls_photo_decoder *decoder, ls_photo photo, ls_error *err);
/* The most memory for pixels that any framing of it takes. */
int64_t ls_photo_pixel_bytes(const ls_photo_facts *facts, ls_shape shape);
/* `key` is as for ls_frame_for. The sample has 1 or 3 channels, last. */
int ls_photo_decode(uint8_t *sample, ls_photo_decoder *decoder, ls_resampler *resampler,
                    ls_photo photo, const ls_framing *framing, const uint64_t *key, ls_error *err);

#endif
