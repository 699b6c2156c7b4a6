/* tiff.c: libtiff, a band of strips or tiles at a time.
 *
 * Grey and RGB of 8 or 16 bits are taken as they are stored. The library turns all else into RGBA.
 */
#include <stdio.h>

#include "base/text.h"
#include "data/image/codec.h"
#include "data/image/tiff_tags.h"

typedef struct {
    ls_photo file;
    int64_t at;
    TIFF *tiff;
    ls_tiff_notes notes;
    uint16_t bits, samples, photometric;
    bool planar, as_stored;
    ls_pixel_form form;
    int64_t most_alpha; /* so far, in rows that are taken as they are stored */
    bool alpha_varies;  /* where it is not 0 */
    int64_t band_rows, piece_width, piece_bytes; /* a piece is a strip or a tile */
} session;

static tmsize_t read_bytes(thandle_t handle, void *bytes, tmsize_t size) {
    session *self = handle;
    int64_t at = ls_min(self->at, self->file.size);
    size = ls_take_bytes(bytes, &(ls_photo){self->file.bytes + at, self->file.size - at}, size);
    self->at += size;
    return size;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    session *self = handle;
    offset += (toff_t)(whence == SEEK_CUR ? self->at : whence == SEEK_END ? self->file.size : 0);
    if (offset > (toff_t)LS_TOO_LARGE) return (toff_t)-1;
    self->at = (int64_t)offset;
    return offset;
}

static toff_t size_of(thandle_t handle) {
    return (toff_t)((session *)handle)->file.size;
}

static int map(thandle_t handle, void **bytes, toff_t *size) {
    *bytes = (void *)((session *)handle)->file.bytes;
    *size = size_of(handle);
    return 1;
}

static int close_nothing(thandle_t handle) {
    (void)handle;
    return 0;
}

static int refuse(const session *self, ls_error *err) {
    return LS_REFUSE(err, "cannot decode this TIFF: %s",
                     *self->notes.complaint ? self->notes.complaint : "it is damaged");
}

