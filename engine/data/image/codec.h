/* codec.h: what photo.c asks of the JPEG and PNG libraries. */
#ifndef LS_DATA_IMAGE_CODEC_H
#define LS_DATA_IMAGE_CODEC_H

#include "data/image/photo.h"

/* A part of a photo that has been made `shrink` times smaller. The codec may widen it. */
typedef struct {
    ls_span rows, columns;
    int shrink;
    int channels; /* 1 or 3 */
} ls_region;

/* Each reads the header into `facts`. Given a region, it also decodes that into `pixels`, and
 * describes the result in `image`. An error gives the cause alone. */
typedef int ls_codec(ls_photo_facts *facts, ls_image *image, ls_buffer *pixels, ls_region *region,
                     ls_photo photo, ls_error *err);
ls_codec ls_read_jpeg, ls_read_png;

/* The orientation in a block of EXIF data that starts at its TIFF header, or 1. */
int ls_exif_orientation(const uint8_t *tiff, int64_t size);

static inline uint8_t ls_luma(unsigned red, unsigned green, unsigned blue) {
    return (uint8_t)((19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16);
}

#endif
