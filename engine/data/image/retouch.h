/* retouch.h: changes to an 8-bit picture, in place, as torchvision makes them to Pillow's. */
#ifndef LS_DATA_IMAGE_RETOUCH_H
#define LS_DATA_IMAGE_RETOUCH_H

#include "base/arithmetic.h"

typedef struct {
    uint8_t *pixels, *spare;         /* channels last; the second is room for as many */
    int64_t height, width, channels; /* 1 or 3 */
} ls_picture;

static inline int64_t ls_picture_bytes(const ls_picture *picture) {
    return picture->height * picture->width * picture->channels;
}

typedef void ls_retouch(const ls_picture *picture, double amount);

/* These take a factor, of which 1 changes nothing. */
ls_retouch ls_brighten, ls_change_contrast, ls_saturate, ls_sharpen;
ls_retouch ls_turn_hue;                      /* by a share of the circle */
ls_retouch ls_posterize;                     /* to so many bits */
ls_retouch ls_solarize;                      /* inverts from this level up */
ls_retouch ls_stretch_contrast, ls_equalize; /* these two take no amount */
/* These are bilinear, and bring black in. They take a slope, whole pixels and degrees. */
ls_retouch ls_shear_rows, ls_shear_columns, ls_shift_across, ls_shift_down, ls_rotate;

#endif
