/* stream.h: the bytes of a file, which may be gzipped, or of one array in a container. */
#ifndef LS_DATA_PACK_STREAM_H
#define LS_DATA_PACK_STREAM_H

#include "base/file.h"

typedef struct ls_byte_stream ls_byte_stream;

/* A zeroed one is closed. */
struct ls_byte_stream {
    const char *path;
    void *file;
    int64_t size; /* on the disk if `zipped`, and otherwise of what is read */
    int64_t at;
    bool zipped;
    bool one_way; /* going back is slow, or cannot be done */
    /* `got` is less than `size` only at the end. */
    int (*read)(int64_t *got, void *bytes, int64_t size, ls_byte_stream *stream, ls_error *err);
    int (*seek)(ls_byte_stream *stream, int64_t offset, ls_error *err); /* NULL if `at` is enough */
    void (*close)(ls_byte_stream *stream);                              /* may be NULL */
};

enum { LS_DEFLATE_BEST_RATIO = 1032 };

/* Closes what was open. */
int ls_stream_open(ls_byte_stream *stream, const char *path, ls_error *err);
void ls_stream_close(ls_byte_stream *stream);
int ls_stream_read(int64_t *got, void *bytes, int64_t size, ls_byte_stream *stream, ls_error *err);
int ls_stream_seek(ls_byte_stream *stream, int64_t offset, ls_error *err);
/* Moves what is left of a one-way stream to a scratch file, and reads on from there. It stops one
 * byte past `size`. */
int ls_stream_spool(ls_byte_stream *stream, int64_t size, ls_error *err);

/* A file in TMPDIR that goes when it is closed. `name` opens it again until then. */
int ls_open_scratch(int *fd, ls_path *name, const char *path, ls_error *err);

#endif
