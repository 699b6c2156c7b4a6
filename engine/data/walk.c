#include "data/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/sort.h"

/* ---- Folders ---- */

typedef struct {
    ls_walk_visitor *visit;
    void *context;
    ls_comm *comm;
    char path[PATH_MAX + NAME_MAX + 2]; /* one that is too long fits, and cannot be read */
    ls_error *err;
} walk;

typedef struct ancestor {
    const struct stat *info;
    const struct ancestor *parent;
} ancestor;

static int refuse(const walk *self, int reason) {
    return LS_REFUSE(self->err, "%s: cannot read: %s; check its permissions", self->path,
                     strerror(reason));
}

static bool closes_a_loop(const struct stat *info, const ancestor *above) {
    while (above && (above->info->st_dev != info->st_dev || above->info->st_ino != info->st_ino))
        above = above->parent;
    return above;
}

static int visit_all(walk *self, const ancestor *folder, const char *top_folder);

static int visit_one(walk *self, const char *name, const ancestor *folder, const char *top_folder) {
    ls_walk_entry entry = {LS_FILE, self->path, name, .top_folder = top_folder};
    if (stat(self->path, &entry.info)) {
        int reason = errno;
        if (lstat(self->path, &entry.info)) return refuse(self, reason);
        entry.event = LS_BROKEN_LINK;
    }
    if (entry.event == LS_BROKEN_LINK || S_ISREG(entry.info.st_mode))
        return self->visit(self->context, &entry, self->err);
    if (!S_ISDIR(entry.info.st_mode) || closes_a_loop(&entry.info, folder)) return 0;
    entry.event = LS_FOLDER_START;
    LS_TRY(self->visit(self->context, &entry, self->err));
    LS_TRY(visit_all(self, &(ancestor){&entry.info, folder}, top_folder ? top_folder : name));
    entry.event = LS_FOLDER_END;
    return self->visit(self->context, &entry, self->err);
}

static int visit_all(walk *self, const ancestor *folder, const char *top_folder) {
    size_t length = strlen(self->path);
    const char *slash = ls_ends_with(self->path, "/") ? "" : "/";
    DIR *listing = opendir(self->path);
    if (!listing) return refuse(self, errno);
    int status = 0;
    for (const struct dirent *item; !status && (errno = 0, item = readdir(listing));) {
        if (*item->d_name == '.' || !strcmp(item->d_name, "__MACOSX")) continue;
        (void)snprintf(self->path + length, sizeof self->path - length, "%s%s", slash,
                       item->d_name);
        status = visit_one(self, item->d_name, folder, top_folder);
        self->path[length] = '\0';
        ls_comm_pulse(self->comm);
    }
    if (!status && errno) status = refuse(self, errno);
    closedir(listing);
    return status;
}

int ls_walk(const char *folder, ls_walk_visitor *visit, void *context, ls_comm *comm,
            ls_error *err) {
    walk self = {visit, context, comm, .err = err};
    struct stat info;
    (void)snprintf(self.path, sizeof self.path, "%s", folder);
    if (stat(folder, &info)) return refuse(&self, errno);
    int status = visit_all(&self, &(ancestor){&info, NULL}, NULL);
    return status == LS_WALK_ENOUGH ? 0 : status;
}

/* ---- Patterns ---- */

typedef struct {
    ls_pool *pool;
    ls_error *err;
} matching;

static int add_match(ls_matches *matches, const char *folder, const char *name,
                     const matching *self) {
    LS_TRY(LS_GROW(matches->paths, matches->count, self->pool, self->err));
    return LS_PRINT(matches->paths[matches->count++], self->pool, self->err, "%s%s", folder, name);
}

/* It has at most one match, but may have a ~ or backslashes. */
static int match_plain(ls_matches *matches, const char *pattern, const matching *self) {
    glob_t found = {0};
    int status = glob(pattern, GLOB_TILDE, NULL, &found)
                     ? 0
                     : add_match(matches, "", found.gl_pathv[0], self);
    globfree(&found);
    return status;
}

/* `folder` is empty or ends in a slash. As in a shell, one that cannot be read has no matches. */
static int match_in(ls_matches *matches, const char *folder, const char *pattern,
                    const matching *self) {
    if (!strpbrk(pattern, "*?[\\")) {
        char path[2 * PATH_MAX];
        (void)snprintf(path, sizeof path, "%s%s", folder, pattern);
        return lstat(path, &(struct stat){0}) ? 0 : add_match(matches, folder, pattern, self);
    }
    DIR *listing = opendir(*folder ? folder : ".");
    int status = 0;
    for (const struct dirent *item; listing && !status && (item = readdir(listing));)
        if (!fnmatch(pattern, item->d_name, FNM_PERIOD))
            status = add_match(matches, folder, item->d_name, self);
    if (listing) closedir(listing);
    return status;
}

static int match(ls_matches *matches, const char *pattern, const matching *self) {
    if (!strpbrk(pattern, "*?[")) return match_plain(matches, pattern, self);
    const char *slash = strrchr(pattern, '/'), *start;
    if (!slash) return match_in(matches, "", pattern, self);
    if (slash == pattern) return match_in(matches, "/", slash + 1, self);
    ls_matches folders = {0};
    LS_TRY(LS_PRINT(start, self->pool, self->err, "%.*s", (int)(slash - pattern), pattern));
    LS_TRY(match(&folders, start, self));
    for (int64_t i = 0; i < folders.count; i++) {
        LS_TRY(LS_PRINT(start, self->pool, self->err, "%s/", folders.paths[i]));
        LS_TRY(match_in(matches, start, slash + 1, self));
        ls_spill_step();
    }
    return 0;
}

int ls_match_pattern(ls_matches *matches, const char *pattern, ls_pool *pool, ls_error *err) {
    *matches = (ls_matches){0};
    LS_TRY(match(matches, pattern, &(matching){pool, err}));
    return ls_sort(matches->paths, matches->count, sizeof *matches->paths, ls_by_text, err);
}
