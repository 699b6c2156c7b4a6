#include "data/predictions.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "data/files.h"
#include "data/hdf5/writer.h"
#include "data/internals.h"
#include "data/loader/loader.h"
#include "data/npy.h"

struct ls_predictions {
    const ls_dataset *dataset;
    ls_classes classes; /* with a count of 0 where the targets are values */
    ls_subset subset;
    int64_t outputs;
    bool files, rows, indexes; /* the columns that say which input a row is for */
    int64_t sample;            /* that the next row is for */
    int (*append)(ls_predictions *self, const float *row, ls_error *err);
    ls_writer *writer; /* for HDF5 */

    ls_draft draft; /* for the others */
    char held[64 * LS_KIB];
    int64_t held_bytes;
};

enum { SCORES, LABELS };

static bool has_text_labels(const ls_predictions *self) {
    return self->classes.names && !self->classes.numeric;
}

static int64_t best_of(const float *row, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (row[i] > row[best]) best = i;
    return best;
}

static int64_t label_number(const ls_predictions *self, int64_t index) {
    return self->classes.names ? strtoll(self->classes.names[index], NULL, 10) : index;
}

/* A sample's number among all of the inputs, skipped ones too. */
static int64_t index_of(const ls_predictions *self) {
    return self->sample + ls_part_with_row(&self->dataset->catalog, self->sample)->skipped;
}

static int64_t row_in_file(const ls_predictions *self) {
    return ls_row_of(ls_part_with_row(&self->dataset->catalog, self->sample), self->sample);
}

static const char *file_of(char name[2 * PATH_MAX], const ls_predictions *self) {
    const ls_dataset *dataset = self->dataset;
    if (dataset->sample_files) return dataset->sample_files[self->sample];
    const ls_location *where = &ls_part_with_row(&dataset->catalog, self->sample)->location;
    *name = '\0';
    ls_append(name, 2 * (size_t)PATH_MAX, "%s%s%s", where->path, *where->inside ? ":" : "",
              where->inside);
    return name;
}

static void choose_origins(ls_predictions *self) {
    const ls_dataset *dataset = self->dataset;
    const ls_part *first = dataset->catalog.parts, *last = first + dataset->catalog.count - 1;
    bool named = dataset->facts.named || dataset->sample_files;
    self->files = named || strcmp(first->location.path, last->location.path) != 0 ||
                  strcmp(first->location.inside, last->location.inside) != 0;
    self->rows = self->files && !named;
    self->indexes =
        !named && (self->subset != LS_ALL_SAMPLES ||
                   (dataset->facts.photos && dataset->settings->bad_files == LS_BAD_FILES_SKIP));
}

/* ---- HDF5 ---- */

static int append_text(ls_writer *writer, int column, const char *text, ls_error *err) {
    return ls_writer_append(writer, column, text, (int64_t)strlen(text) + 1, err);
}

static int append_label(ls_predictions *self, int column, int64_t index, ls_error *err) {
    if (has_text_labels(self))
        return append_text(self->writer, column, self->classes.names[index], err);
    int64_t number = label_number(self, index);
    return ls_writer_append(self->writer, column, &number, sizeof number, err);
}

/* The columns that say which input a row is for come after the others. */
static int origin_column(const ls_predictions *self) {
    return !self->classes.count ? LABELS : self->classes.names ? LABELS + 2 : LABELS + 1;
}

