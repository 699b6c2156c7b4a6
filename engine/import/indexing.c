/* indexing.c: ONNX's operators that pick, pad or replace places, by indices that are known. */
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
    ls_dims without = ls_with_sizes(self, ls_with_sizes(self, (ls_dims){0}, x.dims, 0, axis),
                                    x.dims, axis + 1, x.dims.rank);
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
    for (int i = 0; i < axes.rank && !ls_failed(self); i++)
        x = pad_axis(self, x, (int)axes.at[i], (ls_span){pads.at[i], pads.at[axes.rank + i]}, mode,
                     number);
    return x;
}

/* ---- Gathering ---- */

/* `dims`, with the sizes of `middle` in the place of those from `first` up to `end`. */
static ls_dims replacing(ls_importer *self, ls_dims dims, int first, int end, ls_dims middle) {
    ls_dims start = ls_with_sizes(self, (ls_dims){0}, dims, 0, first);
    return ls_with_sizes(self, ls_with_sizes(self, start, middle, 0, middle.rank), dims, end,
                         dims.rank);
}

/* Indices into an axis that has `each` places for a sample, by which each picks the same of its
 * own. PyTorch writes as_strided so. */
static ls_term gather_from_own_sample(ls_importer *self, ls_term x, int axis, ls_term indices) {
    int64_t each = -x.dims.at[axis], samples = indices.dims.at[0];
    if (!indices.dims.rank || !samples || (samples != LS_BATCH && samples != self->fixed_batch))
        return ls_decline_mixing(self);
    ls_list places = {.count = ls_extent_of(indices.dims, 1, indices.dims.rank, 1)};
    if (!LS_SCRATCH(places.at, places.count, self)) return (ls_term){0};
    for (int lane = 0; lane < LS_LANES; lane++)
        for (int64_t i = 0, count = ls_count_of(indices); i < count; i++) {
            int64_t row = i / places.count, *own = &places.at[i % places.count];
            double sample = samples == LS_BATCH ? ls_lane_samples[lane] : (double)row;
            double place = ls_number_at(&indices, lane, i) - sample * (double)each;
            if (!(place >= 0 && place < (double)each) || ((lane || row) && place != (double)*own))
                return ls_decline_mixing(self);
            *own = (int64_t)place;
        }
    indices.dims.at[0] = LS_BATCH;
    ls_term y =
        ls_reshaped(self, x, replacing(self, x.dims, axis, axis + 1, LS_DIMS(LS_BATCH, each)));
    return ls_reshaped(self, ls_taken(self, y, axis + 1, places),
                       replacing(self, x.dims, axis, axis + 1, indices.dims));
}

static ls_term gather(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    int axis = ls_axis_of(self, ls_whole_attribute(self, "axis", 0), x.dims.rank);
    if (x.dims.at[axis] < 0)
        return gather_from_own_sample(self, x, axis, ls_known(self, of.in[1], "its indices"));
    ls_list places = ls_list_of(self, of.in[1], "its indices");
    for (int64_t i = 0; i < places.count; i++)
        places.at[i] += places.at[i] < 0 ? x.dims.at[axis] : 0;
    x = ls_taken(self, x, axis, places);
    return ls_reshaped(self, x, replacing(self, x.dims, axis, axis + 1, of.in[1].dims));
}

/* Rows of indices, into the axes of a tensor from `first` up to `end`. */
typedef struct {
    int first, end;
    ls_dims rows;   /* their shape */
    ls_list places; /* of each, when those axes are taken as one */
} index_rows;

/* Whether each row starts with its own sample's number, and all samples have the same rest. */
static bool counts_samples(const ls_importer *self, const ls_term *indices) {
    int64_t samples = indices->dims.at[0], width = ls_last_size(indices->dims);
    if (indices->dims.rank < 2 || !samples || (samples != LS_BATCH && samples != self->fixed_batch))
        return false;
    int64_t each = ls_extent_of(indices->dims, 1, indices->dims.rank, 1);
    for (int64_t i = 0, count = ls_count_of(*indices); i < count; i++) {
        int64_t sample = i / each;
        double wanted = i % width             ? ls_number_at(indices, 0, i % each)
                        : samples == LS_BATCH ? ls_lane_samples[0]
                                              : (double)sample;
        if (ls_number_at(indices, 0, i) != wanted) return false;
    }
    return true;
}

