/* tiff_stack.h: a TIFF of any number of pages and any type of number, a few strips at a time. */
#ifndef LS_DATA_VOLUME_TIFF_STACK_H
#define LS_DATA_VOLUME_TIFF_STACK_H

#include "data/volume/raster.h"

typedef struct ls_stack_file ls_stack_file;

int ls_describe_tiff_stack(ls_raster *raster, ls_pool *pool, ls_error *err);

/* Sets `file` even if it fails, for closing. */
int ls_open_tiff_stack(ls_stack_file **file, const ls_raster *raster, ls_error *err);
/* The slab is made of whole strips or tiles. */
int ls_read_tiff_slab(void *values, ls_stack_file *file, const ls_slab *slab, ls_buffer *work,
                      ls_error *err);
void ls_close_tiff_stack(ls_stack_file *file); /* accepts NULL */

#endif
