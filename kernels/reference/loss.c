/* loss.c: each sample's loss, and its gradient. */
#include "kernels/loss.h"

#include "kernels/mix.h"
#include "kernels/reference/reference.h"

static void put_gradient(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t i,
                         double gradient) {
    const ls_control *control = arguments[LS_CONTROL];
    if (arguments[LS_DX]) ls_put(desc, arguments[LS_DX], i, gradient * control->loss_factor);
}

static double class_weight(void *const arguments[LS_ROLES], int64_t c) {
    const float *weights = arguments[LS_TABLE];
    return weights ? weights[c] : 1;
}

static const ls_mixing *mixing_of(void *const arguments[LS_ROLES]) {
    return &((const ls_control *)arguments[LS_CONTROL])->mixing;
}

/* What class `c` counts for in a sample's loss: its smoothed target times its weight. */
static double class_share(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t n,
                          int64_t c) {
    const int32_t *labels = arguments[LS_TARGETS];
    double smoothing = desc->loss.smoothing;
    double target = ls_mixed_target(mixing_of(arguments), c == labels[n],
                                    c == labels[ls_partner_of(n, desc->x.n)]);
    return class_weight(arguments, c) * (smoothing / (double)desc->x.c + target * (1 - smoothing));
}

static ls_loss_sums cross_entropy(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                                  int64_t n) {
    const int32_t *labels = arguments[LS_TARGETS];
    int64_t classes = desc->x.c, first = n * classes;
    double top = -INFINITY, shares = 0, loss = 0;
    for (int64_t c = 0; c < classes; c++)
        top = fmax(top, ls_get(desc, arguments[LS_X], first + c));
    ls_softmax_sum sum = {0};
    for (int64_t c = 0; c < classes; c++) {
        double score = ls_get(desc, arguments[LS_X], first + c) - top;
        ls_softmax_add(&sum, score, exp(score));
        shares += class_share(desc, arguments, n, c);
    }
    double log_sum = ls_softmax_log(sum);
    for (int64_t c = 0; c < classes; c++) {
        double log_probability = ls_get(desc, arguments[LS_X], first + c) - top - log_sum;
        double share = class_share(desc, arguments, n, c);
        loss -= share * log_probability;
        put_gradient(desc, arguments, first + c, shares * exp(log_probability) - share);
    }
    return (ls_loss_sums){
        loss, ls_mixed_target(mixing_of(arguments), class_weight(arguments, labels[n]),
                              class_weight(arguments, labels[ls_partner_of(n, desc->x.n)]))};
}

/* Its weight is the share of its targets that are not ignored. */
static ls_loss_sums mean_score_loss(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                                    int64_t n) {
    const float *targets = arguments[LS_TARGETS];
    int64_t width = desc->x.c, first = n * width, partners = ls_partner_of(n, desc->x.n) * width;
    ls_loss_sums sums = {0};
    for (int64_t c = 0; c < width; c++) {
        double target =
            ls_mixed_target(mixing_of(arguments), targets[first + c], targets[partners + c]);
        ls_loss_and_slope of =
            ls_judge_score(desc->loss.kind, ls_get(desc, arguments[LS_X], first + c), target,
                           arguments[LS_TABLE], c);
        sums.loss += of.loss;
        sums.weight += !isnan(target);
        put_gradient(desc, arguments, first + c, of.slope / (double)width);
    }
    return (ls_loss_sums){sums.loss / (double)width, sums.weight / (double)width};
}

void ls_reference_loss(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    ls_exact_sum *sums = arguments[LS_TALLY];
    for (int64_t n = 0; n < desc->x.n; n++) {
        ls_loss_sums own = (desc->loss.kind == LS_CROSS_ENTROPY ? cross_entropy : mean_score_loss)(
            desc, arguments, n);
        ls_exact_add(&sums[0], own.loss);
        ls_exact_add(&sums[1], own.weight);
    }
}
