/* columns.h: what each column of a sheet holds, and which are the inputs and the labels. */
#ifndef LS_DATA_TABLE_COLUMNS_H
#define LS_DATA_TABLE_COLUMNS_H

#include "data/table/csv_table.h"
#include "data/table/number.h"
#include "data/table/record.h"

typedef struct {
    int64_t numbers, texts, letters; /* the last in all its text; missing values are neither */
    double least, most;
    bool fractional;
    bool repeats;            /* one of its first texts comes again */
    uint64_t first_texts[4]; /* as digests */
    char example[24];        /* the start of the first */
} ls_column_facts;

typedef struct {
    int64_t rows;
    ls_notation notation;
    ls_column_facts *facts;
    ls_column_list inputs, labels;
} ls_columns;

static inline bool ls_holds_text(const ls_column_facts *facts) {
    return facts->texts > facts->numbers;
}

/* Reads the whole sheet. It says what it guessed and what it left out. */
int ls_find_columns(ls_columns *columns, ls_sheet *sheet, ls_error *err);

#endif
