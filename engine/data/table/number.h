/* number.h: numbers as spreadsheets and programs write them in a cell. */
#ifndef LS_DATA_TABLE_NUMBER_H
#define LS_DATA_TABLE_NUMBER_H

#include <stdbool.h>
#include <stdint.h>

/* 1,234.5 or 1.234,5. In both, spaces may part the thousands. */
typedef enum { LS_DECIMAL_POINT, LS_DECIMAL_COMMA } ls_notation;

/* Returns false unless the whole cell is a finite number. True and false are 1 and 0. */
bool ls_cell_number(double *number, const char *cell, ls_notation notation);
bool ls_cell_is_number(const char *cell); /* in either notation */
/* Whether it is a number with a currency sign, a percent sign or a unit, or in another notation. */
bool ls_cell_is_amount(const char *cell);
/* How many numbers a cell such as "0 12 255" or "[1.5, 2]" has, or 0 if it is no such list. It
 * writes up to `room` of them, and to `strays`, unless NULL, how many are not bytes. */
int64_t ls_cell_list(float *values, int64_t room, int64_t *strays, const char *cell);

static inline bool ls_is_byte(double number) {
    return number >= 0 && number <= UINT8_MAX && number == (uint8_t)number;
}

/* Whether it is one of the ways of writing that a value is missing. */
bool ls_cell_is_missing(const char *cell);

#endif
