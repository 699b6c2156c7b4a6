/* folders.h: no class may lose all its photos unnoticed. */
#ifndef LS_DATA_IMAGE_FOLDERS_H
#define LS_DATA_IMAGE_FOLDERS_H

#include "data/catalog.h"
#include "data/files.h"

#define LS_NOT_BY_POSITION                                                                       \
    "photos are never paired with labels by position; give one .csv file with a column of file " \
    "names, or sort them into class folders"

/* Refuses a class folder in this host's `files` that has a photo on no host. */
int ls_check_class_folders(const ls_catalog *catalog, const ls_file_list *files, ls_pool *pool,
                           ls_error *err);
/* Sets `lost` to a photo of `before` whose class has none in `after`, or to NULL. */
int ls_find_lost_class(const ls_part **lost, const ls_catalog *before, const ls_catalog *after,
                       ls_pool *pool, ls_error *err);

#endif
