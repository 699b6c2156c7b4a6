/* pack.c: from sources, perhaps through a shuffle, into one file or several. */
#include <glob.h>
#include <inttypes.h>

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "data/digest.h"
#include "data/files.h"
#include "data/form.h"
#include "data/hdf5/writer.h"
#include "data/label.h"
#include "data/output.h"
#include "data/pack/pack.h"
#include "data/pack/shuffler.h"
#include "data/table/record.h"

#define SHUFFLE_MEMORY (16 * LS_MIB)
enum { INPUTS, LABELS, MOST_SHARDS = 99999, MOST_NAMES_COMPARED = 30000 };

typedef struct {
    lockstep_job *job;
    const ls_pack_order *order;
    ls_pool pool;
    ls_pack_source samples, labels; /* the second is for a file of labels */
    ls_column columns[2];
    int column_count;
    ls_table_record table;
    ls_lexicon class_names;
    ls_shuffler *shuffler;
    const char **names;
    ls_writer **writers;
    int shards, begun;
    int64_t written, shard_end;
    uint64_t digest; /* of this shard's inputs so far */
    int64_t moves;   /* of a record: into the shuffle, or into a file */
    double started, shown;
} packing;

static int show_progress(packing *self, ls_error *err) {
    int64_t passes = self->shuffler ? 2 : 1, rows = self->samples.rows;
    bool last = ++self->moves == passes * rows;
    if (self->moves % 16 && !last) return 0;
    if (!self->order->quiet && (last || ls_now() - self->shown > 0.1)) {
        self->shown = ls_now();
        ls_show_samples(&self->job->log, "pack", self->moves / passes, rows, self->started);
    }
    return ls_pack_attend(self->job, err);
}

static int write_vocabulary(packing *self, ls_writer *writer, ls_error *err) {
    lockstep_strings words = self->samples.vocabulary;
    ls_column column = {"vocabulary", {.element = {LS_STRING, LS_NAME_BYTES}}, .rows = words.count};
    LS_TRY(ls_writer_add(writer, &column, err));
    for (int i = 0; i < words.count; i++)
        LS_TRY(ls_writer_append(writer, self->column_count, words.items[i],
                                (int64_t)strlen(words.items[i]) + 1, err));
    return 0;
}

static int begin_shard(packing *self, ls_error *err) {
    int shard = self->begun++;
    ls_span span = ls_share(self->samples.rows, shard, self->shards);
    self->shard_end = span.end;
    self->digest = 0;
    LS_TRY(ls_writer_open(&self->writers[shard], self->names[shard], err));
    ls_writer *writer = self->writers[shard];
    LS_TRY(ls_writer_note(writer, LS_FORMAT_ATTRIBUTE, LS_PACKED_FORMAT, err));
    if (self->samples.photo_extremes)
        LS_TRY(ls_writer_note_text(writer, LS_PHOTOS_ATTRIBUTE, self->samples.photo_extremes, err));
    if (self->table.digest) {
        LS_TRY(ls_writer_note(writer, LS_COLUMNS_ATTRIBUTE, self->table.digest, err));
        LS_TRY(ls_writer_note_text(writer, LS_TABLE_ATTRIBUTE, self->samples.columns, err));
    }
    for (int i = 0; i < self->column_count; i++) {
        self->columns[i].rows = span.end - span.first;
        LS_TRY(ls_writer_add(writer, &self->columns[i], err));
    }
    return self->samples.vocabulary.count ? write_vocabulary(self, writer, err) : 0;
}

static int write_record(const ls_record *record, void *context, ls_error *err) {
    packing *self = context;
    if (self->written == self->shard_end) LS_TRY(begin_shard(self, err));
    ls_writer *writer = self->writers[self->begun - 1];
    LS_TRY(ls_writer_append(writer, INPUTS, record->input.bytes, record->input.size, err));
    if (self->column_count > LABELS)
        LS_TRY(ls_writer_append(writer, LABELS, record->label.bytes, record->label.size, err));
    self->digest += ls_digest(0, record->input.bytes, record->input.size);
    if (++self->written == self->shard_end) {
        LS_TRY(ls_writer_note_on(writer, INPUTS, LS_DIGEST_ATTRIBUTE, (int64_t)self->digest, err));
        LS_TRY(ls_writer_finish(writer, err));
    }
    return show_progress(self, err);
}

