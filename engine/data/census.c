#include "data/census.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "data/digest.h"
#include "data/room.h"
#include "data/serialize.h"

enum { MOST_CLASSES = 1 << 20, LONGEST_RUN = 8192 };

typedef struct {
    ls_dataset *dataset;
    ls_comm *comm;
    ls_pool *pool;
    ls_lexicon mine;
    int64_t pairs, changes; /* neighbours compared, and those that differed */
    uint64_t digest;        /* a sum over the samples, which has no order */
    float *target;
    bool probabilities;
    int64_t answers[2]; /* whether a target says no, in part at least, and whether one says yes */
} census;

/* Wide labels come in shorter runs. */
static int64_t run_length(const ls_catalog *catalog) {
    int64_t widest = 1;
    for (const ls_part *part = catalog->parts; part < catalog->parts + catalog->count;
         part = ls_next_part(part)) {
        if (!part->contents) continue;
        ls_row_form form = ls_array_row_form(&part->contents->labels);
        widest = ls_max(widest, ls_row_bytes(&form));
    }
    return ls_min(LONGEST_RUN, ls_ceil_div(LS_MIB, widest));
}

bool ls_labels_are_skimmed(const ls_dataset *dataset) {
    ls_run_limits limits = {.labels = run_length(&dataset->catalog)};
    int64_t ignored = dataset->settings->ignore_label ? dataset->facts.samples / 8 : 0;
    return !ls_room_for(ls_reader_bytes(dataset, limits) + ignored);
}

int ls_visit_labels(ls_dataset *dataset, ls_label_visitor *visit, void *context, ls_error *err) {
    const ls_catalog *catalog = &dataset->catalog;
    ls_comm *comm = dataset->job->comm;
    int64_t length = run_length(catalog), turn = 0;
    ls_reader *reader;
    int status = ls_reader_open(&reader, dataset, (ls_run_limits){.labels = length}, err);
    for (const ls_part *part = catalog->parts; part < catalog->parts + catalog->count;
         part = ls_next_part(part))
        for (int64_t row = 0; row < part->rows && !status; row += length) {
            if (ls_reader_of(catalog, part, turn++) != ls_comm_rank(comm)) continue;
            ls_span run = {part->first + row, part->first + ls_min(row + length, part->rows)};
            status = ls_fetch_labels(reader, run.first, run.end - run.first, err);
            if (!status) status = visit(context, reader, run, err);
            ls_comm_pulse(comm);
        }
    ls_reader_close(reader);
    return ls_comm_agree(comm, status, err);
}

static void note_sample(census *self, int64_t sample, const void *label, int64_t size,
                        bool ignored) {
    self->digest += ls_random(ls_digest(0, label, size), sample);
    if (ignored) self->dataset->ignored[sample / 64] |= (uint64_t)1 << sample % 64;
}

static int begin(census *self, ls_error *err) {
    ls_dataset *dataset = self->dataset;
    if (dataset->settings->ignore_label)
        LS_TRY(LS_NEW(dataset->ignored, dataset->facts.samples / 64 + 1, &dataset->pool, err));
    return LS_NEW(self->target, dataset->facts.form.values, self->pool, err);
}

static int check_some_count(const ls_dataset *dataset, ls_error *err) {
    if (dataset->subset_samples[LS_ALL_SAMPLES]) return 0;
    return LS_REFUSE(err, "%s: every label is %s, which is ignored; check ignore_label",
                     dataset->files.items[0], dataset->settings->ignore_label);
}

static int conduct(census *self, ls_label_visitor *visit, ls_error *err) {
    ls_dataset *dataset = self->dataset;
    LS_TRY(ls_comm_agree(self->comm, begin(self, err), err));
    LS_TRY(ls_visit_labels(dataset, visit, self, err));
    int64_t halves[] = {(int64_t)(self->digest >> 32), (int64_t)(self->digest & UINT32_MAX)};
    LS_TRY(ls_comm_combine(self->comm, halves, LS_COUNT(halves), LS_SUM, err));
    dataset->facts.label_digest = (((uint64_t)halves[0] << 32) + (uint64_t)halves[1]) | 1;
    if (dataset->ignored) /* no two ranks have set the same bit */
        LS_TRY(ls_combine_list(self->comm, (int64_t *)dataset->ignored,
                               dataset->facts.samples / 64 + 1, LS_SUM, err));
    ls_dataset_adopt_split(dataset, &(ls_split){0});
    return ls_comm_agree(self->comm, check_some_count(dataset, err), err);
}

/* ---- Classes ---- */

static int add_label(ls_lexicon *lexicon, ls_word word, census *self, ls_error *err) {
    LS_TRY(ls_lexicon_add(lexicon, word, self->pool, err));
    if (lexicon->count <= MOST_CLASSES) return 0;
    return LS_REFUSE(err, "%s: over %d distinct labels; check data.labels, or set loss to mse",
                     self->dataset->catalog.parts->labels, MOST_CLASSES);
}

static int count_run(void *context, ls_reader *reader, ls_span run, ls_error *err) {
    census *self = context;
    ls_label labels[2];
    for (int64_t sample = run.first; sample < run.end; sample++) {
        char *label = labels[sample % 2];
        LS_TRY(ls_take_label(label, reader, sample, err));
        note_sample(self, sample, label, (int64_t)strlen(label), !*label);
        if (*label) LS_TRY(add_label(&self->mine, (ls_word){label, 1, sample}, self, err));
        self->changes += sample > run.first && strcmp(labels[0], labels[1]) != 0;
    }
    self->pairs += run.end - run.first - 1;
    return 0;
}

