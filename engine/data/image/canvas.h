/* canvas.h: takes a photo's rows from its decoder, top first, and resamples them as they come.
 *
 * So only a few rows are held, however large the photo is. */
#ifndef LS_DATA_IMAGE_CANVAS_H
#define LS_DATA_IMAGE_CANVAS_H

#include "data/image/resample.h"

typedef enum { LS_OPAQUE, LS_STRAIGHT_ALPHA, LS_PREMULTIPLIED_ALPHA } ls_alpha;

typedef struct {
    int colours;    /* 1 or 3 */
    ls_alpha alpha; /* it follows the colours */
    bool deep;      /* uint16 in this machine's byte order, and not uint8 */
} ls_pixel_form;

typedef struct {
    /* What is wanted, of the photo made `shrink` times smaller. A decoder may give more. */
    ls_span rows, columns;
    int shrink;
    int channels; /* 1 or 3 */

    ls_buffer *memory;
    ls_resampler *resampler; /* NULL if the rows are only to be read, and dropped */
    ls_frame frame;
    uint8_t *sample; /* if it is NULL, beginning makes room for it */

    /* Beginning sets these. */
    uint8_t *work; /* the decoder's own, aligned for any number */
    ls_pixel_form form;
    ls_image recent;
    int64_t top;
} ls_canvas;

static inline int64_t ls_pixel_bytes(ls_pixel_form form) {
    return (int64_t)(form.colours + (form.alpha != LS_OPAQUE)) << form.deep;
}

/* Says which rows and columns the decoder has, and what memory it needs. */
int ls_canvas_begin(ls_canvas *canvas, ls_pixel_form form, ls_span rows, ls_span columns,
                    int64_t work_bytes, ls_error *err);
/* Transparency is drawn on white. */
void ls_canvas_put(ls_canvas *canvas, int64_t y, const void *row);

static inline uint32_t ls_luma(uint32_t red, uint32_t green, uint32_t blue) {
    return (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16;
}

#endif
