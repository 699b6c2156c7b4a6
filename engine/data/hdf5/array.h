/* array.h: one HDF5 dataset, read as rows. Safe from any thread, one thread to an array. */
#ifndef LS_DATA_HDF5_ARRAY_H
#define LS_DATA_HDF5_ARRAY_H

#include "config/settings.h"
#include "data/hdf5/packing.h"

#define LS_BLOCK_BYTES (64 * LS_KIB)

/* How samples are stored, if not as the rows of one dataset. */
#define LS_HDF5_READER_BYTES (2 * LS_MIB) /* open files, free lists and the conversion buffer */

typedef enum { LS_TOGETHER, LS_FILE_EACH, LS_GROUP_EACH, LS_DATASET_EACH } ls_apart;

#define LS_DIGEST_ATTRIBUTE "lockstep_digest"

/* It holds no pointers, so ranks can send it to each other. */
typedef struct {
    char name[LS_NAME_BYTES]; /* from the file's root; empty if there is no such array */
    ls_element element;       /* as it is stored */
    int rank;
    int64_t dims[LS_MOST_AXES];
    int64_t chunk[LS_MOST_AXES]; /* zeros if contiguous */
    int64_t sources;             /* of a virtual dataset */
    ls_layout layout;            /* these two are from attributes that pack writes */
    uint64_t rows_digest;        /* a sum over all the rows, or 0 */
    bool filtered;
    bool matlab;       /* written by MATLAB, which stores axes in reverse */
    bool samples_last; /* rows lie along the last axis, not the first */
    bool reversed;     /* a row's axes are turned round as it is read */
    bool guessed;      /* labels that only their shape suggests */
    ls_number_packing packing;

    ls_apart apart;       /* if so, the first axis is not stored, but counts the samples */
    int member_at;        /* where in `name` a * stands for each sample's own name */
    int attribute_at;     /* where an @ comes before the name of an attribute, or 0 */
    int64_t member_bytes; /* that the list of samples takes */
} ls_array_facts;

const char *ls_array_base_name(const ls_array_facts *facts);
int64_t ls_array_elements(const ls_array_facts *facts);
int ls_array_long_axes(const ls_array_facts *facts); /* those whose length is not 1 */
int64_t ls_array_rows(const ls_array_facts *facts);
ls_row_form ls_array_stored_form(const ls_array_facts *facts);
ls_row_form ls_array_row_form(const ls_array_facts *facts); /* as it is read: unpacked */
int64_t ls_array_chunk_bytes(const ls_array_facts *facts);  /* 0 if contiguous */
/* The rows of a block: the fewest whole chunks, or contiguous rows, that reach 64 KiB. */
int64_t ls_array_block_rows(const ls_array_facts *facts);
/* The size of the buffer for reading this many rows at once. */
int64_t ls_array_buffer_bytes(const ls_array_facts *facts, int64_t rows);
/* What HDF5 takes to read it, beyond what it takes for any file. */
int64_t ls_array_library_bytes(const ls_array_facts *facts);

typedef struct ls_array ls_array;

/* Room for an open array, so that going from file to file allocates nothing. */
ls_array *ls_array_new(ls_pool *pool, ls_error *err);
/* Closes what was open. `path` and `facts` must outlive the opening. */
int ls_array_open(ls_array *array, const char *path, const ls_array_facts *facts, ls_error *err);
void ls_array_close(ls_array *array); /* accepts NULL */

/* Numbers or strings, left at the start of `buffer` as the row form says. */
int ls_array_read(void *buffer, ls_array *array, int64_t first, int64_t count, ls_error *err);
/* Numbers of any box, in the order that they are stored in. */
int ls_array_read_box(void *buffer, ls_array *array, const int64_t *start, const int64_t *count,
                      ls_error *err);
/* One encoded image or sequence, which lasts until the next is read or the array is closed. */
int ls_array_read_encoded(const void **bytes, int64_t *size, ls_array *array, int64_t row,
                          ls_error *err);
/* Whether it holds nothing but the dataset's fill value. */
int ls_array_row_is_blank(bool *blank, ls_array *array, int64_t row, ls_error *err);
/* Mixes a few of its stored values into `digest`. */
int ls_array_digest(uint64_t *digest, ls_array *array, ls_error *err);

#endif
