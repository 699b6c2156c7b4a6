/* optimizer.h: the table of optimizers, and how each moves one weight. The formulas are PyTorch's.
 */
#ifndef LS_KERNELS_OPTIMIZER_H
#define LS_KERNELS_OPTIMIZER_H

#include <math.h>

#include "base/arithmetic.h"
#include "kernels/inline.h"
#include "kernels/step_state.h"

// clang-format off
/* The name in code and in a config, the step, how many moments it keeps with a given `momentum`,
 * and their names in a checkpoint. */
#define LS_OPTIMIZERS(F)                                                   \
    F(SGD, "sgd", ls_sgd_step, momentum != 0, "momentum_buffer", "")       \
    F(ADAM, "adam", ls_adam_step, 2, "exp_avg", "exp_avg_sq")              \
    F(ADAMW, "adamw", ls_adamw_step, 2, "exp_avg", "exp_avg_sq")           \
    F(RMSPROP, "rmsprop", ls_rmsprop_step, 1 + (momentum != 0), "square_avg", "momentum_buffer")

#define LS_OPTIMIZER_KIND(kind, name, step, moments, first, second) LS_##kind,
#define LS_OPTIMIZER_NAME(kind, name, step, moments, first, second) name,
#define LS_MOMENT_COUNT(kind, name, step, moments, first, second) moments,
#define LS_MOMENT_NAMES(kind, name, step, moments, first, second) {first, second},
#define LS_STEP_CASE(kind, name, step, moments, first, second) case LS_##kind: return step(at, by);

typedef enum { LS_OPTIMIZERS(LS_OPTIMIZER_KIND) LS_OPTIMIZER_KINDS } ls_optimizer_kind;
#define LS_OPTIMIZER_NAMES LS_OPTIMIZERS(LS_OPTIMIZER_NAME) NULL
// clang-format on

#define LS_ADAM_BETA1 0.9
#define LS_ADAM_BETA2 0.999
#define LS_RMSPROP_ALPHA 0.99
#define LS_OPTIMIZER_EPS 1e-8F

/* It is part of a descriptor, and so must have no padding. */
typedef struct {
    ls_span shard; /* of the flat parameters */
    ls_optimizer_kind kind;
    int32_t nesterov;
    float momentum, weight_decay;
} ls_optimizer;

/* What all of a tensor's weights move by. */
typedef struct {
    ls_optimizer optimizer;
    ls_scale scale;
    float rate;
} ls_step_terms;

/* A step changes the moments. One that is not kept starts each step as zero. */
typedef struct {
    float weight, gradient, first, second;
} ls_weight_state;

LS_INLINE float ls_with_decay(const ls_weight_state *at, const ls_step_terms *by) {
    return at->gradient + by->optimizer.weight_decay * at->weight;
}

/* ---- Each returns the new weight ---- */

LS_INLINE float ls_sgd_step(ls_weight_state *at, const ls_step_terms *by) {
    float gradient = ls_with_decay(at, by), momentum = by->optimizer.momentum;
    at->first = momentum * at->first + gradient;
    return at->weight -
           by->rate * (by->optimizer.nesterov ? gradient + momentum * at->first : at->first);
}

LS_INLINE float ls_adam_move(ls_weight_state *at, const ls_step_terms *by, float gradient) {
    at->first += (float)(1 - LS_ADAM_BETA1) * (gradient - at->first);
    at->second =
        (float)LS_ADAM_BETA2 * at->second + (float)(1 - LS_ADAM_BETA2) * gradient * gradient;
    return by->rate * by->scale.first_correction * at->first /
           (sqrtf(at->second) * by->scale.second_correction + LS_OPTIMIZER_EPS);
}

LS_INLINE float ls_adam_step(ls_weight_state *at, const ls_step_terms *by) {
    return at->weight - ls_adam_move(at, by, ls_with_decay(at, by));
}

LS_INLINE float ls_adamw_step(ls_weight_state *at, const ls_step_terms *by) {
    return at->weight * (1 - by->rate * by->optimizer.weight_decay) -
           ls_adam_move(at, by, at->gradient);
}

LS_INLINE float ls_rmsprop_step(ls_weight_state *at, const ls_step_terms *by) {
    float gradient = ls_with_decay(at, by);
    at->first =
        (float)LS_RMSPROP_ALPHA * at->first + (float)(1 - LS_RMSPROP_ALPHA) * gradient * gradient;
    at->second =
        by->optimizer.momentum * at->second + gradient / (sqrtf(at->first) + LS_OPTIMIZER_EPS);
    return at->weight - by->rate * at->second;
}

/* A kernel gives `kind` as a constant, so that its loop has no branch. */
LS_INLINE float ls_optimizer_step(int kind, ls_weight_state *at, const ls_step_terms *by) {
    switch (kind) {
        LS_OPTIMIZERS(LS_STEP_CASE)
    default: return NAN;
    }
}

LS_INLINE int ls_moment_count(const ls_optimizer *optimizer) {
    float momentum = optimizer->momentum;
    const int counts[] = {LS_OPTIMIZERS(LS_MOMENT_COUNT)};
    return counts[optimizer->kind];
}

static inline const char *ls_moment_name(ls_optimizer_kind kind, int moment) {
    static const char *const names[][2] = {LS_OPTIMIZERS(LS_MOMENT_NAMES)};
    return names[kind][moment];
}

#endif
