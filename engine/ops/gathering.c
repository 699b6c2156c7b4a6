/* gathering.c: ops whose results are fixed mixtures of the places along an axis.
 *
 * Each becomes a sparse matrix, made once. Its transpose gives the gradient, with no atomics.
 */
#include <math.h>

#include "ops/rule.h"

enum { MOST_PLACES = 1 << 24, MOST_TERMS = 2 };

typedef struct {
    int64_t axis, length, results, terms;
} mixing;

static const ls_op mix; /* x, its table, the transposed table */

static int mix_shape(ls_value *outputs, ls_site at) {
    const mixing *own = at.node->attributes;
    outputs->dims.at[own->axis] = own->results;
    return 0;
}

static void describe_mix(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    const mixing *own = at.node->attributes;
    desc->along = ls_along_axes(at, ls_in_dims(at, 0), (int)own->axis, (int)own->axis + 1);
    desc->along.results = own->results;
    desc->count = own->terms;
}

static void mix_gradient(ls_tape *tape, ls_site at) {
    const mixing *own = at.node->attributes;
    mixing back = {own->axis, own->results, own->length, own->terms};
    int inputs[] = {ls_dy(tape, at), at.node->inputs[2]};
    ls_contribute(tape, at, 0, ls_emit(at.graph, &mix, &back, inputs, LS_COUNT(inputs)));
}

static const ls_op mix = {
    "mix",
    ARITY(2, 3, 1),
    ATTRIBUTES(mixing, {FIELD("axis", INTEGER, mixing, axis), .required = true}),
    .shape = mix_shape,
    .gradient = mix_gradient,
    .kernel = {LS_GATHER, describe_mix, .inputs = {LS_X, LS_TABLE, LS_NO_ROLE}, .outputs = {LS_Y}},
};

/* Gives the terms of one result, and returns how many they are. */
typedef int term_finder(ls_gather_term terms[MOST_TERMS], ls_site at, const mixing *sizes,
                        int64_t result);

/* A counting sort of all the terms, by their results or, for the transpose, by their places. */
static int add_table(ls_site at, const mixing *sizes, term_finder *find, bool transposed) {
    int64_t lines = transposed ? sizes->length : sizes->results;
    void *words;
    int table = ls_add_constant(&words, at.graph, LS_NOTES, LS_DIMS(lines + 1 + 2 * sizes->terms));
    if (!words) return 0;
    int32_t *starts = words;
    ls_gather_term *sorted = (ls_gather_term *)ls_gather_terms(starts, lines), terms[MOST_TERMS];
    for (int64_t result = 0; result < sizes->results; result++)
        for (int k = find(terms, at, sizes, result); k--;)
            starts[transposed ? terms[k].index : result]++;
    for (int64_t line = 0; line < lines; line++)
        starts[line + 1] += starts[line];
    for (int64_t result = sizes->results; result--;)
        for (int k = find(terms, at, sizes, result); k--;)
            sorted[--starts[transposed ? terms[k].index : result]] =
                (ls_gather_term){transposed ? (int32_t)result : terms[k].index, terms[k].weight};
    return table;
}

static int emit_mix(ls_site at, int x, int axis, int64_t results, term_finder *find) {
    mixing sizes = {axis, at.graph->values[x].dims.at[axis], results, 0};
    ls_gather_term terms[MOST_TERMS];
    for (int64_t result = 0; x && result < results; result++)
        sizes.terms += find(terms, at, &sizes, result);
    int inputs[3] = {x};
    for (int k = 1; x && k < LS_COUNT(inputs); k++)
        inputs[k] = add_table(at, &sizes, find, k == 2);
    return ls_emit(at.graph, &mix, &sizes, inputs, LS_COUNT(inputs));
}

static int check_places(ls_site at, int64_t length, int64_t results) {
    return ls_max(length, results) <= MOST_PLACES
               ? 0
               : ls_misfit(at, "may have an axis of at most 2^24");
}

/* ---- Picking places ---- */

static const int32_t *indices_of(ls_site at) {
    return at.graph->held->constants + ls_in(at, 1)->offset / 4;
}

