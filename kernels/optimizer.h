/* optimizer.h: the table of optimizers, and how each moves one weight. The formulas are PyTorch's,
 * and for LAMB and LARS timm's. */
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
    F(RMSPROP, "rmsprop", ls_rmsprop_step, 1 + (momentum != 0), "square_avg", "momentum_buffer") \
    F(LAMB, "lamb", ls_lamb_step, 2, "exp_avg", "exp_avg_sq")              \
    F(LARS, "lars", ls_lars_step, momentum != 0, "momentum_buffer", "")

#define LS_OPTIMIZER_KIND(kind, name, step, moments, first, second) LS_##kind,
#define LS_OPTIMIZER_NAME(kind, name, step, moments, first, second) name,
#define LS_MOMENT_COUNT(kind, name, step, moments, first, second) moments,
#define LS_MOMENT_NAMES(kind, name, step, moments, first, second) {first, second},
#define LS_STEP_CASE(kind, name, step, moments, first, second) case LS_##kind: return step(at, by);

typedef enum { LS_OPTIMIZERS(LS_OPTIMIZER_KIND) LS_OPTIMIZER_KINDS } ls_optimizer_kind;
#define LS_OPTIMIZER_NAMES LS_OPTIMIZERS(LS_OPTIMIZER_NAME) NULL
// clang-format on

/* It is part of a descriptor, and so must have no padding. */
typedef struct {
    ls_span shard; /* of the flat parameters */
    ls_optimizer_kind kind;
    int32_t nesterov;
    float momentum, eps, trust_coefficient;
    float first_rest, beta2, second_rest; /* a rest is 1 - beta, which is rounded only once */
} ls_optimizer;

/* What all of a tensor's weights move by. */
typedef struct {
    ls_optimizer optimizer;
    ls_scale scale;
    float rate;
} ls_step_terms;

LS_INLINE ls_step_terms ls_step_terms_of(ls_optimizer optimizer, ls_scale scale,
                                         const ls_control *control) {
    ls_step_terms by = {optimizer, scale, control->learning_rate * scale.rate};
    return by;
}

/* A step changes the moments. One that is not kept starts each step as zero. */
typedef struct {
    float weight, gradient, first, second;
} ls_weight_state;

LS_INLINE float ls_with_decay(const ls_weight_state *at, const ls_step_terms *by) {
    return at->gradient + by->scale.weight_decay * at->weight;
}

LS_INLINE float ls_momentum_move(ls_weight_state *at, const ls_step_terms *by, float gradient) {
    float momentum = by->optimizer.momentum;
    at->first = momentum * at->first + gradient;
    return by->rate * (by->optimizer.nesterov ? gradient + momentum * at->first : at->first);
}

LS_INLINE float ls_adam_move(ls_weight_state *at, const ls_step_terms *by, float gradient,
                             float rate) {
    const ls_optimizer *optimizer = &by->optimizer;
    at->first += optimizer->first_rest * (gradient - at->first);
    at->second = optimizer->beta2 * at->second + optimizer->second_rest * gradient * gradient;
    return rate * by->scale.first_correction * at->first /
           (sqrtf(at->second) * by->scale.second_correction + optimizer->eps);
}

/* ---- LAMB and LARS scale a tensor's step by its trust, which follows from two norms ---- */

LS_INLINE bool ls_takes_trust(ls_optimizer_kind kind) {
    return kind == LS_LAMB || kind == LS_LARS;
}

/* One norm is that of the weights, and the other that of this. */
LS_INLINE float ls_direction(int kind, ls_weight_state *at, const ls_step_terms *by) {
    if (kind == LS_LARS) return at->gradient;
    return ls_adam_move(at, by, at->gradient, 1) + by->scale.weight_decay * at->weight;
}

/* A tensor without weight decay is not adapted. */
LS_INLINE float ls_trust_of(const ls_optimizer *optimizer, float weight_decay, ls_norms squares) {
    double weights = sqrt(squares.weights), direction = sqrt(squares.direction);
    if (weight_decay == 0 || weights == 0 || direction == 0) return 1;
    if (optimizer->kind == LS_LAMB) return (float)(weights / direction);
    return (float)(optimizer->trust_coefficient * weights /
                   (direction + weight_decay * weights + optimizer->eps));
}

/* ---- Each returns the new weight ---- */

LS_INLINE float ls_sgd_step(ls_weight_state *at, const ls_step_terms *by) {
    return at->weight - ls_momentum_move(at, by, ls_with_decay(at, by));
}

LS_INLINE float ls_adam_step(ls_weight_state *at, const ls_step_terms *by) {
    return at->weight - ls_adam_move(at, by, ls_with_decay(at, by), by->rate);
}

LS_INLINE float ls_adamw_step(ls_weight_state *at, const ls_step_terms *by) {
    return at->weight * (1 - by->rate * by->scale.weight_decay) -
           ls_adam_move(at, by, at->gradient, by->rate);
}

LS_INLINE float ls_rmsprop_step(ls_weight_state *at, const ls_step_terms *by) {
    const ls_optimizer *optimizer = &by->optimizer;
    float gradient = ls_with_decay(at, by);
    at->first = optimizer->beta2 * at->first + optimizer->second_rest * gradient * gradient;
    at->second = optimizer->momentum * at->second + gradient / (sqrtf(at->first) + optimizer->eps);
    return at->weight - by->rate * at->second;
}

LS_INLINE float ls_lamb_step(ls_weight_state *at, const ls_step_terms *by) {
    return at->weight - by->rate * by->scale.trust * ls_direction(LS_LAMB, at, by);
}

LS_INLINE float ls_lars_step(ls_weight_state *at, const ls_step_terms *by) {
    return at->weight - ls_momentum_move(at, by, by->scale.trust * ls_with_decay(at, by));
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

LS_INLINE float ls_averaged(float average, float weight, float share) {
    return average + share * (weight - average);
}

static inline const char *ls_moment_name(ls_optimizer_kind kind, int moment) {
    static const char *const names[][2] = {LS_OPTIMIZERS(LS_MOMENT_NAMES)};
    return names[kind][moment];
}

#endif
