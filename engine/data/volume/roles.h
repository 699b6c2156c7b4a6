/* roles.h: whether a name is that of an image or of its mask, and what the two have in common. */
#ifndef LS_DATA_VOLUME_ROLES_H
#define LS_DATA_VOLUME_ROLES_H

#include <stddef.h>

#include "base/arithmetic.h"

typedef enum { LS_UNSAID, LS_IMAGE_ROLE, LS_MASK_ROLE } ls_name_role;

typedef struct {
    ls_name_role role;
    ls_span part; /* of the name: the folder, group or file that says so */
} ls_role_found;

/* A folder's word goes before a file's, as in images/mask_wearer.png. */
ls_name_role ls_role_of_path(const char *path);
/* In an HDF5 file the last word counts, as in /images/0/label. */
ls_role_found ls_role_of_dataset(const char *name);

/* Appends the first `length` bytes of a name as lower-case words, without those for a role. So
 * images/Img_07 and masks/07-mask have the same key. */
void ls_append_key(char *key, size_t size, const char *name, size_t length);
/* The length of a path without its file's extension. */
size_t ls_stem_length(const char *path);

#endif
