/* npy.h: the start of a NumPy file of floats, which its rows then follow in C order. */
#ifndef LS_DATA_NPY_H
#define LS_DATA_NPY_H

#include "base/file.h"
#include "base/text.h"
#include "data/output.h"

enum { LS_NPY_HEADER_BYTES = 192 }; /* room for five axes of any size */

static inline bool ls_names_npy(const char *path) {
    return ls_ends_with(path, ".npy");
}

/* One array of floats looks like any other, so none is replaced unasked. */
int ls_npy_check_output(const lockstep_job *job, const char *path, ls_error *err);
/* Opens the draft, and writes the header. */
int ls_npy_begin(ls_draft *draft, const char *path, const int64_t *dims, int axes, ls_error *err);

#endif
