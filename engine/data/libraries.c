#include "data/libraries.h"

#include <gif_lib.h>
#include <jconfig.h>
#include <matio.h>
#include <png.h>
#include <string.h>
#include <tiffio.h>
#include <utf8proc.h>
#include <webp/decode.h>
#include <zip.h>

#include "data/hdf5/h5.h"

/* libjpeg-turbo and giflib cannot be asked, so theirs are the versions compiled against. */
static void append_image_libraries(char *text, size_t size) {
    int jpeg = LIBJPEG_TURBO_VERSION_NUMBER, webp = WebPGetDecoderVersion();
    const char *tiff = TIFFGetVersion(); /* a sentence */
    tiff += strcspn(tiff, "0123456789");
    ls_append(text, size,
              "libjpeg-turbo %d.%d.%d, libpng %s, libtiff %.*s, libwebp %d.%d.%d, giflib %d.%d.%d",
              jpeg / 1000000, jpeg / 1000 % 1000, jpeg % 1000, png_get_libpng_ver(NULL),
              (int)strspn(tiff, "0123456789."), tiff, webp >> 16, webp >> 8 & 255, webp & 255,
              GIFLIB_MAJOR, GIFLIB_MINOR, GIFLIB_RELEASE);
}

void ls_append_data_libraries(char *text, size_t size) {
    unsigned major = 0, minor = 0, release = 0;
    int matio[3];
    ls_h5_enter();
    if (H5get_libversion(&major, &minor, &release) < 0) major = minor = release = 0;
    ls_h5_leave();
    Mat_GetLibraryVersion(&matio[0], &matio[1], &matio[2]);
    ls_append(text, size, "HDF5 %u.%u.%u, libmatio %d.%d.%d, libzip %s, utf8proc %s, ", major,
              minor, release, matio[0], matio[1], matio[2], zip_libzip_version(),
              utf8proc_version());
    append_image_libraries(text, size);
}
