/* csv_table.h: the one table that some CSV files hold between them, without what surrounds it. */
#ifndef LS_DATA_TABLE_CSV_TABLE_H
#define LS_DATA_TABLE_CSV_TABLE_H

#include "data/pack/source.h"
#include "data/table/csv.h"

/* Where the table is in one file. */
typedef struct {
    ls_dialect dialect;
    int64_t first_line; /* of its data */
    int64_t *columns;   /* for each of the sheet's, which it is in this file */
} ls_sheet_file;

typedef struct {
    ls_pack_source *source;
    ls_sheet_file *files;
    int64_t width;
    const char **names; /* NULL if there is no header */
    ls_csv csv;
    int file; /* being read */
} ls_sheet;

/* Its memory is the source's. Close the CSV even if this fails. */
int ls_sheet_open(ls_sheet *sheet, ls_pack_source *source, ls_error *err);
void ls_sheet_rewind(ls_sheet *sheet);
/* `found` is false after the last row. */
int ls_sheet_next(bool *found, ls_sheet *sheet, ls_error *err);
const char *ls_sheet_cell(const ls_sheet *sheet, int64_t column);

/* "'price'" or "3", to follow the word "column". */
ls_phrase ls_sheet_column_text(const ls_sheet *sheet, int64_t column);
/* Puts the file, line and column before an error's message, and returns its status. */
int ls_sheet_place(ls_error *err, const ls_sheet *sheet, int64_t column);
bool ls_is_label_name(const char *name);
bool ls_is_among(const char *word, const char *const *words); /* in any case; NULL ends them */

#endif
