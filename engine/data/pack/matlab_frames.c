#include "data/pack/matlab_frames.h"

#include <byteswap.h>
#include <string.h>
#include <zlib.h>

#include "data/pack/matlab_check.h"
#include "data/pack/source.h"
#include "data/pack/stream.h"

enum { HEADER_BYTES = 128, TAG_BYTES = 8, MATRIX = 14, COMPRESSED = 15, PIECE = 32 * LS_KIB };

typedef struct {
    lockstep_job *job;
    ls_byte_stream stream;
    int fd;
    bool swapped;
    z_stream zlib;
    uint8_t tag[TAG_BYTES]; /* of the variable that is being written */
    int64_t start;          /* of that variable, in the copy */
    int64_t written;        /* of it */
} copier;

static int refuse(const copier *self, const char *fault, ls_error *err) {
    return LS_REFUSE(err, "%s: the MATLAB file is %s; copy or download it again", self->stream.path,
                     fault);
}

static int64_t word_of(const copier *self, const uint8_t *tag, int index) {
    uint32_t word;
    memcpy(&word, tag + index * sizeof word, sizeof word);
    return self->swapped ? bswap_32(word) : word;
}

static int take(void *bytes, int64_t size, copier *self, ls_error *err) {
    int64_t got;
    LS_TRY(ls_stream_read(&got, bytes, size, &self->stream, err));
    return got == size ? 0 : refuse(self, "cut off", err);
}

static int put(copier *self, const uint8_t *bytes, int64_t size, ls_error *err) {
    for (int64_t i = 0; i < size && self->written + i < TAG_BYTES; i++)
        self->tag[self->written + i] = bytes[i];
    self->written += size;
    if (self->written >= TAG_BYTES && self->written > TAG_BYTES + word_of(self, self->tag, 1))
        return refuse(self, "damaged", err);
    LS_TRY(ls_pack_attend(self->job, err));
    return ls_write_all(self->fd, ls_scratch_folder(), bytes, size, err);
}

static int inflate_piece(int *code, copier *self, uint8_t *piece, int64_t size, ls_error *err) {
    uint8_t plain[PIECE];
    self->zlib.next_in = piece;
    self->zlib.avail_in = (uInt)size;
    do {
        self->zlib.next_out = plain;
        self->zlib.avail_out = sizeof plain;
        *code = inflate(&self->zlib, Z_NO_FLUSH);
        if (*code != Z_OK && *code != Z_STREAM_END && *code != Z_BUF_ERROR)
            return refuse(self, "damaged", err);
        LS_TRY(put(self, plain, PIECE - (int64_t)self->zlib.avail_out, err));
    } while (!self->zlib.avail_out && *code != Z_STREAM_END);
    return 0;
}

static int copy_variable(copier *self, const uint8_t *tag, ls_error *err) {
    bool compressed = word_of(self, tag, 0) == COMPRESSED;
    int code = compressed ? inflateReset(&self->zlib) : Z_STREAM_END;
    self->start += self->written;
    self->written = 0;
    if (!compressed) LS_TRY(put(self, tag, TAG_BYTES, err));
    for (int64_t left = word_of(self, tag, 1); left > 0; left -= PIECE) {
        uint8_t piece[PIECE];
        int64_t size = ls_min(left, PIECE);
        LS_TRY(take(piece, size, self, err));
        LS_TRY(compressed ? inflate_piece(&code, self, piece, size, err)
                          : put(self, piece, size, err));
    }
    bool whole = code == Z_STREAM_END && self->written == TAG_BYTES + word_of(self, self->tag, 1);
    ls_span inside = {self->start + TAG_BYTES, self->start + self->written};
    return whole && word_of(self, self->tag, 0) == MATRIX &&
                   ls_matlab_variable_is_sound(self->fd, inside, self->swapped)
               ? 0
               : refuse(self, "damaged", err);
}

static int copy_file(int64_t *variables, copier *self, const char *path, ls_error *err) {
    uint8_t header[HEADER_BYTES], tag[TAG_BYTES];
    uint16_t order;
    LS_TRY(ls_stream_open(&self->stream, path, err));
    LS_TRY(take(header, sizeof header, self, err));
    memcpy(&order, header + HEADER_BYTES - sizeof order, sizeof order);
    self->swapped = order != ('M' << 8 | 'I');
    LS_TRY(ls_write_all(self->fd, ls_scratch_folder(), header, sizeof header, err));
    for (*variables = 0;; ++*variables) {
        int64_t got;
        LS_TRY(ls_stream_read(&got, tag, sizeof tag, &self->stream, err));
        if (got < TAG_BYTES) return got ? refuse(self, "cut off", err) : 0;
        LS_TRY(copy_variable(self, tag, err));
    }
}

int ls_inflate_matlab(int64_t *variables, int fd, const char *path, lockstep_job *job,
                      ls_error *err) {
    copier self = {job, .fd = fd, .start = HEADER_BYTES};
    if (inflateInit(&self.zlib) != Z_OK)
        return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to read %s", path);
    int status = copy_file(variables, &self, path, err);
    inflateEnd(&self.zlib);
    ls_stream_close(&self.stream);
    return status;
}
