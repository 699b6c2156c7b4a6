/* loss.h: the table of losses, with PyTorch's formulas. */
#ifndef LS_KERNELS_LOSS_H
#define LS_KERNELS_LOSS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "kernels/inline.h"

/* What a loss takes a model's scores for, which settles its targets, answers and metrics. */
typedef enum {
    LS_ONE_CLASS,   /* through softmax */
    LS_YES_OR_NO,   /* each through sigmoid, against a target from 0 to 1 */
    LS_REAL_VALUES, /* as they are */
} ls_answer_kind;

// clang-format off
/* Losses of each score by itself: the name in code and in a config, the kind of answer, and the
 * loss and its slope for a `score`, its `target` and their `gap`. Cross-entropy, which takes a whole
 * row, has kernels of its own. */
#define LS_SCORE_LOSSES(F)                                                            \
    F(MSE, "mse", LS_REAL_VALUES, gap * gap, 2 * gap)                                 \
    F(BCE, "bce", LS_YES_OR_NO,                                                       \
      (score > 0 ? score : 0) - score * target + log1p(exp(-fabs(score))),            \
      1 / (1 + exp(-score)) - target)                                                 \
    F(L1, "l1", LS_REAL_VALUES, fabs(gap), (gap > 0) - (gap < 0))                     \
    F(HUBER, "huber", LS_REAL_VALUES, fabs(gap) < 1 ? gap * gap / 2 : fabs(gap) - 0.5, \
      gap < -1 ? -1 : gap > 1 ? 1 : gap)

#define LS_LOSS_KIND(kind, name, answer, loss, slope) LS_##kind,
#define LS_LOSS_NAME(kind, name, answer, loss, slope) name,
#define LS_LOSS_ANSWER(kind, name, answer, loss, slope) answer,
#define LS_LOSS_CASE(kind, name, answer, loss, slope) case LS_##kind: return loss;
#define LS_SLOPE_CASE(kind, name, answer, loss, slope) case LS_##kind: return slope;

typedef enum {
    LS_CROSS_ENTROPY, LS_SCORE_LOSSES(LS_LOSS_KIND)
    LS_FOCAL, LS_DICE, /* these two serve one class and yes or no alike: see pixel_loss.h */
    LS_LOSS_KINDS
} ls_loss_kind;
#define LS_LOSS_NAMES "cross_entropy", LS_SCORE_LOSSES(LS_LOSS_NAME) "focal", "dice", NULL
// clang-format on

enum { LS_MOST_MASK_CLASSES = 256 };

static inline ls_answer_kind ls_answer_of(ls_loss_kind kind) {
    const ls_answer_kind answers[] = {LS_ONE_CLASS, LS_SCORE_LOSSES(LS_LOSS_ANSWER) LS_ONE_CLASS,
                                      LS_ONE_CLASS};
    return answers[kind];
}

/* A sum of losses. */
typedef struct {
    uint32_t terms; /* a bit for each kind */
    ls_answer_kind answer;
} ls_loss;

LS_INLINE bool ls_has_term(ls_loss loss, ls_loss_kind kind) {
    return loss.terms >> kind & 1;
}

/* Whether it is left to the targets to say what the answers are. */
static inline bool ls_serves_either_answer(ls_loss loss) {
    return !(loss.terms & ((1U << LS_FOCAL) - 1));
}

/* A target of NaN is one that is ignored. */
LS_INLINE double ls_score_loss(ls_loss_kind kind, double score, double target) {
    double gap = score - target;
    if (isnan(target)) return 0;
    switch (kind) {
        LS_SCORE_LOSSES(LS_LOSS_CASE)
    default: return NAN;
    }
}

LS_INLINE double ls_score_loss_grad(ls_loss_kind kind, double score, double target) {
    double gap = score - target;
    if (isnan(target)) return 0;
    switch (kind) {
        LS_SCORE_LOSSES(LS_SLOPE_CASE)
    default: return NAN;
    }
}

typedef struct {
    double loss, weight;
} ls_loss_sums;

/* What a score of 0 stands for in the data's units, and what one more adds. */
typedef struct {
    float mean, deviation;
} ls_target_scale;

typedef struct {
    double loss, slope;
} ls_loss_and_slope;

/* With `scales`, the slope is towards the standardized target, and the loss is in the data's
 * units. */
LS_INLINE ls_loss_and_slope ls_judge_score(ls_loss_kind kind, double score, double target,
                                           const void *scales, int64_t output) {
    ls_target_scale scale = {0, 1};
    if (scales) scale = ((const ls_target_scale *)scales)[output];
    ls_loss_and_slope of = {
        ls_score_loss(kind, scale.mean + scale.deviation * score, target),
        ls_score_loss_grad(kind, score, scales ? (target - scale.mean) / scale.deviation : target)};
    return of;
}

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

#endif
