/* window.h: a box of a sample as inputs or targets (volumes.h), or as its mask's own numbers. */
#ifndef LS_DATA_VOLUME_WINDOW_H
#define LS_DATA_VOLUME_WINDOW_H

#include "data/volume/stack.h"

/* The mask's numbers, of which ignored ones are NaN, for pieces that make up a box of the sample.
 * A one-hot mask has become one channel of classes. */
typedef int ls_mask_visitor(void *context, const float *values, ls_box piece, ls_error *err);
int ls_visit_mask(ls_mask_visitor *visit, void *context, ls_dataset *dataset, int64_t sample,
                  ls_box box, ls_error *err);

#endif
