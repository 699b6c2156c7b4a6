/* classes.c: from a dataset's distinct labels to its classes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sort.h"
#include "data/census.h"
#include "data/table/names.h"

enum { GUESSED_CLASSES = 256 }; /* of labels that were only skimmed */

typedef struct {
    ls_dataset *dataset;
    ls_pool pool;
    ls_lexicon all;
} census;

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
    ls_error_set(
        err, LOCKSTEP_BAD_INPUT,
        "the label %s is not one of the model's %" PRId64
        " classes (%s%s); correct it, train on data that has this class, or set ignore_label=%s",
        word->text, dataset->class_count, known, names->count > 10 ? ", ..." : "", word->text);
    return place_label(self, word, err);
}

static int adopt(census *self, const ls_classes *classes, ls_error *err) {
    ls_dataset *dataset = self->dataset;
    dataset->class_count = classes->count;
    dataset->class_names = (ls_lexicon){0};
    for (int64_t i = 0; classes->names && i < classes->count; i++) {
        LS_TRY(ls_lexicon_add(&dataset->class_names, (ls_word){.text = classes->names[i]},
                              &dataset->pool, err));
        dataset->name_letters += (int64_t)strlen(classes->names[i]);
    }
    LS_TRY(LS_NEW(dataset->class_counts, classes->count, &dataset->pool, err));
    const ls_word *unknown = NULL;
    for (int64_t i = 0; i < self->all.count; i++) {
        const ls_word *word = ls_word_at(&self->all, i);
        int64_t index = ls_class_of(dataset, word->text);
        if (index >= 0) dataset->class_counts[index] = word->count;
        if (index < 0 && (!unknown || word->first < unknown->first)) unknown = word;
    }
    return unknown ? refuse_unknown(self, unknown, err) : 0;
}

static int by_number(const void *left, const void *right) {
    ls_spill_jump();
    long long a = strtoll(*(const char *const *)left, NULL, 10);
    long long b = strtoll(*(const char *const *)right, NULL, 10);
    return (a > b) - (a < b);
}

/* The label most likely to be the mistake: the rarest of those that are not indexes. */
static const ls_word *rarest_outside(const ls_lexicon *labels, int64_t classes) {
    const ls_word *rarest = NULL;
    for (int64_t i = 0, number; i < labels->count; i++) {
        const ls_word *word = ls_word_at(labels, i);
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
        const ls_word *word = ls_word_at(&self->all, i);
        classes->numeric &= ls_label_number(&number, word->text);
        LS_TRY(LS_PRINT(names[i], pool, err, "%s", word->text));
    }
    classes->names = names;
    return ls_sort(names, classes->count, sizeof *names, classes->numeric ? by_number : ls_by_text,
                   err);
}

static int64_t one_hot_width(const ls_catalog *catalog) {
    int64_t width = 0;
    for (const ls_part *part = catalog->parts; part < catalog->parts + catalog->count;
         part = ls_next_part(part)) {
        ls_row_form form = ls_part_label_form(catalog, part);
        if (ls_row_elements(&form) > 1) width = ls_max(width, ls_row_elements(&form));
    }
    return width;
}

/* The numbers that stand for "no label" by custom. */
static bool is_marker(int64_t number) {
    static const int64_t markers[] = {-1, -99, -100, -999, -9999, 255, 999, 9999, 65535};
    for (int i = 0; i < LS_COUNT(markers); i++)
        if (number == markers[i]) return true;
    return false;
}

/* A marker that stands apart from two or more labels that are indexes, from 0 or from 1 up to
 * `last`. */
static const ls_word *find_stray(int64_t *last, const ls_lexicon *labels) {
    int64_t others = 0, greatest = 0, number;
    for (const ls_word *word = labels->words; word < labels->words + labels->count;
         word = ls_next_word(word)) {
        if (!ls_label_number(&number, word->text) || (number < 0 && !is_marker(number)))
            return NULL;
        others += !is_marker(number);
        if (!is_marker(number)) greatest = ls_max(greatest, number);
    }
    if (others < 2 || greatest > 2 * others) return NULL;
    const ls_word *stray = NULL;
    *last = greatest;
    for (const ls_word *word = labels->words; word < labels->words + labels->count;
         word = ls_next_word(word))
        if (ls_label_number(&number, word->text) && (number < 0 || number > greatest + 1) &&
            (!stray || word->first < stray->first))
            stray = word;
    return stray;
}

/* A number of classes that fits says that it is one of them. */
static int check_for_stray(const census *self, int64_t declared, ls_error *err) {
    int64_t last = 0, number;
    const ls_word *stray = declared == self->all.count ? NULL : find_stray(&last, &self->all);
    if (!stray || (ls_label_number(&number, stray->text) && number >= 0 && number < declared))
        return 0;
    ls_error_set(err, LOCKSTEP_BAD_INPUT,
                 "the label %s is not in 0 to %" PRId64
                 " like the others; if it means no label, set ignore_label=%s, and if it is a "
                 "class (of %s), classes=%" PRId64,
                 stray->text, last, stray->text, ls_counted(stray->count, "sample").text,
                 self->all.count);
    return place_label(self, stray, err);
}

