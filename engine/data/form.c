#include "data/form.h"

#include <inttypes.h>
#include <string.h>

const char *ls_layout_name(ls_layout layout) {
    static const char *const names[] = {"auto", "nhwc", "nchw", "nlc", "ncl"};
    return names[layout];
}

ls_layout ls_layout_named(const char *name) {
    for (ls_layout layout = LS_NHWC; layout <= LS_NCL; layout++)
        if (!strcmp(name, ls_layout_name(layout))) return layout;
    return LS_ANY_LAYOUT;
}

ls_layout ls_layout_of(const ls_sample_form *form) {
    if (form->shape.c == 1 || form->shape.h * form->shape.w == 1) return LS_ANY_LAYOUT;
    if (form->axes == 2) return form->planar ? LS_NCHW : LS_NHWC;
    return form->planar ? LS_NCL : LS_NLC;
}

ls_phrase ls_form_shape_text(const ls_sample_form *form) {
    ls_phrase phrase = ls_phrase_of("[%" PRId64, form->shape.c);
    if (form->axes > 1) ls_append(phrase.text, sizeof phrase.text, ", %" PRId64, form->shape.h);
    if (form->axes > 0) ls_append(phrase.text, sizeof phrase.text, ", %" PRId64, form->shape.w);
    ls_append(phrase.text, sizeof phrase.text, "]");
    return phrase;
}

static void set_shape(ls_sample_form *form, int axes, int64_t c, int64_t h, int64_t w) {
    form->axes = axes;
    form->shape = (ls_shape){.n = 1, .h = h, .w = w, .c = c};
}

bool ls_form_of_setting(ls_sample_form *form, ls_numbers shape) {
    if (!shape.count) return false;
    set_shape(form, shape.count - 1, (int64_t)shape.items[0],
              shape.count > 2 ? (int64_t)shape.items[1] : 1,
              shape.count > 1 ? (int64_t)shape.items[shape.count - 1] : 1);
    return true;
}

/* Leaves out axes of length 1, last first, until no more than `rank` remain. */
static ls_row_form squeezed(ls_row_form row, int rank) {
    for (int axis = row.rank - 1; axis >= 0 && row.rank > rank; axis--) {
        if (row.dims[axis] != 1) continue;
        row.rank--;
        for (int later = axis; later < row.rank; later++)
            row.dims[later] = row.dims[later + 1];
    }
    return row;
}

static bool has_dims(const ls_row_form *row, int64_t a, int64_t b, int64_t c) {
    ls_row_form mine = squeezed(*row, 0);
    ls_row_form other = squeezed((ls_row_form){row->element, 3, .dims = {a, b, c}}, 0);
    return ls_same_row_form(&mine, &other);
}

bool ls_row_is_flat(const ls_row_form *row, const ls_sample_form *form) {
    return ls_layout_of(form) && has_dims(row, ls_sample_elements(form->shape), 1, 1);
}

bool ls_row_fits_both_ways(const ls_row_form *row, const ls_sample_form *form) {
    ls_shape shape = form->shape;
    return ls_layout_of(form) && has_dims(row, shape.h, shape.w, shape.c) &&
           has_dims(row, shape.c, shape.h, shape.w);
}

static int match(ls_sample_form *form, const ls_row_form *row, ls_layout layout,
                 const ls_sample_form *wanted, ls_error *err) {
    ls_shape shape = wanted->shape;
    bool flat = has_dims(row, ls_sample_elements(shape), 1, 1);
    bool last = layout != LS_NCHW && layout != LS_NCL &&
                (flat ? layout != LS_ANY_LAYOUT : has_dims(row, shape.h, shape.w, shape.c));
    bool first =
        layout != LS_NHWC && layout != LS_NLC && (flat || has_dims(row, shape.c, shape.h, shape.w));
    /* A vector takes any row of its size, as flatten would. */
    bool as_vector = !wanted->axes && ls_row_elements(row) == shape.c;
    if (!first && !last && !as_vector)
        return LS_REFUSE(err,
                         "samples are stored as %s, which with layout %s does not match the shape "
                         "%s; check data.shape and data.layout, and that this is the right file",
                         ls_sizes_text(row->dims, row->rank).text, ls_layout_name(layout),
                         ls_form_shape_text(wanted).text);
    set_shape(form, wanted->axes, shape.c, shape.h, shape.w);
    form->planar = !last;
    return 0;
}

/* A table that is short one way and long the other is a signal, and any other a grey image. */
static ls_layout guess_for_two(const int64_t *dims) {
    int64_t shorter = ls_min(dims[0], dims[1]), longer = ls_max(dims[0], dims[1]);
    bool signal = shorter <= 4 ? longer > 4 : shorter <= 16 && longer >= 4 * shorter;
    return !signal ? LS_NHWC : dims[1] == shorter ? LS_NLC : LS_NCL;
}

