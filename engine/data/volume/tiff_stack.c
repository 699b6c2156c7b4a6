/* Values are taken as they are stored: a palette's indexes, and no alpha or photometric rule. */
#include "data/volume/tiff_stack.h"

#include <jansson.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/image/tiff_tags.h"

enum { MOST_PAGE_AXES = 3, MOST_PAGES = 1 << 20 };

/* It has no padding, so that pages can be compared. A piece is a strip or a tile. */
typedef struct {
    int64_t height, width, samples, bits, format, planar;
    int64_t piece_rows, piece_width, piece_bytes;
} page_form;

struct ls_stack_file {
    const ls_raster *raster;
    TIFF *tiff;
    ls_tiff_notes notes;
    page_form form;
    int64_t page; /* that is selected */
};

static int refuse(const ls_stack_file *self, ls_error *err) {
    return LS_REFUSE(err, "%s: cannot decode this TIFF: %s; copy it again", self->raster->path,
                     *self->notes.complaint ? self->notes.complaint : "it is damaged");
}

static page_form form_of_page(TIFF *tiff) {
    if (ls_tiff_short(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_JPEG)
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    bool tiled = TIFFIsTiled(tiff);
    page_form form = {ls_tiff_long(tiff, TIFFTAG_IMAGELENGTH),
                      ls_tiff_long(tiff, TIFFTAG_IMAGEWIDTH),
                      ls_tiff_short(tiff, TIFFTAG_SAMPLESPERPIXEL),
                      ls_tiff_short(tiff, TIFFTAG_BITSPERSAMPLE),
                      ls_tiff_short(tiff, TIFFTAG_SAMPLEFORMAT),
                      .piece_bytes = tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff)};
    form.planar =
        form.samples > 1 && ls_tiff_short(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    form.piece_rows =
        ls_min(ls_tiff_long(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP), form.height);
    form.piece_width = tiled ? ls_tiff_long(tiff, TIFFTAG_TILEWIDTH) : form.width;
    return form;
}

static int64_t piece_row_bytes(const page_form *form) {
    return ls_ceil_div(form->piece_width * (form->planar ? 1 : form->samples) * form->bits, 8);
}

int ls_open_tiff_stack(ls_stack_file **file, const ls_raster *raster, ls_error *err) {
    ls_stack_file *self = *file = calloc(1, sizeof *self);
    TIFFOpenOptions *options = self ? ls_tiff_options(&self->notes, LS_LARGEST_ROW) : NULL;
    if (!options) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to decode a TIFF");
    self->raster = raster;
    self->tiff = TIFFOpenExt(raster->path, "rm", options); /* a mapping would count as resident */
    TIFFOpenOptionsFree(options);
    if (!self->tiff) return refuse(self, err);
    const page_form *form = &self->form;
    self->form = form_of_page(self->tiff);
    bool sound = form->height && form->width && form->samples && form->piece_rows &&
                 form->piece_width && form->piece_bytes <= LS_LARGEST_ROW &&
                 form->piece_bytes >= ls_times(form->piece_rows, piece_row_bytes(form));
    return sound ? 0 : refuse(self, err);
}

void ls_close_tiff_stack(ls_stack_file *file) {
    if (file && file->tiff) TIFFClose(file->tiff);
    free(file);
}

/* ---- Describing ---- */

static int settle_element(ls_raster *raster, const page_form *form, ls_error *err) {
    int64_t bits = form->bits;
    ls_element_kind kind = form->format == SAMPLEFORMAT_INT      ? LS_SIGNED
                           : form->format == SAMPLEFORMAT_IEEEFP ? LS_REAL
                                                                 : LS_UNSIGNED;
    raster->element = (ls_element){kind, (int)ls_max(bits / 8, 1)};
    int least = kind == LS_REAL ? 16 : kind == LS_SIGNED ? 8 : 1;
    if (bits >= least && bits <= 64 && !(bits & (bits - 1)) && form->format <= SAMPLEFORMAT_VOID)
        return 0;
    return LS_REFUSE(err,
                     "%s: this TIFF holds a kind of %" PRId64
                     "-bit number that is not read; save it with 8, 16 or 32 bits",
                     raster->path, bits);
}

static int64_t number_after(const char *text, const char *key) {
    const char *found = strstr(text, key);
    return found ? ls_min(ls_max(strtoll(found + strlen(key), NULL, 10), 1), MOST_PAGES) : 1;
}

static void add_axis(ls_raster *raster, int64_t size, int64_t brick, bool channels) {
    if (channels) raster->channel_axis = raster->rank;
    if (raster->rank < LS_RASTER_AXES) {
        raster->dims[raster->rank] = size;
        raster->brick[raster->rank] = brick;
    }
    raster->rank++;
}

/* tifffile notes the array's shape, which ends with a page's own axes. Returns how many pages
 * there should be. */
static int64_t add_noted_axes(ls_raster *raster, const char *text, const page_form *form,
                              int64_t pages) {
    json_t *note = json_loads(text, 0, NULL), *shape = json_object_get(note, "shape");
    if (json_is_true(json_object_get(note, "truncated"))) {
        int64_t values = 1;
        for (size_t i = 0; i < json_array_size(shape); i++)
            values = ls_times(values, ls_max(json_integer_value(json_array_get(shape, i)), 1));
        pages =
            ls_max(values / ls_times(ls_times(form->height, form->width), form->samples), pages);
    }
    const char *letters = json_string_value(json_object_get(note, "axes"));
    if (letters && strlen(letters) != json_array_size(shape)) letters = NULL;
    int64_t product = 1;
    for (size_t i = 0; i < json_array_size(shape) && product < pages; i++) {
        int64_t size = ls_min(json_integer_value(json_array_get(shape, i)), MOST_PAGES);
        if (size > 1) add_axis(raster, size, 1, letters && letters[i] == 'C');
        product *= ls_max(size, 1);
    }
    json_decref(note);
    if (product == pages) return pages;
    raster->rank = 0; /* it was written page by page */
    raster->channel_axis = LS_NO_AXIS;
    return pages;
}

/* ImageJ and OME say how the pages are divided among times, slices and channels. Returns how many
 * pages that makes. */
static int64_t add_page_axes(ls_raster *raster, const char *text, const page_form *form,
                             int64_t pages, bool by_tifffile) {
    static const char *const keys[2][MOST_PAGE_AXES] = {{"\nchannels=", "\nslices=", "\nframes="},
                                                        {" SizeC=\"", " SizeZ=\"", " SizeT=\""}};
    const char *order = strstr(text, "DimensionOrder=\"XY"), *letters = "CZT";
    bool ome = order && strspn(order += strlen("DimensionOrder=\"XY"), letters) == MOST_PAGE_AXES;
    bool imagej = !strncmp(text, "ImageJ=", strlen("ImageJ="));
    if (*text == '{') pages = add_noted_axes(raster, text, form, pages);
    int64_t product = 1;
    for (int i = MOST_PAGE_AXES - 1; (ome || imagej) && i >= 0; i--) {
        int which = ome ? (int)(strchr(letters, order[i]) - letters) : i;
        int64_t size = number_after(text, keys[ome][which]) / (ome && !which ? form->samples : 1);
        if (size > 1) add_axis(raster, size, 1, !which);
        product *= ls_max(size, 1);
    }
    /* In these two forms tifffile calls the planes of any stack channels, so many may be either. */
    bool careless = by_tifffile && (ome || imagej);
    if (careless && raster->rank == 1 && *raster->dims > LS_FEW_CHANNELS)
        raster->channel_axis = LS_NO_AXIS;
    if (!raster->rank && pages > 1) add_axis(raster, pages, 1, false);
    return product > 1 ? product : imagej ? ls_max(number_after(text, "\nimages="), pages) : pages;
}

static int list_pages(ls_raster *raster, int64_t *count, ls_stack_file *self, ls_pool *pool,
                      ls_error *err) {
    uint64_t *pages = NULL;
    for (bool more = true; more; more = !TIFFLastDirectory(self->tiff)) {
        if (*count && !TIFFReadDirectory(self->tiff)) return refuse(self, err);
        if (*count && ls_tiff_long(self->tiff, TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE)
            continue;
        page_form form = form_of_page(self->tiff);
        if (memcmp(&form, &self->form, sizeof form) != 0 || *count == MOST_PAGES)
            return LS_REFUSE(err,
                             "%s: page %" PRId64 " is not of the first page's size and kind; save "
                             "such pages as files of their own",
                             raster->path, *count + 1);
        LS_TRY(LS_GROW(pages, *count, pool, err));
        pages[(*count)++] = TIFFCurrentDirOffset(self->tiff);
    }
    raster->pages = pages;
    return 0;
}

/* ImageJ lists only the first page of a stack of over 4 GB. The rest follow its pixels. */
static bool runs_on(const ls_stack_file *self, int64_t pages) {
    const page_form *form = &self->form;
    struct stat info;
    if (TIFFIsTiled(self->tiff) ||
        ls_tiff_short(self->tiff, TIFFTAG_COMPRESSION) != COMPRESSION_NONE ||
        fstat(TIFFFileno(self->tiff), &info) ||
        TIFFGetStrileOffset(self->tiff, 0) > (uint64_t)info.st_size)
        return false;
    int64_t rows = ls_times(ls_times(pages, form->planar ? form->samples : 1), form->height);
    return ls_times(rows, piece_row_bytes(form)) <=
           info.st_size - (int64_t)TIFFGetStrileOffset(self->tiff, 0);
}

/* GDAL's tag is unknown to libtiff, which gives such a one with its length. In unsigned images it
 * is mostly a black or white that occurs inside them too. */
static float missing_value(TIFF *tiff, ls_element element) {
    const TIFFField *field = TIFFFindField(tiff, TIFFTAG_GDAL_NODATA, TIFF_ASCII);
    uint32_t length = 32;
    const char *text;
    if (!field || element.kind == LS_UNSIGNED) return 0;
    bool found = TIFFFieldPassCount(field) ? TIFFGetField(tiff, TIFFTAG_GDAL_NODATA, &length, &text)
                                           : TIFFGetField(tiff, TIFFTAG_GDAL_NODATA, &text);
    return found ? strtof(ls_phrase_of("%.*s", (int)ls_min(length, 32), text).text, NULL) : 0;
}

static int check_page_count(ls_raster *raster, const ls_stack_file *self, int64_t claimed,
                            int64_t pages, ls_error *err) {
    if (claimed == pages) return 0;
    raster->pages = NULL;
    if (pages == 1 && runs_on(self, claimed)) return 0;
    return LS_REFUSE(
        err, "%s: its description speaks of %" PRId64 " pages, but it has %" PRId64 "; %s",
        raster->path, claimed, pages,
        claimed < pages ? "if it holds several images, save each as a file of its own"
                        : "copy it again, or if the rest are in other files, save all in one");
}

static int describe(ls_raster *raster, ls_stack_file *self, ls_pool *pool, ls_error *err) {
    const page_form *form = &self->form;
    char text[4096] = "", *description, *software;
    bool by_tifffile =
        TIFFGetField(self->tiff, TIFFTAG_SOFTWARE, &software) && strstr(software, "tifffile");
    int64_t pages = 0;
    if (TIFFGetField(self->tiff, TIFFTAG_IMAGEDESCRIPTION, &description)) {
        const char *pixels = strstr(description, "Pixels "); /* OME's, which may come late */
        ls_append(text, sizeof text, "%s", pixels && *description == '<' ? pixels : description);
    }
    int64_t pieces =
        TIFFIsTiled(self->tiff) ? TIFFNumberOfTiles(self->tiff) : TIFFNumberOfStrips(self->tiff);
    LS_TRY(settle_element(raster, form, err));
    raster->missing = missing_value(self->tiff, raster->element);
    LS_TRY(list_pages(raster, &pages, self, pool, err));
    int64_t claimed = add_page_axes(raster, text, form, pages, by_tifffile);
    bool paged_channels = raster->channel_axis != LS_NO_AXIS;
    if (form->planar) add_axis(raster, form->samples, 1, true);
    add_axis(raster, form->height, form->piece_rows, false);
    add_axis(raster, form->width, ls_min(form->piece_width, form->width), false);
    if (form->samples > 1 && !form->planar) add_axis(raster, form->samples, form->samples, true);
    raster->library_bytes = LS_MIB + 16 * pieces + 128 * pages + 3 * form->piece_bytes;
    LS_TRY(check_page_count(raster, self, claimed, pages, err));
    if (raster->rank <= LS_RASTER_AXES && !(paged_channels && form->samples > 1)) return 0;
    return LS_REFUSE(err, "%s: this TIFF has too many axes; save each volume as a file of its own",
                     raster->path);
}

int ls_describe_tiff_stack(ls_raster *raster, ls_pool *pool, ls_error *err) {
    ls_stack_file *file;
    raster->container = LS_IN_TIFF;
    raster->channel_axis = LS_NO_AXIS;
    int status = ls_open_tiff_stack(&file, raster, err);
    if (!status) status = describe(raster, file, pool, err);
    ls_close_tiff_stack(file);
    return status;
}

/* ---- Reading ---- */

static void copy_values(uint8_t *to, const uint8_t *from, int64_t count, int64_t bits) {
    if (bits >= 8) memcpy(to, from, (size_t)(count * bits / 8));
    for (int64_t i = 0; bits < 8 && i < count; i++)
        to[i] = (uint8_t)(from[i * bits / 8] >> (8 - bits - i * bits % 8) & ((1 << bits) - 1));
}

typedef struct {
    ls_span rows, columns;
    int64_t plane;
} page_part;

static bool read_unlisted_rows(uint8_t *piece, const ls_stack_file *self, int64_t top, int64_t rows,
                               int64_t plane) {
    const page_form *form = &self->form;
    int64_t row = piece_row_bytes(form), size = rows * row;
    int64_t first = (self->page * (form->planar ? form->samples : 1) + plane) * form->height + top;
    if (pread(TIFFFileno(self->tiff), piece, (size_t)size,
              (int64_t)TIFFGetStrileOffset(self->tiff, 0) + first * row) != size)
        return false;
    if (!TIFFIsByteSwapped(self->tiff)) return true;
    if (form->bits == 16) TIFFSwabArrayOfShort((uint16_t *)piece, size / 2);
    if (form->bits == 32) TIFFSwabArrayOfLong((uint32_t *)piece, size / 4);
    if (form->bits == 64) TIFFSwabArrayOfLong8((uint64_t *)piece, size / 8);
    return true;
}

static bool read_piece(uint8_t *piece, ls_stack_file *self, int64_t top, int64_t left, int64_t rows,
                       int64_t plane) {
    TIFF *tiff = self->tiff;
    if (!self->raster->pages) return read_unlisted_rows(piece, self, top, rows, plane);
    int64_t got =
        TIFFIsTiled(tiff)
            ? TIFFReadTile(tiff, piece, (uint32_t)left, (uint32_t)top, 0, (uint16_t)plane)
            : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, (uint32_t)top, (uint16_t)plane),
                                   piece, self->form.piece_bytes);
    return got >= rows * piece_row_bytes(&self->form) && !self->notes.made_up;
}

