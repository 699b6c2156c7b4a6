#include "optim/mixing.h"

#include "kernels/random.h"

typedef struct {
    uint64_t key;
    int64_t drawn;
} dice;

/* In (0, 1). */
static double uniform(dice *random) {
    return ((double)(ls_random(random->key, random->drawn++) >> 12) + 0.5) * 0x1p-52;
}

/* Marsaglia and Tsang's method for alpha + 1, and then the step down to alpha. It gives the
 * logarithm, since a small alpha's draws are too small for a double. */
static double log_gamma_draw(double alpha, dice *random) {
    double d = alpha + 1 - 1.0 / 3;
    for (;;) {
        double radius = sqrt(-2 * log(uniform(random)));
        double normal = radius * cos(2 * M_PI * uniform(random));
        double v = pow(1 + normal / sqrt(9 * d), 3);
        if (v > 0 && log(uniform(random)) < normal * normal / 2 + d - d * v + d * log(v))
            return log(d * v) + log(uniform(random)) / fmax(alpha, 1e-300);
    }
}

static double beta_draw(double alpha, dice *random) {
    double first = log_gamma_draw(alpha, random);
    return 1 / (1 + exp(log_gamma_draw(alpha, random) - first));
}

static ls_span draw_side(int64_t length, double share, dice *random) {
    int64_t middle = ls_below(random->key, random->drawn++, length);
    int64_t half = (int64_t)(share / 2 * (double)length);
    return (ls_span){ls_max(middle - half, 0), ls_min(middle + half, length)};
}

ls_mixing ls_draw_mixing(const ls_training_settings *training, ls_shape shape, uint64_t key,
                         int64_t step) {
    if (!ls_mixes(training)) return (ls_mixing){0};
    dice random = {ls_key(key, LS_FOR_MIXING, step), 0};
    bool cuts = training->mixup == 0 || (training->cutmix > 0 && uniform(&random) < 0.5);
    double share = beta_draw(cuts ? training->cutmix : training->mixup, &random);
    if (!cuts) return (ls_mixing){.share = (float)share, .blend = (float)share};
    bool signal = shape.h == 1;
    ls_span rows = signal ? (ls_span){0, 1} : draw_side(shape.h, sqrt(share), &random);
    ls_span columns = draw_side(shape.w, signal ? share : sqrt(share), &random);
    share = (double)(ls_length(rows) * ls_length(columns)) / (double)(shape.h * shape.w);
    return (ls_mixing){(float)share,           0,
                       (int32_t)rows.first,    (int32_t)rows.end,
                       (int32_t)columns.first, (int32_t)columns.end};
}
