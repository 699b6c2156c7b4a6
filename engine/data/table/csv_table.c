#include "data/table/csv_table.h"

#include <inttypes.h>
#include <string.h>

#include "data/table/first_row.h"
#include "data/table/number.h"
#include "data/text/unicode.h"

enum { MOST_ROWS_ABOVE = 20 };

static bool is_fence(const ls_csv *csv) {
    return csv->count == 1 && !strncmp(ls_csv_cell(csv, 0), "```", 3);
}

static bool is_markup(const ls_csv *csv) {
    return is_fence(csv) || !strncmp(ls_csv_cell(csv, 0), "sep=", 4);
}

/* A title or a note starts with text, and does not fill its row. */
static bool may_be_title(const ls_csv *csv) {
    int64_t first = 0;
    while (!*ls_csv_cell(csv, first))
        first++;
    return !ls_cell_is_number(ls_csv_cell(csv, first)) && csv->filled < csv->dialect.width;
}

/* Names are kept in the model as UTF-8, so there a byte of another encoding counts as a letter. */
static int copy_name(const char **name, const char *cell, ls_pool *pool, ls_error *err) {
    int64_t size = 2 * (int64_t)strlen(cell) + 1;
    char *copy;
    LS_TRY(LS_NEW(copy, size, pool, err));
    *name = copy;
    for (char *end = copy; *cell;) {
        int32_t letter = ls_take_letter(&cell);
        end += ls_put_letter(end, letter < 0 ? (uint8_t)*cell++ : letter);
    }
    ls_compose(copy, ls_min(size, LS_LONGEST_COMPOSED), copy);
    return 0;
}

static bool has_known_names(const ls_csv_table *self, ls_names names) {
    const ls_table_record *trained = &self->trained;
    return (trained->names && !ls_match_names(NULL, names, trained->names, trained->inputs)) ||
           (self->names.items && !ls_match_names(NULL, names, self->names.items,
                                                 (ls_column_list){.count = self->names.count}));
}

/* Takes the row on `first_line` for the header, and says whether that is right. */
static int try_header(ls_switch *header, ls_names *names, ls_csv_table *self, ls_table_file *file,
                      const char *path, ls_error *err) {
    ls_csv *csv = &self->csv;
    ls_pool *pool = &self->source->pool;
    LS_TRY(ls_csv_open(csv, path, file->dialect, err));
    while (csv->line < file->first_line && !csv->ended)
        LS_TRY(ls_csv_next(csv, err));
    names->count = file->dialect.width;
    LS_TRY(LS_NEW(names->items, names->count, pool, err));
    LS_TRY(LS_NEW(file->header, names->count, pool, err));
    for (int64_t i = 0; i < names->count; i++) {
        LS_TRY(LS_PRINT(file->header[i], pool, err, "%s", ls_csv_cell(csv, i)));
        LS_TRY(copy_name(&names->items[i], file->header[i], pool, err));
    }
    /* As data, a row of another width is refused in its turn. */
    bool fits = csv->count <= names->count && csv->cells >= names->count;
    *header = fits ? self->source->request.settings->header : LS_OFF;
    if (!*header && has_known_names(self, *names)) *header = LS_ON;
    if (*header) return 0;
    LS_TRY(ls_csv_next(csv, err));
    return ls_classify_first_row(header, file->header, csv, self->source, err);
}

/* A file of labels has a row for each sample, and a later table is like the model's. */
static int settle_doubt(ls_switch *header, ls_csv_table *self, const ls_table_file *file,
                        const char *path, ls_error *err) {
    ls_csv *csv = &self->csv;
    int64_t samples = self->source->paths.count == 1 ? self->source->request.samples : 0, rows = 0;
    LS_TRY(ls_csv_open(csv, path, file->dialect, err));
    while (samples && !csv->ended) {
        LS_TRY(ls_csv_next(csv, err));
        rows += csv->count && csv->line >= file->first_line;
    }
    if (samples && rows == samples + 1) *header = LS_ON;
    if (samples ? rows == samples : self->trained.width && !self->trained.names) *header = LS_OFF;
    if (*header) return 0;
    char start[200] = "";
    for (int64_t i = 0; i < ls_min(file->dialect.width, 5); i++)
        ls_append(start, sizeof start, "%s'%.30s'", i ? ", " : "", file->header[i]);
    return LS_REFUSE(err,
                     "%s, line %" PRId64 ": cannot tell whether the row %s%s is a header or data; "
                     "set header=true or header=false",
                     path, file->first_line, start, file->dialect.width > 5 ? ", ..." : "");
}

