/* table.c: the source for CSV: columns of numbers, or one of lists or text, and columns of labels.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "data/label.h"
#include "data/table/guess.h"
#include "data/text/vocabulary.h"
#include "data/text/words.h"

enum { LEAST_PIXELS = 32, ROWS_TO_A_STRAY = 100, CELLS_TO_A_STRAY = 50, USUAL_VOCABULARY = 20000 };

typedef struct {
    ls_csv_table rows;
    ls_columns columns;
    ls_buffer input, label;
    ls_word_counts counts;
    ls_lexicon vocabulary;
    int64_t most_words;
    bool gaps;   /* a label may be missing, since ignore_label will leave its sample out */
    bool listed; /* a row's inputs are in one cell */
    bool pixels; /* they are divided by 255 */
} table;

static int refuse_changed(const table *self, ls_error *err) {
    return LS_REFUSE(err, "%s: changed while it was read; pack it again",
                     self->rows.csv.stream.path);
}

static int next_row(table *self, ls_error *err) {
    bool found;
    LS_TRY(ls_csv_table_next(&found, &self->rows, err));
    return found ? 0 : refuse_changed(self, err);
}

static int refuse_cell(const table *self, int64_t column, ls_error *err) {
    const char *cell = ls_csv_table_cell(&self->rows, column);
    double unused;
    bool comma = self->columns.stock.notation == LS_DECIMAL_COMMA;
    if (ls_cell_is_missing(cell))
        ls_error_set(err, LOCKSTEP_BAD_INPUT,
                     "the value is missing ('%.40s'); fill it in or take the row out", cell);
    else if (ls_cell_number(&unused, cell, comma ? LS_DECIMAL_POINT : LS_DECIMAL_COMMA))
        ls_error_set(
            err, LOCKSTEP_BAD_INPUT,
            "'%.40s' does not have the decimal %s that other cells have; write all numbers alike",
            cell, comma ? "comma" : "point");
    else
        ls_error_set(err, LOCKSTEP_BAD_INPUT,
                     "'%.40s' is not a plain number, like %s; correct it or take the row out", cell,
                     comma ? "-12,5" : "-12.5");
    return ls_place_cell(err, &self->rows, column);
}

static int refuse_large(const table *self, int64_t column, ls_error *err) {
    ls_error_set(err, LOCKSTEP_BAD_INPUT, "%.40s is too large for a 32-bit float; scale it down",
                 ls_csv_table_cell(&self->rows, column));
    return ls_place_cell(err, &self->rows, column);
}

static int read_numbers(ls_field *field, ls_buffer *row, const table *self, ls_column_list list,
                        ls_element_kind kind, ls_error *err) {
    bool whole = kind == LS_SIGNED, gaps = self->gaps && row == &self->label && !whole;
    int64_t size = list.count * (whole ? LS_SIZEOF(int64_t) : LS_SIZEOF(float));
    LS_TRY(ls_buffer_reserve(row, size, err));
    for (int64_t i = 0; i < list.count; i++) {
        const char *cell = ls_csv_table_cell(&self->rows, list.items[i]);
        double number;
        if (!ls_cell_number(&number, cell, self->columns.stock.notation)) {
            if (!gaps || !ls_cell_is_missing(cell)) return refuse_cell(self, list.items[i], err);
            number = NAN;
        }
        if (whole)
            ((int64_t *)row->bytes)[i] = (int64_t)number;
        else if (isinf(((float *)row->bytes)[i] = (float)number))
            return refuse_large(self, list.items[i], err);
    }
    *field = (ls_field){row->bytes, size};
    return 0;
}

