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

static int resize_shape(ls_value *outputs, ls_site at) {
    const ls_resize_attributes *own = at.node->attributes;
    ls_dims *y = &outputs->dims;
    LS_TRY(ls_check_samples(at, 1, 3));
    if (own->size.rank + own->scale.rank != y->rank - 2 || (own->size.rank && own->scale.rank))
        return ls_misfit(at, "needs a scale, or else a size, for each of %d axes", y->rank - 2);
    if (own->align_corners && !own->linear)
        return ls_misfit(at, "can align corners only in the mode linear");
    for (int i = 0, axis = at.graph->laid_out ? 1 : 2; i < y->rank - 2; i++, axis++) {
        int64_t length = y->at[axis];
        y->at[axis] = own->scale.rank ? ls_times(length, own->scale.at[i]) : own->size.at[i];
        LS_TRY(check_places(at, length, y->at[axis]));
    }
    return 0;
}

static int interpolated(ls_gather_term terms[MOST_TERMS], ls_site at, const mixing *sizes,
                        int64_t result) {
    const ls_resize_attributes *own = at.node->attributes;
    double length = (double)sizes->length, results = (double)sizes->results, j = (double)result;
    double place = !own->linear         ? floorf((float)j * ((float)length / (float)results))
                   : own->align_corners ? j * (length - 1) / fmax(results - 1, 1)
                                        : fmax((j + 0.5) * length / results - 0.5, 0);
    place = fmin(place, length - 1);
    float beyond = (float)(place - floor(place));
    terms[0] = (ls_gather_term){(int32_t)place, 1 - beyond};
    terms[1] = (ls_gather_term){(int32_t)place + 1, beyond};
    return beyond > 0 ? 2 : 1;
}

static int resize_expand(ls_site at, ls_dims y) {
    int x = at.node->inputs[0];
    for (int axis = y.rank - 2; axis > 0; axis--)
        if (y.at[axis] != ls_in(at, 0)->dims.at[axis])
            x = emit_mix(at, x, axis, y.at[axis], interpolated);
    return x;
}

static const char *resize_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    const ls_resize_attributes *own = at.node->attributes;
    const char *places = !own->linear         ? "asymmetric"
                         : own->align_corners ? "align_corners"
                                              : "half_pixel";
    return ls_onnx_apply(
        onnx,
        (ls_onnx_operator){"Resize",
                           {*x, "", "", ls_onnx_shape(onnx, ls_out_dims(at))},
                           .attributes = {ls_onnx_text("mode", ls_resize_modes[own->linear]),
                                          ls_onnx_text("coordinate_transformation_mode", places),
                                          ls_onnx_text("nearest_mode", "floor")}});
}

#define RESIZE_FIELD(name, type, member) FIELD(name, type, ls_resize_attributes, member)

const ls_op ls_op_resize = {
    "resize",
    ARITY(1, 1, 1),
    ATTRIBUTES(ls_resize_attributes, {RESIZE_FIELD("size", LIST, size), WITHIN(1, MOST_PLACES)},
               {RESIZE_FIELD("scale", LIST, scale), WITHIN(1, MOST_PLACES)},
               {RESIZE_FIELD("mode", CHOICE, linear), .words = ls_resize_modes},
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
