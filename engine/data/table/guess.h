/* guess.h: columns that nobody named. What is not certain is refused, with the candidates. */
#ifndef LS_DATA_TABLE_GUESS_H
#define LS_DATA_TABLE_GUESS_H

#include "data/table/columns.h"

/* It may find none, unless the request cannot do without. */
int ls_guess_labels(ls_columns *columns, ls_error *err);
int ls_guess_inputs(ls_columns *columns, ls_error *err);
/* Takes the column that names each row's file as the input. */
int ls_guess_file_names(ls_columns *columns, ls_error *err);
/* Whether the inputs are the photos that a column names. */
bool ls_guess_photos(const ls_columns *columns);

#endif
