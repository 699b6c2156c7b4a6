/* stream.h: the bytes of a file, which may be gzipped. */
#ifndef LS_DATA_PACK_STREAM_H
#define LS_DATA_PACK_STREAM_H

#include <zlib.h>

#include "base/arithmetic.h"
#include "base/error.h"

/* A zeroed one is closed. */
typedef struct {
    const char *path;
    gzFile file;
    int64_t size; /* on the disk */
    bool zipped;
} ls_byte_stream;

/* Closes what was open. */
int ls_stream_open(ls_byte_stream *stream, const char *path, ls_error *err);
void ls_stream_close(ls_byte_stream *stream);
/* `got` is less than `size` only at the end of the file. */
int ls_stream_read(int64_t *got, void *bytes, int64_t size, ls_byte_stream *stream, ls_error *err);
int ls_stream_seek(ls_byte_stream *stream, int64_t offset, ls_error *err);

#endif
