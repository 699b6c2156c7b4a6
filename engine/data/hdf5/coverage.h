/* coverage.h: the parts of a dataset that nothing is stored for, which HDF5 reads as its fill
 * value without a word. The caller has entered HDF5. */
#ifndef LS_DATA_HDF5_COVERAGE_H
#define LS_DATA_HDF5_COVERAGE_H

#include "data/blank_watch.h"
#include "data/hdf5/h5.h"

typedef struct {
    bool found;
    int64_t row; /* the first, along the first axis */
} ls_gap;

/* These return false if HDF5 fails. */
/* Looks within the bounds of what `wanted` selects. */
bool ls_find_missing_chunk(ls_gap *gap, hid_t dataset, hid_t creation, hid_t wanted);
bool ls_find_unmapped(ls_gap *gap, hid_t dataset, hid_t creation);
/* Whether a selection is regular and has no end, as that of a source that may grow. */
bool ls_is_unlimited(hid_t selection);

#endif
