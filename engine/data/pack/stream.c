#include "data/pack/stream.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

int ls_stream_open(ls_byte_stream *stream, const char *path, ls_error *err) {
    struct stat info;
    ls_stream_close(stream);
    if (stat(path, &info) || !(stream->file = gzopen(path, "rbe")))
        return LS_REFUSE(err, "%s: cannot read: %s; check the path and its permissions", path,
                         strerror(errno));
    stream->path = path;
    stream->size = info.st_size;
    stream->zipped = !gzdirect(stream->file);
    return 0;
}

void ls_stream_close(ls_byte_stream *stream) {
    if (stream->file) gzclose(stream->file);
    *stream = (ls_byte_stream){0};
}

static int check(ls_byte_stream *stream, ls_error *err) {
    int code;
    gzerror(stream->file, &code);
    if (code == Z_OK) return 0;
    if (code == Z_ERRNO)
        return LS_REFUSE(err, "%s: cannot read: %s; check the disk", stream->path, strerror(errno));
    return LS_REFUSE(err, "%s: the gzipped data is %s; copy or download it again", stream->path,
                     code == Z_BUF_ERROR ? "cut off" : "damaged");
}

int ls_stream_read(int64_t *got, void *bytes, int64_t size, ls_byte_stream *stream, ls_error *err) {
    *got = (int64_t)gzfread(bytes, 1, (size_t)size, stream->file);
    return *got < size ? check(stream, err) : 0;
}

int ls_stream_seek(ls_byte_stream *stream, int64_t offset, ls_error *err) {
    return gzseek(stream->file, offset, SEEK_SET) < 0 ? check(stream, err) : 0;
}