static int find_table(ls_names *names, ls_csv_table *self, ls_table_file *file, const char *path,
                      ls_error *err) {
    ls_csv *csv = &self->csv;
    LS_TRY(ls_csv_find_dialect(&file->dialect, csv, path, err));
    LS_TRY(ls_csv_open(csv, path, file->dialect, err));
    LS_TRY(ls_csv_next(csv, err));
    if (!csv->count) return LS_REFUSE(err, "%s: holds no rows; export it again", path);
    int64_t top = csv->line, gapped = 0, above = 0; /* the first row that may be the table's own */
    int64_t short_names = 0; /* the line of a header that may leave out the first column */
    for (; csv->count && above <= MOST_ROWS_ABOVE && (is_markup(csv) || may_be_title(csv));
         above++) {
        bool lone = csv->filled == 1 && (*ls_csv_cell(csv, 0) || csv->dialect.width > 2);
        if (!gapped && !is_markup(csv) && !lone && csv->cells >= csv->dialect.width)
            gapped = csv->line;
        short_names = csv->filled > 1 && csv->filled == csv->dialect.width - 1 ? csv->line : 0;
        LS_TRY(ls_csv_next(csv, err));
    }
    /* If no row is full, the table has a column without a name or values. */
    file->first_line = csv->count && above <= MOST_ROWS_ABOVE ? csv->line : gapped ? gapped : top;
    ls_switch header;
    LS_TRY(try_header(&header, names, self, file, path, err));
    /* A row with gaps is a title only above a header that is certain. */
    if (gapped && gapped < file->first_line &&
        (header != LS_ON || self->source->request.settings->header)) {
        file->first_line = gapped;
        LS_TRY(try_header(&header, names, self, file, path, err));
    }
    if (!header) LS_TRY(settle_doubt(&header, self, file, path, err));
    if (header == LS_OFF && short_names && short_names < file->first_line &&
        !self->source->request.settings->header && !ls_guess_is_proved(self))
        return LS_REFUSE(err,
                         "%s, line %" PRId64 ": has one name fewer than the rows have cells; save "
                         "it without row names (in R, row.names = FALSE), or if it is a title, set "
                         "header=false",
                         path, short_names);
    if (header == LS_OFF) names->items = file->header = NULL;
    if (file->first_line > top)
        ls_say(ls_source_log(self->source), LOCKSTEP_NOTICE,
               "%s: passing over what comes before the table, which starts on line %" PRId64, path,
               file->first_line);
    return 0;
}

/* Later files may have the first one's columns in another order. */
static int match_columns(ls_csv_table *self, ls_table_file *file, ls_names names, const char *path,
                         ls_error *err) {
    const char *first = self->source->paths.items[0];
    int64_t width = self->names.count;
    if (names.count != width)
        return LS_REFUSE(err,
                         "%s has %s, but %s has %" PRId64
                         "; pack them apart, or put --labels before the file of labels",
                         path, ls_counted(names.count, "column").text, first, width);
    LS_TRY(LS_NEW(file->columns, width, &self->source->pool, err));
    for (int64_t i = 0; i < width; i++)
        file->columns[i] = i;
    const char *missing = names.items && self->names.items
                              ? ls_match_names(file->columns, names, self->names.items,
                                               (ls_column_list){.count = width})
                              : NULL;
    if (!missing) return 0;
    return LS_REFUSE(err, "%s: has no column '%.100s', as %s does; pack them apart", path, missing,
                     first);
}

int ls_csv_table_open(ls_csv_table *table, ls_pack_source *source, ls_error *err) {
    table->source = source;
    LS_TRY(
        ls_table_record_read(&table->trained, source->request.model.columns, &source->pool, err));
    LS_TRY(LS_NEW(table->files, source->paths.count, &source->pool, err));
    for (int i = 0; i < source->paths.count; i++) {
        const char *path = source->paths.items[i];
        ls_names names;
        LS_TRY(find_table(&names, table, &table->files[i], path, err));
        if (!i) table->names = names;
        LS_TRY(match_columns(table, &table->files[i], names, path, err));
    }
    ls_csv_table_rewind(table);
    return 0;
}

void ls_csv_table_rewind(ls_csv_table *table) {
    ls_csv_close(&table->csv);
    table->file = -1;
}

static int check_width(const ls_csv *csv, int64_t width, ls_error *err) {
    if (csv->count <= width && csv->cells >= width) return 0;
    return LS_REFUSE(err, "%s, line %" PRId64 ": the row has %s, but the table has %s; %s",
                     csv->stream.path, csv->line,
                     ls_counted(ls_max(csv->count, ls_min(csv->cells, width)), "cell").text,
                     ls_counted(width, "column").text,
                     csv->cells < width ? "complete it or take it out"
                                        : "put a cell that holds the separator in quotes");
}

/* Files that were joined end to end have their header again, unless its names could be data. */
static bool is_sample(const ls_csv *csv, const ls_table_file *file) {
    if (csv->line < file->first_line + !!file->header || is_fence(csv)) return false;
    if (!file->header || csv->dialect.width == 1 || !ls_csv_row_is(csv, file->header)) return true;
    for (int64_t i = 0; i < csv->dialect.width; i++)
        if (!ls_cell_is_number(file->header[i])) return false;
    return true;
}

int ls_csv_table_next(bool *found, ls_csv_table *table, ls_error *err) {
    ls_csv *csv = &table->csv;
    lockstep_strings paths = table->source->paths;
    for (;;) {
        if (csv->stream.file) LS_TRY(ls_csv_next(csv, err));
        *found = csv->count && is_sample(csv, &table->files[table->file]);
        if (*found) return check_width(csv, table->names.count, err);
        if (csv->count) continue;
        if (table->file + 1 == paths.count) return 0;
        table->file++;
        ls_spill_jump();
        LS_TRY(ls_csv_open(csv, paths.items[table->file], table->files[table->file].dialect, err));
    }
}

const char *ls_csv_table_cell(const ls_csv_table *table, int64_t column) {
    return ls_csv_cell(&table->csv, table->files[table->file].columns[column]);
}

int ls_place_cell(ls_error *err, const ls_csv_table *table, int64_t column) {
    ls_error_place(err, "%s, line %" PRId64 ", column %s", table->csv.stream.path, table->csv.line,
                   ls_column_text(table->names, column).text);
    return err->status;
}
