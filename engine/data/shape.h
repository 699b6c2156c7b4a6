/* shape.h: a sample's shape and layout, as settings and messages have them. */
#ifndef LS_DATA_SHAPE_H
#define LS_DATA_SHAPE_H

#include "data/dataset.h"

const char *ls_layout_name(ls_layout layout);
ls_layout ls_layout_named(const char *name); /* LS_ANY_LAYOUT if there is none such */
ls_layout ls_layout_with(int axes, bool planar);
int ls_layout_axes(ls_layout layout); /* besides samples and channels; 0 for any */
bool ls_is_planar(ls_layout layout);
/* Where its channels lie, or LS_ANY_LAYOUT if that makes no difference. */
ls_layout ls_layout_of(const ls_sample_form *form);
/* "[3, 32, 32]", as `shape` is written. */
ls_phrase ls_form_shape_text(const ls_sample_form *form);
/* Sets the shape and axes that the setting `shape` gives, or returns false if it is not set. */
bool ls_form_of_setting(ls_sample_form *form, ls_numbers shape);
/* Of `patch` or `tile`, which has that many numbers, or one. */
ls_size ls_size_of_setting(ls_numbers sides, int axes);

#endif
