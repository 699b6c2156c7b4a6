/* codec.h: what photo.c asks of each format's decoder. */
#ifndef LS_DATA_IMAGE_CODEC_H
#define LS_DATA_IMAGE_CODEC_H

#include <string.h>

#include "data/image/canvas.h"
#include "data/image/photo.h"

/* Each reads the header into `facts`. Given a canvas, which it is only once those facts have been
 * accepted, it also decodes onto that. An error gives the cause alone. */
typedef int ls_codec(ls_photo_facts *facts, ls_canvas *canvas, ls_photo photo, ls_error *err);
ls_codec ls_read_jpeg, ls_read_png, ls_read_tiff, ls_read_webp, ls_read_gif, ls_read_bmp;

/* The orientation in a block of EXIF data, or 1. */
int ls_exif_orientation(const uint8_t *exif, int64_t size);

/* For a decoder that gives all of a photo. */
static inline int ls_canvas_begin_whole(ls_canvas *canvas, ls_pixel_form form,
                                        const ls_photo_facts *facts, ls_error *err) {
    return ls_canvas_begin(canvas, form, (ls_span){0, facts->height}, (ls_span){0, facts->width},
                           facts->work, err);
}

typedef struct {
    uint8_t red, green, blue, alpha;
} ls_colour;

#define LS_COLOUR_PIXELS ((ls_pixel_form){3, LS_STRAIGHT_ALPHA, false})

static inline bool ls_all_grey(const ls_colour *palette, int count) {
    for (const ls_colour *colour = palette; colour < palette + count; colour++)
        if (colour->red != colour->green || colour->red != colour->blue) return false;
    return true;
}

/* Takes up to `size` bytes off the front of `rest`, and returns their number. */
static inline int64_t ls_take_bytes(void *bytes, ls_photo *rest, int64_t size) {
    size = ls_min(size, rest->size);
    memcpy(bytes, rest->bytes, (size_t)size);
    *rest = (ls_photo){rest->bytes + size, rest->size - size};
    return size;
}

#endif
