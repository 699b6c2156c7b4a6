/* stock.h: what each column of a table holds. */
#ifndef LS_DATA_TABLE_STOCK_H
#define LS_DATA_TABLE_STOCK_H

#include "data/table/csv_table.h"
#include "data/table/number.h"

typedef struct {
    int64_t numbers, texts, letters; /* the last in all its text; missing values are neither */
    double least, most, sum;
    bool fractional;
    int64_t strays;             /* numbers that are not bytes, also within lists */
    int64_t counted;            /* numbers that are their row's, from the first row's 0 or 1 */
    int64_t files;              /* cells that name one */
    int64_t amounts;            /* texts such as $12 and 5% */
    int64_t lists, list_length; /* texts that are several numbers, and how many the first has */
    bool repeats, varies;       /* one of its first texts comes again; not all are the first */
    uint64_t first_texts[4];    /* as digests */
    char example[24];           /* the start of the first */
} ls_column_facts;

typedef struct {
    int64_t rows;
    ls_notation notation;
    ls_column_facts *facts;
} ls_stock;

static inline bool ls_holds_text(const ls_column_facts *facts) {
    return facts->texts > facts->numbers;
}

/* Whether it has the numbers of the rows, from 0 or 1, in any order. */
static inline bool ls_numbers_the_rows(const ls_column_facts *facts, int64_t rows) {
    return facts->numbers == rows && !facts->fractional &&
           (facts->least == 0 || facts->least == 1) &&
           facts->most - facts->least + 1 == (double)rows &&
           2 * facts->sum == (double)rows * (facts->least + facts->most);
}

/* Reads the table, or its first `most` rows. It also sets the source's `keys`. */
int ls_take_stock(ls_stock *stock, ls_csv_table *table, int64_t most, ls_error *err);

#endif
