/* png.c: libpng, made to give 8-bit grey or RGB. As in Pillow, alpha and gamma are ignored. */
#include <png.h>
#include <string.h>

#include "data/image/codec.h"

static void give_up(png_structp png, const char *reason) {
    ls_error_set(png_get_error_ptr(png), LOCKSTEP_BAD_INPUT, "cannot decode this PNG: %s", reason);
    png_longjmp(png, 1);
}

static void let_pass(png_structp png, const char *warning) {
    (void)png, (void)warning;
}

static void read_bytes(png_structp png, png_bytep bytes, size_t size) {
    ls_photo *rest = png_get_io_ptr(png);
    if ((int64_t)size > rest->size) png_error(png, "it is cut off");
    memcpy(bytes, rest->bytes, size);
    *rest = (ls_photo){rest->bytes + size, rest->size - (int64_t)size};
}

static void read_header(ls_photo_facts *facts, png_structp png, png_infop info) {
    png_bytep exif;
    png_uint_32 exif_size;
    png_read_info(png, info);
    *facts = (ls_photo_facts){png_get_image_height(png, info), png_get_image_width(png, info),
                              .orientation = 1,
                              .grey = !(png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR)};
    facts->library = 128 * LS_KIB + 24 * facts->width;
    if (png_get_eXIf_1(png, info, &exif_size, &exif))
        facts->orientation = ls_exif_orientation(exif, exif_size);
}

static int read_pixels(ls_image *image, ls_buffer *pixels, const ls_photo_facts *facts,
                       int channels, png_structp png, png_infop info) {
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_strip_alpha(png);
    if (channels == 3) png_set_gray_to_rgb(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    int64_t stride = (int64_t)png_get_rowbytes(png, info);
    LS_TRY(ls_buffer_reserve(pixels, facts->height * stride, png_get_error_ptr(png)));
    uint8_t *bytes = (uint8_t *)pixels->bytes;
    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < facts->height; y++)
            png_read_row(png, bytes + y * stride, NULL);
    if (channels == 1 && !facts->grey)
        for (int64_t i = 0; i < facts->height * facts->width; i++)
            bytes[i] = ls_luma(bytes[3 * i], bytes[3 * i + 1], bytes[3 * i + 2]);
    *image = (ls_image){bytes, facts->height, facts->width, channels, facts->width * channels};
    return 0;
}

static int run(ls_photo_facts *facts, ls_image *image, ls_buffer *pixels, ls_region *region,
               png_structp png, png_infop info) {
    if (setjmp(png_jmpbuf(png))) return LOCKSTEP_BAD_INPUT;
    read_header(facts, png, info);
    if (!region) return 0;
    region->rows = (ls_span){0, facts->height};
    region->columns = (ls_span){0, facts->width};
    return read_pixels(image, pixels, facts, region->channels, png, info);
}

int ls_read_png(ls_photo_facts *facts, ls_image *image, ls_buffer *pixels, ls_region *region,
                ls_photo photo, ls_error *err) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, give_up, let_pass);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &photo, read_bytes);
    int status = info ? run(facts, image, pixels, region, png, info)
                      : LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to decode a PNG");
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
