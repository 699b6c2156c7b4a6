/* photo_table.h: a table whose rows name photos, as every rank holds it while the two are matched.
 *
 * The first rank that has the file reads it and sends it round. Every rank then makes the same
 * match with the catalog, which covers all hosts. */
#ifndef LS_DATA_IMAGE_PHOTO_TABLE_H
#define LS_DATA_IMAGE_PHOTO_TABLE_H

#include "data/catalog.h"
#include "data/table/file_table.h"

typedef struct {
    ls_catalog *catalog;
    lockstep_job *job;
    const ls_catalog_request *request;
    ls_pool *pool, scratch; /* the catalog's, and one that its user frees */
    const char *path;
    int holder; /* the first rank that has it, or the number of ranks */
    ls_file_table table;
    int64_t *part_of; /* for each row, as its user finds: the photo in the catalog, or -1 */
} ls_photo_table;

/* These two are collective. */
int ls_photo_table_find(ls_photo_table *self, const char *path, ls_error *err);
int ls_photo_table_share(ls_photo_table *self, ls_file_test files, ls_error *err);

/* Gives each photo its row's label. A row without a photo, of which `absent` is said, or a photo
 * without a row, is refused or with bad_files=skip left out. */
int ls_photo_table_apply(ls_photo_table *self, const char *absent, ls_error *err);

/* Puts the row's place before an error's message, and returns its status. */
int ls_place_row(const ls_photo_table *self, const ls_file_row *row, ls_error *err);
int ls_refuse_doubled_row(const ls_photo_table *self, const ls_file_row *row, int64_t earlier_line,
                          const char *photo, ls_error *err);

#endif