static int read_list(table *self, int64_t length, ls_error *err) {
    int64_t column = *self->columns.inputs.items;
    const char *cell = ls_csv_table_cell(&self->rows, column);
    LS_TRY(ls_buffer_reserve(&self->input, length * LS_SIZEOF(float), err));
    float *values = (float *)self->input.bytes;
    int64_t count = ls_cell_list(values, length, NULL, cell);
    for (int64_t i = 0; count == length && i < count; i++)
        if (isinf(values[i])) return refuse_large(self, column, err);
    if (count == length) return 0;
    if (count)
        ls_error_set(err, LOCKSTEP_BAD_INPUT,
                     "the cell has %s, but the first row's has %" PRId64
                     "; correct it, or if they are words, set vocabulary",
                     ls_counted(count, "number").text, length);
    else
        ls_error_set(err, LOCKSTEP_BAD_INPUT,
                     "'%.40s' is not a list of plain numbers; correct it or take the row out",
                     cell);
    return ls_place_cell(err, &self->rows, column);
}

static int read_inputs(ls_field *field, table *self, const ls_row_form *form, ls_error *err) {
    int64_t count = form->dims[0];
    LS_TRY(self->listed
               ? read_list(self, count, err)
               : read_numbers(field, &self->input, self, self->columns.inputs, LS_REAL, err));
    const float *values = (const float *)self->input.bytes;
    for (int64_t i = 0; self->pixels && i < count; i++)
        if (form->element.kind == LS_REAL)
            ((float *)self->input.bytes)[i] = values[i] / UINT8_MAX;
        else if (ls_is_byte(values[i]))
            self->input.bytes[i] = (char)(uint8_t)values[i];
        else
            return refuse_changed(self, err);
    *field = (ls_field){self->input.bytes, ls_row_bytes(form)};
    return 0;
}

static int read_name(ls_field *field, table *self, ls_error *err) {
    int64_t column = *self->columns.labels.items;
    const char *cell = ls_csv_table_cell(&self->rows, column);
    const ls_row_form text = {.element = {LS_STRING, LS_NAME_BYTES}};
    LS_TRY(ls_buffer_reserve(&self->label, sizeof(ls_label), err));
    *self->label.bytes = '\0';
    if ((*cell || !self->gaps) && ls_label_of_row(self->label.bytes, &text, cell, err))
        return ls_place_cell(err, &self->rows, column);
    *field = (ls_field){self->label.bytes, (int64_t)strlen(self->label.bytes) + 1};
    return 0;
}

static int read_text(ls_field *field, table *self, ls_error *err) {
    int64_t column = *self->columns.inputs.items, count;
    const char *text = ls_csv_table_cell(&self->rows, column);
    if (ls_tokenize(&self->input, &count, text, self->most_words, &self->vocabulary, err))
        return ls_place_cell(err, &self->rows, column);
    *field = (ls_field){self->input.bytes, count * LS_SIZEOF(int32_t)};
    return 0;
}

static int next(ls_record *record, ls_pack_source *source, ls_error *err) {
    table *self = source->state;
    const ls_columns *columns = &self->columns;
    ls_element input = source->inputs.element, label = source->labels.element;
    LS_TRY(next_row(self, err));
    const char *first =
        columns->inputs.count ? ls_csv_table_cell(&self->rows, *columns->inputs.items) : "";
    *record = (ls_record){{first, (int64_t)strlen(first) + 1}, {0}};
    source->line = self->rows.csv.line;
    if (input.kind == LS_TOKENS)
        LS_TRY(read_text(&record->input, self, err));
    else if (input.kind != LS_STRING)
        LS_TRY(read_inputs(&record->input, self, &source->inputs, err));
    if (label.kind == LS_STRING) return read_name(&record->label, self, err);
    return read_numbers(&record->label, &self->label, self, columns->labels, label.kind, err);
}

static int build_vocabulary(table *self, ls_pack_source *source, int64_t size, ls_error *err) {
    int64_t column = *self->columns.inputs.items;
    ls_csv_table_rewind(&self->rows);
    for (int64_t row = 0; row < source->rows; row++) {
        LS_TRY(next_row(self, err));
        if (ls_count_words(&self->counts, ls_csv_table_cell(&self->rows, column), self->most_words,
                           err))
            return ls_place_cell(err, &self->rows, column);
        LS_TRY(ls_pack_attend(source->request.job, err));
    }
    LS_TRY(ls_choose_vocabulary(&source->vocabulary, &self->counts, size, &source->pool, err));
    ls_word_counts_free(&self->counts);
    return 0;
}

