/* export_file.h: the file that export writes.
 *
 * A model that is there already may be the last copy of its weights. Unless it may be overwritten,
 * it is compared with the new bytes instead, and the export succeeds only if they are the same.
 */
#ifndef LS_COMMANDS_EXPORT_FILE_H
#define LS_COMMANDS_EXPORT_FILE_H

#include <stdio.h>

#include "base/file.h"
#include "comm/job.h"

/* A zeroed one is closed. */
typedef struct {
    const char *path;
    ls_draft draft;
    FILE *existing;
} ls_model_file;

int ls_model_file_open(ls_model_file *file, const lockstep_job *job, const char *path,
                       ls_error *err);
int ls_model_file_write(ls_model_file *file, const void *bytes, int64_t size, ls_error *err);
/* Publishes it if `status` is 0. Yields the final status. */
int ls_model_file_close(ls_model_file *file, int status, ls_error *err);

#endif
