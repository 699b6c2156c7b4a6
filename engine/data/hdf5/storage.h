/* storage.h: how an HDF5 dataset is stored, and whether all of it can be read. */
#ifndef LS_DATA_HDF5_STORAGE_H
#define LS_DATA_HDF5_STORAGE_H

#include "data/hdf5/contents.h"
#include "data/hdf5/h5.h"

/* Completes facts that have their name, element and dims. Refuses what HDF5 would fail on later,
 * or would read as zeros. The caller has entered HDF5. */
int ls_examine_storage(ls_array_facts *facts, hid_t file, const char *path, const ls_search *search,
                       bool labels, ls_error *err);

#endif
