/* framing.h: which part of an image a sample shows. The geometry is that of torchvision. */
#ifndef LS_DATA_IMAGE_FRAMING_H
#define LS_DATA_IMAGE_FRAMING_H

#include <stdbool.h>

#include "kernels/kernel.h"

typedef struct {
    ls_shape shape; /* of the sample */
    int64_t resize; /* of the short side, before the centre is cropped; 0 for 8/7 of the sample's */
    bool spares_fitting; /* an image of the sample's size is taken as it is */
    bool whole;          /* any image is stretched to the sample, and nothing is cropped */
    double least_area;   /* of a resized crop, as a share of the image */
} ls_framing;

/* Along one axis, the sample's `count` pixels cover the image from `start`, `step` to a pixel.
 * Only the image's pixels from `least` up to `most` are looked at. */
typedef struct {
    double start, step, least, most;
    int64_t count;
} ls_extent;

typedef struct {
    ls_extent rows, columns;
} ls_frame;

static inline bool ls_same_size(ls_shape a, ls_shape b) {
    return a.h == b.h && a.w == b.w;
}

static inline int64_t ls_framing_resize(const ls_framing *framing) {
    int64_t side = ls_min(framing->shape.h, framing->shape.w);
    if (framing->whole) return side;
    return framing->resize ? framing->resize : (side * 8 + 3) / 7;
}

/* A resized crop drawn with `key`, or if that is NULL, the centre. */
ls_frame ls_frame_for(const ls_framing *framing, int64_t height, int64_t width,
                      const uint64_t *key);

#endif