static int note_name(packing *self, const char *name, ls_error *err) {
    if (self->order->quiet || self->class_names.count == MOST_NAMES_COMPARED) return 0;
    return ls_lexicon_add(&self->class_names, (ls_word){name, .count = 1}, &self->pool, err);
}

static int copy_records(packing *self, ls_error *err) {
    bool named =
        self->column_count > LABELS && self->columns[LABELS].form.element.kind == LS_STRING;
    for (int64_t row = 0; row < self->samples.rows; row++) {
        ls_record record = {0}, apart = {0};
        LS_TRY(self->samples.next(&record, &self->samples, err));
        if (self->labels.next) LS_TRY(self->labels.next(&apart, &self->labels, err));
        if (!self->samples.has_labels) record.label = apart.label;
        if (named) LS_TRY(note_name(self, record.label.bytes, err));
        if (self->shuffler) LS_TRY(ls_shuffler_add(self->shuffler, &record, err));
        LS_TRY(self->shuffler ? show_progress(self, err) : write_record(&record, self, err));
    }
    return self->shuffler ? ls_shuffler_drain(self->shuffler, write_record, self, err) : 0;
}

/* A file of labels goes with the samples row by row. */
static int check_pairing(const packing *self, ls_error *err) {
    const ls_pack_source *samples = &self->samples, *labels = &self->labels;
    const char *data = self->order->sources.items[0], *path = self->order->labels.items[0];
    bool same_keys = labels->keys.set == samples->keys.set;
    if (same_keys && labels->keys.order != samples->keys.order)
        return LS_REFUSE(
            err,
            "%s has the IDs of %s in another order; sort both by them, or join them into one table",
            path, data);
    if (!same_keys && labels->keys.shuffled)
        return LS_REFUSE(err,
                         "%s: its IDs number the rows of %s, but out of order; sort it by them, or "
                         "if the samples are in this order too, take that column out",
                         path, data);
    if (labels->rows == samples->rows) return 0;
    return LS_REFUSE(err, "%s has %s, but %s has %s; give one label for each sample%s", data,
                     ls_counted(samples->rows, "sample").text, path,
                     ls_counted(labels->rows, "label").text,
                     labels->rows == samples->rows + 1 && labels->headless
                         ? ", or if its first row is a header, set header=true"
                         : "");
}

static int open_sources(packing *self, ls_error *err) {
    const ls_pack_order *order = self->order;
    ls_source_request wish = {self->job,
                              order->settings,
                              order->sources,
                              .wants_inputs = true,
                              .wants_labels = !order->labels.count && !order->unlabelled,
                              .vocabulary = order->vocabulary,
                              .model = order->model,
                              .label_files = order->labels};
    LS_TRY(ls_source_open(&self->samples, &wish, err));
    int64_t rows = self->samples.rows;
    if (!rows)
        return LS_REFUSE(err, "%s: holds no samples; check that it is the right file",
                         order->sources.items[0]);
    if (!order->labels.count || self->samples.has_labels) return 0;
    wish = (ls_source_request){
        self->job,       order->settings,
        order->labels,   .wants_labels = true,
        .samples = rows, .model = {order->model.targets, .guide = order->model.guide}};
    LS_TRY(ls_source_open(&self->labels, &wish, err));
    return check_pairing(self, err);
}

/* Gives rows the axes of the setting `shape`, and returns their layout. */
static ls_layout reshape(ls_row_form *row, const ls_sample_form *form) {
    ls_row_form shaped = ls_row_of_form(form, form->planar);
    row->rank = shaped.rank - (form->shape.c == 1 && form->axes > 1);
    memcpy(row->dims, shaped.dims, sizeof row->dims);
    return ls_layout_with(form->axes, form->planar);
}

