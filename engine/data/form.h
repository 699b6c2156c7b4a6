/* form.h: which axes of a stored row are its channels, height and width. */
#ifndef LS_DATA_FORM_H
#define LS_DATA_FORM_H

#include "data/element.h"
#include "data/shape.h"

/* The axes of a row that holds such a sample, with one for the channels. */
ls_row_form ls_row_of_form(const ls_sample_form *form, bool planar);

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