static int gather_shape(ls_value *outputs, ls_site at) {
    int64_t *axis = &((ls_axis_attributes *)ls_own_attributes(at))->axis;
    const ls_value *indices = ls_in(at, 1);
    LS_TRY(ls_check_axis(axis, at, outputs->dims));
    if (indices->region != LS_IN_CONSTANTS || indices->dims.rank != 1)
        return ls_misfit(at, "needs indices that are a constant list");
    int64_t *size = &outputs->dims.at[*axis], length = *size;
    *size = indices->dims.at[0];
    for (const int32_t *index = indices_of(at); index < indices_of(at) + *size; index++)
        if (*index < 0 || *index >= length)
            return ls_misfit(at, "has the index %d on an axis of %" PRId64, *index, length);
    return check_places(at, length, *size);
}

static int picked(ls_gather_term terms[MOST_TERMS], ls_site at, const mixing *sizes,
                  int64_t result) {
    (void)sizes;
    terms[0] = (ls_gather_term){indices_of(at)[result], 1};
    return 1;
}

static int gather_expand(ls_site at, ls_dims y) {
    int axis = (int)((const ls_axis_attributes *)at.node->attributes)->axis;
    return emit_mix(at, at.node->inputs[0], axis, y.at[axis], picked);
}

static const char *gather_onnx(ls_onnx *onnx, ls_site at, const char *const *inputs) {
    return ls_onnx_gather(onnx, inputs[0], ((const ls_axis_attributes *)at.node->attributes)->axis,
                          inputs[1]);
}

static const ls_op gather = {
    "gather",
    ARITY(2, 2, 1),
    ATTRIBUTES(ls_axis_attributes,
               {FIELD("axis", AXIS, ls_axis_attributes, axis), .required = true}),
    .shape = gather_shape,
    .portable = true,
    .integer_inputs = 1 << 1,
    .order = LS_ANY_ORDER,
    .onnx = gather_onnx,
    .expand = gather_expand,
};

/* ---- Resizing, as PyTorch's interpolate does it ---- */

const char *const ls_resize_modes[] = {"nearest", "linear", NULL};
static const char *const modes[] = {"nearest", "linear", "pad", NULL};

static int64_t mode_of(ls_site at) {
    return ((const ls_resize_attributes *)at.node->attributes)->mode;
}

static int resize_shape(ls_value *outputs, ls_site at) {
    const ls_resize_attributes *own = at.node->attributes;
    ls_dims *y = &outputs->dims;
    LS_TRY(ls_check_samples(at, 1, 3));
    ls_dims size = own->size, like = ls_in_dims(at, 1); /* which the layout leaves in plain order */
    for (size.rank = like.rank ? 0 : size.rank; size.rank < like.rank - 2; size.rank++)
        size.at[size.rank] = like.at[2 + size.rank];
    if (size.rank + own->scale.rank != y->rank - 2 || ls_batch_axis(like) > 0 ||
        !!own->size.rank + !!own->scale.rank + !!ls_input_of(at.node, 1) != 1)
        return ls_misfit(at, "needs a scale, a size or else a second input, for each of %d axes",
                         y->rank - 2);
    if (own->align_corners && mode_of(at) != LS_RESIZE_LINEAR)
        return ls_misfit(at, "can align corners only in the mode linear");
    for (int i = 0, axis = at.graph->laid_out ? 1 : 2; i < y->rank - 2; i++, axis++) {
        int64_t length = y->at[axis];
        y->at[axis] = own->scale.rank ? ls_times(length, own->scale.at[i]) : size.at[i];
        if (mode_of(at) == LS_RESIZE_PADDED && y->at[axis] < length)
            return ls_misfit(at, "cannot pad an axis of %" PRId64 " to %" PRId64, length,
                             y->at[axis]);
        LS_TRY(check_places(at, length, y->at[axis]));
    }
    return 0;
}

static int interpolated(ls_gather_term terms[MOST_TERMS], ls_site at, const mixing *sizes,
                        int64_t result) {
    const ls_resize_attributes *own = at.node->attributes;
    double length = (double)sizes->length, results = (double)sizes->results, j = (double)result;
    double place = own->mode == LS_RESIZE_NEAREST
                       ? floorf((float)j * ((float)length / (float)results))
                   : own->align_corners ? j * (length - 1) / fmax(results - 1, 1)
                                        : fmax((j + 0.5) * length / results - 0.5, 0);
    place = fmin(place, length - 1);
    float beyond = (float)(place - floor(place));
    terms[0] = (ls_gather_term){(int32_t)place, 1 - beyond};
    terms[1] = (ls_gather_term){(int32_t)place + 1, beyond};
    return beyond > 0 ? 2 : 1;
}