static int start_hdf5(ls_predictions *self, const char *path, ls_error *err) {
    const ls_row_form text = {.element = {LS_STRING, LS_NAME_BYTES}};
    const ls_row_form number = {.element = {LS_SIGNED, 8}};
    int64_t rows = ls_subset_samples(self->dataset, self->subset);
    ls_row_form label = has_text_labels(self) ? text : number;
    ls_column scores = {self->classes.count ? "probabilities" : "values",
                        {{LS_REAL, 4}, 1, .dims = {self->outputs}},
                        .rows = rows};
    LS_TRY(ls_writer_open(&self->writer, path, err));
    ls_writer *writer = self->writer;
    LS_TRY(ls_writer_add(writer, &scores, err));
    if (self->classes.count)
        LS_TRY(ls_writer_add(writer, &(ls_column){"labels", label, .rows = rows}, err));
    if (self->classes.names) {
        LS_TRY(ls_writer_add(writer, &(ls_column){"classes", label, .rows = self->outputs}, err));
        for (int64_t i = 0; i < self->classes.count; i++)
            LS_TRY(append_label(self, LABELS + 1, i, err));
    }
    if (self->files) LS_TRY(ls_writer_add(writer, &(ls_column){"files", text, .rows = rows}, err));
    if (self->rows) LS_TRY(ls_writer_add(writer, &(ls_column){"rows", number, .rows = rows}, err));
    return self->indexes ? ls_writer_add(writer, &(ls_column){"index", number, .rows = rows}, err)
                         : 0;
}

static int append_to_hdf5(ls_predictions *self, const float *row, ls_error *err) {
    LS_TRY(ls_writer_append(self->writer, SCORES, row, self->outputs * LS_SIZEOF(*row), err));
    if (self->classes.count) LS_TRY(append_label(self, LABELS, best_of(row, self->outputs), err));
    char name[2 * PATH_MAX];
    int column = origin_column(self);
    int64_t place = row_in_file(self), index = index_of(self);
    if (self->files) LS_TRY(append_text(self->writer, column++, file_of(name, self), err));
    if (self->rows) LS_TRY(ls_writer_append(self->writer, column++, &place, sizeof place, err));
    return self->indexes ? ls_writer_append(self->writer, column, &index, sizeof index, err) : 0;
}

/* ---- CSV ---- */

static int flush(ls_predictions *self, ls_error *err) {
    int64_t size = self->held_bytes;
    self->held_bytes = 0;
    return ls_draft_write(&self->draft, self->held, size, err);
}

static int put_letter(ls_predictions *self, char letter, ls_error *err) {
    if (self->held_bytes == sizeof self->held) LS_TRY(flush(self, err));
    self->held[self->held_bytes++] = letter;
    return 0;
}

static int put(ls_predictions *self, const char *text, ls_error *err) {
    while (*text)
        LS_TRY(put_letter(self, *text++, err));
    return 0;
}

/* A spreadsheet would run text that starts like a formula, so that gets an apostrophe. */
static int put_cell(ls_predictions *self, const char *text, ls_error *err) {
    char *end;
    strtod(text, &end);
    bool formula = *text && strchr("=+-@\t\r", *text) && *end && text[1];
    bool quoted = strpbrk(text, ",\"\r\n") != NULL;
    LS_TRY(put(self, quoted ? ",\"" : ",", err));
    if (formula) LS_TRY(put_letter(self, '\'', err));
    for (; *text; text++) {
        if (*text == '"') LS_TRY(put_letter(self, '"', err));
        LS_TRY(put_letter(self, *text, err));
    }
    return put(self, quoted ? "\"" : "", err);
}

static int start_csv(ls_predictions *self, const char *path, ls_error *err) {
    LS_TRY(ls_draft_open_output(&self->draft, path, err));
    LS_TRY(put(self, self->classes.count ? "index,label,probability" : "index", err));
    for (int64_t i = 0; !self->classes.count && i < self->outputs; i++)
        LS_TRY(
            put(self, self->outputs > 1 ? ls_phrase_of(",value_%" PRId64, i).text : ",value", err));
    return put(self, self->rows ? ",file,row\n" : self->files ? ",file\n" : "\n", err);
}