static int settle_columns(packing *self, ls_error *err) {
    const ls_data_settings *settings = self->order->settings;
    const ls_pack_source *samples = &self->samples;
    ls_row_form inputs = samples->inputs;
    ls_layout layout = samples->layout ? samples->layout : settings->layout;
    ls_sample_form wanted = {0}, form;
    if (ls_is_number(inputs.element) && !self->order->keeps_shape &&
        ls_form_of_setting(&wanted, settings->shape)) {
        int status = samples->layout ? 0 : ls_check_shape_order(&wanted, &inputs, layout, err);
        if (!status) status = ls_form_of_row(&form, &inputs, layout, &wanted, err);
        if (status) ls_error_place(err, "%s", samples->paths.items[0]);
        LS_TRY(status);
        layout = reshape(&inputs, &form);
    }
    self->columns[INPUTS] =
        (ls_column){"inputs", inputs, .layout = layout ? ls_layout_name(layout) : NULL};
    const ls_pack_source *labelled = samples->has_labels ? samples : &self->labels;
    self->columns[LABELS] = (ls_column){"labels", .form = labelled->labels};
    if (ls_row_elements(&labelled->labels) == 1) self->columns[LABELS].form.rank = 0;
    self->column_count = 1 + labelled->has_labels;
    LS_TRY(ls_record_label_names(&self->samples.columns, labelled->label_names, &self->pool, err));
    return ls_table_record_read(&self->table, samples->columns, &self->pool, err);
}

static int check_output(const packing *self, const char *name, ls_error *err) {
    static const char *const datasets[] = {"inputs", "labels", "vocabulary", NULL};
    const ls_pack_order *order = self->order;
    const char *const *words = &order->settings->vocabulary;
    LS_TRY(ls_spare_inputs(name, order->sources, err));
    LS_TRY(ls_spare_inputs(name, order->labels, err));
    LS_TRY(ls_spare_inputs(name, (lockstep_strings){words, *words != NULL}, err));
    ls_written_file file;
    if (!ls_output_is_taken(self->job, name) ||
        (ls_writer_recognize(&file, name, datasets) && file.packed))
        return 0;
    return ls_refuse_output(name, "a file as pack left it", err);
}

static int name_shards(packing *self, ls_error *err) {
    const char *out = self->order->out, *ending = strrchr(out, '.');
    self->shards = (int)ls_max(self->order->shards, 1);
    if (self->shards > MOST_SHARDS)
        return LS_REFUSE(err, "cannot make %d shards; lower --shards to at most %d", self->shards,
                         MOST_SHARDS);
    LS_TRY(LS_NEW(self->names, self->shards, &self->pool, err));
    // NOLINTNEXTLINE(bugprone-sizeof-expression): it is an array of pointers
    LS_TRY(LS_NEW(self->writers, self->shards, &self->pool, err));
    for (int shard = 0; shard < self->shards; shard++) {
        self->names[shard] = out;
        if (self->shards > 1)
            LS_TRY(LS_PRINT(self->names[shard], &self->pool, err, "%.*s-%05d-of-%05d%s",
                            (int)(ending - out), out, shard, self->shards, ending));
        LS_TRY(check_output(self, self->names[shard], err));
    }
    return 0;
}

/* What only the opened sources can tell. */
static int check_shards(packing *self, ls_error *err) {
    if (self->shards > self->samples.rows)
        return LS_REFUSE(err, "cannot make %d shards of %s; lower --shards to at most %" PRId64,
                         self->shards, ls_counted(self->samples.rows, "sample").text,
                         self->samples.rows);
    for (int shard = 0; shard < self->shards; shard++) {
        if (access(self->names[shard], F_OK)) continue;
        for (int i = 0; i < self->samples.paths.count; i++)
            LS_TRY(ls_spare_input(self->names[shard], self->samples.paths.items[i], err));
        for (int i = 0; i < self->labels.paths.count; i++)
            LS_TRY(ls_spare_input(self->names[shard], self->labels.paths.items[i], err));
    }
    return ls_make_parents(self->order->out, err);
}

