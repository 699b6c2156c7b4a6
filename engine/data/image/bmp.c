/* bmp.c: Windows and OS/2 bitmaps: palettes, run lengths, and pixels of 16, 24 or 32 bits. */
#include <inttypes.h>
#include <stdlib.h>

#include "data/image/codec.h"

enum { FILE_HEADER = 14, CORE_HEADER = 12, INFO_HEADER = 40, ALPHA_HEADER = 56, COLOURS = 256 };
enum { PLAIN, RUNS_OF_8, RUNS_OF_4, MASKED, MASKED_WITH_ALPHA = 6 };
enum { ALPHA = 3 };

typedef struct {
    ls_photo file;
    int64_t width, height, start, stride;
    bool top_first;
    int bits;
    uint32_t packing, masks[4];
    ls_colour palette[COLOURS];
} bitmap;

/* What lies past the end is 0. */
static uint32_t number_at(const bitmap *self, int64_t at, int bytes) {
    uint32_t number = 0;
    for (int i = 0; i < bytes && at + i < self->file.size; i++)
        number |= (uint32_t)self->file.bytes[at + i] << 8 * i;
    return number;
}

static int refuse(const char *reason, ls_error *err) {
    return LS_REFUSE(err, "cannot decode this BMP: %s", reason);
}

static bool has_runs(const bitmap *self) {
    return self->packing == RUNS_OF_8 || self->packing == RUNS_OF_4;
}

static bool is_known_kind(const bitmap *self) {
    int bits = self->bits;
    if (has_runs(self)) return bits == (self->packing == RUNS_OF_8 ? 8 : 4);
    if (self->packing == MASKED || self->packing == MASKED_WITH_ALPHA)
        return bits == 16 || bits == 32;
    return self->packing == PLAIN &&
           (bits == 24 || (bits <= 32 && __builtin_popcount((unsigned)bits) == 1));
}

static void read_masks(bitmap *self, int64_t header) {
    static const uint32_t of_16[] = {0x7c00, 0x3e0, 0x1f, 0},
                          of_32[] = {0xff0000, 0xff00, 0xff, 0xff000000};
    memcpy(self->masks, self->bits == 16 ? of_16 : of_32, sizeof self->masks);
    if (self->bits == 24 || self->packing != PLAIN) self->masks[ALPHA] = 0;
    int count = self->packing == MASKED_WITH_ALPHA || header >= ALPHA_HEADER ? 4 : 3;
    for (int64_t i = 0; self->packing != PLAIN && i < count; i++)
        self->masks[i] = number_at(self, FILE_HEADER + INFO_HEADER + 4 * i, 4);
}

static void read_palette(bitmap *self, int64_t header) {
    int64_t entry = header == CORE_HEADER ? 3 : 4, at = FILE_HEADER + header;
    for (int i = 0; i < COLOURS; i++, at += entry) {
        uint32_t colour =
            i < 1 << self->bits && at + entry <= self->start ? number_at(self, at, 3) : 0;
        self->palette[i] =
            (ls_colour){(uint8_t)(colour >> 16), (uint8_t)(colour >> 8), (uint8_t)colour, 255};
    }
}

static int read_header(bitmap *self, ls_error *err) {
    int64_t header = number_at(self, FILE_HEADER, 4);
    bool core = header == CORE_HEADER;
    int64_t height = (int32_t)(core ? number_at(self, 20, 2) : number_at(self, 22, 4));
    self->width = number_at(self, 18, core ? 2 : 4);
    self->height = llabs(height);
    self->top_first = height < 0;
    self->bits = (int)number_at(self, core ? 24 : 28, 2);
    self->packing = header < INFO_HEADER ? PLAIN : number_at(self, 30, 4);
    self->start = number_at(self, 10, 4);
    self->stride = ls_ceil_div(self->width * self->bits, 32) * 4;
    if (ls_max(self->start, FILE_HEADER + header) > self->file.size)
        return refuse("it is cut off", err);
    if (header < CORE_HEADER || self->start < FILE_HEADER + header)
        return refuse("its header is damaged", err);
    if (!is_known_kind(self))
        return LS_REFUSE(
            err, "cannot decode this BMP: it has %d bits to a pixel and compression %" PRIu32,
            self->bits, self->packing);
    /* Some programs leave out the last row's padding. */
    int64_t padding = self->stride - ls_ceil_div(self->width * self->bits, 8);
    if (!has_runs(self) &&
        self->start + ls_times(self->height, self->stride) - padding > self->file.size)
        return refuse("it is cut off", err);
    (self->bits > 8 ? read_masks : read_palette)(self, header);
    return 0;
}

