/* pixel_loss.h: a sum of losses at one pixel, and its gradient, for every back end and for eval.
 *
 * Dice is a loss of a whole sample, so it takes two passes: the first adds up each class's overlap.
 */
#ifndef LS_KERNELS_PIXEL_LOSS_H
#define LS_KERNELS_PIXEL_LOSS_H

#include "kernels/convert.h"

#define LS_DICE_SMOOTHING 1e-5 /* MONAI's */
#define LS_OVERLAP_UNIT 0x1p30F

/* Of one class in one sample. The sums are in fixed point, so that they have no order. */
typedef struct {
    int64_t shared, predicted, actual;
    float slope, reward; /* of Dice: d loss / d probability = slope - reward * target */
} ls_overlap;

/* Scores with their channels last, and what they are held to. A class below 0 is ignored, and so
 * is a target of NaN. */
typedef struct {
    ls_loss loss;
    float smoothing;
    int64_t channels;
    ls_dtype dtype;
    const void *scores, *targets;
    const float *weights; /* of the classes, or the scales of real values, or NULL */
    void *gradients;      /* or NULL */
    float factor;         /* on those, but for Dice's */
} ls_scored_pixels;

LS_INLINE ls_scored_pixels ls_scored_pixels_of(const ls_kernel_desc *desc,
                                               void *const arguments[LS_ROLES]) {
    const ls_control *control = (const ls_control *)arguments[LS_CONTROL];
    ls_scored_pixels pixels = {desc->loss.sum,
                               desc->loss.smoothing,
                               desc->x.c,
                               ls_activation_dtype(desc->precision),
                               arguments[LS_X],
                               arguments[LS_TARGETS],
                               (const float *)arguments[LS_TABLE],
                               arguments[LS_DX],
                               (float)(control->loss_factor / (double)ls_terms_of_sample(desc))};
    return pixels;
}

LS_INLINE float ls_score_at(const ls_scored_pixels *all, int64_t pixel, int64_t c) {
    return ls_load(all->scores, pixel * all->channels + c, all->dtype);
}

LS_INLINE float ls_weight_of(const ls_scored_pixels *all, int64_t c) {
    return all->weights ? all->weights[c] : 1;
}

/* ---- Probabilities ---- */

typedef struct {
    float top;
    float others, sum; /* of exp(score - top): without the true class, and with it */
} ls_pixel_softmax;

LS_INLINE float ls_exp_below(float score, float top) {
    return score == top ? 1 : expf(score - top);
}

/* Only for a class that is not ignored. The others are kept apart, so that a sure answer keeps its
 * small loss and gradient. */
LS_INLINE ls_pixel_softmax ls_softmax_at(const ls_scored_pixels *all, int64_t pixel) {
    ls_pixel_softmax of = {-INFINITY, 0, 0};
    if (all->loss.answer != LS_ONE_CLASS) return of;
    int32_t label = ((const int32_t *)all->targets)[pixel];
    for (int64_t c = 0; c < all->channels; c++) {
        float score = ls_score_at(all, pixel, c);
        of.top = score > of.top ? score : of.top;
    }
    for (int64_t c = 0; c < all->channels; c++) {
        float own = ls_exp_below(ls_score_at(all, pixel, c), of.top);
        of.others += c == label ? 0 : own;
        of.sum += own;
    }
    return of;
}

LS_INLINE float ls_probability_at(const ls_scored_pixels *all, int64_t pixel, int64_t c,
                                  ls_pixel_softmax of) {
    float score = ls_score_at(all, pixel, c);
    return all->loss.answer == LS_ONE_CLASS ? ls_exp_below(score, of.top) / of.sum
                                            : 1 / (1 + expf(-score));
}

/* From 0 to 1 for a class, or NaN. */
LS_INLINE float ls_target_at(const ls_scored_pixels *all, int64_t pixel, int64_t c) {
    if (all->loss.answer != LS_ONE_CLASS)
        return ((const float *)all->targets)[pixel * all->channels + c];
    int32_t label = ((const int32_t *)all->targets)[pixel];
    return label < 0 ? NAN : (float)(label == c);
}

/* ---- Dice ---- */

/* A probability that is NaN adds nothing here. ls_pixel_loss reports it. */
LS_INLINE void ls_overlap_add(ls_overlap *sums, const ls_scored_pixels *all, int64_t pixel,
                              int64_t c, ls_pixel_softmax of) {
    float target = ls_target_at(all, pixel, c);
    if (isnan(target)) return;
    float probability = ls_probability_at(all, pixel, c, of);
    if (isnan(probability)) return;
    sums->shared += (int32_t)rintf(probability * target * LS_OVERLAP_UNIT);
    sums->predicted += (int32_t)rintf(probability * LS_OVERLAP_UNIT);
    sums->actual += (int32_t)rintf(target * LS_OVERLAP_UNIT);
}

/* Gives a sample's Dice loss, and sets its classes' slopes, times `factor`. */
LS_INLINE double ls_settle_dice(ls_overlap *classes, int64_t count, double factor) {
    double loss = 0;
    for (ls_overlap *of = classes; of < classes + count; of++) {
        double above = 2 * (double)of->shared / LS_OVERLAP_UNIT + LS_DICE_SMOOTHING;
        double below = (double)(of->predicted + of->actual) / LS_OVERLAP_UNIT + LS_DICE_SMOOTHING;
        loss += 1 - above / below;
        of->slope = (float)(factor * above / (below * below) / (double)count);
        of->reward = (float)(factor * 2 / below / (double)count);
    }
    return loss / (double)count;
}

/* ---- The losses of a pixel ---- */

