#include "data/table/csv_table.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "data/table/number.h"

enum { MOST_ROWS_ABOVE = 20 };

bool ls_is_among(const char *word, const char *const *words) {
    while (*words && strcasecmp(word, *words) != 0)
        words++;
    return *words;
}

bool ls_is_label_name(const char *name) {
    return ls_is_among(name, (const char *const[]){"label", "labels", "target", "class", "y",
                                                   "category", "sentiment", NULL});
}

static bool is_number(const char *cell) {
    double number;
    return ls_cell_number(&number, cell, LS_DECIMAL_POINT) ||
           ls_cell_number(&number, cell, LS_DECIMAL_COMMA);
}

static bool is_fence(const ls_csv *csv) {
    return csv->count == 1 && !strncmp(ls_csv_cell(csv, 0), "```", 3);
}

/* A title, a note or Excel's "sep=;": it starts with text, and fills less of its row than a header.
 */
static bool lies_above_table(const ls_csv *csv) {
    int64_t width = csv->dialect.width, first = 0;
    while (!*ls_csv_cell(csv, first))
        first++;
    if (is_fence(csv) || !strncmp(ls_csv_cell(csv, 0), "sep=", 4)) return true;
    /* pandas leaves its index column without a name. */
    return !is_number(ls_csv_cell(csv, first)) && csv->filled + (first == 1 && width > 2) < width;
}

static int copy_row(const char ***cells, ls_sheet *self, int64_t width, ls_error *err) {
    ls_pool *pool = &self->source->pool;
    LS_TRY(LS_NEW(*cells, width, pool, err));
    for (int64_t i = 0; i < width; i++)
        LS_TRY(LS_PRINT((*cells)[i], pool, err, "%.*s", LS_NAME_BYTES, ls_csv_cell(&self->csv, i)));
    return 0;
}

/* `csv` is at the row after it. */
static bool is_header(const char *const *row, const ls_csv *csv, const ls_data_settings *settings) {
    int64_t width = csv->dialect.width, over_numbers = 0, numbers_below = 0, counted = 0;
    for (int64_t i = 0; i < width; i++) {
        double number;
        bool numeric = ls_cell_number(&number, row[i], LS_DECIMAL_POINT);
        const char *const named[] = {settings->labels ? settings->labels : "label",
                                     settings->inputs, NULL};
        if (!numeric && (ls_is_label_name(row[i]) || ls_is_among(row[i], named))) return true;
        if (ls_is_among(row[i], (const char *const[]){"text", "review", "sentence", NULL}))
            return true;
        counted += numeric && number == (double)counted && !strchr(row[i], '.');
        numbers_below += is_number(ls_csv_cell(csv, i));
        over_numbers += is_number(ls_csv_cell(csv, i)) && !is_number(row[i]);
    }
    /* pandas names columns 0, 1, 2 ... */
    if (counted >= 3 && counted + !*row[0] == width) return true;
    return csv->count ? 2 * over_numbers > numbers_below : !is_number(row[width - 1]);
}

static int find_table(const char ***names, ls_sheet *self, ls_sheet_file *file, const char *path,
                      ls_error *err) {
    ls_csv *csv = &self->csv;
    LS_TRY(ls_csv_find_dialect(&file->dialect, csv, path, err));
    LS_TRY(ls_csv_open(csv, path, file->dialect, err));
    LS_TRY(ls_csv_next(csv, err));
    int64_t top = csv->line;
    for (int above = 0; csv->count && lies_above_table(csv); above++) {
        LS_TRY(ls_csv_next(csv, err));
        if (csv->count && above < MOST_ROWS_ABOVE) continue;
        /* No row is full, so the table has a column without a name or values. */
        LS_TRY(ls_csv_open(csv, path, file->dialect, err));
        LS_TRY(ls_csv_next(csv, err));
        break;
    }
    if (!csv->count) return LS_REFUSE(err, "%s: holds no rows; export it again", path);
    if (csv->line > top)
        ls_say(&self->source->request.job->voice, LOCKSTEP_NOTICE,
               "%s: passing over what comes before the table, which starts on line %" PRId64, path,
               csv->line);
    file->first_line = csv->line;
    LS_TRY(copy_row(names, self, file->dialect.width, err));
    bool too_wide = csv->count > file->dialect.width;
    LS_TRY(ls_csv_next(csv, err));
    if (too_wide || !is_header(*names, csv, self->source->request.settings))
        *names = NULL;
    else
        file->first_line = csv->count ? csv->line : INT64_MAX;
    return 0;
}

