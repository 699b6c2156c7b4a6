#include "data/volume/mask_png.h"

#include <errno.h>
#include <png.h>
#include <stdio.h>

typedef struct {
    const ls_raster *raster;
    png_structp png;
    png_infop info;
    ls_error *err;
    ls_palette *palette; /* to check the header against; or else: */
    void *values;
    ls_buffer *work;
} reading;

static void give_up(png_structp png, const char *reason) {
    const reading *self = png_get_error_ptr(png);
    ls_error_set(self->err, LOCKSTEP_BAD_INPUT, "%s: cannot decode this PNG: %s; replace it",
                 self->raster->path, reason);
    png_longjmp(png, 1);
}

static void let_pass(png_structp png, const char *warning) {
    (void)png, (void)warning;
}

int ls_take_grey(void *values, const void *colours, int64_t pixels, const ls_raster *raster,
                 ls_error *err) {
    size_t size = (size_t)raster->element.bytes;
    const char *from = colours;
    for (int64_t i = 0; i < pixels; i++, from += 3 * size) {
        if (memcmp(from, from + size, 2 * size) != 0)
            return LS_REFUSE(err,
                             "%s: this mask is in colour, which does not say which class is which; "
                             "save it as a palette or grey PNG of class numbers",
                             raster->path);
        memcpy((char *)values + (size_t)i * size, from, size);
    }
    return 0;
}

/* Optimizers turn a grey mask into a palette of distinct greys, in any order. */
static bool lists_greys(png_const_colorp colours, int count) {
    bool seen[256] = {false};
    for (int i = 0; i < count; i++) {
        png_const_colorp colour = &colours[i];
        if (colour->red != colour->green || colour->red != colour->blue || seen[colour->red])
            return false;
        seen[colour->red] = true;
    }
    return true;
}

static int refuse_index(const reading *self, int index) {
    return LS_REFUSE(self->err,
                     "%s: its palette gives index %d another colour than that of %s does, so they "
                     "may mean other classes; save all masks with one palette",
                     self->raster->path, index, self->raster->palette->paths[index]);
}

static bool agrees(const ls_palette *known, png_const_colorp colours, int index) {
    const png_color *own = &colours[index];
    return !memcmp(known->colours[index], (uint8_t[]){own->red, own->green, own->blue}, 3);
}

/* A short palette may be padded with black, so that counts only where a pixel has it. */
static int check_palette(const reading *self, png_const_colorp colours, int count) {
    ls_palette *known = self->palette;
    for (int i = 0; i < count; i++) {
        const png_color *own = &colours[i];
        if (i && !(own->red | own->green | own->blue)) continue;
        if (known->paths[i] && !agrees(known, colours, i)) return refuse_index(self, i);
        if (!known->paths[i]) known->paths[i] = self->raster->path;
        memcpy(known->colours[i], (uint8_t[]){own->red, own->green, own->blue}, 3);
    }
    return 0;
}

static int check_indexes(const reading *self, png_const_colorp colours, int count) {
    const ls_palette *known = self->raster->palette;
    int64_t pixels = self->raster->dims[0] * self->raster->dims[1];
    for (int i = 0; i < count; i++)
        if (known->paths[i] && !agrees(known, colours, i) &&
            memchr(self->values, i, (size_t)pixels))
            return refuse_index(self, i);
    return 0;
}

static int read_pixels(const reading *self, png_const_colorp greys, int grey_count) {
    const ls_raster *raster = self->raster;
    int64_t height = raster->dims[0], pixels = height * raster->dims[1];
    png_set_packing(self->png);
    png_set_swap(self->png);
    png_set_strip_alpha(self->png);
    int passes = png_set_interlace_handling(self->png);
    png_read_update_info(self->png, self->info);
    bool coloured = png_get_channels(self->png, self->info) == 3;
    int64_t row = (int64_t)png_get_rowbytes(self->png, self->info);
    if (png_get_image_height(self->png, self->info) != height ||
        row * height != pixels * raster->element.bytes * (coloured ? 3 : 1))
        return LS_REFUSE(self->err, "%s: " LS_CHANGED_TEXT, raster->path);
    if (coloured) LS_TRY(ls_buffer_reserve(self->work, height * row, self->err));
    uint8_t *to = coloured ? (uint8_t *)self->work->bytes : self->values;
    for (int64_t y = 0; y < passes * height; y++)
        png_read_row(self->png, to + y % height * row, NULL);
    for (int64_t i = 0; grey_count && i < pixels; i++)
        to[i] = to[i] < grey_count ? greys[to[i]].red : 0;
    return coloured ? ls_take_grey(self->values, to, pixels, raster, self->err) : 0;
}

static int read_open_file(const reading *self) {
    if (setjmp(png_jmpbuf(self->png))) return LOCKSTEP_BAD_INPUT;
    png_set_keep_unknown_chunks(self->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(self->png, self->info);
    png_colorp colours = NULL;
    int count = 0;
    if (png_get_color_type(self->png, self->info) == PNG_COLOR_TYPE_PALETTE)
        png_get_PLTE(self->png, self->info, &colours, &count);
    bool greys = lists_greys(colours, count);
    if (!self->values) return greys ? 0 : check_palette(self, colours, count);
    LS_TRY(read_pixels(self, colours, greys ? count : 0));
    return greys ? 0 : check_indexes(self, colours, count);
}

static int read_png(reading self) {
    FILE *file = fopen(self.raster->path, "rbe");
    if (!file)
        return LS_REFUSE(self.err, "%s: cannot read: %s; restore it", self.raster->path,
                         strerror(errno));
    self.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &self, give_up, let_pass);
    self.info = png_create_info_struct(self.png);
    png_init_io(self.png, file);
    int status = self.info ? read_open_file(&self)
                           : LS_ERROR(self.err, LOCKSTEP_NO_FIT, "no memory left to decode a PNG");
    png_destroy_read_struct(&self.png, &self.info, NULL);
    (void)fclose(file);
    return status;
}

int ls_describe_mask_png(ls_raster *raster, ls_palette *palette, ls_error *err) {
    raster->container = LS_IN_MASK_PNG;
    raster->palette = palette;
    return read_png((reading){raster, .err = err, .palette = palette});
}

int ls_read_mask_png(void *values, const ls_raster *raster, ls_buffer *work, ls_error *err) {
    return read_png((reading){raster, .err = err, .values = values, .work = work});
}
