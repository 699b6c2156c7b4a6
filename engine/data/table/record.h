/* record.h: how a table became samples, which a packed file and then the model keep as text. */
#ifndef LS_DATA_TABLE_RECORD_H
#define LS_DATA_TABLE_RECORD_H

#include "data/dataset.h"

/* The attribute of a packed file that holds the text. */
#define LS_TABLE_ATTRIBUTE "lockstep_table"
enum { LS_NAMELESS_COLUMNS = 1 }; /* the digest of a table without a header, or of text */

typedef struct {
    int64_t *items, count;
} ls_column_list;

/* A zeroed one says nothing. Format 1 kept only the digest, so there `width` is 0. */
typedef struct {
    int64_t digest;   /* of the set of the inputs' names, over one of their order */
    ls_switch pixels; /* the inputs were divided by 255 */
    int64_t width;
    const char **names; /* of all columns; NULL if there was no header */
    ls_column_list inputs, labels;
    const char *inputs_setting, *labels_setting; /* that chose them, or NULL */
    bool classes_at_end; /* the labels are one column, first or last, that looked like classes */
    int64_t label_names; /* a digest, if there are several columns of labels, in any table */
} ls_table_record;

/* `text` may be NULL. */
int ls_table_record_read(ls_table_record *record, const char *text, ls_pool *pool, ls_error *err);
int ls_table_record_write(const char **text, const ls_table_record *record, ls_pool *pool,
                          ls_error *err);

/* Adds `label_names`, unless that is 0. Inputs that came from no table get a record for it. */
int ls_record_label_names(const char **text, int64_t label_names, ls_pool *pool, ls_error *err);

int64_t ls_digest_of_names(const char *const *names, ls_column_list list);
/* Refuses inputs that are not those of `wanted`, if both digests are of names. */
int ls_compare_names(int64_t digest, int64_t wanted, const char *path, const char *other,
                     ls_error *err);

/* Collective: sets the facts' `columns`, and refuses files that were packed from other columns,
 * or on another scale, than the first or than `trained`, which may be NULL. */
int ls_settle_columns(ls_dataset *dataset, const char *trained, ls_error *err);

#endif
