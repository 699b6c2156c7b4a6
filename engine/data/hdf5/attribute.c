#include "data/hdf5/attribute.h"

#include <stdio.h>

/* Returns how many values the attribute has, 0 if there is none, or -1. */
static int64_t open_attribute(hid_t *attribute, ls_h5_scope *scope, hid_t object,
                              const char *name) {
    if (H5Aexists(object, name) <= 0) return 0;
    if ((*attribute = ls_h5_keep(scope, H5Aopen(object, name, H5P_DEFAULT))) < 0) return -1;
    return H5Sget_simple_extent_npoints(ls_h5_keep(scope, H5Aget_space(*attribute)));
}

ls_attribute_numbers ls_h5_numbers(hid_t object, const char *name) {
    ls_attribute_numbers numbers = {0};
    ls_h5_scope scope = {0};
    hid_t attribute = H5I_INVALID_HID;
    int64_t count = open_attribute(&attribute, &scope, object, name);
    if (count > 0 && count <= LS_MOST_ATTRIBUTE_NUMBERS &&
        H5Aread(attribute, H5T_NATIVE_DOUBLE, numbers.values) >= 0) {
        numbers.count = (int)count;
        numbers.real = H5Tget_class(ls_h5_keep(&scope, H5Aget_type(attribute))) == H5T_FLOAT;
    } else if (count) {
        numbers.count = -1;
    }
    ls_h5_release(&scope);
    return numbers;
}

int64_t ls_h5_integer(hid_t object, const char *name) {
    ls_h5_scope scope = {0};
    hid_t attribute = H5I_INVALID_HID;
    int64_t number;
    if (open_attribute(&attribute, &scope, object, name) != 1 ||
        H5Aread(attribute, H5T_NATIVE_INT64, &number) < 0)
        number = 0;
    ls_h5_release(&scope);
    return number;
}

bool ls_h5_read_all(void *buffer, hid_t holder, hid_t memory_type) {
    if (H5Iget_type(holder) == H5I_ATTR) return H5Aread(holder, memory_type, buffer) >= 0;
    return H5Dread(holder, memory_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer) >= 0;
}

/* HDF5 converts strings only within one character set, and not between fixed and variable. */
bool ls_h5_read_text(char text[LS_NAME_BYTES], hid_t holder) {
    ls_h5_scope scope = {0};
    bool attribute = H5Iget_type(holder) == H5I_ATTR;
    hid_t stored = ls_h5_keep(&scope, attribute ? H5Aget_type(holder) : H5Dget_type(holder));
    hid_t type = ls_h5_keep(&scope, H5Tcopy(stored));
    bool read = type >= 0 && H5Tget_class(type) == H5T_STRING;
    if (read && H5Tis_variable_str(type) > 0) {
        char *variable = NULL;
        read = ls_h5_read_all(&variable, holder, type);
        snprintf(text, LS_NAME_BYTES, "%s", variable ? variable : "");
        H5free_memory(variable);
    } else if (read) {
        read = H5Tset_size(type, LS_NAME_BYTES) >= 0 &&
               H5Tset_strpad(type, H5T_STR_NULLTERM) >= 0 && ls_h5_read_all(text, holder, type);
    }
    ls_h5_release(&scope);
    return read;
}

void ls_h5_text(char text[LS_NAME_BYTES], hid_t object, const char *name) {
    ls_h5_scope scope = {0};
    hid_t attribute = H5I_INVALID_HID;
    if (open_attribute(&attribute, &scope, object, name) != 1 || !ls_h5_read_text(text, attribute))
        *text = '\0';
    ls_h5_release(&scope);
}
