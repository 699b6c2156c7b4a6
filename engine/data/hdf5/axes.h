/* axes.h: the names of a dataset's axes, which NetCDF calls dimensions, as in "time,lat,lon". */
#ifndef LS_DATA_HDF5_AXES_H
#define LS_DATA_HDF5_AXES_H

#include "data/hdf5/array.h"

typedef struct {
    char text[128]; /* empty unless every axis has a name. Those of length 1 are left out */
} ls_axis_names;

/* `file` is an open hid_t. The caller has entered HDF5. */
void ls_read_axis_names(ls_axis_names *names, int64_t file, const ls_array_facts *facts);
/* Moves the second name, that of planar channels, to the end. */
ls_axis_names ls_with_channels_last(const ls_axis_names *names);
ls_axis_names ls_axis_names_but(const ls_axis_names *names, const ls_array_facts *facts,
                                int left_out);
/* Whether the names that both have come in different orders. */
bool ls_axes_are_swapped(const char *a, const char *b);

#endif
