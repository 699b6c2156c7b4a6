/* resizing.c: ONNX's Resize, one axis at a time. */
#include "import/operators.h"

enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, HALF_PIXEL_SYMMETRIC };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct {
    int mode, mapping, rounding;
    double cubic;
    bool antialiases, excludes_outside;
    ls_dims x, y;
    double scales[LS_MOST_DIMS];
} resizing;

/* Where in the input a place of the result lies. */
static double source_of(const resizing *own, int axis, int64_t result) {
    double scale = own->scales[axis], length = (double)own->x.at[axis],
           results = (double)own->y.at[axis];
    double place = (double)result, centred = (place + 0.5) / scale - 0.5;
    switch (own->mapping) {
    case PYTORCH_HALF_PIXEL: return results > 1 ? centred : 0;
    case ALIGN_CORNERS: return place * (length - 1) / fmax(results - 1, 1);
    case ASYMMETRIC: return place / scale;
    case HALF_PIXEL_SYMMETRIC: return centred + (length - results / scale) / 2;
    default: return centred;
    }
}

static int64_t within(double place, int64_t length) {
    return (int64_t)fmin(fmax(place, 0), (double)(length - 1));
}

static ls_term nearest(ls_importer *self, ls_term x, const resizing *own, int axis) {
    /* A place is rounded to a float first, as ties are common and scales are floats. */
    static const double shifts[] = {0.5 - 1e-9, 0.5, 0, 1 - 1e-9};
    ls_list places = {0};
    if (!LS_SCRATCH(places.at, own->y.at[axis], self)) return (ls_term){0};
    for (; places.count < own->y.at[axis]; places.count++)
        places.at[places.count] =
            within(floor((float)source_of(own, axis, places.count) + shifts[own->rounding]),
                   own->x.at[axis]);
    return ls_taken(self, x, axis, places);
}

static double weight_at(const resizing *own, double distance) {
    double d = fabs(distance), a = own->cubic;
    if (own->mode == LINEAR) return fmax(1 - d, 0);
    return d <= 1  ? ((a + 2) * d - (a + 3)) * d * d + 1
           : d < 2 ? a * (((d - 5) * d + 8) * d - 4)
                   : 0;
}

/* As a product with a matrix of weights. */
static ls_term interpolated(ls_importer *self, ls_term x, const resizing *own, int axis) {
    int64_t length = own->x.at[axis], results = own->y.at[axis];
    double width = own->antialiases ? fmax(1 / own->scales[axis], 1) : 1, *lanes[LS_LANES];
    ls_term matrix;
    if (!ls_new_known(&matrix, lanes, self, LS_REALS, LS_DIMS(length, results), false))
        return matrix;
    for (int64_t j = 0; j < results; j++) {
        double source = source_of(own, axis, j), sum = 0;
        for (int64_t i = (int64_t)ceil(source - 2 * width); (double)i <= source + 2 * width; i++) {
            bool left_out = own->excludes_outside && (i < 0 || i >= length);
            double weight = left_out ? 0 : weight_at(own, ((double)i - source) / width);
            lanes[0][within((double)i, length) * results + j] += weight;
            sum += weight;
        }
        for (int64_t i = 0; i < length; i++)
            lanes[0][i * results + j] /= sum;
    }
    ls_dims order = ls_with_axis_last(ls_plain_order(x.dims.rank), axis);
    ls_term y = ls_product(self, ls_transposed(self, x, order), ls_settled(matrix));
    return ls_transposed(self, y, ls_inverse_order(order));
}

/* Whether the graph's own op does the same, which has a sparse kernel and takes any size. */
static bool is_plain(const resizing *own) {
    bool plain = own->mode == NEAREST
                     ? own->mapping == ASYMMETRIC && own->rounding == FLOOR
                     : own->mode == LINEAR && !own->antialiases && own->mapping <= ALIGN_CORNERS;
    plain &=
        ls_batch_axis(own->x) == 0 && own->x.rank >= 3 && own->x.rank <= 5 && own->scales[1] == 1;
    for (int axis = 2; axis < own->x.rank; axis++)
        plain &=
            fabs(own->scales[axis] * (double)own->x.at[axis] - (double)own->y.at[axis]) < 1e-4 &&
            (own->y.at[axis] > 1 || own->x.at[axis] == 1);
    return plain;
}

/* The first with these sizes, as a skip comes before whatever is made to match it; or absent. */
static ls_term tensor_sized_as(ls_importer *self, ls_dims dims) {
    const ls_graph *graph = self->graph;
    if (!ls_afford(self, graph->value_count, 1)) return (ls_term){0};
    for (int id = 1; id < graph->value_count; id++)
        if (graph->values[id].type == LS_REAL &&
            ls_same_but_for_channels(graph->values[id].dims, dims))
            return ls_term_of_value(self, id);
    return (ls_term){0};
}

