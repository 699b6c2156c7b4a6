/* classes.c: go through every label, each rank its share, to find or check the classes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "data/loader/reader.h"
#include "data/serialize.h"

enum { MOST_CLASSES = 1 << 20, LONGEST_RUN = 8192 };

typedef struct {
    ls_dataset *dataset;
    ls_comm *comm;
    ls_pool pool;
    ls_lexicon mine, all;
    int64_t pairs, changes; /* neighbours compared, and those that differed */
    int64_t one_hot_width;  /* or 0 */
} census;

static int add_label(ls_lexicon *lexicon, ls_word word, census *self, ls_error *err) {
    LS_TRY(ls_lexicon_add(lexicon, word, &self->pool, err));
    if (lexicon->count <= MOST_CLASSES) return 0;
    return LS_REFUSE(err, "%s: over %d distinct labels; check data.labels, or set loss to mse",
                     self->dataset->catalog.parts->labels, MOST_CLASSES);
}

static int count_run(census *self, ls_reader *reader, int64_t first, int64_t count, ls_error *err) {
    ls_label labels[2];
    LS_TRY(ls_fetch_labels(reader, first, count, err));
    for (int64_t i = 0; i < count; i++) {
        LS_TRY(ls_take_label(labels[i % 2], reader, first + i, err));
        LS_TRY(add_label(&self->mine, (ls_word){labels[i % 2], 1, first + i}, self, err));
        self->changes += i && strcmp(labels[0], labels[1]) != 0;
    }
    self->pairs += count - 1;
    ls_comm_pulse(self->comm);
    return 0;
}

/* Wide labels come in shorter runs. */
static int64_t run_length(census *self) {
    const ls_catalog *catalog = &self->dataset->catalog;
    int64_t widest = 1;
    for (const ls_part *part = catalog->parts; part < catalog->parts + catalog->count; part++) {
        if (!part->contents) continue;
        ls_row_form form = ls_array_row_form(&part->contents->labels);
        widest = ls_max(widest, ls_row_bytes(&form));
        if (ls_row_elements(&form) > 1)
            self->one_hot_width = ls_max(self->one_hot_width, ls_row_elements(&form));
    }
    return ls_min(LONGEST_RUN, ls_ceil_div(LS_MIB, widest));
}

static int count_own_share(census *self, ls_error *err) {
    const ls_catalog *catalog = &self->dataset->catalog;
    int64_t length = run_length(self), turn = 0;
    ls_reader *reader;
    int status = ls_reader_open(&reader, self->dataset, (ls_run_limits){.labels = length}, err);
    for (const ls_part *part = catalog->parts; part < catalog->parts + catalog->count; part++)
        for (int64_t row = 0; row < part->rows && !status; row += length)
            if (ls_reader_of(catalog, part, turn++) == ls_comm_rank(self->comm))
                status = count_run(self, reader, part->first + row,
                                   ls_min(length, part->rows - row), err);
    ls_reader_close(reader);
    return status;
}

static int wrap_own_share(ls_parcel *parcel, census *self, ls_error *err) {
    LS_TRY(count_own_share(self, err));
    for (int64_t i = 0; i < self->mine.count; i++) {
        LS_TRY(ls_parcel_put(parcel, &self->mine.words[i], sizeof(ls_word), &self->pool, err));
        LS_TRY(ls_parcel_put_text(parcel, self->mine.words[i].text, &self->pool, err));
    }
    return 0;
}

static int add_share(census *self, ls_parcel *share, ls_error *err) {
    while (share->taken < share->size) {
        ls_word word = *(const ls_word *)ls_parcel_take(share, sizeof word);
        word.text = ls_parcel_take_text(share);
        LS_TRY(add_label(&self->all, word, self, err));
    }
    return 0;
}

static int judge_order(census *self, ls_error *err) {
    int64_t sums[] = {self->pairs, self->changes};
    LS_TRY(ls_comm_combine(self->comm, sums, LS_COUNT(sums), LS_SUM, err));
    double by_chance = 1;
    for (int64_t i = 0; i < self->all.count; i++) {
        double share = (double)self->all.words[i].count / (double)self->dataset->facts.samples;
        by_chance -= share * share;
    }
    self->dataset->sorted = 2 * (double)sums[1] < by_chance * (double)sums[0];
    return 0;
}

static int take_census(census *self, ls_error *err) {
    ls_parcel mine = {0};
    LS_TRY(ls_comm_agree(self->comm, wrap_own_share(&mine, self, err), err));
    for (int rank = 0; rank < ls_comm_ranks(self->comm); rank++) {
        ls_pool passing = {0};
        ls_parcel share;
        int status = ls_parcel_share(&share, &mine, rank, self->comm, &passing, err);
        if (!status) status = ls_comm_agree(self->comm, add_share(self, &share, err), err);
        ls_pool_free(&passing);
        LS_TRY(status);
    }
    return judge_order(self, err);
}

static int place_label(const census *self, const ls_word *word, ls_error *err) {
    ls_place_label(err, ls_part_with_row(&self->dataset->catalog, word->first), word->first);
    return err->status;
}