/* Thumbnails and the levels of a pyramid may follow the image, but not more images of its size. */
static int check_pages(session *self, const ls_photo_facts *facts, ls_error *err) {
    if (ls_tiff_long(self->tiff, TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE)
        return LS_REFUSE(err, "this TIFF starts with a preview, as a camera's raw file does");
    if (TIFFLastDirectory(self->tiff)) return 0;
    if (!TIFFReadDirectory(self->tiff)) return refuse(self, err);
    if (ls_tiff_long(self->tiff, TIFFTAG_IMAGELENGTH) == facts->height &&
        ls_tiff_long(self->tiff, TIFFTAG_IMAGEWIDTH) == facts->width &&
        !(ls_tiff_long(self->tiff, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)))
        return LS_REFUSE(err, "this TIFF is a stack of pages, and a photo is one image");
    return TIFFSetDirectory(self->tiff, 0) ? 0 : refuse(self, err);
}

static int settle_form(session *self, ls_error *err) {
    uint16_t extras = 0, *kinds = NULL, numbers = ls_tiff_short(self->tiff, TIFFTAG_SAMPLEFORMAT);
    if (numbers == SAMPLEFORMAT_VOID) numbers = SAMPLEFORMAT_UINT;
    if (numbers != SAMPLEFORMAT_UINT || self->bits > 16)
        return LS_REFUSE(err, "this TIFF holds %d-bit %s, which belong in an HDF5 or .npy array",
                         self->bits,
                         numbers == SAMPLEFORMAT_UINT  ? "integers"
                         : numbers == SAMPLEFORMAT_INT ? "signed integers"
                                                       : "floats");
    if (!TIFFGetField(self->tiff, TIFFTAG_EXTRASAMPLES, &extras, &kinds)) extras = 0;
    int colours = self->photometric <= PHOTOMETRIC_MINISBLACK ? 1 : 3;
    int most = colours + (self->photometric == PHOTOMETRIC_SEPARATED) + extras;
    if (self->samples > most || extras > 1 || (extras && *kinds == EXTRASAMPLE_UNSPECIFIED))
        return LS_REFUSE(err,
                         "this TIFF has %d bands, not all of them colour or alpha, which belong "
                         "in an HDF5 or .npy array",
                         self->samples);
    self->as_stored = self->photometric <= PHOTOMETRIC_RGB && self->samples == colours + extras &&
                      (self->bits == 8 || self->bits == 16);
    ls_alpha alpha = !extras                            ? LS_OPAQUE
                     : *kinds == EXTRASAMPLE_ASSOCALPHA ? LS_PREMULTIPLIED_ALPHA
                                                        : LS_STRAIGHT_ALPHA;
    self->form = self->as_stored ? (ls_pixel_form){colours, alpha, self->bits == 16}
                                 : (ls_pixel_form){3, LS_PREMULTIPLIED_ALPHA, false};
    char reason[1024];
    if (self->as_stored || TIFFRGBAImageOK(self->tiff, reason)) return 0;
    return LS_REFUSE(err, "cannot decode this TIFF: %.200s", reason);
}

static int read_header(ls_photo_facts *facts, session *self, ls_error *err) {
    *facts = (ls_photo_facts){
        ls_tiff_long(self->tiff, TIFFTAG_IMAGELENGTH), ls_tiff_long(self->tiff, TIFFTAG_IMAGEWIDTH),
        .orientation = (int)ls_max(ls_tiff_short(self->tiff, TIFFTAG_ORIENTATION), 1)};
    LS_TRY(check_pages(self, facts, err));
    self->bits = ls_tiff_short(self->tiff, TIFFTAG_BITSPERSAMPLE);
    self->samples = ls_tiff_short(self->tiff, TIFFTAG_SAMPLESPERPIXEL);
    self->planar = ls_tiff_short(self->tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    if (!TIFFGetField(self->tiff, TIFFTAG_PHOTOMETRIC, &self->photometric))
        self->photometric = self->samples < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB;
    LS_TRY(settle_form(self, err));
    bool tiled = TIFFIsTiled(self->tiff);
    self->band_rows = ls_min(
        ls_tiff_long(self->tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP), facts->height);
    self->piece_width = tiled ? ls_tiff_long(self->tiff, TIFFTAG_TILEWIDTH) : facts->width;
    self->piece_bytes = tiled ? TIFFTileSize(self->tiff) : TIFFStripSize(self->tiff);
    if (self->band_rows < 1 || self->piece_width < 1 || self->piece_bytes < 1 ||
        self->piece_bytes > 8 * LS_MOST_PIXELS)
        return refuse(self, err);
    facts->grey = self->photometric <= PHOTOMETRIC_MINISBLACK;
    facts->deep = self->form.deep;
    int64_t band = ls_times(self->band_rows, facts->width * ls_pixel_bytes(self->form));
    facts->work = band + (self->as_stored ? self->piece_bytes : 0);
    /* Its list of pieces, what a codec keeps of one, and for RGBA one of each plane. */
    int64_t pieces = tiled ? TIFFNumberOfTiles(self->tiff) : TIFFNumberOfStrips(self->tiff);
    int64_t copies = 2 + (self->as_stored ? 0 : self->planar ? 4 : 3);
    facts->library = LS_MIB + 16 * pieces + copies * self->piece_bytes;
    return 0;
}

typedef struct {
    uint8_t *pixels;
    int64_t top, rows, width;
} band;

/* Decodes the piece that starts at this column into its place in the band. */
static bool read_piece(const band *into, uint8_t *piece, int64_t left, int plane, session *self) {
    TIFF *tiff = self->tiff;
    uint32_t top = (uint32_t)into->top;
    int64_t pixel = ls_pixel_bytes(self->form), part = self->planar ? self->bits / 8 : pixel;
    int64_t got = TIFFIsTiled(tiff)
                      ? TIFFReadTile(tiff, piece, (uint32_t)left, top, 0, (uint16_t)plane)
                      : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, (uint16_t)plane),
                                             piece, self->piece_bytes);
    if (got < into->rows * self->piece_width * part) return false;
    int64_t width = ls_min(self->piece_width, into->width - left);
    for (int64_t y = 0; y < into->rows; y++) {
        uint8_t *to = into->pixels + (y * into->width + left) * pixel + plane * part;
        const uint8_t *from = piece + y * self->piece_width * part;
        if (part == pixel) memcpy(to, from, (size_t)(width * pixel));
        for (int64_t x = 0; part < pixel && x < width; x++)
            memcpy(to + x * pixel, from + x * part, (size_t)part);
    }
    return true;
}

