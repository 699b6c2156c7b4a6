#include "data/split.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/census.h"
#include "data/loader/permutation.h"
#include "data/volume/volumes.h"

ls_split ls_plain_split(double share, int64_t seed, int64_t samples) {
    if (share == 0) return (ls_split){0};
    int64_t held = ls_min(ls_max(llround(share * (double)samples), 1), samples - 1);
    return (ls_split){share, seed, samples, .boundary = held};
}

static int64_t place_of(const ls_split *split, int64_t sample) {
    return ls_permute(ls_key((uint64_t)split->seed, LS_FOR_SPLIT, 0), sample, split->samples);
}

static int by_value(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

bool ls_is_held_out(const ls_split *split, int64_t sample) {
    if (split->share == 0) return false;
    int64_t place = place_of(split, sample);
    bool excepted =
        split->exception_count &&
        bsearch(&place, split->exceptions, (size_t)split->exception_count, sizeof place, by_value);
    return (place < split->boundary) != excepted;
}

void ls_dataset_adopt_split(ls_dataset *dataset, const ls_split *split) {
    int64_t *counts = dataset->subset_samples;
    int64_t held = dataset->volumes ? ls_volumes_split(dataset, split) : split->boundary;
    dataset->split = *split;
    for (int64_t i = 0; i < split->exception_count; i++)
        held += split->exceptions[i] < split->boundary ? -1 : 1;
    counts[LS_ALL_SAMPLES] = dataset->facts.samples;
    for (int64_t sample = 0; dataset->ignored && sample < dataset->facts.samples; sample++) {
        if (!ls_is_ignored(dataset, sample)) continue;
        counts[LS_ALL_SAMPLES]--;
        held -= ls_is_held_out(split, sample);
    }
    counts[LS_HELD_OUT_SAMPLES] = held;
    counts[LS_KEPT_SAMPLES] = counts[LS_ALL_SAMPLES] - held;
}

/* Of each class, the first place and the last. The one is always held out, and the other kept. */
typedef struct {
    ls_split split;
    int64_t *first, *last, count;
} class_ends;

static int note_ends(void *context, ls_reader *reader, ls_span run, ls_error *err) {
    class_ends *ends = context;
    for (int64_t sample = run.first; sample < run.end; sample++) {
        int32_t class;
        LS_TRY(ls_take_target(&class, reader, sample, err));
        if (ls_is_ignored(ls_reader_dataset(reader), sample)) continue;
        int64_t place = place_of(&ends->split, sample);
        ends->first[class] = ls_min(ends->first[class], place);
        ends->last[class] = ls_max(ends->last[class], place);
    }
    return 0;
}

/* Leaves those of the classes that have two samples, each list in order. */
static int find_ends(class_ends *ends, ls_dataset *dataset, ls_pool *pool, ls_error *err) {
    ls_comm *comm = dataset->job->comm;
    int64_t classes = dataset->class_count;
    LS_TRY(ls_comm_agree(comm, LS_NEW(ends->first, 2 * classes, pool, err), err));
    ends->last = ends->first + classes;
    for (int64_t c = 0; c < classes; c++)
        ends->first[c] = INT64_MAX;
    LS_TRY(ls_visit_labels(dataset, note_ends, ends, err));
    LS_TRY(ls_comm_combine(comm, ends->first, classes, LS_LEAST, err));
    LS_TRY(ls_comm_combine(comm, ends->last, classes, LS_GREATEST, err));
    for (int64_t c = 0; c < classes; c++) {
        if (ends->first[c] >= ends->last[c]) continue;
        ends->first[ends->count] = ends->first[c];
        ends->last[ends->count++] = ends->last[c];
    }
    qsort(ends->first, (size_t)ends->count, sizeof *ends->first, by_value);
    qsort(ends->last, (size_t)ends->count, sizeof *ends->last, by_value);
    return 0;
}

/* It never falls as the boundary rises, and rises by at most 1. */
static int64_t held_with(const class_ends *ends, int64_t boundary) {
    int64_t held = boundary;
    for (int64_t i = 0; i < ends->count; i++)
        held += (ends->first[i] >= boundary) - (ends->last[i] < boundary);
    return held;
}

/* The boundary moves so that as many are held out as were asked for, if that can be. */
static int make_exceptions(class_ends *ends, ls_pool *pool, ls_error *err) {
    ls_split *split = &ends->split;
    int64_t wanted = split->boundary, least = 0, most = split->samples, *exceptions;
    if (held_with(ends, wanted) == wanted) least = most = wanted;
    while (least < most) {
        int64_t middle = least + (most - least) / 2;
        if (held_with(ends, middle) >= wanted)
            most = middle;
        else
            least = middle + 1;
    }
    split->boundary = least;
    LS_TRY(LS_NEW(exceptions, ends->count, pool, err));
    for (int64_t i = 0; i < ends->count && ends->last[i] < least; i++)
        exceptions[split->exception_count++] = ends->last[i];
    for (int64_t i = 0; i < ends->count; i++)
        if (ends->first[i] >= least) exceptions[split->exception_count++] = ends->first[i];
    split->exceptions = exceptions;
    return 0;
}

int ls_dataset_choose_split(ls_split *split, ls_dataset *dataset, int64_t seed, ls_error *err) {
    class_ends ends = {
        .split = ls_plain_split(dataset->settings->validation_split, seed, dataset->facts.samples)};
    ls_pool pool = {0};
    int status = 0;
    if (ends.split.share > 0 && dataset->targets == LS_CLASS_TARGETS &&
        !ls_labels_are_skimmed(dataset)) {
        status = find_ends(&ends, dataset, &pool, err);
        if (!status)
            status =
                ls_comm_agree(dataset->job->comm, make_exceptions(&ends, &dataset->pool, err), err);
    }
    ls_pool_free(&pool);
    *split = ends.split;
    if (!status) ls_dataset_adopt_split(dataset, split);
    return status;
}