static int refuse_unknown(const census *self, const ls_word *word, ls_error *err) {
    const ls_dataset *dataset = self->dataset;
    const ls_lexicon *names = &dataset->class_names;
    char known[400] = "";
    if (!names->count) ls_append(known, sizeof known, "0 to %" PRId64, dataset->class_count - 1);
    for (int64_t i = 0; i < ls_min(names->count, 10); i++)
        ls_append(known, sizeof known, "%s%s", i ? ", " : "", names->words[i].text);
    if (dataset->facts.named && self->all.count == 1)
        return LS_REFUSE(
            err,
            "%s: has no folders named after the model's classes (%s%s); sort the photos "
            "into those, or use predict, which needs no labels",
            dataset->files.items[0], known, names->count > 10 ? ", ..." : "");
    ls_error_set(err, LOCKSTEP_BAD_INPUT,
                 "the label %s is not one of the model's %" PRId64
                 " classes (%s%s); correct it, or train on data that has this class",
                 word->text, dataset->class_count, known, names->count > 10 ? ", ..." : "");
    return place_label(self, word, err);
}

static int adopt(census *self, const ls_classes *classes, ls_error *err) {
    ls_dataset *dataset = self->dataset;
    dataset->class_count = classes->count;
    dataset->class_names = (ls_lexicon){0};
    for (int64_t i = 0; classes->names && i < classes->count; i++)
        LS_TRY(ls_lexicon_add(&dataset->class_names, (ls_word){.text = classes->names[i]},
                              &dataset->pool, err));
    LS_TRY(LS_NEW(dataset->class_counts, classes->count, &dataset->pool, err));
    const ls_word *unknown = NULL;
    for (int64_t i = 0; i < self->all.count; i++) {
        const ls_word *word = &self->all.words[i];
        int64_t index = ls_class_of(dataset, word->text);
        if (index >= 0) dataset->class_counts[index] = word->count;
        if (index < 0 && (!unknown || word->first < unknown->first)) unknown = word;
    }
    return unknown ? refuse_unknown(self, unknown, err) : 0;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int by_number(const void *left, const void *right) {
    long long a = strtoll(*(const char *const *)left, NULL, 10);
    long long b = strtoll(*(const char *const *)right, NULL, 10);
    return (a > b) - (a < b);
}

/* The label most likely to be the mistake: the rarest of those that are not indexes. */
static const ls_word *rarest_outside(const ls_lexicon *labels, int64_t classes) {
    const ls_word *rarest = NULL;
    for (int64_t i = 0, number; i < labels->count; i++) {
        const ls_word *word = &labels->words[i];
        if (ls_label_number(&number, word->text) && number >= 0 && number < classes) continue;
        if (!rarest || word->count < rarest->count ||
            (word->count == rarest->count && word->first > rarest->first))
            rarest = word;
    }
    return rarest;
}

static int name_classes(ls_classes *classes, census *self, ls_error *err) {
    ls_pool *pool = &self->dataset->pool;
    const char **names;
    LS_TRY(LS_NEW(names, classes->count, pool, err));
    classes->numeric = true;
    for (int64_t i = 0, number; i < classes->count; i++) {
        const ls_word *word = &self->all.words[i];
        classes->numeric &= ls_label_number(&number, word->text);
        LS_TRY(LS_PRINT(names[i], pool, err, "%s", word->text));
    }
    qsort(names, (size_t)classes->count, sizeof *names, classes->numeric ? by_number : by_text);
    classes->names = names;
    return 0;
}

static int work_out(ls_classes *classes, census *self, int64_t declared, ls_error *err) {
    int64_t distinct = self->all.count;
    *classes = (ls_classes){.count = declared ? declared : ls_max(self->one_hot_width, distinct)};
    const ls_word *outside = rarest_outside(&self->all, classes->count);
    if (outside)
        LS_TRY(ls_mention_lookalikes(&self->dataset->job->voice, &self->all, &self->pool, err));
    int64_t number;
    if (outside && distinct != classes->count && !ls_label_number(&number, outside->text)) {
        ls_error_set(err, LOCKSTEP_BAD_INPUT,
                     "the data has %s, of which '%s' is the rarest, but the model has %" PRId64
                     " classes; give the last layer 'out: classes' and leave classes unset, or "
                     "correct the labels",
                     ls_counted(distinct, "distinct label").text, outside->text, classes->count);
        return place_label(self, outside, err);
    }
    if (outside && distinct != classes->count) {
        ls_error_set(
            err, LOCKSTEP_BAD_INPUT,
            "the label %s is not in 0 to %" PRId64 ", and the data has %s for %" PRId64
            " classes; correct the label, or set classes and the last layer's out to match",
            outside->text, classes->count - 1, ls_counted(distinct, "distinct label").text,
            classes->count);
        return place_label(self, outside, err);
    }
    if (outside) LS_TRY(name_classes(classes, self, err));
    return adopt(self, classes, err);
}

int ls_dataset_find_classes(ls_classes *classes, ls_dataset *dataset, int64_t declared,
                            ls_error *err) {
    census self = {.dataset = dataset, .comm = dataset->job->comm};
    int status = take_census(&self, err);
    if (!status) status = ls_comm_agree(self.comm, work_out(classes, &self, declared, err), err);
    ls_pool_free(&self.pool);
    return status;
}

int ls_dataset_adopt_classes(ls_dataset *dataset, const ls_classes *classes, ls_error *err) {
    census self = {.dataset = dataset, .comm = dataset->job->comm};
    int status = take_census(&self, err);
    if (!status) status = ls_comm_agree(self.comm, adopt(&self, classes, err), err);
    ls_pool_free(&self.pool);
    return status;
}

const int64_t *ls_dataset_class_counts(const ls_dataset *dataset) {
    return dataset->class_counts;
}