/* `shared` leading axes are the indices' too, and each row then looks only into its own part. */
static index_rows read_rows(ls_importer *self, ls_dims x, ls_term indices, int shared) {
    indices = ls_known(self, indices, "its indices");
    int64_t width = ls_last_size(indices.dims);
    if (shared < 0 || indices.dims.rank <= shared || width < 1 || width > x.rank - shared)
        ls_decline(self, "has indices of %s for %s", ls_dims_text(indices.dims).text,
                   ls_dims_text(x).text);
    if (ls_failed(self)) return (index_rows){0};
    index_rows found = {.end = shared + (int)width};
    if (!shared && x.at[0] == LS_BATCH && counts_samples(self, &indices)) {
        found.first = 1;
        indices.dims.at[0] = 1;
        indices.lanes[1] = indices.lanes[0];
    }
    if (ls_merged_size(x, found.first, found.end) < 0) ls_decline_mixing(self);
    found.rows =
        ls_with_sizes(self, (ls_dims){0}, indices.dims, found.first, indices.dims.rank - 1);
    ls_list all = found.places = ls_list_of(self, indices, "its indices");
    found.places.count /= width;
    int64_t per_part = ls_extent_of(found.rows, shared, found.rows.rank, 1);
    for (int64_t row = 0; row < found.places.count && !ls_failed(self); row++) {
        int64_t place = row / per_part;
        for (int axis = shared + found.first; axis < found.end; axis++) {
            int64_t index = all.at[row * width + axis - shared], length = x.at[axis];
            if (index < -length || index >= length)
                ls_decline(self, "has the index %" PRId64 " on an axis of %" PRId64, index, length);
            place = ls_times(place, length) + (index < 0 ? index + length : index);
        }
        found.places.at[row] = place;
    }
    return found;
}

static ls_term with_rows_as_one_axis(ls_importer *self, ls_term x, const index_rows *found) {
    ls_dims one = LS_DIMS(ls_extent_of(x.dims, found->first, found->end, 1));
    return ls_reshaped(self, x, replacing(self, x.dims, found->first, found->end, one));
}

static ls_term gather_nd(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    int shared = (int)ls_min(ls_max(ls_whole_attribute(self, "batch_dims", 0), -1), LS_MOST_DIMS);
    index_rows found = read_rows(self, x.dims, of.in[1], shared);
    ls_term y = ls_taken(self, with_rows_as_one_axis(self, x, &found), found.first, found.places);
    return ls_reshaped(self, y, replacing(self, x.dims, found.first, found.end, found.rows));
}

/* ---- Scattering, as exporters write an update of a slice in place ---- */

/* Updates the places from `next` on, up to one that comes a second time. `op` may be NULL. */
static ls_term update(ls_importer *self, int64_t *next, ls_term x, ls_term updates,
                      const index_rows *found, const char *op) {
    int axis = found->first;
    int64_t length = x.dims.at[axis], first = *next;
    ls_list sources = {.count = length}, targets = {found->places.at + first, 0};
    if (!LS_SCRATCH(sources.at, length, self)) return (ls_term){0};
    for (int64_t i = 0; i < length; i++)
        sources.at[i] = i;
    for (; *next < found->places.count && sources.at[found->places.at[*next]] < length; ++*next)
        sources.at[found->places.at[*next]] = length + targets.count++;
    updates = ls_sliced(self, updates, axis, first, targets.count, 1);
    if (op) updates = ls_binary(self, op, ls_taken(self, x, axis, targets), updates);
    /* Where one run of places is updated, slices serve, which are quicker than a gather. */
    int64_t start = *targets.at, end = start + targets.count;
    bool is_run = end <= length;
    for (int64_t i = 0; is_run && i < targets.count; i++)
        is_run = targets.at[i] == start + i;
    if (!is_run)
        return ls_taken(self, ls_joined(self, (ls_term[]){x, updates}, 2, axis), axis, sources);
    ls_term parts[3] = {ls_sliced(self, x, axis, 0, start, 1), updates};
    parts[2] = ls_sliced(self, x, axis, end, length - end, 1);
    return ls_joined(self, parts, LS_COUNT(parts), axis);
}

static ls_term scatter_nd(ls_importer *self, ls_operands of) {
    static const char *const ops[] = {NULL, "add", "mul", "maximum", "minimum"};
    const char *op = ops[LS_CHOICE(self, "reduction", "none", "add", "mul", "max", "min")];
    ls_term x = ls_without_fixed_batch(self, of.in[0], of.in[2].dims);
    ls_dims whole = x.dims;
    index_rows found = read_rows(self, whole, of.in[1], 0);
    ls_dims rows = replacing(self, whole, found.first, found.end, LS_DIMS(found.places.count));
    ls_dims given = replacing(self, whole, found.first, found.end, found.rows);
    ls_term updates = ls_without_fixed_batch(self, of.in[2], given);
    updates =
        ls_reshaped(self, self->fixed_batch ? ls_expanded(self, updates, given) : updates, rows);
    x = with_rows_as_one_axis(self, x, &found);
    for (int64_t next = 0; next < found.places.count && !ls_failed(self);)
        x = update(self, &next, x, updates, &found, op);
    return ls_reshaped(self, x, whole);
}

const ls_operator ls_indexing_operators[] = {
    {LS_OPERATOR("Gather", gather, 2, 2)},
    {LS_OPERATOR("GatherND", gather_nd, 2, 2)},
    {LS_OPERATOR("Pad", pad, 2, 4)},
    {LS_OPERATOR("ScatterND", scatter_nd, 3, 3)},
    {LS_OPERATOR("SequenceAt", sequence_at, 2, 2)},
    {LS_OPERATOR("Slice", slice, 3, 5)},
    {LS_OPERATOR("Split", split, 1, 2), .spreads = true},
    {LS_OPERATOR("SplitToSequence", split_to_sequence, 1, 2)},
    {0},
};
