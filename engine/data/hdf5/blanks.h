/* blanks.h: rows that were never written although HDF5 has room for them, as in a contiguous
 * dataset or the last chunk. Only their values tell. */
#ifndef LS_DATA_HDF5_BLANKS_H
#define LS_DATA_HDF5_BLANKS_H

#include "data/hdf5/array.h"

/* Refuses a run of rows that hold nothing but the fill value, in data that has no others such. */
int ls_check_for_blanks(ls_array *array, const char *path, const ls_array_facts *facts,
                        ls_error *err);
/* Refuses zeros at the end that are unlike the labels before them. */
int ls_check_for_blank_labels(ls_array *array, const char *path, const ls_array_facts *facts,
                              const ls_data_settings *settings, ls_error *err);

#endif
