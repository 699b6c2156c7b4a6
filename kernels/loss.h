/* loss.h: the losses, with PyTorch's formulas. */
#ifndef LS_KERNELS_LOSS_H
#define LS_KERNELS_LOSS_H

#include <math.h>

#include "kernels/kernel.h"

/* The sum of exp(score), for scores less the highest. The ones that the highest add are kept apart,
 * so that a sure answer keeps its small loss. */
typedef struct {
    double ones, rest;
} ls_softmax_sum;

LS_INLINE void ls_softmax_add(ls_softmax_sum *sum, double score, double its_exp) {
    sum->ones += score == 0;
    sum->rest += score == 0 ? 0 : its_exp;
}

LS_INLINE double ls_softmax_log(ls_softmax_sum sum) {
    return log1p(sum.ones - 1 + sum.rest);
}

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
