/* stack.h: what a data set of volumes is made of, for the data's own folder alone. */
#ifndef LS_DATA_VOLUME_STACK_H
#define LS_DATA_VOLUME_STACK_H

#include "data/volume/raster.h"
#include "data/volume/volumes.h"

/* Samples of one size, which are one raster. */
struct ls_stack {
    ls_raster inputs, masks;
    const char *name; /* for its answers: no other has it. Empty if it is the only one */
    bool counted;     /* it has an axis that counts samples, though perhaps just one */
    bool held_out;    /* if the data set splits its stacks */
    int64_t first, count;
    int64_t first_pixel;
    ls_size size;
};

const ls_stack *ls_stack_with_sample(const ls_volumes *volumes, int64_t sample);
/* For a pixel's number in the whole data set, gives its sample and its place in that. */
ls_size ls_locate_pixel(int64_t *sample, const ls_volumes *volumes, int64_t pixel);

#endif
