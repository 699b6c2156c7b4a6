/* loss.h: the losses that treat each score alone, with PyTorch's formulas. */
#ifndef LS_KERNELS_LOSS_H
#define LS_KERNELS_LOSS_H

#include <math.h>

#include "kernels/kernel.h"

/* For mse and bce. A target of NaN is one that is ignored. */
LS_INLINE double ls_score_loss(ls_loss_kind kind, double score, double target) {
    if (isnan(target)) return 0;
    if (kind == LS_MSE) return (score - target) * (score - target);
    return (score > 0 ? score : 0) - score * target + log1p(exp(-fabs(score)));
}

LS_INLINE double ls_score_loss_grad(ls_loss_kind kind, double score, double target) {
    if (isnan(target)) return 0;
    return kind == LS_MSE ? 2 * (score - target) : 1 / (1 + exp(-score)) - target;
}

#endif
