/* optimizer.h: how one weight moves. The formulas are PyTorch's. */
#ifndef LS_KERNELS_OPTIMIZER_H
#define LS_KERNELS_OPTIMIZER_H

#include <math.h>

#include "kernels/kernel.h"

#define LS_ADAM_BETA1 0.9
#define LS_ADAM_BETA2 0.999
#define LS_ADAM_EPS 1e-8F

/* Each returns the new weight. Without momentum, `velocity` may point at any zero. */
LS_INLINE float ls_sgd_step(float weight, float gradient, float *velocity,
                            const ls_optimizer *optimizer, float rate) {
    gradient += optimizer->weight_decay * weight;
    *velocity = optimizer->momentum * *velocity + gradient;
    return weight -
           rate * (optimizer->nesterov ? gradient + optimizer->momentum * *velocity : *velocity);
}

LS_INLINE float ls_adam_step(float weight, float gradient, float *first, float *second,
                             const ls_optimizer *optimizer, const ls_scale *scale, float rate) {
    bool decoupled = optimizer->kind == LS_ADAMW;
    gradient += (decoupled ? 0 : optimizer->weight_decay) * weight;
    weight *= 1 - rate * (decoupled ? optimizer->weight_decay : 0);
    *first += (float)(1 - LS_ADAM_BETA1) * (gradient - *first);
    *second = (float)LS_ADAM_BETA2 * *second + (float)(1 - LS_ADAM_BETA2) * gradient * gradient;
    return weight - rate * scale->first_correction * *first /
                        (sqrtf(*second) * scale->second_correction + LS_ADAM_EPS);
}

#endif
