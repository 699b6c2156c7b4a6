/* slicing.c: ONNX's operators that cut an axis, or pad it. */
#include "import/operators.h"

/* ---- Slicing and splitting ---- */

static bool takes_whole_batch(const ls_importer *self, const ls_term *starts, const ls_term *ends,
                              int64_t i, int64_t size) {
    double end = ls_number_at(ends, 0, i);
    int64_t samples = self->fixed_batch && end == ls_number_at(ends, 1, i)
                          ? self->fixed_batch
                          : (int64_t)ls_lane_batches[0];
    return ls_number_at(starts, 0, i) == 0 && end >= (double)ls_size_for(size, samples);
}

static ls_term slice(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0], starts = ls_known(self, of.in[1], "its starts"),
            ends = ls_known(self, of.in[2], "its ends");
    ls_dims axes = of.in[3].kind ? ls_axes_of(self, of.in[3], x.dims.rank)
                                 : ls_plain_order((int)ls_min(ls_count_of(starts), x.dims.rank));
    ls_list steps = ls_list_of(self, of.in[4], "its steps");
    if (ls_count_of(starts) != axes.rank || ls_count_of(ends) != axes.rank ||
        (steps.count && steps.count != axes.rank))
        ls_decline(self, "needs a start, an end and a step for each of its axes");
    for (int i = 0; i < axes.rank && !ls_failed(self); i++) {
        int64_t length = x.dims.at[axes.at[i]], step = steps.count ? steps.at[i] : 1, bounds[2];
        if (length < 0 && step == 1 && takes_whole_batch(self, &starts, &ends, i, length)) continue;
        if (!step) return ls_decline(self, "has a step of 0");
        for (int k = 0; k < 2; k++) {
            const ls_term *list = k ? &ends : &starts;
            double place = ls_number_at(list, 0, i), back = step < 0;
            if (length < 0 || place != ls_number_at(list, 1, i)) return ls_decline_mixing(self);
            place += place < 0 ? (double)length : 0;
            bounds[k] = (int64_t)fmin(fmax(place, k ? -back : 0), (double)length - back);
        }
        int64_t reach = step > 0 ? bounds[1] - bounds[0] : bounds[0] - bounds[1];
        int64_t count = ls_ceil_div(ls_max(reach, 0), step > 0 ? step : -step);
        x = ls_sliced(self, x, (int)axes.at[i], bounds[0], count, step);
    }
    return x;
}

/* Into parts of these lengths, or with none, of `even` places but for the last. */
static ls_term split_into(ls_importer *self, ls_term x, int axis, ls_list lengths, int64_t even,
                          int64_t count) {
    ls_term *parts;
    int64_t first = 0, whole = x.dims.at[axis];
    if (whole < 0) return ls_decline_mixing(self);
    if (!LS_SCRATCH(parts, count, self)) return (ls_term){0};
    for (int64_t k = 0; k < count && !ls_failed(self); k++) {
        int64_t length = lengths.count ? lengths.at[k] : ls_min(even, whole - first);
        if (length < 0 || length > whole - first) break;
        parts[k] = ls_sliced(self, x, axis, first, length, 1);
        first += length;
        if (k == count - 1 && first == whole)
            return (ls_term){LS_SEQUENCE, x.type, LS_DIMS(count), .items = parts};
    }
    return ls_decline(self, "has parts that do not make up its axis of %" PRId64, whole);
}

static ls_term split(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    int axis = ls_axis_of(self, ls_whole_attribute(self, "axis", 0), x.dims.rank);
    ls_list lengths = ls_list_of(self, of.in[1], "its lengths");
    int64_t count = lengths.count ? lengths.count : self->node->output_count;
    ls_attribute_called(self, "num_outputs");
    return split_into(self, x, axis, lengths, ls_ceil_div(x.dims.at[axis], count), count);
}

