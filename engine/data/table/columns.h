/* columns.h: which columns of a table are the inputs and the labels: those that the user names,
 * else those that the model was trained on, else those that are certain. */
#ifndef LS_DATA_TABLE_COLUMNS_H
#define LS_DATA_TABLE_COLUMNS_H

#include "data/table/stock.h"

typedef struct {
    ls_csv_table *table;
    ls_stock stock;
    ls_column_list inputs, labels;
    bool by_place; /* the inputs are where the model's were, for want of names */
    bool *taken;   /* by column */
} ls_columns;

/* Reads the whole table. It says what it guessed and what it left out. */
int ls_find_columns(ls_columns *columns, ls_csv_table *table, ls_error *err);
/* Takes stock of the first rows alone, and guesses nothing. */
int ls_glance_at_columns(ls_columns *columns, ls_csv_table *table, ls_error *err);

/* For guess.c. */
int ls_take_column(ls_column_list *list, ls_columns *columns, int64_t column, ls_error *err);

#endif