static int centred(ls_gather_term terms[MOST_TERMS], ls_site at, const mixing *sizes,
                   int64_t result) {
    (void)at;
    int64_t place = result - (sizes->results - sizes->length) / 2;
    terms[0] = (ls_gather_term){(int32_t)place, 1};
    return place >= 0 && place < sizes->length;
}

static int resize_expand(ls_site at, ls_dims y) {
    int x = at.node->inputs[0];
    for (int axis = y.rank - 2; axis > 0; axis--)
        if (y.at[axis] != ls_in(at, 0)->dims.at[axis])
            x = emit_mix(at, x, axis, y.at[axis],
                         mode_of(at) == LS_RESIZE_PADDED ? centred : interpolated);
    return x;
}

/* Without numbers for the sizes, so that the file says what the model does at any other. */
static const char *sizes_like(ls_onnx *onnx, const char *x, const char *like) {
    const char *parts[] = {
        ls_onnx_slice(onnx, LS_ONNX(onnx, "Shape", x), 0, (ls_span){0, 2}, 1),
        ls_onnx_slice(onnx, LS_ONNX(onnx, "Shape", like), 0, (ls_span){2, LS_MOST_DIMS}, 1)};
    return ls_onnx_apply(
        onnx,
        (ls_onnx_operator){"Concat", {parts[0], parts[1]}, .attributes = {ls_onnx_int("axis", 0)}});
}

static const char *padded_onnx(ls_onnx *onnx, ls_site at, const char *x) {
    ls_dims from = ls_in_dims(at, 0), to = ls_out_dims(at);
    int64_t pads[2 * LS_MOST_DIMS] = {0};
    for (int axis = 2; axis < to.rank; axis++) {
        pads[axis] = (to.at[axis] - from.at[axis]) / 2;
        pads[to.rank + axis] = to.at[axis] - from.at[axis] - pads[axis];
    }
    return LS_ONNX(onnx, "Pad", x, ls_onnx_integers(onnx, pads, LS_DIMS(2L * to.rank)));
}

static const char *resize_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    if (mode_of(at) == LS_RESIZE_PADDED) return padded_onnx(onnx, at, *x);
    const ls_resize_attributes *own = at.node->attributes;
    const char *places = own->mode == LS_RESIZE_NEAREST ? "asymmetric"
                         : own->align_corners           ? "align_corners"
                                                        : "half_pixel";
    ls_onnx_operator resize = {
        "Resize",
        {*x, "", ""},
        .attributes = {ls_onnx_text("mode", ls_resize_modes[own->mode]),
                       ls_onnx_text("coordinate_transformation_mode", places),
                       ls_onnx_text("nearest_mode", "floor")}};
    ls_dims scales = LS_DIMS(1, 1);
    for (int i = 0; i < own->scale.rank; i++)
        scales.at[scales.rank++] = own->scale.at[i];
    if (own->scale.rank)
        resize.inputs[2] = ls_onnx_cast(onnx, ls_onnx_list(onnx, scales), LS_F32);
    else
        resize.inputs[3] = x[1] ? sizes_like(onnx, *x, x[1]) : ls_onnx_shape(onnx, ls_out_dims(at));
    return ls_onnx_apply(onnx, resize);
}

#define RESIZE_FIELD(name, type, member) FIELD(name, type, ls_resize_attributes, member)

const ls_op ls_op_resize = {
    "resize",
    ARITY(1, 2, 1),
    ATTRIBUTES(ls_resize_attributes, {RESIZE_FIELD("size", LIST, size), WITHIN(1, MOST_PLACES)},
               {RESIZE_FIELD("scale", LIST, scale), WITHIN(1, MOST_PLACES)},
               {RESIZE_FIELD("mode", CHOICE, mode), .words = modes},
               {RESIZE_FIELD("align_corners", FLAG, align_corners)}),
    .shape = resize_shape,
    .portable = true,
    .order = LS_CHANNELS_LAST,
    .onnx = resize_onnx,
    .expand = resize_expand,
};

const ls_op *const ls_gathering_ops[] = {
    &gather,
    &ls_op_resize,
    &mix,
    NULL,
};
