/* formats.h: what kind of file something is, going by its first bytes. */
#ifndef LS_DATA_PACK_FORMATS_H
#define LS_DATA_PACK_FORMATS_H

#include "base/error.h"

typedef enum {
    LS_STORED_FORMAT, /* HDF5, a photo, or no plain file: the catalog reads it or says why not */
    LS_PLAIN_ARRAY,   /* IDX, CIFAR or .npy */
    LS_NPZ,           /* or another zip archive */
    LS_MATLAB_5,
    LS_CSV,
} ls_format;

/* Refuses a format that is not read, naming it if it is a known one. */
int ls_find_format(ls_format *format, const char *path, ls_error *err);
/* The same refusal alone, for the start of a file. Returns 0 unless the format is known. */
int ls_refuse_format(const char *path, const char *start, int64_t size, ls_error *err);

#endif
