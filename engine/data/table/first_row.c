#include "data/table/first_row.h"

#include <string.h>

#include "data/digest.h"
#include "data/table/names.h"
#include "data/table/number.h"

enum { MOST_ROWS = 1000, ENOUGH_ROWS = 10, LONGEST_NAME = 120, WIDE = 32 };

/* What lies below one cell of the row. */
typedef struct {
    int values, texts;
    bool fractional;
    bool recurs;  /* the cell itself comes again */
    bool repeats; /* the cell under it does */
    uint64_t second;
} below;

typedef struct {
    int header, data; /* columns that speak for each */
    bool named;       /* one has a name that we know */
    bool outsider;    /* it would be a class of its own */
    int64_t steps;    /* cells that are one more than the cell before */
    bool fractional;  /* one of those stands over fractions */
} votes;

static bool is_value(const ls_pack_source *source, const char *cell) {
    return ls_cell_is_number(cell) || ls_cell_list(NULL, 0, NULL, cell) ||
           ls_names_a_file(&source->request, cell);
}

static void add_row(below *columns, const char *const *row, const ls_csv *csv,
                    const ls_pack_source *source) {
    for (int64_t i = 0; i < csv->dialect.width; i++) {
        below *column = &columns[i];
        const char *cell = ls_csv_cell(csv, i);
        if (ls_cell_is_missing(cell)) continue;
        uint64_t digest = ls_digest(0, cell, (int64_t)strlen(cell));
        if (column->values + column->texts)
            column->repeats |= digest == column->second;
        else
            column->second = digest;
        column->recurs |= !strcmp(cell, row[i]);
        column->fractional |= strpbrk(cell, ".,") != NULL;
        ++*(is_value(source, cell) ? &column->values : &column->texts);
    }
}

static void vote(votes *all, const char *cell, const below *column, const ls_pack_source *source) {
    const ls_data_settings *settings = source->request.settings;
    bool of_values = column->values > column->texts;
    if (ls_cell_is_missing(cell)) return;
    if (column->recurs || is_value(source, cell) || strlen(cell) > LONGEST_NAME) {
        all->data++;
        return;
    }
    all->header += of_values;
    all->outsider |= column->repeats && column->texts >= ENOUGH_ROWS;
    /* Over text, Y is more likely an answer than a name. */
    all->named |= (ls_is_label_name(cell) && (cell[1] || of_values)) || ls_is_text_name(cell) ||
                  ls_is_among(cell, (const char *const[]){settings->labels, NULL}) ||
                  ls_is_among(cell, (const char *const[]){settings->inputs, NULL});
}

static bool follows(const char *cell, const char *before) {
    double a, b;
    return !cell[strspn(cell, "0123456789")] && ls_cell_number(&a, before, LS_DECIMAL_POINT) &&
           ls_cell_number(&b, cell, LS_DECIMAL_POINT) && b == a + 1;
}

static ls_switch verdict(const votes *all, const char *const *row, int64_t width) {
    bool index = !*row[0] && width > 1; /* pandas leaves that column without a name */
    if (all->named || all->header > all->data) return LS_ON;
    /* pandas names columns 0, 1, 2 ..., and others name them by years. */
    bool from_zero = !strcmp(row[index], "0"), whole_row = all->steps == width - 1 - index;
    bool counts = (all->steps >= 2 && whole_row && (from_zero || all->fractional)) ||
                  (all->steps >= 3 && all->steps >= width - 3);
    if ((index && from_zero && whole_row) ||
        (counts && (all->header || index || width >= WIDE || (from_zero && all->fractional))))
        return LS_ON;
    return all->header || all->outsider || counts || index || !all->data ? LS_AUTO : LS_OFF;
}

int ls_classify_first_row(ls_switch *header, const char *const *row, ls_csv *csv,
                          ls_pack_source *source, ls_error *err) {
    int64_t width = csv->dialect.width, most = ls_min(ENOUGH_ROWS + LS_MIB / width, MOST_ROWS);
    below *columns;
    LS_TRY(LS_NEW(columns, width, &source->pool, err));
    for (int64_t rows = 0; csv->count && rows < most; rows++) {
        /* Files that were joined end to end have their header again. */
        if (!ls_csv_row_is(csv, row)) add_row(columns, row, csv, source);
        LS_TRY(ls_csv_next(csv, err));
    }
    votes all = {0};
    for (int64_t i = 0; i < width; i++) {
        vote(&all, row[i], &columns[i], source);
        if (!i || !follows(row[i], row[i - 1])) continue;
        all.steps++;
        all.fractional |= columns[i].fractional;
    }
    *header = verdict(&all, row, width);
    return 0;
}
