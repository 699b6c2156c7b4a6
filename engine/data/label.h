/* label.h: a class label as text, however it was stored. Whole numbers have one spelling. */
#ifndef LS_DATA_LABEL_H
#define LS_DATA_LABEL_H

#include "base/log.h"
#include "data/element.h"
#include "data/text/lexicon.h"

typedef char ls_label[LS_NAME_BYTES];

/* `row` is a string, a number or a one-hot vector. The caller puts the place before an error. */
int ls_label_of_row(ls_label label, const ls_row_form *form, const void *row, ls_error *err);
/* Whether the label is a whole number in that one spelling: "7", but not "07" or "7.0". */
bool ls_label_number(int64_t *number, const char *label);
/* Refuses two labels that differ only in letter case, width or a final stop. */
int ls_check_lookalikes(const ls_lexicon *labels, ls_pool *pool, ls_error *err);
/* The same as a warning, for a command that learns nothing from them. */
int ls_mention_lookalikes(const ls_log *log, const ls_lexicon *labels, ls_pool *pool,
                          ls_error *err);

#endif
