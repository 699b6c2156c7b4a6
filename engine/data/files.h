/* files.h: the files on this host that a list of names, folders and globs stands for. */
#ifndef LS_DATA_FILES_H
#define LS_DATA_FILES_H

#include "comm/comm.h"
#include "data/hdf5/contents.h"
#include "data/image/formats.h"

#define LS_MIXED_CLASS_TEXT                                                                        \
    "%s: the class folders hold both photos and arrays, and this kind would be left out; convert " \
    "such files, or move them away"

typedef struct {
    ls_location location;
    const char *class_name; /* of a photo: its folder; NULL for HDF5 */
    int64_t size;
    uint64_t stamp;
    int item;   /* which of the names led to it */
    bool stray; /* a photo that lies beside class folders and not in one */
} ls_found_file;

typedef struct {
    ls_found_file *files; /* by item, then by path */
    int64_t count;
    int64_t *exists;   /* for each name, 1 if it led anywhere, if only to an empty folder */
    const char **bare; /* folders, and broken links, where a class would be that hold no photo */
    int64_t bare_count;
    ls_found_file *arrays; /* the first file of arrays in each folder that may be a class */
    int64_t array_count;
} ls_file_list;

static inline ls_found_file *ls_file_at(const ls_file_list *list, int64_t index) {
    ls_spill_jump(); /* to its path, which was stored before the list was sorted */
    return &list->files[index];
}

int ls_list_files(ls_file_list *list, lockstep_strings names, ls_comm *comm, ls_pool *pool,
                  ls_error *err);
/* Takes FILE:GROUP apart, unless a file has that whole name. */
int ls_split_location(ls_location *location, const char *name, ls_pool *pool, ls_error *err);
bool ls_is_hdf5_name(const char *path);
bool ls_is_array_name(const char *path); /* .npy, .npz or .mat */
/* Refuses to write `out` if that would replace the file `input`. */
int ls_spare_input(const char *out, const char *input, ls_error *err);

#endif
