/* container.h: a file of several arrays with names: NumPy's .npz, or MATLAB 5. */
#ifndef LS_DATA_PACK_CONTAINER_H
#define LS_DATA_PACK_CONTAINER_H

#
#include "data/pack/rows.h"

enum { LS_MOST_MEMBERS = 1000 };

typedef struct {
    const char *name;
    ls_array_header header;
    const char *fault; /* why it cannot be read, or NULL */
    int64_t bytes;
    int64_t index; /* these two are the container's own */
    void *handle;
} ls_member;

typedef struct ls_container ls_container;

/* A zeroed one is closed. Set `path` before opening, and close it even if that fails. */
struct ls_container {
    const char *path;
    ls_pool pool;
    ls_member *members;
    int count;
    bool matlab;
    void *state;
    /* The stream must be closed before the container. */
    int (*open_member)(ls_byte_stream *stream, ls_container *container, const ls_member *member,
                       ls_error *err);
    void (*close)(ls_container *container);
};

int ls_open_npz(ls_container *container, ls_error *err);
int ls_open_matlab(ls_container *container, lockstep_job *job, ls_error *err);

/* Copies the member, and its name. */
int ls_add_member(ls_container *container, ls_member member, ls_error *err);
void ls_container_close(ls_container *container);

/* Chooses as among the datasets of an HDF5 file. `inside` is what follows the colon of FILE:NAME.
 * A member is NULL if it is not wanted or not there. */
typedef struct {
    const ls_member *inputs, *labels;
    bool guessed; /* only the labels' shape suggests them */
} ls_members;

int ls_choose_members(ls_members *chosen, ls_container *container, const char *inside,
                      const ls_source_request *request, bool one_sample, ls_error *err);

#endif
