/* mixing.h: a step's draw for Mixup and CutMix, as torchvision makes it. */
#ifndef LS_OPTIM_MIXING_H
#define LS_OPTIM_MIXING_H

#include "config/settings.h"

/* `key` is the epoch's, and `shape` a sample's. With both alphas set, each has half the steps. */
ls_mixing ls_draw_mixing(const ls_training_settings *training, ls_shape shape, uint64_t key,
                         int64_t step);

#endif
