/* mask_png.h: PNGs whose pixels are labels: a palette's indexes, or else grey levels. */
#ifndef LS_DATA_VOLUME_MASK_PNG_H
#define LS_DATA_VOLUME_MASK_PNG_H

#include "data/volume/raster.h"

/* Completes a raster that was described as a photo. */
int ls_describe_mask_png(ls_raster *raster, ls_palette *palette, ls_error *err);
int ls_read_mask_png(void *values, const ls_raster *raster, ls_buffer *work, ls_error *err);
/* One value of each of `pixels` triples, which must be grey. */
int ls_take_grey(void *values, const void *colours, int64_t pixels, const ls_raster *raster,
                 ls_error *err);

#endif
