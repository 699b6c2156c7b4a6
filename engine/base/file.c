#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static int cannot_write(const char *path, int status, ls_error *err) {
    bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return LS_ERROR(err, status, "%s: cannot write: %s; %s", path, strerror(errno),
                    full ? "free some space or write to another disk"
                         : "choose a place that you may write to");
}

int ls_make_parents(const char *path, ls_error *err) {
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s", path) >= PATH_MAX || !*path)
        return LS_REFUSE(err, "'%.60s': not a usable path; give 1 to %d bytes", path, PATH_MAX - 1);
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0777) && errno != EEXIST)
            return cannot_write(folder, LOCKSTEP_BAD_INPUT, err);
        *slash = '/';
    }
    return 0;
}

int ls_write_all(int fd, const char *path, const void *bytes, int64_t size, ls_error *err) {
    for (int64_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, (size_t)(size - done));
        if (written < 0 && errno != EINTR) return cannot_write(path, LOCKSTEP_FAILED, err);
        done += ls_max(written, 0);
    }
    return 0;
}

int ls_draft_open(ls_draft *draft, const char *path, ls_error *err) {
    LS_TRY(ls_make_parents(path, err));
    struct stat existing;
    if (!stat(path, &existing) && !S_ISREG(existing.st_mode))
        return LS_REFUSE(err, "%s: exists and is not a plain file; name a file to write", path);
    snprintf(draft->path, sizeof draft->path, "%s", path);
    snprintf(draft->partial, sizeof draft->partial, "%s.partial", path);
    draft->fd = open(draft->partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    draft->open = draft->fd >= 0;
    return draft->open ? 0 : cannot_write(path, LOCKSTEP_BAD_INPUT, err);
}

int ls_draft_write(ls_draft *draft, const void *bytes, int64_t size, ls_error *err) {
    return ls_write_all(draft->fd, draft->path, bytes, size, err);
}

int ls_draft_publish(ls_draft *draft, ls_error *err) {
    if (fsync(draft->fd) || rename(draft->partial, draft->path))
        return cannot_write(draft->path, LOCKSTEP_FAILED, err);
    close(draft->fd);
    draft->open = false;
    /* Makes the new name durable too, where the file system can sync a folder. */
    int folder = open(dirname(draft->partial), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return 0;
}

void ls_draft_close(ls_draft *draft) {
    if (!draft->open) return;
    close(draft->fd);
    unlink(draft->partial);
    draft->open = false;
}

int ls_file_write(const char *path, const char *text, ls_error *err) {
    ls_draft draft = {0};
    int status = ls_draft_open(&draft, path, err);
    if (!status) status = ls_draft_write(&draft, text, (int64_t)strlen(text), err);
    if (!status) status = ls_draft_publish(&draft, err);
    ls_draft_close(&draft);
    return status;
}

int ls_file_read(char **text, int64_t *size, const char *path, int64_t limit, ls_pool *pool,
                 ls_error *err) {
    LS_TRY(LS_NEW(*text, limit + 1, pool, err));
    FILE *file = fopen(path, "rbe");
    *size = file ? (int64_t)fread(*text, 1, (size_t)limit + 1, file) : 0;
    int status = 0;
    if (!file || ferror(file))
        status = LS_REFUSE(err, "%s: cannot read: %s; check the path", path, strerror(errno));
    else if (*size > limit)
        status = LS_REFUSE(err, "%s: larger than the limit of %s; check that it is the right file",
                           path, ls_bytes_text(limit).text);
    if (file) fclose(file);
    return status;
}

ls_path ls_path_in(const char *folder, const char *name) {
    ls_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}
