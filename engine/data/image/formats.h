/* formats.h: which files are images, and of what format. The bytes decide, since names often lie.
 */
#ifndef LS_DATA_IMAGE_FORMATS_H
#define LS_DATA_IMAGE_FORMATS_H

#include <stdbool.h>
#include <stdint.h>

#define LS_PHOTO_FORMATS "JPEG, PNG, TIFF, WebP, GIF or BMP"

typedef enum {
    LS_JPEG,
    LS_PNG,
    LS_TIFF,
    LS_WEBP,
    LS_GIF,
    LS_BMP,
    LS_UNREAD_FORMAT
} ls_decoder_kind;

typedef struct {
    const char *name;
    ls_decoder_kind decoder;
} ls_image_format;

/* From the start of a file. Its name is NULL if that is no image's. */
ls_image_format ls_image_format_of(const uint8_t *bytes, int64_t size);

/* These include formats that are not read, so that such a file is reported and not passed over. */
bool ls_is_photo_name(const char *path);
bool ls_is_photo_file(const char *path); /* by its name, or else by its first bytes */

#endif
