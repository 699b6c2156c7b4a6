/* number.h: numbers as spreadsheets and programs write them in a cell. */
#ifndef LS_DATA_TABLE_NUMBER_H
#define LS_DATA_TABLE_NUMBER_H

#include <stdbool.h>

/* 1,234.5 or 1.234,5. In both, spaces may part the thousands. */
typedef enum { LS_DECIMAL_POINT, LS_DECIMAL_COMMA } ls_notation;

/* Returns false unless the whole cell is a finite number. True and false are 1 and 0. */
bool ls_cell_number(double *number, const char *cell, ls_notation notation);
/* Whether it is one of the ways of writing that a value is missing. */
bool ls_cell_is_missing(const char *cell);

#endif