/* A folder or glob would take in an earlier run's shards along with these. */
static int mention_leftovers(packing *self, ls_error *err) {
    const char *out = self->order->out, *ending = strrchr(out, '.'), *pattern;
    LS_TRY(LS_PRINT(pattern, &self->pool, err, "%.*s-*-of-*%s", (int)(ending - out), out, ending));
    glob_t found = {0};
    if (!glob(pattern, 0, NULL, &found) &&
        found.gl_pathc > (size_t)(self->shards > 1 ? self->shards : 0))
        ls_say(&self->job->log, LOCKSTEP_WARNING,
               "%s also matches shards from an earlier pack; remove those before training",
               pattern);
    globfree(&found);
    return 0;
}

static int report(packing *self, ls_error *err) {
    char where[2 * PATH_MAX] = "";
    ls_append(where, sizeof where, "%s", self->names[0]);
    if (self->shards > 1) ls_append(where, sizeof where, " ... %s", self->names[self->shards - 1]);
    ls_say(&self->job->log, LOCKSTEP_INFO, "packed %s of %s, %s labels, into %s",
           ls_counted(self->samples.rows, "sample").text,
           ls_row_text(&self->columns[INPUTS].form).text,
           self->column_count > LABELS ? "with" : "without", where);
    LS_TRY(ls_mention_lookalikes(&self->job->log, &self->class_names, &self->pool, err));
    return mention_leftovers(self, err);
}

static int run(packing *self, ls_error *err) {
    const ls_pack_order *order = self->order;
    LS_TRY(ls_reserve_standard_streams(err));
    LS_TRY(name_shards(self, err));
    LS_TRY(open_sources(self, err));
    LS_TRY(settle_columns(self, err));
    LS_TRY(check_shards(self, err));
    ls_shuffle_request shuffle = {self->samples.rows, order->seed, order->out, SHUFFLE_MEMORY};
    if (order->shuffle) LS_TRY(ls_shuffler_open(&self->shuffler, &shuffle, err));
    self->started = self->shown = ls_now();
    LS_TRY(copy_records(self, err));
    for (int shard = 0; shard < self->shards; shard++)
        LS_TRY(ls_writer_publish(self->writers[shard], err));
    return order->quiet ? 0 : report(self, err);
}

static int copy_origins(ls_pack_origins *origins, const packing *self, ls_pool *pool,
                        ls_error *err) {
    const ls_pack_source *samples = &self->samples;
    const char *labels = (samples->has_labels ? samples : &self->labels)->names[LABELS];
    if (samples->names[INPUTS])
        LS_TRY(LS_PRINT(origins->inputs, pool, err, "%s", samples->names[INPUTS]));
    if (labels) LS_TRY(LS_PRINT(origins->labels, pool, err, "%s", labels));
    if (!samples->named) return 0;
    LS_TRY(LS_NEW(origins->files, samples->paths.count, pool, err));
    for (int i = 0; i < samples->paths.count; i++)
        LS_TRY(LS_PRINT(origins->files[i], pool, err, "%s", samples->paths.items[i]));
    return 0;
}

int ls_pack(ls_pack_origins *origins, lockstep_job *job, const ls_pack_order *order, ls_pool *pool,
            ls_error *err) {
    packing self = {.job = job, .order = order};
    int status = run(&self, err);
    if (!status && origins) status = copy_origins(origins, &self, pool, err);
    for (int shard = 0; shard < self.begun; shard++)
        ls_writer_close(self.writers[shard]);
    ls_shuffler_close(self.shuffler);
    ls_source_close(&self.samples);
    ls_source_close(&self.labels);
    ls_pool_free(&self.pool);
    return status;
}
