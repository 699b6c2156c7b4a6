#include "data/pack/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

static int check(ls_byte_stream *stream, ls_error *err) {
    int code;
    gzerror(stream->file, &code);
    if (code == Z_OK) return 0;
    if (code == Z_ERRNO)
        return LS_REFUSE(err, "%s: cannot read: %s; check the disk", stream->path, strerror(errno));
    return LS_REFUSE(err, "%s: the gzipped data is %s; copy or download it again", stream->path,
                     code == Z_BUF_ERROR ? "cut off" : "damaged");
}

static int read_file(int64_t *got, void *bytes, int64_t size, ls_byte_stream *stream,
                     ls_error *err) {
    *got = (int64_t)gzfread(bytes, 1, (size_t)size, stream->file);
    return *got < size ? check(stream, err) : 0;
}

static int seek_file(ls_byte_stream *stream, int64_t offset, ls_error *err) {
    return gzseek(stream->file, offset, SEEK_SET) < 0 ? check(stream, err) : 0;
}

static void close_file(ls_byte_stream *stream) {
    gzclose(stream->file);
}

int ls_stream_open(ls_byte_stream *stream, const char *path, ls_error *err) {
    struct stat info;
    ls_stream_close(stream);
    gzFile file = stat(path, &info) ? NULL : gzopen(path, "rbe");
    if (!file)
        return LS_REFUSE(err, "%s: cannot read: %s; check the path and its permissions", path,
                         strerror(errno));
    bool zipped = !gzdirect(file);
    *stream = (ls_byte_stream){path,   file,      info.st_size, 0,         zipped,
                               zipped, read_file, seek_file,    close_file};
    return 0;
}

void ls_stream_close(ls_byte_stream *stream) {
    if (stream->close) stream->close(stream);
    *stream = (ls_byte_stream){0};
}

int ls_stream_read(int64_t *got, void *bytes, int64_t size, ls_byte_stream *stream, ls_error *err) {
    LS_TRY(stream->read(got, bytes, size, stream, err));
    stream->at += *got;
    return 0;
}

int ls_stream_seek(ls_byte_stream *stream, int64_t offset, ls_error *err) {
    if (offset == stream->at) return 0;
    stream->at = offset;
    return stream->seek ? stream->seek(stream, offset, err) : 0;
}

int ls_open_scratch(int *fd, ls_path *name, const char *path, ls_error *err) {
    *name = ls_path_in(ls_scratch_folder(), "lockstep-XXXXXX");
    if ((*fd = mkostemp(name->text, O_CLOEXEC)) < 0 || unlink(name->text))
        return LS_REFUSE(err, "%s: cannot unpack it in %s: %s; set TMPDIR to a folder with room",
                         path, ls_scratch_folder(), strerror(errno));
    snprintf(name->text, sizeof name->text, "/proc/self/fd/%d", *fd);
    return 0;
}

/* What was read before stays a hole, so offsets hold and the start does not look gzipped. */
static int copy_rest(int fd, ls_byte_stream *stream, int64_t size, ls_error *err) {
    char bytes[64 * LS_KIB];
    if (lseek(fd, stream->at, SEEK_SET) < 0)
        return LS_FAIL(err, "%s: cannot write: %s", ls_scratch_folder(), strerror(errno));
    for (int64_t got = 1; got && stream->at <= size;) {
        LS_TRY(ls_stream_read(&got, bytes, ls_min(LS_SIZEOF(bytes), size + 1 - stream->at), stream,
                              err));
        LS_TRY(ls_write_all(fd, ls_scratch_folder(), bytes, got, err));
    }
    return 0;
}

int ls_stream_spool(ls_byte_stream *stream, int64_t size, ls_error *err) {
    const char *path = stream->path;
    ls_path name;
    int fd, status = ls_open_scratch(&fd, &name, path, err);
    if (!status) status = copy_rest(fd, stream, size, err);
    if (!status) status = ls_stream_open(stream, name.text, err);
    stream->path = path;
    if (fd >= 0) close(fd);
    return status;
}