static int settle_vocabulary(table *self, ls_pack_source *source, ls_error *err) {
    const ls_data_settings *settings = source->request.settings;
    const char *setting = settings->vocabulary;
    int64_t size = USUAL_VOCABULARY;
    self->most_words = settings->max_length ? settings->max_length : INT64_MAX;
    source->vocabulary = source->request.vocabulary;
    if (!source->vocabulary.count && setting && !ls_label_number(&size, setting))
        LS_TRY(ls_read_vocabulary(&source->vocabulary, setting, &source->pool, err));
    if (size <= LS_FIRST_WORD_TOKEN)
        return LS_REFUSE(
            err, "a vocabulary of %" PRId64 " has no room for words; set it to 3 or more", size);
    if (!source->vocabulary.count) LS_TRY(build_vocabulary(self, source, size, err));
    int status = ls_index_vocabulary(&self->vocabulary, source->vocabulary, &source->pool, err);
    if (status) ls_error_place(err, "%s", setting ? setting : "the model");
    return status;
}

static bool all_whole_within(const ls_columns *columns, ls_column_list list, double least,
                             double most) {
    for (int64_t i = 0; i < list.count; i++) {
        const ls_column_facts *facts = &columns->stock.facts[list.items[i]];
        if (facts->fractional || facts->least < least || facts->most > most) return false;
    }
    return true;
}

/* A few small measurements must not pass for pixels by chance, and a few odd cells must not change
 * the scale of all the others. */
static bool holds_pixels(const table *self, int64_t values, int64_t strays) {
    const ls_source_request *request = &self->rows.source->request;
    const ls_table_record *trained = &self->rows.trained;
    int64_t rows = self->columns.stock.rows;
    ls_switch given = request->settings->pixels ? request->settings->pixels : trained->pixels;
    bool image =
        values >= LEAST_PIXELS || request->settings->shape.count == 3 || request->model.image;
    if (request->model.tokens) return image && !strays; /* bytes, which are then not scaled */
    if (given) return given == LS_ON;
    /* A model of format 1 does not say, and was trained when no odd cell was allowed. */
    return image && strays <= (trained->digest ? 0 : ls_max(rows / ROWS_TO_A_STRAY, 1));
}

static int check_still_pixels(const table *self, int64_t values, int64_t strays, ls_error *err) {
    const ls_pack_source *source = self->rows.source;
    int64_t rows = self->columns.stock.rows;
    if (!self->pixels || source->request.settings->pixels || strays <= rows ||
        strays <= ls_times(rows, values) / CELLS_TO_A_STRAY)
        return 0;
    return LS_REFUSE(err,
                     "%s: has %" PRId64
                     " values that are not whole and in 0 to 255, as the model's "
                     "pixels were; set pixels=false if they have been divided by 255, or "
                     "pixels=true if not",
                     source->paths.items[0], strays);
}

static int write_record(table *self, ls_pack_source *source, ls_error *err) {
    const ls_columns *columns = &self->columns;
    const ls_data_settings *settings = source->request.settings;
    ls_names names = self->rows.names;
    bool named = names.items && source->inputs.element.kind != LS_TOKENS;
    ls_table_record record = {named ? ls_digest_of_names(names.items, columns->inputs)
                                    : LS_NAMELESS_COLUMNS,
                              self->pixels ? LS_ON : LS_OFF,
                              names.count,
                              names.items,
                              columns->inputs,
                              columns->labels,
                              settings->inputs,
                              settings->labels,
                              .classes_at_end = ls_has_classes_at_one_end(columns)};
    return ls_table_record_write(&source->columns, &record, &source->pool, err);
}

