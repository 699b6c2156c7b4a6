/* array_list.h: the files of arrays that some names stand for, and the folders that they are in. */
#ifndef LS_DATA_PACK_ARRAY_LIST_H
#define LS_DATA_PACK_ARRAY_LIST_H

#include "data/catalog.h"
#include "data/pack/source.h"

/* Only the parts' paths are set, and as `labels` their class folders or "". */
typedef struct {
    ls_catalog files;
    bool from_folder;
    const char *bare;  /* a folder beside the class folders that holds no array, or NULL */
    const char *photo; /* one in a class folder, or NULL */
} ls_array_list;

int ls_add_array(ls_array_list *list, const char *path, const char *folder, ls_pool *pool,
                 ls_error *err);
/* Adds the folder's arrays in order of name, or nothing if it is one of photos or HDF5. */
int ls_list_arrays(ls_array_list *list, const char *folder, ls_pack_source *source, ls_error *err);

/* The source for files that each hold many samples, and for those that each hold one. The second
 * does nothing, and leaves the source without `next`, if they turn out to be of the first kind. */
int ls_open_arrays(ls_pack_source *source, ls_error *err);
int ls_open_samples(ls_pack_source *source, ls_array_list *list, ls_error *err);
/* The same for a table whose rows name such files. */
int ls_open_listed_samples(ls_pack_source *source, ls_error *err);
bool ls_lists_arrays(const ls_source_request *request, const char *path);

#endif
