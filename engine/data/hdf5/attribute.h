/* attribute.h: small attributes of an HDF5 object. The caller has entered HDF5. */
#ifndef LS_DATA_HDF5_ATTRIBUTE_H
#define LS_DATA_HDF5_ATTRIBUTE_H

#include "data/hdf5/h5.h"

enum { LS_MOST_ATTRIBUTE_NUMBERS = 4 };

typedef struct {
    double values[LS_MOST_ATTRIBUTE_NUMBERS];
    int count; /* 0 if there is no such attribute, and -1 if it is not a few numbers */
    bool real;
} ls_attribute_numbers;

ls_attribute_numbers ls_h5_numbers(hid_t object, const char *name);
/* Returns 0 if there is no such attribute. */
int64_t ls_h5_integer(hid_t object, const char *name);
/* Gives "" unless the attribute is one string. */
void ls_h5_text(char text[LS_NAME_BYTES], hid_t object, const char *name);
/* The same, of an open attribute or dataset. Returns false if it cannot be read. */
bool ls_h5_read_text(char text[LS_NAME_BYTES], hid_t holder);
/* Reads the whole of an open attribute or dataset. */
bool ls_h5_read_all(void *buffer, hid_t holder, hid_t memory_type);

#endif
