/* csv.h: the rows of a file of separated values, through libcsv.
 *
 * Cells come without the spaces round them. Rows that hold nothing are left out. */
#ifndef LS_DATA_TABLE_CSV_H
#define LS_DATA_TABLE_CSV_H

#include <csv.h>

#include "data/buffer.h"
#include "data/pack/stream.h"

#define LS_LONGEST_CSV_ROW (16 * LS_MIB)
enum { LS_MOST_CSV_COLUMNS = 1 << 19 };

typedef struct {
    char separator;
    bool quoting;
    int64_t width; /* of most rows, as far as their last cell that holds something */
} ls_dialect;

/* A zeroed one is closed. */
typedef struct {
    ls_byte_stream stream;
    ls_dialect dialect;
    struct csv_parser parser;
    char pending[16 * LS_KIB];
    int64_t pending_at, pending_end;
    bool ended, after_return, row_done, stray_quote;
    int64_t lines, row_bytes;
    ls_buffer text, starts;
    int64_t text_size;
    int status; /* of libcsv's callbacks */
    ls_error *err;

    /* The row last read: */
    int64_t line;   /* where it starts, from 1 */
    int64_t count;  /* cells as far as the last that holds something; 0 after the last row */
    int64_t cells;  /* all of them */
    int64_t filled; /* those that hold something */
} ls_csv;

/* Tries each separator on the first rows. It leaves `csv` open. */
int ls_csv_find_dialect(ls_dialect *dialect, ls_csv *csv, const char *path, ls_error *err);
/* Closes what was open. */
int ls_csv_open(ls_csv *csv, const char *path, ls_dialect dialect, ls_error *err);
void ls_csv_close(ls_csv *csv);
int ls_csv_next(ls_csv *csv, ls_error *err);
/* "" past the end of the row. */
const char *ls_csv_cell(const ls_csv *csv, int64_t column);
/* Whether the row has these cells, which are as many as the dialect is wide. */
bool ls_csv_row_is(const ls_csv *csv, const char *const *cells);

#endif
