/* element.h: the types of values that files hold, and the form of one row of them. */
#ifndef LS_DATA_ELEMENT_H
#define LS_DATA_ELEMENT_H

#include "base/arithmetic.h"
#include "base/text.h"

enum {
    LS_MOST_AXES = 8,
    LS_NAME_BYTES = 256, /* room for the name of a class or a dataset, with its terminator */
};

#define LS_LARGEST_ROW LS_GIB

typedef enum { LS_UNSIGNED, LS_SIGNED, LS_REAL, LS_STRING, LS_ENCODED, LS_TOKENS } ls_element_kind;

/* Numbers are in this machine's byte order. LS_ENCODED is a whole image file, and
 * LS_TOKENS a whole sequence of int32. */
typedef struct {
    ls_element_kind kind;
    int bytes;
} ls_element;

typedef struct {
    ls_element element;
    int rank;
    int64_t dims[LS_MOST_AXES];
    bool gaps; /* NaN marks a missing value */
} ls_row_form;

static inline bool ls_is_number(ls_element element) {
    return element.kind <= LS_REAL;
}

/* One element is a whole row, of any length. */
static inline bool ls_is_ragged(ls_element element) {
    return element.kind >= LS_ENCODED;
}

int64_t ls_row_elements(const ls_row_form *form);
int64_t ls_row_bytes(const ls_row_form *form);
bool ls_same_row_form(const ls_row_form *a, const ls_row_form *b);

ls_phrase ls_element_text(ls_element element);           /* "uint8" */
ls_phrase ls_sizes_text(const int64_t *dims, int count); /* "(28, 28)" */
ls_phrase ls_row_text(const ls_row_form *form);          /* "uint8 (28, 28)" */

/* `values` need not be aligned. */
double ls_element_value(ls_element element, const void *values, int64_t index);
/* Returns whether every float is finite. */
bool ls_elements_to_floats(float *floats, ls_element element, const void *values, int64_t count);
/* Copies a row whose elements lie `step` apart, reversing the order of its axes if asked.
 * `form` is that of the copy. */
void ls_row_gather(void *to, const void *from, const ls_row_form *form, int64_t step,
                   bool reversed);

#endif