static int append_to_csv(ls_predictions *self, const float *row, ls_error *err) {
    LS_TRY(put(self, ls_phrase_of("%" PRId64, index_of(self)).text, err));
    if (self->classes.count) {
        int64_t best = best_of(row, self->outputs);
        ls_phrase index = ls_phrase_of("%" PRId64, best);
        LS_TRY(put_cell(self, self->classes.names ? self->classes.names[best] : index.text, err));
        LS_TRY(put(self, ls_phrase_of(",%.9g", row[best]).text, err));
    }
    for (int64_t i = 0; !self->classes.count && i < self->outputs; i++)
        LS_TRY(put(self, ls_phrase_of(",%.9g", row[i]).text, err));
    char name[2 * PATH_MAX];
    if (self->files) LS_TRY(put_cell(self, file_of(name, self), err));
    if (self->rows) LS_TRY(put(self, ls_phrase_of(",%" PRId64, row_in_file(self)).text, err));
    return put_letter(self, '\n', err);
}

/* ---- NumPy ---- */

static int start_npy(ls_predictions *self, const char *path, ls_error *err) {
    int64_t dims[] = {ls_subset_samples(self->dataset, self->subset), self->outputs};
    return ls_npy_begin(&self->draft, path, dims, LS_COUNT(dims), err);
}

static int append_to_npy(ls_predictions *self, const float *row, ls_error *err) {
    for (int64_t i = 0; i < self->outputs * LS_SIZEOF(*row); i++)
        LS_TRY(put_letter(self, ((const char *)row)[i], err));
    return 0;
}

/* ---- Any ---- */

bool ls_predictions_are_hdf5(const char *path) {
    return ls_ends_with(path, ".h5") || ls_ends_with(path, ".hdf5");
}

int ls_predictions_open(ls_predictions **predictions, const char *path, const ls_dataset *dataset,
                        ls_subset subset, const ls_classes *classes, int64_t outputs,
                        ls_error *err) {
    ls_predictions *self = *predictions = calloc(1, sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to write %s", path);
    self->dataset = dataset;
    self->subset = subset;
    self->outputs = outputs;
    if (classes) self->classes = *classes;
    choose_origins(self);
    for (int64_t i = 0; !dataset->facts.named && i < dataset->catalog.count; i++)
        LS_TRY(ls_spare_input(path, ls_part_at(&dataset->catalog, i)->location.path, err));
    bool hdf5 = ls_predictions_are_hdf5(path), npy = ls_names_npy(path);
    self->append = hdf5 ? append_to_hdf5 : npy ? append_to_npy : append_to_csv;
    return (hdf5 ? start_hdf5 : npy ? start_npy : start_csv)(self, path, err);
}

int64_t ls_predictions_bytes(const ls_predictions *predictions) {
    return LS_SIZEOF(*predictions) +
           (predictions->writer ? ls_writer_bytes(predictions->writer) : 0);
}

static int require_finite(const ls_predictions *self, const float *row, ls_error *err) {
    for (int64_t i = 0; i < self->outputs; i++) {
        if (isfinite(row[i])) continue;
        ls_error_set(err, LOCKSTEP_BAD_INPUT, LS_NOT_FINITE_TEXT);
        ls_place_input(err, ls_part_with_row(&self->dataset->catalog, self->sample), self->sample);
        return LOCKSTEP_BAD_INPUT;
    }
    return 0;
}

int ls_predictions_append(ls_predictions *predictions, const float *rows, int64_t count,
                          ls_error *err) {
    for (int64_t i = 0; i < count; i++, predictions->sample++) {
        while (!ls_dataset_includes(predictions->dataset, predictions->subset, predictions->sample))
            predictions->sample++;
        const float *row = rows + i * predictions->outputs;
        LS_TRY(require_finite(predictions, row, err));
        LS_TRY(predictions->append(predictions, row, err));
    }
    return 0;
}

int ls_predictions_publish(ls_predictions *predictions, ls_error *err) {
    if (predictions->writer) return ls_writer_publish(predictions->writer, err);
    LS_TRY(flush(predictions, err));
    return ls_draft_publish(&predictions->draft, err);
}

void ls_predictions_close(ls_predictions *predictions) {
    if (!predictions) return;
    ls_writer_close(predictions->writer);
    ls_draft_close(&predictions->draft);
    free(predictions);
}
