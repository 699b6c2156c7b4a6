/* optimizer.h: an optimizer's constants, from the settings and its own defaults. */
#ifndef LS_OPTIM_OPTIMIZER_H
#define LS_OPTIM_OPTIMIZER_H

#include "config/settings.h"

/* RMSprop has only the second, which PyTorch calls alpha. */
static inline double ls_beta(const ls_training_settings *training, int which) {
    ls_numbers given = training->betas;
    if (given.count) return given.items[which ? given.count - 1 : 0];
    return !which ? 0.9 : training->optimizer == LS_RMSPROP ? 0.99 : 0.999;
}

static inline ls_optimizer ls_optimizer_of(const ls_training_settings *training, ls_span shard) {
    double eps = training->eps > 0 ? training->eps : training->optimizer == LS_LAMB ? 1e-6 : 1e-8;
    return (ls_optimizer){.shard = shard,
                          .kind = training->optimizer,
                          .nesterov = training->nesterov,
                          .momentum = (float)training->momentum,
                          .eps = (float)eps,
                          .trust_coefficient = (float)training->trust_coefficient,
                          .first_rest = (float)(1 - ls_beta(training, 0)),
                          .beta2 = (float)ls_beta(training, 1),
                          .second_rest = (float)(1 - ls_beta(training, 1))};
}

#endif
