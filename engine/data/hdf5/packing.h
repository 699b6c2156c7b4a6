/* packing.h: NetCDF's attributes that say what a stored number stands for. */
#ifndef LS_DATA_HDF5_PACKING_H
#define LS_DATA_HDF5_PACKING_H

#include "data/element.h"

enum { LS_MOST_FILLS = 8 };

/* All zeros is a dataset whose numbers mean themselves. */
typedef struct {
    int bytes;      /* of the floats that it is unpacked to */
    int fill_count; /* stored values that mark a missing one, as NaN then does too */
    double fills[LS_MOST_FILLS];
    double least, most;   /* a stored value outside these is missing */
    double scale, offset; /* value = stored * scale + offset */
    double divisor;       /* then 255 or 65535 for pixels that have neither, or else 1 */
    bool is_unsigned;     /* although its type is signed */
} ls_number_packing;

static inline bool ls_is_rescaled(const ls_number_packing *packing) {
    return packing->bytes && (packing->scale != 1 || packing->offset != 0);
}

/* `dataset` is an open hid_t. The caller has entered HDF5, and puts the place before an error. */
int ls_read_packing(ls_number_packing *packing, int64_t dataset, ls_element stored, bool labels,
                    ls_error *err);
uint64_t ls_packing_digest(const ls_number_packing *packing); /* 0 if there is none */
/* In place: the floats are no narrower than what is stored. Missing values become NaN. */
void ls_unpack(void *values, int64_t count, ls_element stored, const ls_number_packing *packing);

#endif