static bool read_part(uint8_t *to, ls_stack_file *self, const page_part *part, uint8_t *piece) {
    const page_form *form = &self->form;
    int64_t samples = form->planar ? 1 : form->samples,
            pixel = samples * self->raster->element.bytes;
    int64_t width = part->columns.end - part->columns.first;
    for (int64_t top = part->rows.first; top < part->rows.end; top += form->piece_rows)
        for (int64_t left = part->columns.first; left < part->columns.end;
             left += form->piece_width) {
            int64_t rows = ls_min(form->piece_rows, part->rows.end - top);
            if (!read_piece(piece, self, top, left, rows, part->plane)) return false;
            for (int64_t y = 0; y < rows; y++)
                copy_values(
                    to +
                        ((top - part->rows.first + y) * width + left - part->columns.first) * pixel,
                    piece + y * piece_row_bytes(form),
                    samples * ls_min(form->piece_width, part->columns.end - left), form->bits);
        }
    return true;
}

static bool turn_to(ls_stack_file *self, int64_t page) {
    if (!self->raster->pages) self->page = page;
    if (page == self->page) return true;
    self->page = -1;
    if (!TIFFSetSubDirectory(self->tiff, self->raster->pages[page])) return false;
    page_form form = form_of_page(self->tiff);
    self->page = page;
    return !memcmp(&form, &self->form, sizeof form);
}

