#include "data/image/formats.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/text.h"

enum { LONGEST_START = 256 };

/* A '?' stands for any byte, and a '#' for a digit or the start of a comment. */
#define SIGNATURE(offset, text) offset, sizeof(text) - 1, text

static const struct {
    int offset, length;
    const char *pattern;
    ls_image_format format;
} signatures[] = {
    {SIGNATURE(0, "\xff\xd8"), {"JPEG", LS_JPEG}},
    {SIGNATURE(0, "\x89PNG"), {"PNG", LS_PNG}},
    {SIGNATURE(0, "II*\0????CR\2"), {"Canon raw", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "II*\0"), {"TIFF", LS_TIFF}},
    {SIGNATURE(0, "MM\0*"), {"TIFF", LS_TIFF}},
    {SIGNATURE(0, "II+\0"), {"TIFF", LS_TIFF}},
    {SIGNATURE(0, "MM\0+"), {"TIFF", LS_TIFF}},
    {SIGNATURE(0, "RIFF????WEBP"), {"WebP", LS_WEBP}},
    {SIGNATURE(0, "GIF87a"), {"GIF", LS_GIF}},
    {SIGNATURE(0, "GIF89a"), {"GIF", LS_GIF}},
    {SIGNATURE(0, "BM?????????????\0\0\0"), {"BMP", LS_BMP}},
    {SIGNATURE(4, "ftypavi"), {"AVIF", LS_UNREAD_FORMAT}},
    {SIGNATURE(4, "ftyphe"), {"HEIC", LS_UNREAD_FORMAT}},
    {SIGNATURE(4, "ftypm?f1"), {"HEIF", LS_UNREAD_FORMAT}},
    {SIGNATURE(4, "ftypcrx"), {"Canon raw", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "\0\0\0\fjP  "), {"JPEG 2000", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "\xff\x4f\xff\x51"), {"JPEG 2000", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "\0\0\0\fJXL "), {"JPEG XL", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "\xff\n"), {"JPEG XL", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "P4\n#"), {"PBM", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "P5\n#"), {"PGM", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "P6\n#"), {"PPM", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "8BPS\0"), {"Photoshop", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "\0\0\1\0?\0"), {"ICO", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "v/1\1"), {"OpenEXR", LS_UNREAD_FORMAT}},
    {SIGNATURE(1, "?RADIANCE"), {"Radiance HDR", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "qoif\0"), {"QOI", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "DDS |\0"), {"DDS", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "SIMPLE  ="), {"FITS", LS_UNREAD_FORMAT}},
    {SIGNATURE(0, "<svg"), {"SVG", LS_UNREAD_FORMAT}},
    {SIGNATURE(128, "DICM"), {"DICOM", LS_UNREAD_FORMAT}},
};

static bool fits(uint8_t byte, uint8_t wanted) {
    return byte == wanted || wanted == '?' || (wanted == '#' && byte >= '0' && byte <= '9');
}

ls_image_format ls_image_format_of(const uint8_t *bytes, int64_t size) {
    for (int i = 0; i < LS_COUNT(signatures); i++) {
        int offset = signatures[i].offset, length = signatures[i].length, at = 0;
        if (offset + length > size) continue;
        while (at < length && fits(bytes[offset + at], (uint8_t)signatures[i].pattern[at]))
            at++;
        if (at == length) return signatures[i].format;
    }
    return (ls_image_format){NULL, LS_UNREAD_FORMAT};
}

bool ls_is_photo_name(const char *path) {
    static const char *const endings[] = {
        ".jpg", ".jpeg", ".jpe",  ".jfif", ".png", ".tif", ".tiff", ".webp", ".gif", ".bmp",
        ".dib", ".heic", ".heif", ".avif", ".jxl", ".jp2", ".j2k",  ".ppm",  ".pgm", ".pbm",
        ".pnm", ".pam",  ".pfm",  ".psd",  ".tga", ".pcx", ".sgi",  ".svg",  ".exr", ".dcm",
        ".dng", ".cr2",  ".cr3",  ".nef",  ".arw", ".orf", ".raf"};
    bool found = false;
    for (int i = 0; !found && i < LS_COUNT(endings); i++)
        found = ls_ends_with(path, endings[i]);
    return found;
}

bool ls_is_photo_file(const char *path) {
    if (ls_is_photo_name(path)) return true;
    uint8_t start[LONGEST_START];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return false;
    ssize_t size = pread(fd, start, sizeof start, 0);
    close(fd);
    return ls_image_format_of(start, size).name;
}
