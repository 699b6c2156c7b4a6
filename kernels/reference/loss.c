/* loss.c: cross-entropy with label smoothing, and its gradient. */
#include "kernels/fixed_point.h"
#include "kernels/reference/reference.h"

void ls_reference_loss(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const int32_t *targets = arguments[LS_TARGETS];
    const ls_control *control = arguments[LS_CONTROL];
    uint32_t *largest_loss = arguments[LS_BOUNDS];
    int64_t classes = desc->x.c;
    double smoothing = desc->loss.smoothing;
    for (int64_t n = 0; n < desc->x.n; n++) {
        double top = -INFINITY, sum = 0, loss = 0;
        for (int64_t i = n * classes; i < (n + 1) * classes; i++)
            top = fmax(top, ls_get(desc, arguments[LS_X], i));
        for (int64_t i = n * classes; i < (n + 1) * classes; i++)
            sum += exp(ls_get(desc, arguments[LS_X], i) - top);
        double log_sum = top + log(sum);
        for (int64_t c = 0; c < classes; c++) {
            double log_probability = ls_get(desc, arguments[LS_X], n * classes + c) - log_sum;
            double target = smoothing / (double)classes + (c == targets[n] ? 1 - smoothing : 0);
            loss -= target * log_probability;
            ls_put(desc, arguments[LS_DX], n * classes + c,
                   (exp(log_probability) - target) * control->loss_factor);
        }
        ls_wide_add(arguments[LS_TALLY], loss);
        *largest_loss = (uint32_t)ls_max(*largest_loss, ls_magnitude_bits((float)loss));
    }
}
