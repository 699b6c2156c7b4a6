/* table.c: the source for CSV: columns of numbers, or one of text, and columns of labels. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/label.h"
#include "data/table/columns.h"
#include "data/text/vocabulary.h"
#include "data/text/words.h"

enum { LEAST_PIXELS = 32, USUAL_VOCABULARY = 20000 };

typedef struct {
    ls_sheet sheet;
    ls_columns columns;
    ls_buffer input, label;
    ls_lexicon vocabulary;
    int64_t most_words;
} table;

static int next_row(table *self, ls_error *err) {
    bool found;
    LS_TRY(ls_sheet_next(&found, &self->sheet, err));
    if (found) return 0;
    return LS_REFUSE(err, "%s: changed while it was read; pack it again",
                     self->sheet.csv.stream.path);
}

static int refuse_cell(const table *self, int64_t column, ls_error *err) {
    const char *cell = ls_sheet_cell(&self->sheet, column);
    double unused;
    bool comma = self->columns.notation == LS_DECIMAL_COMMA;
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
    return ls_sheet_place(err, &self->sheet, column);
}

static int read_numbers(ls_field *field, ls_buffer *row, const table *self, ls_column_list list,
                        ls_element element, ls_error *err) {
    LS_TRY(ls_buffer_reserve(row, list.count * element.bytes, err));
    for (int64_t i = 0; i < list.count; i++) {
        const char *cell = ls_sheet_cell(&self->sheet, list.items[i]);
        double number;
        if (!ls_cell_number(&number, cell, self->columns.notation))
            return refuse_cell(self, list.items[i], err);
        if (element.kind == LS_UNSIGNED) {
            row->bytes[i] = (char)(uint8_t)number;
        } else if (element.kind == LS_SIGNED) {
            ((int64_t *)row->bytes)[i] = (int64_t)number;
        } else if (isinf(((float *)row->bytes)[i] = (float)number)) {
            ls_error_set(err, LOCKSTEP_BAD_INPUT,
                         "%.40s is too large for a 32-bit float; scale it down", cell);
            return ls_sheet_place(err, &self->sheet, list.items[i]);
        }
    }
    *field = (ls_field){row->bytes, list.count * element.bytes};
    return 0;
}

static int read_name(ls_field *field, table *self, ls_error *err) {
    int64_t column = *self->columns.labels.items;
    const char *cell = ls_sheet_cell(&self->sheet, column);
    const ls_row_form text = {.element = {LS_STRING, LS_NAME_BYTES}};
    LS_TRY(ls_buffer_reserve(&self->label, sizeof(ls_label), err));
    if (ls_label_of_row(self->label.bytes, &text, cell, err))
        return ls_sheet_place(err, &self->sheet, column);
    *field = (ls_field){self->label.bytes, (int64_t)strlen(self->label.bytes) + 1};
    return 0;
}

static int read_text(ls_field *field, table *self, ls_error *err) {
    int64_t column = *self->columns.inputs.items, count;
    const char *text = ls_sheet_cell(&self->sheet, column);
    if (ls_tokenize(&self->input, &count, text, self->most_words, &self->vocabulary, err))
        return ls_sheet_place(err, &self->sheet, column);
    *field = (ls_field){self->input.bytes, count * LS_SIZEOF(int32_t)};
    return 0;
}

static int next(ls_record *record, ls_pack_source *source, ls_error *err) {
    table *self = source->state;
    const ls_columns *columns = &self->columns;
    ls_element input = source->inputs.element, label = source->labels.element;
    LS_TRY(next_row(self, err));
    if (input.kind == LS_TOKENS)
        LS_TRY(read_text(&record->input, self, err));
    else
        LS_TRY(read_numbers(&record->input, &self->input, self, columns->inputs, input, err));
    if (label.kind == LS_STRING) return read_name(&record->label, self, err);
    return read_numbers(&record->label, &self->label, self, columns->labels, label, err);
}

static int build_vocabulary(table *self, ls_pack_source *source, int64_t size, ls_error *err) {
    int64_t column = *self->columns.inputs.items;
    ls_lexicon counts = {0};
    ls_sheet_rewind(&self->sheet);
    for (int64_t row = 0; row < source->rows; row++) {
        LS_TRY(next_row(self, err));
        if (ls_count_words(&counts, ls_sheet_cell(&self->sheet, column), self->most_words,
                           &source->pool, err))
            return ls_sheet_place(err, &self->sheet, column);
        LS_TRY(ls_pack_attend(source->request.job, err));
    }
    return ls_choose_vocabulary(&source->vocabulary, &counts, size, &source->pool, err);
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
        const ls_column_facts *facts = &columns->facts[list.items[i]];
        if (facts->fractional || facts->least < least || facts->most > most) return false;
    }
    return true;
}

static int settle_inputs(table *self, ls_pack_source *source, ls_error *err) {
    const ls_columns *columns = &self->columns;
    ls_column_list inputs = columns->inputs;
    if (inputs.count == 1 && ls_holds_text(&columns->facts[*inputs.items])) {
        source->inputs = (ls_row_form){.element = {LS_TOKENS, sizeof(int32_t)}};
        return settle_vocabulary(self, source, err);
    }
    /* uint8 is scaled as pixels are, so a few small measurements must not pass for it by chance. */
    bool image = inputs.count >= LEAST_PIXELS || source->request.settings->shape.count == 3;
    bool pixels = image && all_whole_within(columns, inputs, 0, UINT8_MAX);
    source->inputs =
        (ls_row_form){{pixels ? LS_UNSIGNED : LS_REAL, pixels ? 1 : 4}, 1, .dims = {inputs.count}};
    if (!self->sheet.names) return 0;
    ls_table_record record = {ls_digest_of_names(self->sheet.names, inputs),
                              .pixels = pixels ? LS_ON : LS_OFF};
    return ls_table_record_write(&source->columns, &record, &source->pool, err);
}

static ls_row_form form_of_labels(const ls_columns *columns) {
    ls_column_list labels = columns->labels;
    if (labels.count == 1) {
        /* Digits and letters may both be classes, but one word among measurements is a slip. */
        const ls_column_facts *facts = &columns->facts[*labels.items];
        if (ls_holds_text(facts) || (facts->texts > 1 && !facts->fractional))
            return (ls_row_form){.element = {LS_STRING, LS_NAME_BYTES}};
    }
    bool whole = all_whole_within(columns, labels, -0x1p53, 0x1p53);
    return (ls_row_form){{whole ? LS_SIGNED : LS_REAL, whole ? 8 : 4}, 1, .dims = {labels.count}};
}

static void close_table(ls_pack_source *source) {
    table *self = source->state;
    ls_csv_close(&self->sheet.csv);
    ls_buffer_free(&self->input);
    ls_buffer_free(&self->label);
}

int ls_open_table(ls_pack_source *source, ls_error *err) {
    table *self;
    LS_TRY(LS_NEW(self, 1, &source->pool, err));
    source->state = self;
    source->next = next;
    source->close = close_table;
    LS_TRY(ls_sheet_open(&self->sheet, source, err));
    LS_TRY(ls_find_columns(&self->columns, &self->sheet, err));
    source->rows = self->columns.rows;
    source->labels = form_of_labels(&self->columns);
    source->has_labels = self->columns.labels.count > 0;
    LS_TRY(settle_inputs(self, source, err));
    ls_sheet_rewind(&self->sheet);
    return 0;
}