LS_INLINE void ls_put_gradient(const ls_scored_pixels *all, int64_t pixel, int64_t c,
                               float gradient) {
    if (all->gradients) ls_store(all->gradients, pixel * all->channels + c, all->dtype, gradient);
}

/* With each probability p, a score's gradient is pull * (p - target), plus smoothing's and Dice's.
 */
LS_INLINE void ls_put_class_gradients(const ls_scored_pixels *all, int64_t pixel,
                                      ls_pixel_softmax of, float pull, float all_weights,
                                      const ls_overlap *dice) {
    int32_t label = ((const int32_t *)all->targets)[pixel];
    float spread = all->smoothing / (float)all->channels, mean_slope = 0;
    for (int64_t c = 0; dice && c < all->channels; c++)
        mean_slope += ls_probability_at(all, pixel, c, of) *
                      (dice[c].slope - (c == label ? dice[c].reward : 0));
    for (int64_t c = 0; c < all->channels; c++) {
        float p = ls_probability_at(all, pixel, c, of);
        float gradient = pull * (c == label ? -of.others / of.sum : p);
        if (spread > 0) gradient += spread * (all_weights * p - ls_weight_of(all, c));
        gradient *= all->factor;
        if (dice) gradient += p * (dice[c].slope - (c == label ? dice[c].reward : 0) - mean_slope);
        ls_put_gradient(all, pixel, c, gradient);
    }
}

LS_INLINE void ls_class_loss(ls_loss_sums *sums, const ls_scored_pixels *all, int64_t pixel,
                             const ls_overlap *dice) {
    int32_t label = ((const int32_t *)all->targets)[pixel];
    if (label < 0) {
        for (int64_t c = 0; c < all->channels; c++)
            ls_put_gradient(all, pixel, c, 0);
        return;
    }
    ls_pixel_softmax of = ls_softmax_at(all, pixel);
    float gap = of.top - ls_score_at(all, pixel, label), weight = ls_weight_of(all, label);
    float log_sum = gap == 0 ? log1pf(of.others) : logf(of.sum), surprise = gap + log_sum;
    float loss = 0 * surprise; /* NaN, even for Dice alone */
    float miss = of.others / of.sum, pull = 0, all_weights = 0;
    if (ls_has_term(all->loss, LS_CROSS_ENTROPY)) {
        pull = weight * (1 - all->smoothing);
        loss = pull * surprise;
    }
    for (int64_t c = 0; all->smoothing > 0 && c < all->channels; c++) {
        all_weights += ls_weight_of(all, c);
        loss += all->smoothing / (float)all->channels * ls_weight_of(all, c) *
                (of.top - ls_score_at(all, pixel, c) + log_sum);
    }
    if (ls_has_term(all->loss, LS_FOCAL)) {
        loss += weight * miss * miss * surprise;
        pull += weight * miss * (miss + 2 * (1 - miss) * surprise);
    }
    sums->loss += loss;
    sums->weight += weight;
    if (all->gradients) ls_put_class_gradients(all, pixel, of, pull, all_weights, dice);
}

/* Gives the gradient. A class's weight is on its yes, as PyTorch's pos_weight is. */
LS_INLINE float ls_yes_or_no_loss(ls_loss_sums *sums, const ls_scored_pixels *all, float score,
                                  float target, int64_t c, const ls_overlap *dice) {
    float small = expf(-fabsf(score)), soft = log1pf(small);
    float yes = (score < 0 ? small : 1) / (1 + small), no = (score < 0 ? 1 : small) / (1 + small);
    float for_yes = ls_weight_of(all, c) * target, for_no = 1 - target;
    float entropy = (for_yes + for_no) * soft + (score < 0 ? -for_yes : for_no) * score;
    float slope = for_no * yes - for_yes * no, miss = target * no + for_no * yes;
    float share = (float)ls_has_term(all->loss, LS_BCE), gradient = 0;
    if (ls_has_term(all->loss, LS_FOCAL)) {
        share += miss * miss;
        gradient = 2 * entropy * miss * (1 - 2 * target) * yes * no;
    }
    sums->loss += share * entropy;
    gradient = (gradient + share * slope) * all->factor;
    return dice ? gradient + yes * no * (dice[c].slope - dice[c].reward * target) : gradient;
}

LS_INLINE float ls_value_loss(ls_loss_sums *sums, const ls_scored_pixels *all, float score,
                              float target, int64_t c) {
    double gradient = 0;
    for (int kind = LS_CROSS_ENTROPY + 1; kind < LS_FOCAL; kind++) {
        if (!ls_has_term(all->loss, (ls_loss_kind)kind)) continue;
        ls_loss_and_slope of = ls_judge_score((ls_loss_kind)kind, score, target, all->weights, c);
        sums->loss += of.loss;
        gradient += of.slope;
    }
    return (float)gradient * all->factor;
}

/* Adds every term but Dice to `sums`. `dice` is the sample's settled overlaps, or NULL. */
LS_INLINE void ls_pixel_loss(ls_loss_sums *sums, const ls_scored_pixels *all, int64_t pixel,
                             const ls_overlap *dice) {
    if (all->loss.answer == LS_ONE_CLASS) {
        ls_class_loss(sums, all, pixel, dice);
        return;
    }
    for (int64_t c = 0; c < all->channels; c++) {
        float score = ls_score_at(all, pixel, c), target = ls_target_at(all, pixel, c);
        sums->weight += !isnan(target);
        ls_put_gradient(all, pixel, c,
                        isnan(target) ? 0
                        : all->loss.answer == LS_YES_OR_NO
                            ? ls_yes_or_no_loss(sums, all, score, target, c, dice)
                            : ls_value_loss(sums, all, score, target, c));
    }
}

#endif
