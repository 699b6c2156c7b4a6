/* samples.h: whether a file stores its samples one by one. The caller has entered HDF5. */
#ifndef LS_DATA_HDF5_SAMPLES_H
#define LS_DATA_HDF5_SAMPLES_H

#include "data/hdf5/listing.h"

/* If it does, the listing becomes that of one sample, each entry with an axis of samples in front.
 * `labels` is their name, or NULL. `elements` is the size of a model's samples, or 0. */
int ls_gather_samples(ls_listing *list, const char *labels, int64_t elements);
/* Refuses a sample that is unlike the first, or cannot be read whole. */
int ls_examine_samples(ls_array_facts *facts, const ls_listing *list, const ls_search *search,
                       bool labels);

#endif
