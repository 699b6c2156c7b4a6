/* file.h: files that appear whole or not at all. */
#ifndef LS_BASE_FILE_H
#define LS_BASE_FILE_H

#include <limits.h>

#include "base/pool.h"

typedef struct {
    char text[PATH_MAX];
} ls_path;

ls_path ls_path_in(const char *folder, const char *name);

/* A file being written beside its destination. A zeroed one is closed. */
typedef struct {
    char path[PATH_MAX];
    char partial[PATH_MAX + 16]; /* where the bytes are until the draft is published */
    int fd;
    bool open;
} ls_draft;

int ls_draft_open(ls_draft *draft, const char *path, ls_error *err);
int ls_draft_write(ls_draft *draft, const void *bytes, int64_t size, ls_error *err);
/* Syncs the file and gives it its name. */
int ls_draft_publish(ls_draft *draft, ls_error *err);
/* Removes the file unless it was published. */
void ls_draft_close(ls_draft *draft);

int ls_file_write(const char *path, const char *text, ls_error *err);
/* Reads a whole file of at most `limit` bytes, and adds a terminator. */
int ls_file_read(char **text, int64_t *size, const char *path, int64_t limit, ls_pool *pool,
                 ls_error *err);
/* Writes all of `bytes` to an open file. `path` is for the message. */
int ls_write_all(int fd, const char *path, const void *bytes, int64_t size, ls_error *err);
/* Makes every missing folder on the way to the file `path`. */
int ls_make_parents(const char *path, ls_error *err);

#endif
