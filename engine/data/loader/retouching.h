/* retouching.h: a sample's draws for `color_jitter` and `trivial_augment`, as torchvision's. */
#ifndef LS_DATA_LOADER_RETOUCHING_H
#define LS_DATA_LOADER_RETOUCHING_H

#include "data/dataset.h"

bool ls_retouches(const ls_augment_settings *augment);

static inline bool ls_can_be_retouched(const ls_sample_form *form) {
    return form->axes == 2 && form->stored == LS_U8 && (form->shape.c == 1 || form->shape.c == 3);
}

static inline int64_t ls_retouching_bytes(const ls_sample_form *form) {
    return (1 + form->planar) * ls_sample_bytes(form);
}

/* In place. `key` is the epoch's. */
void ls_retouch_sample(uint8_t *input, uint8_t *room, const ls_sample_form *form,
                       const ls_augment_settings *augment, uint64_t key, int64_t sample);

#endif
