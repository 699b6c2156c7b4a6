/* names.h: what the name of a column says, and finding columns by name. Letter case never counts.
 */
#ifndef LS_DATA_TABLE_NAMES_H
#define LS_DATA_TABLE_NAMES_H

#include "data/table/record.h"

bool ls_is_among(const char *word, const char *const *words); /* NULL ends them */
bool ls_is_label_name(const char *name);
bool ls_is_text_name(const char *name);
/* A row's number or key, as pandas and databases call it. */
bool ls_is_id_name(const char *name);

/* The names of a table's columns, or NULL for a table without a header. */
typedef struct {
    const char **items;
    int64_t count;
} ls_names;

/* Sets found[i] to the column of `names` that is called as column wanted[i] of `others` is. Equal
 * names are matched in turn. Returns the first name that is missing, or NULL. */
const char *ls_match_names(int64_t *found, ls_names names, const char *const *others,
                           ls_column_list wanted);
/* By name, or else by number from 1. Returns -1 if there is none. */
int64_t ls_column_named(ls_names names, const char *name, size_t length);

/* "'price'" or "3", to follow the word "column". */
ls_phrase ls_column_text(ls_names names, int64_t column);

typedef struct {
    char text[1024];
} ls_column_listing;

/* "'a', 'b', ..., 'z'". Without `items`, the list is of the first `count` columns. */
ls_column_listing ls_list_columns(ls_names names, ls_column_list list);

#endif