static int wrap_own_share(ls_serialized *stream, census *self, ls_error *err) {
    for (int64_t i = 0; i < self->mine.count; i++) {
        LS_TRY(ls_serialize(stream, &self->mine.words[i], sizeof(ls_word), self->pool, err));
        LS_TRY(ls_serialize_text(stream, self->mine.words[i].text, self->pool, err));
    }
    return 0;
}

static int add_share(ls_lexicon *all, census *self, ls_serialized *share, ls_error *err) {
    while (share->taken < share->size) {
        ls_word word = *(const ls_word *)ls_deserialize(share, sizeof word);
        word.text = ls_deserialize_text(share);
        LS_TRY(add_label(all, word, self, err));
    }
    return 0;
}

static int check_order(const census *self, const ls_lexicon *all, ls_error *err) {
    int64_t sums[] = {self->pairs, self->changes};
    LS_TRY(ls_comm_combine(self->comm, sums, LS_COUNT(sums), LS_SUM, err));
    double samples = (double)self->dataset->facts.samples;
    double ignored = 1 - (double)self->dataset->subset_samples[LS_ALL_SAMPLES] / samples;
    double by_chance = 1 - ignored * ignored;
    for (int64_t i = 0; i < all->count; i++)
        by_chance -= pow((double)ls_word_at(all, i)->count / samples, 2);
    self->dataset->sorted = 2 * (double)sums[1] < by_chance * (double)sums[0];
    return 0;
}

int ls_take_census(ls_lexicon *labels, ls_dataset *dataset, ls_pool *pool, ls_error *err) {
    census self = {dataset, dataset->job->comm, .pool = pool};
    ls_serialized mine = {0};
    LS_TRY(conduct(&self, count_run, err));
    LS_TRY(ls_comm_agree(self.comm, wrap_own_share(&mine, &self, err), err));
    for (int rank = 0; rank < ls_comm_ranks(self.comm); rank++) {
        ls_pool passing = {.spills = true};
        ls_serialized share;
        int status = ls_serialized_share(&share, &mine, rank, self.comm, &passing, err);
        if (!status) status = ls_comm_agree(self.comm, add_share(labels, &self, &share, err), err);
        ls_pool_free(&passing);
        LS_TRY(status);
    }
    return check_order(&self, labels, err);
}

/* ---- Values ---- */

static int refuse_improbable(const census *self, int64_t sample, int64_t at, ls_error *err) {
    double value = self->target[at];
    ls_error_set(err, LOCKSTEP_BAD_INPUT,
                 "value %" PRId64 " of the target is %.7g, and bce takes 0 to 1; store 0 for no "
                 "and 1 for yes, or if it means unknown, set ignore_label=%.7g",
                 at, value, value);
    ls_place_label(err, ls_part_with_row(&self->dataset->catalog, sample), sample);
    return LOCKSTEP_BAD_INPUT;
}

static int check_run(void *context, ls_reader *reader, ls_span run, ls_error *err) {
    census *self = context;
    int64_t width = self->dataset->facts.form.values;
    for (int64_t sample = run.first; sample < run.end; sample++) {
        LS_TRY(ls_take_target(self->target, reader, sample, err));
        int64_t ignored = 0;
        for (int64_t i = 0; i < width; i++) {
            if (self->probabilities && (self->target[i] < 0 || self->target[i] > 1))
                return refuse_improbable(self, sample, i, err);
            ignored += isnan(self->target[i]) != 0;
            self->answers[0] |= self->target[i] < 1;
            self->answers[1] |= self->target[i] > 0;
        }
        note_sample(self, sample, self->target, 4 * width, ignored == width);
        if (self->dataset->trains && !self->probabilities)
            ls_add_targets(&self->dataset->facts.target_sums, self->target, 1, width);
    }
    return 0;
}

static int check_both_answers(census *self, ls_error *err) {
    const ls_dataset *dataset = self->dataset;
    LS_TRY(ls_comm_combine(self->comm, self->answers, LS_COUNT(self->answers), LS_GREATEST, err));
    if (self->answers[0] && self->answers[1]) return 0;
    return ls_comm_agree(self->comm,
                         LS_REFUSE(err,
                                   "%s: every target that counts is %d, which teaches nothing; "
                                   "store no as 0 and yes as 1%s",
                                   dataset->files.items[0], (int)self->answers[1],
                                   dataset->ignored ? ", and check ignore_label" : ""),
                         err);
}

int ls_total_target_sums(ls_dataset *dataset, ls_error *err) {
    ls_target_sums *sums = &dataset->facts.target_sums;
    return ls_comm_combine(dataset->job->comm, (int64_t *)sums, sizeof *sums / 8, LS_SUM, err);
}

int ls_dataset_check_targets(ls_dataset *dataset, bool probabilities, ls_error *err) {
    if (ls_labels_are_skimmed(dataset)) return 0;
    ls_pool pool = {0};
    census self = {dataset, dataset->job->comm, &pool, .probabilities = probabilities};
    int status = conduct(&self, check_run, err);
    if (!status && !probabilities) status = ls_total_target_sums(dataset, err);
    if (!status && probabilities && dataset->needs_classes) status = check_both_answers(&self, err);
    ls_pool_free(&pool);
    return status;
}
