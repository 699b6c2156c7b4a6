/* photo.h: from the bytes of an image file to a sample: decoded, turned upright and framed.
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
    bool deep;       /* it has 16 bits to a value */
    bool shrinks;    /* its decoder can deliver it at a half, a quarter or an eighth of its size */
    int coarseness;  /* how many of those pixels then share their colour, along a row or column */
    int64_t library; /* bytes that its decoder's library takes */
    int64_t work;    /* and that its decoder asks of the canvas */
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
/* The most memory, besides `work`, that any framing takes of a photo with so many pixels in all,
 * and along its longer side. */
int64_t ls_photo_pixel_bytes(int64_t pixels, int64_t side, bool deep, ls_shape shape);
/* `key` is as for ls_frame_for. The sample has 1 or 3 channels, last, of uint16 if it is `deep`. */
int ls_photo_decode(void *sample, bool deep, ls_photo_decoder *decoder, ls_resampler *resampler,
                    ls_photo photo, const ls_framing *framing, const uint64_t *key, ls_error *err);

#endif
