/* npy.h: the start of a NumPy file of floats, which its rows then follow in C order. */
#ifndef LS_DATA_NPY_H
#define LS_DATA_NPY_H

#include "base/file.h"
#include "base/text.h"

enum { LS_NPY_HEADER_BYTES = 192 }; /* room for five axes of any size */

static inline bool ls_names_npy(const char *path) {
    return ls_ends_with(path, ".npy");
}

int ls_npy_begin(ls_draft *draft, const int64_t *dims, int axes, ls_error *err);

#endif
