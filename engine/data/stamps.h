/* stamps.h: the size and time of files when they were listed, to notice if they change. */
#ifndef LS_DATA_STAMPS_H
#define LS_DATA_STAMPS_H

#include <sys/stat.h>

#include "base/pool.h"

#define LS_CHANGED_TEXT "has changed since the job began; put it back, or start the job again"

typedef struct {
    const char *path;
    uint64_t stamp;
} ls_stamped_file;

/* The files that some rows are read from. A zeroed one with its `pool` set is empty. */
typedef struct {
    ls_stamped_file *files;
    int64_t count;
    ls_pool *pool;
} ls_stamps;

/* Never 0. It leaves out the inode, which some network file systems do not keep. */
uint64_t ls_stamp_of(const struct stat *info);
/* Accepts NULL. A file that is not there is left to its reader to report. */
int ls_stamps_add(ls_stamps *stamps, const char *path, ls_error *err);
int ls_stamps_check(const ls_stamps *stamps, ls_error *err);

#endif