/* Later files may have the first one's columns in another order. */
static int match_columns(ls_sheet *self, ls_sheet_file *file, const char **names, const char *path,
                         ls_error *err) {
    const char *first = self->source->paths.items[0];
    if (file->dialect.width != self->width)
        return LS_REFUSE(err,
                         "%s has %s, but %s has %" PRId64
                         "; pack them apart, or put --labels before the file of labels",
                         path, ls_counted(file->dialect.width, "column").text, first, self->width);
    LS_TRY(LS_NEW(file->columns, self->width, &self->source->pool, err));
    for (int64_t i = 0; i < self->width; i++) {
        int64_t step = 0;
        while (names && self->names && step < self->width &&
               strcasecmp(names[(i + step) % self->width], self->names[i]) != 0)
            step++;
        if (step == self->width)
            return LS_REFUSE(err, "%s: has no column '%s', as %s does; pack them apart", path,
                             self->names[i], first);
        file->columns[i] = (i + step) % self->width;
    }
    return 0;
}

int ls_sheet_open(ls_sheet *sheet, ls_pack_source *source, ls_error *err) {
    sheet->source = source;
    LS_TRY(LS_NEW(sheet->files, source->paths.count, &source->pool, err));
    for (int i = 0; i < source->paths.count; i++) {
        const char **names, *path = source->paths.items[i];
        LS_TRY(find_table(&names, sheet, &sheet->files[i], path, err));
        if (!i) sheet->names = names;
        if (!i) sheet->width = sheet->files->dialect.width;
        LS_TRY(match_columns(sheet, &sheet->files[i], names, path, err));
    }
    ls_sheet_rewind(sheet);
    return 0;
}

void ls_sheet_rewind(ls_sheet *sheet) {
    ls_csv_close(&sheet->csv);
    sheet->file = -1;
}

static int check_width(const ls_sheet *self, ls_error *err) {
    const ls_csv *csv = &self->csv;
    if (csv->count <= self->width && csv->cells >= self->width) return 0;
    return LS_REFUSE(err, "%s, line %" PRId64 ": the row has %s, but the table has %s; %s",
                     csv->stream.path, csv->line,
                     ls_counted(ls_max(csv->count, ls_min(csv->cells, self->width)), "cell").text,
                     ls_counted(self->width, "column").text,
                     csv->cells < self->width ? "complete it or take it out"
                                              : "put a cell that holds the separator in quotes");
}

int ls_sheet_next(bool *found, ls_sheet *sheet, ls_error *err) {
    ls_csv *csv = &sheet->csv;
    lockstep_strings paths = sheet->source->paths;
    for (;;) {
        if (csv->stream.file) LS_TRY(ls_csv_next(csv, err));
        *found = csv->count && csv->line >= sheet->files[sheet->file].first_line && !is_fence(csv);
        if (*found) return check_width(sheet, err);
        if (csv->count) continue;
        if (sheet->file + 1 == paths.count) return 0;
        sheet->file++;
        LS_TRY(ls_csv_open(csv, paths.items[sheet->file], sheet->files[sheet->file].dialect, err));
    }
}

const char *ls_sheet_cell(const ls_sheet *sheet, int64_t column) {
    return ls_csv_cell(&sheet->csv, sheet->files[sheet->file].columns[column]);
}

ls_phrase ls_sheet_column_text(const ls_sheet *sheet, int64_t column) {
    if (sheet->names && *sheet->names[column]) return ls_phrase_of("'%.60s'", sheet->names[column]);
    return ls_phrase_of("%" PRId64, column + 1);
}

int ls_sheet_place(ls_error *err, const ls_sheet *sheet, int64_t column) {
    ls_error_place(err, "%s, line %" PRId64 ", column %s", sheet->csv.stream.path, sheet->csv.line,
                   ls_sheet_column_text(sheet, column).text);
    return err->status;
}
