/* rows.h: one array, read row by row in this machine's byte order, with its last axis fastest. */
#ifndef LS_DATA_PACK_ROWS_H
#define LS_DATA_PACK_ROWS_H

#include "data/buffer.h"
#include "data/pack/header.h"
#include "data/pack/source.h"

/* A zeroed one is closed. Fill the first two, and then start it. */
typedef struct {
    ls_byte_stream stream;
    ls_array_header header;
    int64_t row;
    ls_buffer stored, run;
    ls_span in_run; /* rows */
    char text[LS_NAME_BYTES + 4];
} ls_rows;

/* These come before the start. The first makes the whole array one row. */
int ls_rows_as_one(ls_rows *rows, ls_error *err);
/* For a header in Fortran's order, or of one row: the rows lie along the last axis. */
void ls_rows_along_last(ls_rows *rows);

/* Checks the header against the size of the stream. */
int ls_rows_start(ls_rows *rows, ls_error *err);
ls_row_form ls_rows_form(const ls_rows *rows); /* of what is delivered */
/* The record's label is set only if the rows have one, as CIFAR's do. */
int ls_rows_next(ls_record *record, ls_rows *rows, ls_error *err);
void ls_rows_close(ls_rows *rows);

#endif
