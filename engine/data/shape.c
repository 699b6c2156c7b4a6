#include "data/shape.h"

const char *ls_layout_name(ls_layout layout) {
    static const char *const names[] = {"auto", "nhwc", "nchw", "nlc", "ncl", "ndhwc", "ncdhw"};
    return names[layout];
}

ls_layout ls_layout_named(const char *name) {
    for (ls_layout layout = LS_NHWC; layout <= LS_NCDHW; layout++)
        if (!strcmp(name, ls_layout_name(layout))) return layout;
    return LS_ANY_LAYOUT;
}

ls_layout ls_layout_with(int axes, bool planar) {
    static const ls_layout layouts[][2] = {
        {0}, {LS_NLC, LS_NCL}, {LS_NHWC, LS_NCHW}, {LS_NDHWC, LS_NCDHW}};
    return layouts[axes][planar];
}

int ls_layout_axes(ls_layout layout) {
    static const int axes[] = {0, 2, 2, 1, 1, 3, 3};
    return axes[layout];
}

bool ls_is_planar(ls_layout layout) {
    return layout && layout == ls_layout_with(ls_layout_axes(layout), true);
}

ls_layout ls_layout_of(const ls_sample_form *form) {
    if (form->shape.c == 1 || ls_pixel_count(form) == 1) return LS_ANY_LAYOUT;
    return ls_layout_with(form->axes, form->planar);
}

ls_phrase ls_form_shape_text(const ls_sample_form *form) {
    ls_phrase phrase = ls_phrase_of("[%" PRId64, form->shape.c);
    for (int k = LS_SPACE_AXES - form->axes; k < LS_SPACE_AXES; k++)
        ls_append(phrase.text, sizeof phrase.text, ", %" PRId64, ls_size_of(form).at[k]);
    ls_append(phrase.text, sizeof phrase.text, "]");
    return phrase;
}

ls_size ls_size_of_setting(ls_numbers sides, int axes) {
    ls_size size = {{1, 1, 1}};
    for (int k = 0; k < axes; k++)
        size.at[LS_SPACE_AXES - axes + k] = (int64_t)sides.items[k % sides.count];
    return size;
}

bool ls_form_of_setting(ls_sample_form *form, ls_numbers shape) {
    if (!shape.count) return false;
    form->axes = shape.count - 1;
    form->shape = (ls_shape){.n = 1, .c = (int64_t)shape.items[0]};
    ls_set_size(form, ls_size_of_setting((ls_numbers){shape.items + 1, form->axes}, form->axes));
    return true;
}
