/* loss.c: each sample's loss, and its gradient. */
#include "kernels/loss.h"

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

/* What class `c` counts for in a sample's loss: its smoothed target times its weight. */
static double class_share(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                          int32_t label, int64_t c) {
    double smoothing = desc->loss.smoothing;
    return class_weight(arguments, c) *
           (smoothing / (double)desc->x.c + (c == label ? 1 - smoothing : 0));
}

static double cross_entropy(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t n,
                            int32_t label) {
    int64_t classes = desc->x.c, first = n * classes;
    double top = -INFINITY, shares = 0, loss = 0;
    for (int64_t c = 0; c < classes; c++)
        top = fmax(top, ls_get(desc, arguments[LS_X], first + c));
    ls_softmax_sum sum = {0};
    for (int64_t c = 0; c < classes; c++) {
        double score = ls_get(desc, arguments[LS_X], first + c) - top;
        ls_softmax_add(&sum, score, exp(score));
        shares += class_share(desc, arguments, label, c);
    }
    double log_sum = ls_softmax_log(sum);
    for (int64_t c = 0; c < classes; c++) {
        double log_probability = ls_get(desc, arguments[LS_X], first + c) - top - log_sum;
        double share = class_share(desc, arguments, label, c);
        loss -= share * log_probability;
        put_gradient(desc, arguments, first + c, shares * exp(log_probability) - share);
    }
    return loss;
}

static double mean_score_loss(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                              int64_t n) {
    const float *targets = arguments[LS_TARGETS];
    double sum = 0, count = (double)desc->x.c;
    for (int64_t i = n * desc->x.c; i < (n + 1) * desc->x.c; i++) {
        double score = ls_get(desc, arguments[LS_X], i);
        sum += ls_score_loss(desc->loss.kind, score, targets[i]);
        put_gradient(desc, arguments, i,
                     ls_score_loss_grad(desc->loss.kind, score, targets[i]) / count);
    }
    return sum / count;
}

/* The share of a sample's targets that are not ignored. */
static double counted_share(const ls_kernel_desc *desc, const float *targets, int64_t n) {
    double counted = 0;
    for (int64_t i = n * desc->x.c; i < (n + 1) * desc->x.c; i++)
        counted += !isnan(targets[i]);
    return counted / (double)desc->x.c;
}

void ls_reference_loss(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const int32_t *labels = arguments[LS_TARGETS];
    ls_exact_sum *sums = arguments[LS_TALLY];
    bool classifies = desc->loss.kind == LS_CROSS_ENTROPY;
    for (int64_t n = 0; n < desc->x.n; n++) {
        double loss = classifies ? cross_entropy(desc, arguments, n, labels[n])
                                 : mean_score_loss(desc, arguments, n);
        ls_exact_add(&sums[0], loss);
        ls_exact_add(&sums[1], classifies ? class_weight(arguments, labels[n])
                                          : counted_share(desc, arguments[LS_TARGETS], n));
    }
}
