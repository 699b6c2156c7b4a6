#include "data/image/photo_table.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "data/digest.h"
#include "data/label.h"
#include "data/serialize.h"

static bool skips(const ls_photo_table *self) {
    return self->request->settings->bad_files == LS_BAD_FILES_SKIP;
}

int ls_photo_table_find(ls_photo_table *self, const char *path, ls_error *err) {
    ls_comm *comm = self->job->comm;
    struct stat info;
    bool has = !stat(path, &info) && S_ISREG(info.st_mode);
    int64_t holder = has ? ls_comm_rank(comm) : ls_comm_ranks(comm);
    LS_TRY(ls_comm_combine(comm, &holder, 1, LS_LEAST, err));
    self->path = path;
    self->holder = (int)holder;
    return 0;
}

static int64_t label_bytes(const ls_file_table *table, const void *label) {
    if (!table->has_labels) return 0;
    return table->labels.element.kind == LS_STRING ? (int64_t)strlen(label) + 1
                                                   : ls_row_bytes(&table->labels);
}

static int wrap_table(ls_serialized *stream, ls_photo_table *self, ls_file_test files,
                      ls_error *err) {
    const ls_catalog_request *request = self->request;
    ls_file_table_request wish = {self->job, request->settings, self->path, request->labels, files};
    ls_file_table table;
    ls_pool *pool = &self->scratch;
    LS_TRY(ls_read_file_table(&table, &wish, pool, err));
    if (!table.count) return LS_REFUSE(err, "%s: has no rows; give one for each photo", self->path);
    LS_TRY(ls_serialize(stream, &table, sizeof table, pool, err));
    for (const ls_file_row *row = table.rows; row < table.rows + table.count; row++) {
        ls_spill_step();
        int64_t head[] = {row->line, label_bytes(&table, row->label)};
        LS_TRY(ls_serialize(stream, head, sizeof head, pool, err));
        LS_TRY(ls_serialize_text(stream, row->name, pool, err));
        if (head[1]) LS_TRY(ls_serialize(stream, row->label, head[1], pool, err));
    }
    return 0;
}

static int unwrap_table(ls_photo_table *self, ls_serialized *stream, ls_error *err) {
    ls_file_table *table = &self->table;
    *table = *(const ls_file_table *)ls_deserialize(stream, sizeof *table);
    LS_TRY(LS_NEW(table->rows, table->count, &self->scratch, err));
    for (ls_file_row *row = table->rows; row < table->rows + table->count; row++) {
        const int64_t *head = ls_deserialize(stream, 2 * LS_SIZEOF(int64_t));
        ls_spill_pass(sizeof *row);
        row->line = head[0];
        row->name = ls_deserialize_text(stream);
        row->label = head[1] ? ls_deserialize(stream, head[1]) : "";
    }
    return LS_NEW(self->part_of, table->count, &self->scratch, err);
}

int ls_photo_table_share(ls_photo_table *self, ls_file_test files, ls_error *err) {
    ls_comm *comm = self->job->comm;
    ls_serialized mine = {0}, shared;
    LS_TRY(ls_comm_agree(
        comm, ls_comm_rank(comm) == self->holder ? wrap_table(&mine, self, files, err) : 0, err));
    LS_TRY(ls_serialized_share(&shared, &mine, self->holder, comm, &self->scratch, err));
    return ls_comm_agree(comm, unwrap_table(self, &shared, err), err);
}

int ls_place_row(const ls_photo_table *self, const ls_file_row *row, ls_error *err) {
    ls_error_place(err, "%s, line %" PRId64, self->path, row->line);
    return err->status;
}

int ls_refuse_doubled_row(const ls_photo_table *self, const ls_file_row *row, int64_t earlier_line,
                          const char *photo, ls_error *err) {
    ls_error_set(err, LOCKSTEP_BAD_INPUT,
                 "%.400s is named on line %" PRId64 " too; give each photo one row", photo,
                 earlier_line);
    return ls_place_row(self, row, err);
}

/* As the class that it would be, or empty. */
static void spell(ls_label text, const ls_file_table *table, const ls_file_row *row) {
    if (!table->has_labels || ls_label_of_row(text, &table->labels, row->label, &(ls_error){0}))
        *text = '\0';
}

