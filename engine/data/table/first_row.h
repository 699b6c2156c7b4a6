/* first_row.h: whether a table's first row names its columns, going by the rows below it. */
#ifndef LS_DATA_TABLE_FIRST_ROW_H
#define LS_DATA_TABLE_FIRST_ROW_H

#include "data/pack/source.h"
#include "data/table/csv.h"

/* `csv` is at the row after `row`, and is read on. `header` is LS_AUTO if that is not certain. */
int ls_classify_first_row(ls_switch *header, const char *const *row, ls_csv *csv,
                          ls_pack_source *source, ls_error *err);

#endif