/* Whether an end axis could be the channels, beside the other two. */
static bool suits_channels(int64_t channels, int64_t near, int64_t far) {
    if (channels <= 4 && far > 4) return true;
    return near == far ? channels != far && (far > 1 || channels == 1)
                       : 3 * channels <= ls_min(near, far);
}

/* Channels are few, or far fewer than the pixels of a side, or not one of a square's sides. */
static ls_layout guess_for_three(const int64_t *dims) {
    bool first = suits_channels(dims[0], dims[1], dims[2]);
    bool last = suits_channels(dims[2], dims[1], dims[0]);
    if (first == last || (dims[0] <= 4 && dims[2] <= 4 && dims[1] > 4)) return LS_ANY_LAYOUT;
    return first ? LS_NCHW : LS_NHWC;
}

int ls_check_shape_order(const ls_sample_form *set, const ls_row_form *row, ls_layout layout,
                         ls_error *err) {
    ls_shape shape = set->shape;
    bool image = set->axes == 2, said_last = layout == LS_NHWC || layout == LS_NLC;
    bool seems_last = image ? guess_for_three((int64_t[]){shape.c, shape.h, shape.w}) == LS_NHWC
                            : set->axes && guess_for_two((int64_t[]){shape.c, shape.w}) == LS_NLC;
    /* With channels last, only the rows' own axes can confirm so many of them. */
    bool confirmed = said_last ? row->rank > 1 && has_dims(row, shape.h, shape.w, shape.c) &&
                                     !has_dims(row, shape.c, shape.h, shape.w)
                               : layout != LS_ANY_LAYOUT;
    if (!seems_last || confirmed || shape.c <= 4) return 0;
    ls_sample_form meant = {0};
    set_shape(&meant, set->axes, shape.w, image ? shape.c : 1, image ? shape.h : shape.c);
    return LS_REFUSE(err,
                     "shape lists the channels first, so %s has %" PRId64
                     " of them; set shape=%s, or if that many are meant, layout=%s",
                     ls_form_shape_text(set).text, shape.c, ls_form_shape_text(&meant).text,
                     image ? "nchw" : "ncl");
}

static int refuse_axes(const ls_row_form *stored, const char *cause, ls_error *err) {
    return LS_REFUSE(err, "samples are stored as %s, which %s",
                     ls_sizes_text(stored->dims, stored->rank).text, cause);
}

static int infer(ls_sample_form *form, const ls_row_form *stored, ls_layout layout, ls_error *err) {
    bool signal = layout == LS_NLC || layout == LS_NCL;
    ls_row_form row = squeezed(*stored, signal ? 2 : 3);
    const int64_t *dims = row.dims;
    if (row.rank > (signal ? 2 : 3))
        return refuse_axes(stored,
                           signal
                               ? "is too many axes for a signal; check data.layout and data.inputs"
                               : "is too many axes for an image: the layers are 2-D, so store "
                                 "a volume's slices as samples, or check data.inputs",
                           err);
    bool guessed = !layout && row.rank > 1;
    if (guessed) layout = (row.rank == 2 ? guess_for_two : guess_for_three)(dims);
    if (guessed && stored->rank > 3 && ls_min(dims[0], dims[2]) > 4)
        return refuse_axes(
            stored,
            "is a volume with one channel, and the layers are 2-D; store its slices "
            "as samples, or to take them as channels, set data.layout to nchw or nhwc",
            err);
    if (guessed && !layout)
        return LS_REFUSE(err,
                         "cannot tell which axis of samples stored as %s holds the channels; set "
                         "data.layout to nhwc for %" PRId64 " channels, or nchw for %" PRId64,
                         ls_sizes_text(dims, row.rank).text, dims[2], dims[0]);
    form->planar = layout == LS_NCHW || layout == LS_NCL;
    if (row.rank < 2 && signal)
        set_shape(form, 1, 1, 1, ls_row_elements(&row));
    else if (row.rank < 2)
        set_shape(form, 0, ls_row_elements(&row), 1, 1);
    else if (layout == LS_NLC || layout == LS_NCL)
        set_shape(form, 1, dims[!form->planar], 1, dims[form->planar]);
    else if (row.rank == 2)
        set_shape(form, 2, 1, dims[0], dims[1]);
    else
        set_shape(form, 2, dims[form->planar ? 0 : 2], dims[form->planar], dims[form->planar + 1]);
    return 0;
}

int ls_form_of_row(ls_sample_form *form, const ls_row_form *row, ls_layout layout,
                   const ls_sample_form *wanted, ls_error *err) {
    ls_element element = row->element;
    bool pixels = element.kind == LS_UNSIGNED && element.bytes <= 2;
    form->stored = !pixels ? LS_F32 : element.bytes == 1 ? LS_U8 : LS_U16;
    LS_TRY(wanted ? match(form, row, layout, wanted, err) : infer(form, row, layout, err));
    form->planar &= form->shape.c > 1 && form->shape.h * form->shape.w > 1;
    return 0;
}
