/* choice.h: which datasets of a listing are the inputs and the labels. The caller has entered
 * HDF5. */
#ifndef LS_DATA_HDF5_CHOICE_H
#define LS_DATA_HDF5_CHOICE_H

#include "data/hdf5/listing.h"

/* A name is tried if it is not NULL. One that `binds` must be there. If one that `insists` is not,
 * only a dataset that is surely the same thing may take its place. */
typedef struct {
    const char *text;
    bool binds, insists;
} ls_wanted_name;

int ls_choose_inputs(ls_array_facts *inputs, const ls_listing *list, ls_wanted_name name);
/* Leaves `labels` zeroed if there are none and none are required. */
int ls_choose_labels(ls_array_facts *labels, const ls_listing *list, ls_wanted_name name,
                     const ls_array_facts *inputs, ls_label_need need);

#endif
