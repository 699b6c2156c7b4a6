#include "data/element.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "kernels/convert.h"

int64_t ls_row_elements(const ls_row_form *form) {
    return ls_times_all(form->dims, form->rank);
}

int64_t ls_row_bytes(const ls_row_form *form) {
    return ls_times(ls_row_elements(form), form->element.bytes);
}

bool ls_same_row_form(const ls_row_form *a, const ls_row_form *b) {
    return a->element.kind == b->element.kind && a->element.bytes == b->element.bytes &&
           a->rank == b->rank && !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims);
}

ls_phrase ls_element_text(ls_element element) {
    static const char *const names[] = {"uint",           "int", "float", "text", "encoded images",
                                        "token sequences"};
    if (!ls_is_number(element)) return ls_phrase_of("%s", names[element.kind]);
    return ls_phrase_of("%s%d", names[element.kind], 8 * element.bytes);
}

ls_phrase ls_sizes_text(const int64_t *dims, int count) {
    ls_phrase phrase = {"("};
    for (int axis = 0; axis < count; axis++)
        ls_append(phrase.text, sizeof phrase.text, "%s%" PRId64, axis ? ", " : "", dims[axis]);
    ls_append(phrase.text, sizeof phrase.text, ")");
    return phrase;
}

ls_phrase ls_row_text(const ls_row_form *form) {
    ls_phrase type = ls_element_text(form->element);
    if (!form->rank) return type;
    return ls_phrase_of("%s %s", type.text, ls_sizes_text(form->dims, form->rank).text);
}

/* Each type of number: its kind, its C type, and what makes a real number of one. */
#define EACH_NUMBER(X)                \
    X(LS_UNSIGNED, uint8_t, )         \
    X(LS_UNSIGNED, uint16_t, )        \
    X(LS_UNSIGNED, uint32_t, )        \
    X(LS_UNSIGNED, uint64_t, )        \
    X(LS_SIGNED, int8_t, )            \
    X(LS_SIGNED, int16_t, )           \
    X(LS_SIGNED, int32_t, )           \
    X(LS_SIGNED, int64_t, )           \
    X(LS_REAL, uint16_t, ls_from_f16) \
    X(LS_REAL, float, )               \
    X(LS_REAL, double, )

double ls_element_value(ls_element element, const void *values, int64_t index) {
#define RETURN_VALUE(of_kind, type, widen)                                          \
    if (element.kind == (of_kind) && element.bytes == sizeof(type)) {               \
        type value;                                                                 \
        memcpy(&value, (const char *)values + index * element.bytes, sizeof value); \
        return (double)widen(value);                                                \
    }
    EACH_NUMBER(RETURN_VALUE)
    return NAN;
}

bool ls_elements_to_floats(float *floats, ls_element element, const void *values, int64_t count) {
#define CONVERT_ALL(of_kind, type, widen)                                             \
    if (element.kind == (of_kind) && element.bytes == sizeof(type))                   \
        for (int64_t i = 0; i < count; i++) {                                         \
            type value;                                                               \
            memcpy(&value, (const char *)values + i * LS_SIZEOF(type), sizeof value); \
            floats[i] = (float)widen(value);                                          \
        }
    EACH_NUMBER(CONVERT_ALL)
    int finite = 1;
    for (int64_t i = 0; i < count; i++)
        finite &= fabsf(floats[i]) <= FLT_MAX;
    return finite;
}

void ls_row_gather(void *to, const void *from, const ls_row_form *form, int64_t step,
                   bool reversed) {
    int64_t size = form->element.bytes, strides[LS_MOST_AXES] = {0}, at[LS_MOST_AXES] = {0};
    for (int i = 0; i < form->rank; i++) {
        int axis = reversed ? i : form->rank - 1 - i;
        strides[axis] = step;
        step *= form->dims[axis];
    }
    for (int64_t i = 0, source = 0, count = ls_row_elements(form); i < count; i++) {
        memcpy((char *)to + i * size, (const char *)from + source * size, (size_t)size);
        for (int axis = form->rank - 1; axis >= 0; axis--) {
            source += strides[axis];
            if (++at[axis] < form->dims[axis]) break;
            source -= strides[axis] * at[axis];
            at[axis] = 0;
        }
    }
}
