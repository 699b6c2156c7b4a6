/* unet.h: the preset whose layers follow the size of its patches. */
#ifndef LS_MODEL_UNET_H
#define LS_MODEL_UNET_H

#include <strings.h>

#include "data/dataset.h"

static inline bool ls_is_unet(const char *preset) {
    return preset && !strcasecmp(preset, "unet");
}

/* Its layers as YAML, for samples of this form. */
void ls_write_unet(char *text, size_t size, const ls_sample_form *form);

#endif