static int settle_inputs(table *self, ls_pack_source *source, ls_error *err) {
    const ls_source_request *request = &source->request;
    ls_column_list inputs = self->columns.inputs;
    const ls_column_facts *facts = self->columns.stock.facts;
    if (request->wants_names && inputs.count > 1)
        return LS_REFUSE(err, "%s: one column names the files; set inputs to that one",
                         source->paths.items[0]);
    source->inputs = (ls_row_form){.element = {LS_STRING, LS_NAME_BYTES}};
    if (request->wants_names || !inputs.count) return 0;

    const ls_column_facts *first = &facts[*inputs.items];
    bool words =
        request->model.tokens || request->settings->vocabulary || request->settings->max_length;
    bool text = inputs.count == 1 && ls_holds_text(first);
    self->listed = text && !words && 2 * first->lists > first->texts;
    /* One word among a model's measurements is a slip. */
    if (text && !self->listed && (words || !request->model.values)) {
        source->inputs = (ls_row_form){.element = {LS_TOKENS, sizeof(int32_t)}};
        LS_TRY(settle_vocabulary(self, source, err));
        return write_record(self, source, err);
    }
    int64_t values = self->listed ? first->list_length : inputs.count, strays = 0;
    for (int64_t i = 0; i < inputs.count; i++) {
        strays += facts[inputs.items[i]].strays;
        ls_spill_pass(sizeof *facts);
    }
    self->pixels = holds_pixels(self, values, strays);
    LS_TRY(check_still_pixels(self, values, strays, err));
    bool bytes = self->pixels && !strays;
    source->inputs =
        (ls_row_form){{bytes ? LS_UNSIGNED : LS_REAL, bytes ? 1 : 4}, 1, .dims = {values}};
    return write_record(self, source, err);
}

static ls_row_form form_of_labels(const ls_columns *columns, bool gaps) {
    ls_column_list labels = columns->labels;
    if (labels.count == 1) {
        /* Digits and letters may both be classes, but one word among measurements is a slip. */
        const ls_column_facts *facts = &columns->stock.facts[*labels.items];
        if (ls_holds_text(facts) || (facts->texts > 1 && !facts->fractional))
            return (ls_row_form){.element = {LS_STRING, LS_NAME_BYTES}};
    }
    bool whole = all_whole_within(columns, labels, -0x1p53, 0x1p53);
    /* Only floats can mark a gap, and they hold small classes exactly. */
    if (gaps && all_whole_within(columns, labels, -0x1p24, 0x1p24)) whole = false;
    return (ls_row_form){{whole ? LS_SIGNED : LS_REAL, whole ? 8 : 4}, 1, .dims = {labels.count}};
}

static void close_table(ls_pack_source *source) {
    table *self = source->state;
    ls_csv_close(&self->rows.csv);
    ls_word_counts_free(&self->counts);
    ls_buffer_free(&self->input);
    ls_buffer_free(&self->label);
}

int ls_open_table(ls_pack_source *source, ls_error *err) {
    table *self;
    LS_TRY(LS_NEW(self, 1, &source->pool, err));
    source->state = self;
    source->next = next;
    source->close = close_table;
    LS_TRY(ls_csv_table_open(&self->rows, source, err));
    LS_TRY(ls_find_columns(&self->columns, &self->rows, err));
    source->rows = self->columns.stock.rows;
    self->gaps = source->request.settings->ignore_label;
    source->labels = form_of_labels(&self->columns, self->gaps);
    source->has_labels = self->columns.labels.count > 0;
    source->headless = !self->rows.names.items;
    if (self->columns.labels.count > 1 && !source->headless)
        source->label_names = ls_digest_of_names(self->rows.names.items, self->columns.labels);
    LS_TRY(settle_inputs(self, source, err));
    ls_csv_table_rewind(&self->rows);
    return 0;
}
