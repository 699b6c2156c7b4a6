#include "data/form.h"

#include <inttypes.h>
#include <string.h>

static void set_shape(ls_sample_form *form, int axes, int64_t c, int64_t h, int64_t w) {
    form->axes = axes;
    form->shape = (ls_shape){.n = 1, .h = h, .w = w, .c = c};
}

ls_row_form ls_row_of_form(const ls_sample_form *form, bool planar) {
    ls_row_form row = {0};
    if (planar) row.dims[row.rank++] = form->shape.c;
    for (int k = LS_SPACE_AXES - form->axes; k < LS_SPACE_AXES; k++)
        row.dims[row.rank++] = ls_size_of(form).at[k];
    if (!planar) row.dims[row.rank++] = form->shape.c;
    return row;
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

static bool is_like(const ls_row_form *row, ls_row_form other) {
    ls_row_form mine = squeezed(*row, 0);
    other = squeezed(other, 0);
    other.element = row->element;
    return ls_same_row_form(&mine, &other);
}

static bool holds(const ls_row_form *row, const ls_sample_form *form, bool planar) {
    return is_like(row, ls_row_of_form(form, planar));
}

static bool holds_flat(const ls_row_form *row, const ls_sample_form *form) {
    return is_like(row, (ls_row_form){.rank = 1, .dims = {ls_sample_elements(form->shape)}});
}

bool ls_row_is_flat(const ls_row_form *row, const ls_sample_form *form) {
    return ls_layout_of(form) && holds_flat(row, form);
}

bool ls_row_fits_both_ways(const ls_row_form *row, const ls_sample_form *form) {
    return ls_layout_of(form) && holds(row, form, false) && holds(row, form, true);
}

static int match(ls_sample_form *form, const ls_row_form *row, ls_layout layout,
                 const ls_sample_form *wanted, ls_error *err) {
    ls_shape shape = wanted->shape;
    bool flat = holds_flat(row, wanted), planar = ls_is_planar(layout);
    bool last = !planar && (flat ? layout != LS_ANY_LAYOUT : holds(row, wanted, false));
    bool first = (planar || !layout) && (flat || holds(row, wanted, true));
    /* A vector takes any row of its size, as flatten would. */
    bool as_vector = !wanted->axes && ls_row_elements(row) == shape.c;
    if (!first && !last && !as_vector)
        return LS_REFUSE(err,
                         "samples are stored as %s, which with layout %s does not match the shape "
                         "%s; check data.shape and data.layout, and that this is the right file",
                         ls_sizes_text(row->dims, row->rank).text, ls_layout_name(layout),
                         ls_form_shape_text(wanted).text);
    set_shape(form, wanted->axes, shape.c, shape.h, shape.w);
    form->depth = wanted->depth;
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
    if (set->axes == 3) return 0;
    bool image = set->axes == 2, said_last = layout && !ls_is_planar(layout);
    bool seems_last = image ? guess_for_three((int64_t[]){shape.c, shape.h, shape.w}) == LS_NHWC
                            : set->axes && guess_for_two((int64_t[]){shape.c, shape.w}) == LS_NLC;
    /* With channels last, only the rows' own axes can confirm so many of them. */
    bool confirmed = said_last ? row->rank > 1 && holds(row, set, false) && !holds(row, set, true)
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

static int infer_volume(ls_sample_form *form, const ls_row_form *stored, ls_layout layout,
                        ls_error *err) {
    ls_row_form row = squeezed(*stored, 4);
    const int64_t *dims = row.dims;
    if (row.rank < 3 || row.rank > 4)
        return refuse_axes(stored, "is not a volume; check data.layout and data.inputs", err);
    if (!layout && (dims[0] <= 4) == (dims[3] <= 4))
        return refuse_axes(stored,
                           "may have the channels first or last; set data.layout to "
                           "ncdhw or ndhwc",
                           err);
    bool has_channels = row.rank == 4;
    form->planar = has_channels && (layout ? ls_is_planar(layout) : dims[0] <= 4);
    set_shape(form, 3, has_channels ? dims[form->planar ? 0 : 3] : 1, 1, 1);
    dims += form->planar;
    ls_set_size(form, (ls_size){{dims[0], dims[1], dims[2]}});
    return 0;
}

static int infer(ls_sample_form *form, const ls_row_form *stored, ls_layout layout, ls_error *err) {
    bool signal = ls_layout_axes(layout) == 1;
    ls_row_form row = squeezed(*stored, signal ? 2 : 3);
    const int64_t *dims = row.dims;
    bool deep = row.rank > 3 || (stored->rank > 3 && ls_min(dims[0], dims[2]) > 4);
    if (layout ? ls_layout_axes(layout) == 3 : deep) return infer_volume(form, stored, layout, err);
    if (row.rank > (signal ? 2 : 3))
        return refuse_axes(stored,
                           signal
                               ? "is too many axes for a signal; check data.layout and data.inputs"
                               : "is too many axes for an image; check data.layout and data.inputs",
                           err);
    bool guessed = !layout && row.rank > 1;
    if (guessed) layout = (row.rank == 2 ? guess_for_two : guess_for_three)(dims);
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