/* Sizes have been worked out by now, so where they came from is a guess. sizing.c checks it. */
static ls_term plainly_resized(ls_importer *self, ls_term x, const resizing *own, bool by_sizes) {
    ls_option amount = {"scale", .list = {own->x.rank - 2, {0}}};
    bool whole = !by_sizes || self->for_tiles;
    for (int axis = 2; axis < own->x.rank; axis++) {
        amount.list.at[axis - 2] = own->y.at[axis] / own->x.at[axis];
        whole &= own->y.at[axis] % own->x.at[axis] == 0;
    }
    if (!whole)
        amount =
            (ls_option){"size", .list = ls_with_sizes(self, (ls_dims){0}, own->y, 2, own->y.rank)};
    ls_term like = by_sizes && self->for_tiles ? tensor_sized_as(self, own->y) : (ls_term){0};
    if (like.kind) amount = (ls_option){0};
    int mode = own->mode == LINEAR ? LS_RESIZE_LINEAR : LS_RESIZE_NEAREST;
    const ls_option *options =
        LS_OPTIONS({"mode", .number = mode},
                   {"align_corners", .number = own->mapping == ALIGN_CORNERS}, amount);
    return ls_compute(self, "resize", options, (ls_term[]){x, like}, like.kind ? 2 : 1);
}

ls_term ls_padded_to_match(ls_importer *self, ls_term x, ls_list pads) {
    ls_dims y = x.dims;
    bool centred = self->guesses_pads && x.kind == LS_COMPUTED && y.at[0] == LS_BATCH &&
                   y.rank >= 3 && y.rank <= 5 && pads.count == 2L * y.rank;
    for (int axis = 0; centred && axis < y.rank; axis++) {
        int64_t both = pads.at[axis] + pads.at[y.rank + axis];
        centred = pads.at[axis] == both / 2 && (axis < 2 ? !both : both >= 0);
        y.at[axis] += both;
    }
    ls_term like = centred ? tensor_sized_as(self, y) : (ls_term){0};
    if (!like.kind) return like;
    return LS_COMPUTE(self, "resize", LS_OPTIONS({"mode", .number = LS_RESIZE_PADDED}), x, like);
}

static void read_scales(resizing *own, ls_importer *self, ls_operands of, ls_dims axes) {
    ls_term scales = ls_known(self, of.in[2], "its scales");
    ls_dims sizes = ls_sizes_of(self, of.in[3], NULL);
    int policy =
        LS_CHOICE(self, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
    if (of.in[3].kind ? sizes.rank != axes.rank : !scales.kind || ls_count_of(scales) != axes.rank)
        ls_decline(self, "needs a scale or a size for each of its axes");
    double common = policy == NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < axes.rank && !ls_failed(self); i++) {
        int64_t length = own->x.at[axes.at[i]];
        bool fixed = length < 0 && sizes.at[i] == ls_size_for(length, self->fixed_batch);
        double scale = !sizes.rank                  ? ls_number_at(&scales, 0, i)
                       : fixed && self->fixed_batch ? 1
                                                    : (double)sizes.at[i] / (double)length;
        own->scales[axes.at[i]] = scale;
        common = policy == NOT_LARGER ? fmin(common, scale) : fmax(common, scale);
    }
    for (int i = 0; i < axes.rank && !ls_failed(self); i++) {
        double *scale = &own->scales[axes.at[i]], length = (double)own->x.at[axes.at[i]];
        if (sizes.rank && policy != STRETCH) *scale = common;
        double size = sizes.rank ? floor(*scale * length + 0.5) : floorf((float)(*scale * length));
        if (length < 0 && *scale != 1) ls_decline_mixing(self);
        if (length >= 0 && !(size >= 1 && size <= LS_MOST_KNOWN))
            ls_decline(self, "would make an axis of %g places", size);
        if (!ls_failed(self)) own->y.at[axes.at[i]] = (int64_t)size;
    }
}

static ls_term resize(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0], listed = ls_list_attribute(self, "axes");
    resizing own = {.x = x.dims, .y = x.dims, .scales = {1, 1, 1, 1, 1, 1}};
    own.mode = LS_CHOICE(self, "mode", "nearest", "linear", "cubic");
    own.mapping =
        LS_CHOICE(self, "coordinate_transformation_mode", "half_pixel", "pytorch_half_pixel",
                  "align_corners", "asymmetric", "half_pixel_symmetric");
    own.rounding =
        LS_CHOICE(self, "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil");
    own.cubic = ls_real_attribute(self, "cubic_coeff_a", -0.75);
    own.antialiases = ls_whole_attribute(self, "antialias", 0);
    own.excludes_outside = ls_whole_attribute(self, "exclude_outside", 0);
    ls_attribute_called(self, "extrapolation_value"); /* for a mapping that is refused */
    read_scales(&own, self, of,
                listed.kind ? ls_axes_of(self, listed, x.dims.rank) : ls_plain_order(x.dims.rank));
    if (!ls_failed(self) && ls_count_of(x) && is_plain(&own))
        return plainly_resized(self, x, &own, of.in[3].kind);
    for (int axis = 0; axis < own.x.rank && !ls_failed(self); axis++)
        if (own.scales[axis] != 1)
            x = own.mode == NEAREST ? nearest(self, x, &own, axis)
                                    : interpolated(self, x, &own, axis);
    return x;
}

const ls_operator ls_resizing_operators[] = {
    {LS_OPERATOR("Resize", resize, 1, 4)},
    {0},
};
