/* tiff_tags.h: what the readers of photos and of stacks both need of libtiff. */
#ifndef LS_DATA_IMAGE_TIFF_TAGS_H
#define LS_DATA_IMAGE_TIFF_TAGS_H

#include <stdbool.h>
#include <tiffio.h>

typedef struct {
    char complaint[200]; /* the library's first */
    bool made_up;        /* it has filled in pixels that the file lacks */
} ls_tiff_notes;

/* Options under which the library prints nothing, and takes at most so much at once; or NULL. */
TIFFOpenOptions *ls_tiff_options(ls_tiff_notes *notes, int64_t most_bytes);

/* These give 0 for a tag that is missing and has no default. */
uint16_t ls_tiff_short(TIFF *tiff, uint32_t tag);
int64_t ls_tiff_long(TIFF *tiff, uint32_t tag);

#endif