static ls_term split_to_sequence(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    int axis = ls_axis_of(self, ls_whole_attribute(self, "axis", 0), x.dims.rank);
    ls_list lengths = ls_list_of(self, of.in[1], "its lengths");
    bool keeps_axis = ls_whole_attribute(self, "keepdims", 1) || of.in[1].kind;
    if (of.in[1].dims.rank) return split_into(self, x, axis, lengths, 0, lengths.count);
    int64_t even = ls_max(lengths.count ? *lengths.at : 1, 1);
    ls_term parts =
        split_into(self, x, axis, (ls_list){0}, even, ls_ceil_div(x.dims.at[axis], even));
    ls_dims without = ls_without_axis(self, x.dims, axis);
    for (int64_t k = 0; !keeps_axis && k < parts.dims.at[0]; k++)
        ((ls_term *)parts.items)[k] = ls_reshaped(self, parts.items[k], without);
    return parts;
}

static ls_term sequence_at(ls_importer *self, ls_operands of) {
    double count = (double)of.in[0].dims.at[0],
           place = ls_number_of(self, of.in[1], "its place", 0);
    if (of.in[0].kind != LS_SEQUENCE || !(place >= -count && place < count))
        return ls_decline(self, "has no item %g", place);
    return of.in[0].items[(int64_t)(place < 0 ? place + count : place)];
}

/* ---- Padding ---- */

enum { WITH_NUMBER, REFLECTED, WITH_EDGE, WRAPPED };

static int64_t place_within(int64_t place, int64_t length, int mode) {
    if (mode == WITH_EDGE || length == 1) return ls_min(ls_max(place, 0), length - 1);
    int64_t period = mode == WRAPPED ? length : 2 * length - 2;
    place = (place % period + period) % period;
    return place < length ? place : period - place;
}

static ls_term pad_axis(ls_importer *self, ls_term x, int axis, ls_span more, int mode,
                        double number) {
    if (!more.first && !more.end) return x;
    if (x.dims.at[axis] < 0) return ls_decline_mixing(self);
    int64_t length = x.dims.at[axis] + ls_min(more.first, 0) + ls_min(more.end, 0);
    int64_t before = ls_max(more.first, 0), after = ls_max(more.end, 0);
    if (length < 1) return ls_decline(self, "leaves nothing of %s", ls_dims_text(x.dims).text);
    x = ls_sliced(self, x, axis, before - more.first, length, 1);
    if (mode == WITH_NUMBER) return ls_padded(self, x, axis, before, after, number);
    ls_list places = {0};
    if (LS_SCRATCH(places.at, before + length + after, self))
        for (; places.count < before + length + after; places.count++)
            places.at[places.count] = place_within(places.count - before, length, mode);
    return ls_taken(self, x, axis, places);
}

static ls_term pad(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    int mode = LS_CHOICE(self, "mode", "constant", "reflect", "edge", "wrap");
    double number = ls_number_of(self, of.in[2], "its value", 0);
    ls_list pads = ls_list_of(self, of.in[1], "its pads");
    ls_dims axes =
        of.in[3].kind ? ls_axes_of(self, of.in[3], x.dims.rank) : ls_plain_order(x.dims.rank);
    if (pads.count != 2L * axes.rank)
        return ls_decline(self, "needs two pads for each of its axes");
    bool with_zeros = mode == WITH_NUMBER && number == 0 && !of.in[3].kind;
    ls_term matched = with_zeros ? ls_padded_to_match(self, x, pads) : (ls_term){0};
    if (matched.kind) return matched;
    for (int i = 0; i < axes.rank && !ls_failed(self); i++)
        x = pad_axis(self, x, (int)axes.at[i], (ls_span){pads.at[i], pads.at[axes.rank + i]}, mode,
                     number);
    return x;
}

const ls_operator ls_slicing_operators[] = {
    {LS_OPERATOR("Pad", pad, 2, 4)},
    {LS_OPERATOR("SequenceAt", sequence_at, 2, 2)},
    {LS_OPERATOR("Slice", slice, 3, 5)},
    {LS_OPERATOR("Split", split, 1, 2), .spreads = true},
    {LS_OPERATOR("SplitToSequence", split_to_sequence, 1, 2)},
    {0},
};
