/* h5.h: what every user of the HDF5 library in this folder shares. */
#ifndef LS_DATA_HDF5_H5_H
#define LS_DATA_HDF5_H5_H

#include <hdf5.h>

#include "data/element.h"

#define LS_H5_CACHE_BYTES (128 * LS_KIB) /* for a file's metadata */

/* Every HDF5 call is made between these two, since not every build of it is safe for threads. */
void ls_h5_enter(void);
void ls_h5_leave(void);

/* The innermost reason for this thread's last failure. Any HDF5 call, this too, forgets it. */
ls_phrase ls_h5_reason(void);

/* Whether that reason means that a later HDF5 wrote the thing. */
bool ls_h5_is_too_new(const char *reason);
/* For a group, dataset or attribute `name` that is there, but would not open. */
int ls_h5_refuse_unopened(const char *path, const char *name, const char *reason, ls_error *err);

/* Identifiers that are closed together. A zeroed one is empty. */
typedef struct {
    hid_t ids[16];
    int count;
} ls_h5_scope;

/* Returns `id`, which may be a failure. */
hid_t ls_h5_keep(ls_h5_scope *scope, hid_t id);
/* Returns false if something could not be closed, and so perhaps not written. */
bool ls_h5_release(ls_h5_scope *scope);

/* File access without locks or read-ahead, and with a small cache. */
hid_t ls_h5_file_access(ls_h5_scope *scope);
int ls_h5_open(hid_t *file, ls_h5_scope *scope, const char *path, ls_error *err);

/* Returns false for a type that holds no samples or labels. */
bool ls_h5_element(ls_element *element, hid_t type);
/* The type of an element in memory. Strings are of any length. */
hid_t ls_h5_memory_type(ls_h5_scope *scope, ls_element element);

#endif
