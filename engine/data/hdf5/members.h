/* members.h: samples that are stored one by one, each as a group, a dataset or a whole file, read
 * as the rows of one array. The caller has entered HDF5. */
#ifndef LS_DATA_HDF5_MEMBERS_H
#define LS_DATA_HDF5_MEMBERS_H

#include "data/hdf5/array.h"
#include "data/hdf5/h5.h"

/* In order of name, with runs of digits as numbers. A zeroed one is empty. */
typedef struct {
    const char **names;
    int64_t count, heap_bytes;
    ls_pool pool;
} ls_members;

/* The groups, or the datasets, directly in `parent`. With `expected` links in all, it spares
 * itself a look at each. */
int ls_members_list(ls_members *members, hid_t file, const char *parent, H5O_type_t type,
                    int64_t expected, const char *path, ls_error *err);
int ls_members_open(ls_members *members, hid_t file, const ls_array_facts *facts, const char *path,
                    ls_error *err);
void ls_members_close(ls_members *members);
int64_t ls_members_bytes(const ls_members *members); /* that the list and HDF5 take */

/* The dataset or attribute of one row, and its name. */
hid_t ls_member_open(char name[2 * LS_NAME_BYTES], ls_h5_scope *scope, hid_t file,
                     const ls_members *members, const ls_array_facts *facts, int64_t row);
int ls_member_read(void *buffer, hid_t file, const ls_members *members, const ls_array_facts *facts,
                   int64_t row, const char *path, ls_error *err);

#endif
