/* path_table.h: a catalog of the photos that a table lists by their paths. */
#ifndef LS_DATA_IMAGE_PATH_TABLE_H
#define LS_DATA_IMAGE_PATH_TABLE_H

#include "data/image/photo_table.h"

/* Collective. The table has been found. */
int ls_catalog_from_paths(ls_photo_table *self, ls_error *err);
int ls_refuse_more_tables(const char *path, ls_error *err);

#endif