static int attach_labels(ls_lexicon *classes, ls_photo_table *self, ls_error *err) {
    const ls_file_table *table = &self->table;
    ls_catalog *catalog = self->catalog;
    bool numbers = table->has_labels && table->labels.element.kind != LS_STRING;
    int64_t size = numbers ? ls_row_bytes(&table->labels) : 0;
    char *values;
    LS_TRY(LS_NEW(values, ls_times(size, catalog->count) + 1, self->pool, err));
    for (int64_t i = 0; i < table->count; i++) {
        ls_spill_pass(2 * LS_SPILL_JUMP_BYTES); /* to its photo, and to the values of that */
        if (self->part_of[i] < 0) continue;
        ls_part *part = &catalog->parts[self->part_of[i]];
        const char *text = table->rows[i].label;
        ls_label spelt;
        if (numbers) {
            part->values = memcpy(values + self->part_of[i] * size, text, (size_t)size);
            spell(spelt, table, &table->rows[i]);
            text = spelt;
        }
        part->unlabelled = !table->has_labels;
        LS_TRY(ls_lexicon_add(classes, (ls_word){.text = text}, self->pool, err));
        part->labels = classes->words[ls_lexicon_find(classes, text)].text;
    }
    if (numbers) catalog->photo_values = table->labels;
    catalog->label_names = table->label_names;
    catalog->has_class_names = table->has_labels;
    return 0;
}

static int check_absent(const ls_photo_table *self, const char *absent, ls_error *err) {
    const ls_file_table *table = &self->table;
    const ls_file_row *first = NULL;
    int64_t count = 0;
    for (int64_t i = 0; i < table->count; i++) {
        if (self->part_of[i] < 0 && !count++) first = &table->rows[i];
        ls_spill_pass(sizeof *self->part_of);
    }
    if (!first) return 0;
    if (skips(self) && count < table->count) {
        ls_say(&self->job->log, LOCKSTEP_WARNING,
               "skipping %s of %s with no photo, such as '%.200s' on line %" PRId64,
               ls_counted(count, "row").text, self->path, first->name, first->line);
        return 0;
    }
    ls_error_set(err, LOCKSTEP_BAD_INPUT, "'%.200s' %s (%" PRId64 " of %s); %s", first->name,
                 absent, count, ls_counted(table->count, "row").text,
                 count < table->count
                     ? "restore the photo, correct the row, or set bad_files=skip"
                     : "give the photos' folder as the data and this table as its labels, as in "
                       "train=FOLDER train_labels=TABLE, and name the column with inputs=COLUMN");
    return ls_place_row(self, first, err);
}

static int note_lost_class(const ls_photo_table *self, const ls_lexicon *classes, ls_error *err) {
    for (int64_t i = 0; i < self->table.count; i++) {
        ls_label text;
        ls_spill_step();
        if (self->part_of[i] >= 0) continue;
        spell(text, &self->table, &self->table.rows[i]);
        if (*text && ls_lexicon_find(classes, text) < 0)
            return LS_PRINT(self->catalog->lost_class, self->pool, err, "%s", text);
    }
    return 0;
}

/* Leaves the photos that have a row, numbered without gaps. */
static int keep_labelled(ls_photo_table *self, ls_error *err) {
    ls_catalog *catalog = self->catalog;
    int64_t kept = 0, lacking = 0;
    const char *first = NULL;
    for (int64_t i = 0; i < catalog->count; i++) {
        ls_part part = *ls_part_at(catalog, i);
        if (!part.labels && !lacking++) first = part.location.path;
        if (!part.labels) continue;
        part.first = part.first_block = kept;
        catalog->parts[kept++] = part;
        int64_t size =
            part.values ? ls_row_bytes(&catalog->photo_values) : (int64_t)strlen(part.labels);
        catalog->digest =
            ls_digest(catalog->digest + (uint64_t)i, part.values ? part.values : part.labels, size);
    }
    if (lacking && !skips(self))
        return LS_REFUSE(err,
                         "%s: has no row in %s (%" PRId64
                         " of %s); add one, move the photo away, or set bad_files=skip to use only "
                         "the photos that the table names",
                         first, self->path, lacking, ls_counted(catalog->count, "photo").text);
    if (lacking)
        ls_say(&self->job->log, LOCKSTEP_NOTICE, "skipping %s with no row in %s, such as %s",
               ls_counted(lacking, "photo").text, self->path, first);
    catalog->count = catalog->rows = catalog->blocks = kept;
    return 0;
}

int ls_photo_table_apply(ls_photo_table *self, const char *absent, ls_error *err) {
    ls_lexicon classes = {0};
    LS_TRY(check_absent(self, absent, err));
    for (int64_t i = 0; i < self->catalog->count; i++)
        ls_part_at(self->catalog, i)->labels = NULL;
    LS_TRY(attach_labels(&classes, self, err));
    LS_TRY(note_lost_class(self, &classes, err));
    return keep_labelled(self, err);
}
