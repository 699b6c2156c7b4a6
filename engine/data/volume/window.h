/* window.h: the reader of boxes of samples, as the data's own folder sees it. */
#ifndef LS_DATA_VOLUME_WINDOW_H
#define LS_DATA_VOLUME_WINDOW_H

#include "data/volume/stack.h"

/* Sets the volumes' `reader_bytes`, and if there is room, their `reader`. */
int ls_window_reader_open(ls_dataset *dataset, ls_error *err);
void ls_window_reader_close(ls_window_reader *reader); /* accepts NULL */
/* Whether compressed data will be decompressed again and again. If so, `advice` says why. */
bool ls_window_reader_advice(char *advice, size_t size, const ls_dataset *dataset);

/* What its values are divided by, as in ls_full_scale. */
float ls_raster_divisor(const ls_raster *raster);

/* The mask's numbers, of which ignored ones are NaN, for pieces that make up a box of the sample.
 * A one-hot mask has become one channel of classes. */
typedef int ls_mask_visitor(void *context, const float *values, ls_box piece, ls_error *err);
int ls_visit_mask(ls_mask_visitor *visit, void *context, ls_dataset *dataset, int64_t sample,
                  ls_box box, ls_error *err);

/* Goes through a box in pieces of at most `step`. Start with a zeroed piece. */
bool ls_next_piece(ls_box *piece, ls_box whole, ls_size step);
/* The extent of a raster's bricks in space, and in samples. */
ls_size ls_brick_size(int64_t *samples, const ls_stack *stack, const ls_raster *raster, int axes);

#endif
