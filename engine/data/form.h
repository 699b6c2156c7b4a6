/* form.h: which axes of a stored row are its channels, height and width. */
#ifndef LS_DATA_FORM_H
#define LS_DATA_FORM_H

#include "data/dataset.h"
#include "data/element.h"

const char *ls_layout_name(ls_layout layout);
ls_layout ls_layout_named(const char *name); /* LS_ANY_LAYOUT if there is none such */
/* Where its channels lie, or LS_ANY_LAYOUT if that makes no difference. */
ls_layout ls_layout_of(const ls_sample_form *form);
/* "[3, 32, 32]", as `shape` is written. */
ls_phrase ls_form_shape_text(const ls_sample_form *form);
/* Sets the shape and axes that the setting `shape` gives, or returns false if it is not set. */
bool ls_form_of_setting(ls_sample_form *form, ls_numbers shape);

/* Sets all but `values`. `wanted` gives a shape and axes to match, or is NULL. The caller puts the
 * place before an error. */
int ls_form_of_row(ls_sample_form *form, const ls_row_form *row, ls_layout layout,
                   const ls_sample_form *wanted, ls_error *err);
/* Whether a row of this shape's size is one run of values, and whether its axes fit both with the
 * channels first and with them last. Each is false where the order makes no difference. */
bool ls_row_is_flat(const ls_row_form *row, const ls_sample_form *form);
bool ls_row_fits_both_ways(const ls_row_form *row, const ls_sample_form *form);
/* Refuses a setting `shape` that seems to be written with its channels last, as in Keras. */
int ls_check_shape_order(const ls_sample_form *set, const ls_row_form *row, ls_layout layout,
                         ls_error *err);

#endif
