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
    char partial[PATH_MAX + 32]; /* where the bytes are until the draft is published */
    int fd;
    bool open;
    bool streams; /* the bytes go straight to a pipe, a device or a descriptor */
} ls_draft;

/* For fnmatch: what a draft adds to its file's name. Only a process that is killed leaves one. */
#define LS_DRAFT_PATTERN ".lockstep-*.partial"

/* A link at `path` will be replaced, and what it leads to left alone. */
int ls_draft_open(ls_draft *draft, const char *path, ls_error *err);
/* For a path that the user named: follows links, and takes a stream too. */
int ls_draft_open_output(ls_draft *draft, const char *path, ls_error *err);
int ls_draft_write(ls_draft *draft, const void *bytes, int64_t size, ls_error *err);
/* Not for a stream. Later writes go on from there. */
int ls_draft_write_at(ls_draft *draft, int64_t offset, const void *bytes, int64_t size,
                      ls_error *err);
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

/* A pipe, a device, or an open descriptor such as /dev/stdout: it is written to, never replaced. */
bool ls_is_stream(const char *path);
/* Whether there are bytes at `path`, or where it leads, that replacing it would lose. */
bool ls_holds_data(const char *path);
bool ls_is_same_file(const char *one, const char *other);
/* By a symbolic or a hard link, so that changing it in place would change another name's bytes. */
bool ls_is_linked(const char *path);
/* Reads the first bytes of a plain file and adds a terminator. Returns how many, or 0. */
int64_t ls_file_start(char *text, int64_t size, const char *path);

/* Puts something that cannot be used in the place of each closed standard stream. A file would
 * otherwise be given its number, and with that whatever the program prints. */
int ls_reserve_standard_streams(ls_error *err);

#endif
