/* reading.h: which axes of an image and of its mask are samples, space and channels. */
#ifndef LS_DATA_VOLUME_READING_H
#define LS_DATA_VOLUME_READING_H

#include "data/volume/stack.h"

/* What is known already. Zeros are not. */
typedef struct {
    int axes, least_axes;
    int64_t channels;
    ls_layout layout, likely_layout;
    bool stands_alone; /* it is one of the groups of a file, and so seems to be one sample */
} ls_reading_hints;

/* Sets the stack's count and size, and its rasters' channel axes. */
int ls_read_axes(int *axes, ls_stack *stack, const ls_reading_hints *hints, ls_error *err);

static inline int64_t ls_channels_of(const ls_raster *raster) {
    return raster->channel_axis == LS_NO_AXIS ? 1 : raster->dims[raster->channel_axis];
}

#endif
