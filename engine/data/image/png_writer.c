#include "data/image/png_writer.h"

#include <math.h>
#include <png.h>
#include <string.h>

#include "base/file.h"

/* By the case of its letters, a private chunk that an editor must drop if it changes a pixel. */
#define OWN_CHUNK "lkSP"

static void give_up(png_structp png, const char *reason) {
    (void)reason; /* errno has the cause */
    png_longjmp(png, 1);
}

/* Hues a golden angle apart, so that no two neighbours look alike. */
void ls_class_colour(uint8_t colour[3], int index) {
    double hue = 0.9 + 2.39996 * (index - 1);
    for (int k = 0; k < 3; k++)
        colour[k] = !index                         ? 0
                    : index == LS_UNLABELLED_INDEX ? 128
                                                   : (uint8_t)(150 + 105 * cos(hue - 2.0944 * k));
}

static bool write_rows(png_structp png, png_infop info, const uint8_t *pixels, int64_t height,
                       int64_t width, ls_png_kind kind) {
    static const int types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_PALETTE,
                                PNG_COLOR_TYPE_RGB};
    png_color colours[256];
    for (int i = 0; i < LS_COUNT(colours); i++) {
        uint8_t colour[3];
        ls_class_colour(colour, i);
        colours[i] = (png_color){colour[0], colour[1], colour[2]};
    }
    if (setjmp(png_jmpbuf(png))) return false;
    png_set_IHDR(png, info, (png_uint_32)width, (png_uint_32)height,
                 kind == LS_PNG_DEEP_GREY ? 16 : 8, types[kind], PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (kind == LS_PNG_INDEXES) png_set_PLTE(png, info, colours, LS_COUNT(colours));
    png_write_info(png, info);
    png_write_chunk(png, (png_const_bytep)OWN_CHUNK, NULL, 0);
    png_set_swap(png);
    for (int64_t y = 0; y < height; y++)
        png_write_row(png, pixels + y * (int64_t)png_get_rowbytes(png, info));
    png_write_end(png, NULL);
    return true;
}

bool ls_write_png(FILE *out, const void *pixels, int64_t height, int64_t width, ls_png_kind kind) {
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, give_up, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, out);
    bool written = info && write_rows(png, info, pixels, height, width, kind);
    png_destroy_write_struct(&png, &info);
    return written && !fflush(out);
}

bool ls_is_own_png(const char *path) {
    static const char mark[] = "\0\0\0\0" OWN_CHUNK;
    char start[1024];
    return memmem(start, (size_t)ls_file_start(start, sizeof start, path), mark, sizeof mark - 1);
}
