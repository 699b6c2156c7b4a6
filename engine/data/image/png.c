/* png.c: libpng, made to give grey or RGB, with any alpha. As in Pillow, gamma is ignored. */
#include <png.h>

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
    bool whole = ls_take_bytes(bytes, rest, (int64_t)size) == (int64_t)size;
    /* The library would take memory for whatever length such a chunk claims. */
    if (whole && png_get_io_state(png) & PNG_IO_CHUNK_HDR && memcmp(bytes + 4, "IDAT", 4) != 0)
        whole = png_get_uint_32(bytes) <= rest->size;
    if (!whole) png_error(png, "it is cut off");
}

static ls_pixel_form form_of(png_structp png, png_infop info) {
    int type = png_get_color_type(png, info);
    bool alpha = type & PNG_COLOR_MASK_ALPHA || png_get_valid(png, info, PNG_INFO_tRNS);
    return (ls_pixel_form){type & PNG_COLOR_MASK_COLOR ? 3 : 1,
                           alpha ? LS_STRAIGHT_ALPHA : LS_OPAQUE,
                           png_get_bit_depth(png, info) == 16};
}

static void read_header(ls_photo_facts *facts, png_structp png, png_infop info) {
    png_bytep exif;
    png_uint_32 exif_size;
    /* Text and colour profiles are skipped, as they may unpack to megabytes. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(png, info);
    ls_pixel_form form = form_of(png, info);
    *facts = (ls_photo_facts){png_get_image_height(png, info), png_get_image_width(png, info),
                              .orientation = 1, .grey = form.colours == 1, .deep = form.deep};
    facts->library = 128 * LS_KIB + 24 * facts->width;
    /* An interlaced image has no whole row until its last pass. */
    int64_t rows = png_get_interlace_type(png, info) == PNG_INTERLACE_NONE ? 1 : facts->height;
    facts->work = rows * facts->width * ((int64_t)(form.colours + 1) << form.deep);
    if (png_get_eXIf_1(png, info, &exif_size, &exif))
        facts->orientation = ls_exif_orientation(exif, exif_size);
}

static int read_pixels(ls_canvas *canvas, const ls_photo_facts *facts, png_structp png,
                       png_infop info) {
    png_set_expand(png);
    png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    int64_t stride = passes > 1 ? (int64_t)png_get_rowbytes(png, info) : 0;
    LS_TRY(ls_canvas_begin_whole(canvas, form_of(png, info), facts, png_get_error_ptr(png)));
    for (int pass = 1; pass <= passes; pass++)
        for (int64_t y = 0; y < facts->height; y++) {
            png_read_row(png, canvas->work + y * stride, NULL);
            if (pass == passes) ls_canvas_put(canvas, y, canvas->work + y * stride);
        }
    return 0;
}

static int run(ls_photo_facts *facts, ls_canvas *canvas, png_structp png, png_infop info) {
    if (setjmp(png_jmpbuf(png))) return LOCKSTEP_BAD_INPUT;
    read_header(facts, png, info);
    return canvas ? read_pixels(canvas, facts, png, info) : 0;
}

int ls_read_png(ls_photo_facts *facts, ls_canvas *canvas, ls_photo photo, ls_error *err) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, give_up, let_pass);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &photo, read_bytes);
    int status = info ? run(facts, canvas, png, info)
                      : LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to decode a PNG");
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
