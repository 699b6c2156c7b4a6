/* indexing.c: ONNX's operators that pick or replace places, by indices that are known. */
#include "import/operators.h"

/* ---- Gathering ---- */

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
    ls_term y = ls_reshaped(
        self, x, ls_replacing_axes(self, x.dims, axis, axis + 1, LS_DIMS(LS_BATCH, each)));
    return ls_reshaped(self, ls_taken(self, y, axis + 1, places),
                       ls_replacing_axes(self, x.dims, axis, axis + 1, indices.dims));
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
    return ls_reshaped(self, x, ls_replacing_axes(self, x.dims, axis, axis + 1, of.in[1].dims));
}

/* Rows of indices, into the axes of a tensor from `first` up to `end`. */
typedef struct {
    int first, end;
    ls_dims rows;   /* their shape */
    ls_list places; /* of each, when those axes are taken as one */
} index_rows;

/* Whether each row starts with its own sample's number, and all samples have the same rest. */
static bool counts_samples(ls_importer *self, const ls_term *indices) {
    int64_t samples = indices->dims.at[0], width = ls_last_size(indices->dims);
    if (indices->dims.rank < 2 || !samples || (samples != LS_BATCH && samples != self->fixed_batch))
        return false;
    if (!ls_afford(self, ls_count_of(*indices), 1)) return false;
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

/* The place so far, taken one axis further. */
static int64_t next_place(ls_importer *self, int64_t place, int64_t index, int64_t length) {
    if (index >= -length && index < length)
        return ls_times(place, length) + (index < 0 ? index + length : index);
    ls_decline(self, "has the index %" PRId64 " on an axis of %" PRId64, index, length);
    return 0;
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
        for (int axis = shared + found.first; axis < found.end; axis++)
            place = next_place(self, place, all.at[row * width + axis - shared], x.at[axis]);
        found.places.at[row] = place;
    }
    return found;
}

static ls_term with_rows_as_one_axis(ls_importer *self, ls_term x, const index_rows *found) {
    ls_dims one = LS_DIMS(ls_extent_of(x.dims, found->first, found->end, 1));
    return ls_reshaped(self, x, ls_replacing_axes(self, x.dims, found->first, found->end, one));
}

static bool varies_only_along(const ls_term *indices, int axis) {
    int64_t inner = ls_extent_of(indices->dims, axis + 1, indices->dims.rank, 1);
    for (int64_t i = 0, count = indices->uniform ? 0 : ls_count_of(*indices); i < count; i++)
        if (indices->lanes[0][i] != indices->lanes[0][i / inner % indices->dims.at[axis] * inner])
            return false;
    return true;
}

/* The same for indices that have a place along one axis for each value that is read or written. */
static index_rows read_elements(ls_importer *self, ls_dims x, ls_term indices) {
    int axis = ls_axis_of(self, ls_whole_attribute(self, "axis", 0), x.rank);
    indices = ls_without_fixed_batch(self, ls_known(self, indices, "its indices"), x);
    ls_dims given = indices.dims, whole_lines = x;
    whole_lines.at[axis] = given.at[axis];
    for (int own = 0; own < x.rank; own++)
        if (given.rank != x.rank || !ls_count_of(indices) ||
            (given.at[own] < 0) != (x.at[own] < 0) || (own != axis && given.at[own] > x.at[own]))
            ls_decline(self, "has indices of %s for %s", ls_dims_text(given).text,
                       ls_dims_text(x).text);
    if (!ls_afford(self, indices.uniform ? 1 : ls_count_of(indices), 1)) return (index_rows){0};
    bool by_line =
        x.at[axis] > 0 && ls_same_dims(given, whole_lines) && varies_only_along(&indices, axis);
    index_rows found = {by_line ? axis : x.at[0] == LS_BATCH, .end = by_line ? axis + 1 : x.rank};
    if (axis < found.first || ls_merged_size(x, found.first, found.end) < 0 ||
        ls_follows_batch(&indices))
        ls_decline_mixing(self);
    found.rows = ls_with_sizes(self, (ls_dims){0}, given, found.first, found.end);
    int64_t count = ls_element_count(found.rows, 1),
            inner = ls_extent_of(given, found.end, x.rank, 1);
    LS_SCRATCH(found.places.at, count, self);
    for (int64_t i = 0; i < count && !ls_failed(self); i++) {
        int64_t place = 0, index = (int64_t)fmax(
                               fmin(ls_number_at(&indices, 0, i * inner), INT32_MAX), -INT32_MAX);
        for (int own = found.first; own < found.end; own++)
            place = next_place(self, place,
                               own == axis
                                   ? index
                                   : i / ls_extent_of(given, own + 1, found.end, 1) % given.at[own],
                               x.at[own]);
        found.places.at[found.places.count++] = place;
    }
    return found;
}

static ls_term gather_rows(ls_importer *self, ls_term x, index_rows found) {
    ls_term y = ls_taken(self, with_rows_as_one_axis(self, x, &found), found.first, found.places);
    return ls_reshaped(self, y,
                       ls_replacing_axes(self, x.dims, found.first, found.end, found.rows));
}

static ls_term gather_nd(ls_importer *self, ls_operands of) {
    int shared = (int)ls_min(ls_max(ls_whole_attribute(self, "batch_dims", 0), -1), LS_MOST_DIMS);
    return gather_rows(self, of.in[0], read_rows(self, of.in[0].dims, of.in[1], shared));
}

static ls_term gather_elements(ls_importer *self, ls_operands of) {
    return gather_rows(self, of.in[0], read_elements(self, of.in[0].dims, of.in[1]));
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

static ls_term scatter(ls_importer *self, ls_operands of) {
    static const char *const ops[] = {NULL, "add", "mul", "maximum", "minimum"};
    const char *op = ops[LS_CHOICE(self, "reduction", "none", "add", "mul", "max", "min")];
    ls_term x = ls_without_fixed_batch(self, of.in[0], of.in[2].dims);
    ls_dims whole = x.dims;
    index_rows found = strcmp(of.row->type, "ScatterND") ? read_elements(self, whole, of.in[1])
                                                         : read_rows(self, whole, of.in[1], 0);
    ls_dims rows =
        ls_replacing_axes(self, whole, found.first, found.end, LS_DIMS(found.places.count));
    ls_dims given = ls_replacing_axes(self, whole, found.first, found.end, found.rows);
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
    {LS_OPERATOR("GatherElements", gather_elements, 2, 2)},
    {LS_OPERATOR("GatherND", gather_nd, 2, 2)},
    {LS_OPERATOR("ScatterElements", scatter, 3, 3)},
    {LS_OPERATOR("ScatterND", scatter, 3, 3)},
    {0},
};