static uint8_t index_at(const uint8_t *packed, int64_t x, int bits) {
    return packed[x * bits / 8] >> (8 - bits - x * bits % 8) & ((1 << bits) - 1);
}

/* Gives a byte to each pixel, in the file's order of rows. Those that are jumped over get 0. */
static int expand_runs(uint8_t *indexes, const bitmap *self, ls_error *err) {
    enum { ROW_END, IMAGE_END, JUMP };
    const uint8_t *at = self->file.bytes + self->start, *end = self->file.bytes + self->file.size;
    memset(indexes, 0, (size_t)(self->height * self->width));
    for (int64_t x = 0, y = 0; y < self->height && (y < self->height - 1 || x < self->width);) {
        if (end - at < 2) return refuse("it is cut off", err);
        int64_t repeats = at[0], code = at[1], count = repeats ? repeats : code > JUMP ? code : 0;
        int64_t more = repeats ? 0 : code == JUMP ? 2 : ls_ceil_div(count * self->bits, 16) * 2;
        if (end - at < 2 + more) return refuse("it is cut off", err);
        for (int64_t i = 0; i < count && x < self->width; i++)
            indexes[y * self->width + x++] =
                repeats ? index_at(at + 1, i % (8 / self->bits), self->bits)
                        : index_at(at + 2, i, self->bits);
        if (!repeats && code == IMAGE_END) break;
        if (!repeats && code <= JUMP) {
            x = code == JUMP ? x + at[2] : 0;
            y += code == JUMP ? at[3] : 1;
        }
        at += 2 + more;
    }
    return 0;
}

static uint32_t pixel_at(const bitmap *self, int64_t row, int64_t x) {
    return number_at(self, self->start + row * self->stride + x * self->bits / 8, self->bits / 8);
}

/* Many programs fill the fourth byte with zeros, and do not mean it for alpha. */
static bool uses_alpha(const bitmap *self) {
    for (int64_t row = 0; self->masks[ALPHA] && row < self->height; row++)
        for (int64_t x = 0; x < self->width; x++)
            if (pixel_at(self, row, x) & self->masks[ALPHA]) return true;
    return false;
}

static uint8_t masked(uint32_t pixel, uint32_t mask) {
    if (!mask) return 0;
    uint64_t most = mask >> __builtin_ctz(mask), value = (pixel & mask) >> __builtin_ctz(mask);
    return (uint8_t)(most == 255 ? value : (value * 255 + most / 2) / most);
}

static int read_pixels(ls_canvas *canvas, const ls_photo_facts *facts, const bitmap *self,
                       ls_error *err) {
    ls_pixel_form form = {3, .alpha = uses_alpha(self) ? LS_STRAIGHT_ALPHA : LS_OPAQUE};
    LS_TRY(ls_canvas_begin_whole(canvas, form, facts, err));
    uint8_t *indexes = canvas->work + 4 * self->width;
    if (has_runs(self)) LS_TRY(expand_runs(indexes, self, err));
    for (int64_t y = 0; y < self->height; y++) {
        int64_t row = self->top_first ? y : self->height - 1 - y;
        for (int64_t x = 0; x < self->width; x++) {
            uint8_t *to = canvas->work + x * ls_pixel_bytes(form);
            uint32_t pixel =
                self->bits > 8 ? pixel_at(self, row, x)
                : has_runs(self)
                    ? indexes[row * self->width + x]
                    : index_at(self->file.bytes + self->start + row * self->stride, x, self->bits);
            if (self->bits <= 8) memcpy(to, &self->palette[pixel], 3);
            for (int c = 0; self->bits > 8 && c < ls_pixel_bytes(form); c++)
                to[c] = masked(pixel, self->masks[c]);
        }
        ls_canvas_put(canvas, y, canvas->work);
    }
    return 0;
}

int ls_read_bmp(ls_photo_facts *facts, ls_canvas *canvas, ls_photo photo, ls_error *err) {
    bitmap self = {.file = photo};
    LS_TRY(read_header(&self, err));
    *facts =
        (ls_photo_facts){self.height, self.width, .orientation = 1,
                         .grey = self.bits <= 8 && ls_all_grey(self.palette, COLOURS),
                         .work = ls_times(self.width, 4 + (has_runs(&self) ? self.height : 0))};
    return canvas ? read_pixels(canvas, facts, &self, err) : 0;
}