static void note_alpha(const band *rows, session *self) {
    const uint16_t *deep = (const uint16_t *)rows->pixels;
    for (int64_t i = 0; i < rows->rows * rows->width * self->samples; i += self->samples) {
        int64_t last = i + self->samples - 1;
        int64_t alpha = self->form.deep ? deep[last] : rows->pixels[last];
        self->alpha_varies |= alpha && self->most_alpha && alpha != self->most_alpha;
        self->most_alpha = ls_max(self->most_alpha, alpha);
    }
}

/* Writers such as tifffile mark any fourth band as alpha. An evenly translucent image is none. */
static int check_alpha(const session *self, ls_error *err) {
    int64_t opaque = ((int64_t)1 << self->bits) - 1;
    if (!self->alpha_varies || 20 * self->most_alpha >= 19 * opaque) return 0;
    return LS_REFUSE(err,
                     "band %d of this TIFF is marked as alpha but is nowhere near opaque, so it "
                     "seems to be data, and such bands belong in an HDF5 or .npy array",
                     self->samples);
}

static bool read_stored_band(const band *into, session *self) {
    int64_t pixel = ls_pixel_bytes(self->form);
    uint8_t *piece = into->pixels + self->band_rows * into->width * pixel;
    for (int plane = 0; plane < (self->planar ? self->samples : 1); plane++)
        for (int64_t left = 0; left < into->width; left += self->piece_width)
            if (!read_piece(into, piece, left, plane, self)) return false;
    if (self->form.alpha) note_alpha(into, self);
    for (int64_t i = 0; self->photometric == PHOTOMETRIC_MINISWHITE && i < into->rows * into->width;
         i++)
        for (int byte = 0; byte < self->bits / 8; byte++)
            into->pixels[i * pixel + byte] ^= 0xff;
    return true;
}

static bool read_converted_band(const band *into, TIFFRGBAImage *converter) {
    converter->req_orientation = converter->orientation; /* so that it turns nothing */
    converter->row_offset = (int)into->top;
    return TIFFRGBAImageGet(converter, (uint32_t *)into->pixels, (uint32_t)into->width,
                            (uint32_t)into->rows);
}

static int read_pixels(ls_canvas *canvas, const ls_photo_facts *facts, session *self,
                       ls_error *err) {
    LS_TRY(ls_canvas_begin_whole(canvas, self->form, facts, err));
    TIFFRGBAImage converter = {0};
    char reason[1024];
    if (!self->as_stored && !TIFFRGBAImageBegin(&converter, self->tiff, 1, reason))
        return LS_REFUSE(err, "cannot decode this TIFF: %.200s", reason);
    *self->notes.complaint = '\0';
    bool whole = true;
    for (int64_t top = 0; whole && top < facts->height; top += self->band_rows) {
        band rows = {canvas->work, top, ls_min(self->band_rows, facts->height - top), facts->width};
        whole = (self->as_stored ? read_stored_band(&rows, self)
                                 : read_converted_band(&rows, &converter)) &&
                !self->notes.made_up;
        for (int64_t y = 0; whole && y < rows.rows; y++)
            ls_canvas_put(canvas, top + y,
                          rows.pixels + y * rows.width * ls_pixel_bytes(self->form));
    }
    if (!self->as_stored) TIFFRGBAImageEnd(&converter);
    return whole ? check_alpha(self, err) : refuse(self, err);
}

int ls_read_tiff(ls_photo_facts *facts, ls_canvas *canvas, ls_photo photo, ls_error *err) {
    session self = {.file = photo};
    /* A header may claim anything. Once it has been accepted, its needs have been planned for. */
    TIFFOpenOptions *options =
        ls_tiff_options(&self.notes, 16 * LS_MIB + 4 * photo.size + (canvas ? facts->library : 0));
    if (!options) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to decode a TIFF");
    self.tiff = TIFFClientOpenExt("the file", "r", &self, read_bytes, read_bytes, seek,
                                  close_nothing, size_of, map, NULL, options);
    TIFFOpenOptionsFree(options);
    if (!self.tiff) return refuse(&self, err);
    int status = read_header(facts, &self, err);
    if (!status && canvas) status = read_pixels(canvas, facts, &self, err);
    TIFFClose(self.tiff);
    return status;
}
