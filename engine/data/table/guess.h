/* guess.h: columns that nobody named. What is not certain is refused, with the candidates. */
#ifndef LS_DATA_TABLE_GUESS_H
#define LS_DATA_TABLE_GUESS_H

#include "data/table/columns.h"

/* It may find none, unless the request cannot do without. */
int ls_guess_labels(ls_columns *self, ls_error *err);
int ls_guess_inputs(ls_columns *self, ls_error *err);
/* Whether the labels are the first or the last column, and look like classes. */
bool ls_has_classes_at_one_end(const ls_columns *self);
/* Refuses a table that was read by the places of the model's columns, if its values say that they
 * have moved. */
int ls_check_places(const ls_columns *self, ls_error *err);
/* Takes the column that names each row's file as the input. */
int ls_guess_file_names(ls_columns *self, ls_error *err);
/* Whether the inputs are the files that a column names. */
bool ls_inputs_are_files(const ls_columns *self);
/* Whether a column names files, and there is another for their labels. */
bool ls_has_file_names(const ls_columns *self);

#endif
