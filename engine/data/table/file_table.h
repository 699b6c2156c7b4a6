/* file_table.h: a table whose rows each name a file, and give its label. */
#ifndef LS_DATA_TABLE_FILE_TABLE_H
#define LS_DATA_TABLE_FILE_TABLE_H

#include "data/pack/source.h"

typedef struct {
    const char *name;  /* as it is written */
    const void *label; /* a row of `labels`, which for LS_STRING is a C string */
    int64_t line;
} ls_file_row;

typedef struct {
    ls_file_row *rows;
    int64_t count;
    bool has_labels;
    ls_row_form labels;
    int64_t label_names; /* as a source has them */
} ls_file_table;

typedef struct {
    lockstep_job *job;
    const ls_data_settings *settings; /* `inputs` may name the column of files */
    const char *path;
    ls_label_need labels;
    ls_file_test files; /* settles that column, and whether the first row is a header */
} ls_file_table_request;

/* None is collective. */
int ls_read_file_table(ls_file_table *table, const ls_file_table_request *request, ls_pool *pool,
                       ls_error *err);
/* Whether it is a CSV whose inputs are the paths of photos. It says nothing, even of faults. */
bool ls_lists_photos(lockstep_job *job, const ls_data_settings *settings, const char *path);
/* The same for files that pass the test, and have a suffix. */
bool ls_lists_files(lockstep_job *job, const ls_data_settings *settings, const char *path,
                    ls_file_test files);
/* Whether it is a CSV with a column that names such files, whatever else it holds. */
bool ls_names_files(lockstep_job *job, const ls_data_settings *settings, const char *path,
                    ls_file_test files);

#endif
