/* walk.h: what lies in a folder or matches a pattern. fts and glob would hold it all in memory. */
#ifndef LS_DATA_WALK_H
#define LS_DATA_WALK_H

#include <sys/stat.h>

#include "comm/comm.h"

typedef enum { LS_FILE, LS_BROKEN_LINK, LS_FOLDER_START, LS_FOLDER_END } ls_walk_event;

/* It lasts for one visit. */
typedef struct {
    ls_walk_event event;
    const char *path, *name;
    const char *top_folder; /* the one just inside the walk's that it lies in, or NULL */
    struct stat info;
} ls_walk_entry;

/* It may return LS_WALK_ENOUGH, which ends the walk without an error. */
typedef int ls_walk_visitor(void *context, const ls_walk_entry *entry, ls_error *err);
enum { LS_WALK_ENOUGH = -1 };

/* Visits all that is below `folder` and is not hidden, in no set order. It follows links. */
int ls_walk(const char *folder, ls_walk_visitor *visit, void *context, ls_comm *comm,
            ls_error *err);

typedef struct {
    const char **paths;
    int64_t count;
} ls_matches;

/* In order of name. The pattern is a shell's, with ~ for a home. */
int ls_match_pattern(ls_matches *matches, const char *pattern, ls_pool *pool, ls_error *err);

#endif
