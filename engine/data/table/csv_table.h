/* csv_table.h: the one table that some CSV files hold between them, without what surrounds it. */
#ifndef LS_DATA_TABLE_CSV_TABLE_H
#define LS_DATA_TABLE_CSV_TABLE_H

#include "data/pack/source.h"
#include "data/table/csv.h"
#include "data/table/names.h"

/* Where the table is in one file. */
typedef struct {
    ls_dialect dialect;
    int64_t first_line;  /* of its header, or else of its data */
    const char **header; /* as it is written, or NULL */
    int64_t *columns;    /* for each of the table's, which it is in this file */
} ls_table_file;

typedef struct {
    ls_pack_source *source;
    ls_table_record trained; /* how the model's table was read */
    ls_table_file *files;
    ls_names names; /* their count is the table's width */
    ls_csv csv;
    int file; /* being read */
} ls_csv_table;

/* A checkpoint of format 1 does not say how its table was read, but its fingerprint proves a guess
 * right or wrong, so a likely one will do. */
static inline bool ls_guess_is_proved(const ls_csv_table *table) {
    return table->source->request.model.resumes && !table->trained.width;
}

/* Its memory is the source's. Close the CSV even if this fails. */
int ls_csv_table_open(ls_csv_table *table, ls_pack_source *source, ls_error *err);
void ls_csv_table_rewind(ls_csv_table *table);
/* `found` is false after the last row. */
int ls_csv_table_next(bool *found, ls_csv_table *table, ls_error *err);
const char *ls_csv_table_cell(const ls_csv_table *table, int64_t column);
/* Puts the file, line and column before an error's message, and returns its status. */
int ls_place_cell(ls_error *err, const ls_csv_table *table, int64_t column);

#endif
