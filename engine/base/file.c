#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/text.h"

enum { MOST_LINKS = 40 };

static int cannot_write(const char *path, int status, ls_error *err) {
    bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return LS_ERROR(err, status, "%s: cannot write: %s; %s", path, strerror(errno),
                    full             ? "free some space or write to another disk"
                    : errno == EPIPE ? "its reader has gone"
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

int ls_reserve_standard_streams(ls_error *err) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) < 0)
            return LS_FAIL(err, "a standard stream is closed, and /dev/null does not open: %s",
                           strerror(errno));
    return 0;
}

/* Stops at a link in /proc, which stands for an open descriptor, and then returns true. */
static bool follow_links(ls_path *end, const char *path) {
    (void)snprintf(end->text, sizeof end->text, "%s", path);
    for (int links = 0; links < MOST_LINKS; links++) {
        ls_path target = {0}, link = *end;
        struct statfs system;
        if (readlink(end->text, target.text, sizeof target.text - 1) < 0) break;
        const char *folder = dirname(link.text);
        if (!statfs(folder, &system) && system.f_type == PROC_SUPER_MAGIC) return true;
        *end = *target.text == '/' ? target : ls_path_in(folder, target.text);
    }
    return false;
}

bool ls_is_stream(const char *path) {
    struct stat file;
    ls_path end;
    return !stat(path, &file) &&
           (S_ISFIFO(file.st_mode) || S_ISCHR(file.st_mode) || follow_links(&end, path));
}

bool ls_holds_data(const char *path) {
    struct stat file;
    return !stat(path, &file) && S_ISREG(file.st_mode) && file.st_size;
}

bool ls_is_same_file(const char *one, const char *other) {
    struct stat a, b;
    return !stat(one, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool ls_is_linked(const char *path) {
    struct stat file;
    return !lstat(path, &file) && (S_ISLNK(file.st_mode) || file.st_nlink > 1);
}

int64_t ls_file_start(char *text, int64_t size, const char *path) {
    FILE *file = ls_holds_data(path) ? fopen(path, "rbe") : NULL;
    size_t length = file ? fread(text, 1, (size_t)size - 1, file) : 0;
    text[length] = '\0';
    if (file) (void)fclose(file);
    return (int64_t)length;
}

int ls_draft_open(ls_draft *draft, const char *path, ls_error *err) {
    LS_TRY(ls_reserve_standard_streams(err));
    LS_TRY(ls_make_parents(path, err));
    struct stat existing;
    bool exists = !stat(path, &existing);
    if (exists && !S_ISREG(existing.st_mode))
        return LS_REFUSE(err, "%s: exists and is not a plain file; name a file to write", path);
    snprintf(draft->path, sizeof draft->path, "%s", path);
    /* A file that was private, as mktemp's are, stays so. */
    mode_t mode = exists ? (existing.st_mode & 0666) | S_IRUSR | S_IWUSR : 0666;
    int number = 0;
    do {
        snprintf(draft->partial, sizeof draft->partial, "%s.lockstep-%d.partial", path, ++number);
        draft->fd = open(draft->partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (draft->fd < 0 && errno == EEXIST);
    draft->streams = false;
    draft->open = draft->fd >= 0;
    return draft->open ? 0 : cannot_write(path, LOCKSTEP_BAD_INPUT, err);
}

/* Opening a descriptor of our own again would lose its position, and fails for a socket. */
static int open_stream(const char *path, const ls_path *end) {
    const char *slash = strrchr(end->text, '/');
    int number = (int)strtol(slash ? slash + 1 : end->text, NULL, 10);
    ls_phrase own = ls_phrase_of("/proc/self/fd/%d", number);
    struct stat link;
    if (!lstat(end->text, &link) && S_ISLNK(link.st_mode) && ls_is_same_file(path, own.text))
        return fcntl(number, F_DUPFD_CLOEXEC, 0);
    return open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
}

int ls_draft_open_output(ls_draft *draft, const char *path, ls_error *err) {
    LS_TRY(ls_reserve_standard_streams(err));
    /* The system may refuse to follow a link, such as another user's in /tmp. */
    if (access(path, F_OK) && errno != ENOENT) return cannot_write(path, LOCKSTEP_BAD_INPUT, err);
    ls_path end;
    (void)follow_links(&end, path);
    if (!ls_is_stream(path)) return ls_draft_open(draft, end.text, err);
    snprintf(draft->path, sizeof draft->path, "%s", path);
    draft->fd = open_stream(path, &end);
    draft->open = draft->streams = draft->fd >= 0;
    return draft->open ? 0 : cannot_write(path, LOCKSTEP_BAD_INPUT, err);
}

int ls_draft_write(ls_draft *draft, const void *bytes, int64_t size, ls_error *err) {
    return ls_write_all(draft->fd, draft->path, bytes, size, err);
}

int ls_draft_write_at(ls_draft *draft, int64_t offset, const void *bytes, int64_t size,
                      ls_error *err) {
    if (lseek(draft->fd, offset, SEEK_SET) < 0)
        return cannot_write(draft->path, LOCKSTEP_FAILED, err);
    return ls_draft_write(draft, bytes, size, err);
}

int ls_draft_publish(ls_draft *draft, ls_error *err) {
    if (draft->streams) return 0;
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
    if (!draft->streams) unlink(draft->partial);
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
    ls_path path = {""};
    ls_append(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}