static int refuse_single_class(const census *self, ls_error *err) {
    const ls_dataset *dataset = self->dataset;
    const ls_part *first = dataset->catalog.parts;
    const char *label = self->all.words->text, *path = first->location.path;
    const char *name = dataset->files.items[0];
    size_t length = strlen(name), folder = length + !ls_ends_with(name, "/");
    bool in_class_folder = !first->contents && !strncmp(path, name, length) &&
                           strlen(path) > folder && !strncmp(path + folder, label, strlen(label)) &&
                           path[folder + strlen(label)] == '/';
    if (in_class_folder)
        return LS_REFUSE(err,
                         "%s: all its photos are under one folder, and so of a single class; if "
                         "the class folders are in there, name it: %.*s%s",
                         name, (int)folder, path, label);
    if (!first->contents && dataset->label_files.count)
        return LS_REFUSE(err,
                         "%s: gives every photo the label '%s', and a single class teaches "
                         "nothing; name another column with labels=NAME",
                         dataset->label_files.items[0], label);
    if (!first->contents)
        return LS_REFUSE(err,
                         "%s: all its photos are of a single class, '%s'; sort them into a folder "
                         "for each class, or name a table of labels with train_labels=FILE",
                         name, label);
    return LS_REFUSE(err,
                     "%s: every label in %s is %s, and a single class teaches nothing; name other "
                     "labels with labels=NAME, or if this is meant, set classes",
                     first->labels, first->contents->labels.name, label);
}

static int check_for_missing(const census *self, ls_error *err) {
    static const char *const spellings[] = {"?", "na", "n/a", "#n/a", "nan", "null", NULL};
    for (const ls_word *word = self->all.words; word < self->all.words + self->all.count;
         word = ls_next_word(word)) {
        if (!ls_is_among(word->text, spellings)) continue;
        ls_error_set(
            err, LOCKSTEP_BAD_INPUT,
            "the label '%s' may mean that there is none; if so, set 'ignore_label=%s', and "
            "if it is a class (of %s), classes=%" PRId64,
            word->text, word->text, ls_counted(word->count, "sample").text, self->all.count);
        return place_label(self, word, err);
    }
    return 0;
}

static bool were_all_classes_before(const census *self) {
    const ls_classes *earlier = &self->dataset->earlier_classes;
    int64_t found = 0;
    for (int64_t i = 0; earlier->names && i < earlier->count; i++)
        found += ls_lexicon_find(&self->all, earlier->names[i]) >= 0;
    return found == self->all.count;
}

/* What the user has not said, and training would have to take on trust. */
static int check_certain(census *self, int64_t declared, ls_error *err) {
    enum { FEWEST_IDS = 8 };
    const ls_dataset *dataset = self->dataset;
    const ls_part *first = dataset->catalog.parts;
    int64_t distinct = self->all.count;
    if (dataset->needs_classes && distinct == 1) return refuse_single_class(self, err);
    if (were_all_classes_before(self)) return 0;
    LS_TRY(check_for_stray(self, declared, err));
    if (dataset->needs_classes && declared != distinct) LS_TRY(check_for_missing(self, err));
    if (first->contents && first->contents->labels.guessed && distinct >= FEWEST_IDS &&
        distinct == dataset->facts.samples)
        return LS_REFUSE(err,
                         "%s: found no labels but %s, which never repeats, as with IDs; name the "
                         "labels with labels=NAME, or their file with train_labels=FILE",
                         first->labels, first->contents->labels.name);
    if (declared == distinct) return 0;
    return dataset->needs_classes
               ? ls_check_lookalikes(&self->all, &self->pool, err)
               : ls_mention_lookalikes(&dataset->job->log, &self->all, &self->pool, err);
}

static int work_out(ls_classes *classes, census *self, int64_t declared, ls_error *err) {
    int64_t distinct = self->all.count, width = one_hot_width(&self->dataset->catalog);
    LS_TRY(check_certain(self, declared ? declared : width, err));
    *classes = (ls_classes){.count = declared ? declared : ls_max(width, distinct)};
    const ls_word *outside = rarest_outside(&self->all, classes->count);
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
    if (ls_labels_are_skimmed(dataset)) {
        int64_t guess = ls_max(one_hot_width(&dataset->catalog), GUESSED_CLASSES);
        *classes = (ls_classes){.count = declared ? declared : guess};
        return ls_dataset_adopt_classes(dataset, classes, err);
    }
    census self = {dataset, .pool.spills = true};
    int status = ls_take_census(&self.all, dataset, &self.pool, err);
    if (!status)
        status = ls_comm_agree(dataset->job->comm, work_out(classes, &self, declared, err), err);
    ls_pool_free(&self.pool);
    return status;
}

int ls_dataset_adopt_classes(ls_dataset *dataset, const ls_classes *classes, ls_error *err) {
    census self = {dataset, .pool.spills = true};
    int status =
        ls_labels_are_skimmed(dataset) ? 0 : ls_take_census(&self.all, dataset, &self.pool, err);
    if (!status) status = ls_comm_agree(dataset->job->comm, adopt(&self, classes, err), err);
    ls_pool_free(&self.pool);
    return status;
}

const int64_t *ls_dataset_class_counts(const ls_dataset *dataset) {
    return dataset->class_counts;
}
