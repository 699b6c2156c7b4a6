/* augmentations.h: the table of what `augment` may hold. */
#ifndef LS_CONFIG_AUGMENTATIONS_H
#define LS_CONFIG_AUGMENTATIONS_H

#include "config/keys.h"

/* Each is a key of its own, whose offset is in ls_augment_settings. Zero leaves it off. */
extern const ls_config_key ls_augmentations[];
extern const int ls_augmentation_count;

bool ls_augments(const ls_augment_settings *augment);

#endif
