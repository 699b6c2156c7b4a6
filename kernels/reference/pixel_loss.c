/* pixel_loss.c: a sum of losses over each sample's pixels, and its gradient. */
#include "kernels/pixel_loss.h"

#include "kernels/reference/reference.h"

static double dice_loss(ls_overlap *classes, const ls_scored_pixels *all, ls_span pixels,
                        double factor) {
    memset(classes, 0, (size_t)all->channels * sizeof *classes);
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++)
        for (int64_t c = 0; c < all->channels; c++)
            ls_overlap_add(&classes[c], all, pixel, c, ls_softmax_at(all, pixel));
    return ls_settle_dice(classes, all->channels, factor);
}

void ls_reference_pixel_loss(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_control *control = arguments[LS_CONTROL];
    ls_exact_sum *tally = arguments[LS_TALLY];
    ls_scored_pixels all = ls_scored_pixels_of(desc, arguments);
    int64_t size = desc->x.h * desc->x.w;
    for (int64_t n = 0; n < desc->x.n; n++) {
        ls_span pixels = {n * size, (n + 1) * size};
        ls_overlap *dice = NULL;
        if (ls_has_term(all.loss, LS_DICE)) {
            dice = (ls_overlap *)arguments[LS_OVERLAPS] + n * all.channels;
            double factor = control->sample_weight * control->loss_factor;
            ls_exact_add(&tally[0], control->sample_weight * dice_loss(dice, &all, pixels, factor));
        }
        ls_loss_sums sums = {0};
        for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++)
            ls_pixel_loss(&sums, &all, pixel, dice);
        ls_exact_add(&tally[0], sums.loss / (double)ls_terms_of_sample(desc));
        ls_exact_add(&tally[1], sums.weight / (double)ls_terms_of_sample(desc));
    }
}