int ls_read_tiff_slab(void *values, ls_stack_file *file, const ls_slab *slab, ls_buffer *work,
                      ls_error *err) {
    const ls_raster *raster = file->raster;
    const page_form *form = &file->form;
    int row_axis = raster->rank - 2 - (form->samples > 1 && !form->planar);
    const int64_t *start = slab->start + row_axis, *count = slab->count + row_axis;
    int64_t planes = 1, planes_of_page = form->planar ? form->samples : 1;
    int64_t plane_bytes =
        count[0] * count[1] * form->samples / planes_of_page * raster->element.bytes;
    LS_TRY(ls_buffer_reserve(work, form->piece_bytes, err));
    for (int axis = 0; axis < row_axis; axis++)
        planes *= slab->count[axis];
    for (int64_t i = 0; i < planes; i++) {
        int64_t plane = 0;
        for (int64_t axis = row_axis - 1, rest = i, step = 1; axis >= 0; axis--) {
            plane += (slab->start[axis] + rest % slab->count[axis]) * step;
            rest /= slab->count[axis];
            step *= raster->dims[axis];
        }
        page_part part = {{start[0], start[0] + count[0]},
                          {start[1], start[1] + count[1]},
                          plane % planes_of_page};
        if (!turn_to(file, plane / planes_of_page) ||
            !read_part((uint8_t *)values + i * plane_bytes, file, &part, (uint8_t *)work->bytes))
            return refuse(file, err);
    }
    return 0;
}
