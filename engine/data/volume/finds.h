/* finds.h: the images and the masks that a list of names leads to, before they are paired. */
#ifndef LS_DATA_VOLUME_FINDS_H
#define LS_DATA_VOLUME_FINDS_H

#include "data/dataset.h"
#include "data/volume/raster.h"
#include "data/volume/roles.h"

typedef struct {
    const char *key;   /* which an image shares with its mask */
    const char *inner; /* what tells it from the other arrays of its file; may be empty */
    ls_raster raster;  /* an image file is not described yet */
    int side;          /* of a split, that its name is on */
    bool listed;       /* it was one of many, in a folder or under a pattern */
    bool seems_mask;   /* by its file's name alone */
} ls_find;

typedef struct {
    ls_find *items;
    int64_t count, capacity;
} ls_find_list;

typedef struct {
    const ls_dataset_request *request;
    ls_comm *comm;
    ls_pool *pool;    /* for what the rasters point to */
    ls_pool *scratch; /* for the rest */
    ls_find_list images, masks;
    const char *inputs_name; /* of their datasets, if that is no plain word */
    int64_t passed_over;     /* files that seem to be masks, where none are wanted */
    int64_t unnamed;         /* arrays beside those that are read, whose names say nothing */
    ls_phrase first_unnamed;
    ls_error *err;
} ls_finder;

/* Not collective. Both lists are then in order of key. */
int ls_find_images_and_masks(ls_finder *finder);
/* After this, mask i is that of image i, if masks are wanted. */
int ls_check_pairs(const ls_finder *finder, ls_error *err);

/* ---- Between finds.c and find_arrays.c ---- */

int ls_add_find(ls_finder *finder, ls_name_role role, ls_find find);
/* Whether to leave out a file that seems to be a mask, since none or others are wanted. */
bool ls_passes_over_mask(ls_finder *finder);
/* `file` has the key and side of the file, which holds masks alone if that is its role. */
int ls_find_arrays(ls_finder *finder, const ls_location *where, ls_name_role role, ls_find file);

#endif
