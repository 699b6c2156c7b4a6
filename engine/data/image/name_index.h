/* name_index.h: finds the photo that a table's cell names: by its file name, with or without the
 * suffix, and by as many of its folders as the cell gives. Letter case counts only in a doubt. */
#ifndef LS_DATA_IMAGE_NAME_INDEX_H
#define LS_DATA_IMAGE_NAME_INDEX_H

#include "data/catalog.h"

/* The start of a path. */
typedef struct {
    const char *path;
    int32_t length, part;
    uint64_t hash; /* of its last component, so that a search seldom goes to the path */
} ls_name_entry;

typedef struct {
    ls_name_entry *entries; /* sorted by hash, and then from their ends */
    int64_t count;
    int64_t *starts; /* the first entry whose hash has each value of its top `bits`, or a greater */
    int bits;
} ls_name_index;

typedef struct {
    int64_t part, rival; /* -1 if there is none, or no second one */
    bool crosses;        /* it fits only without a folder, as train/1.jpg fits test/1.jpg */
} ls_name_match;

int ls_name_index_build(ls_name_index *index, const ls_catalog *catalog, ls_pool *pool,
                        ls_error *err);
ls_name_match ls_name_index_find(const ls_name_index *index, const char *cell);

#endif
