/* bricks.h: any box of a raster as floats, from the bricks that it touches. */
#ifndef LS_DATA_VOLUME_BRICKS_H
#define LS_DATA_VOLUME_BRICKS_H

#include "data/volume/stack.h"

/* Sets the volumes' `reader_bytes`, and if there is room, their `reader`. */
int ls_window_reader_open(ls_dataset *dataset, ls_error *err);
void ls_window_reader_close(ls_window_reader *reader); /* accepts NULL */
/* Whether compressed data will be decompressed again and again. If so, `advice` says why. */
bool ls_window_reader_advice(char *advice, size_t size, const ls_dataset *dataset);

/* What its values are divided by, as in ls_full_scale. */
float ls_raster_divisor(const ls_raster *raster);

/* The extent of a raster's bricks in space, and in samples. */
ls_size ls_brick_size(int64_t *samples, const ls_stack *stack, const ls_raster *raster, int axes);

/* Threads read in turns. A turn comes with room for so many values of a mask, or for one pixel. */
enum { LS_STAGED_VALUES = 1 << 17 };
float *ls_take_turn(ls_window_reader *reader);
void ls_end_turn(ls_window_reader *reader);
/* The pieces in which a box fits into that room. */
ls_size ls_staged_size(ls_size whole, int64_t channels);

/* Reads `part`, which lies within the sample, into its place in `floats`, which are for `box`. */
int ls_read_floats(float *floats, ls_dataset *dataset, bool of_mask, int64_t sample, ls_box box,
                   ls_box part, ls_error *err);

#endif
