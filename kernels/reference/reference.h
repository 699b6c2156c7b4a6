/* reference.h: every kernel as plain loops, summing in double. These define the results. */
#ifndef LS_KERNELS_REFERENCE_H
#define LS_KERNELS_REFERENCE_H

#include "kernels/activation.h"
#include "kernels/convert.h"

/* A kernel that runs on the host and cannot fail. */
typedef void ls_loop(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]);

/* NULL for the reordering kernels: these loops read weights as they are. */
extern ls_loop *const ls_reference_loops[LS_KERNEL_KINDS];

ls_loop ls_reference_fold, ls_reference_conv, ls_reference_conv_grad,
    ls_reference_conv_grad_weights;
ls_loop ls_reference_norm_measure, ls_reference_norm_recall, ls_reference_norm,
    ls_reference_norm_pool, ls_reference_norm_grad, ls_reference_norm_commit;
ls_loop ls_reference_groupnorm, ls_reference_groupnorm_grad;
ls_loop ls_reference_maxpool, ls_reference_maxpool_grad, ls_reference_avgpool,
    ls_reference_avgpool_grad;
ls_loop ls_reference_input, ls_reference_activation, ls_reference_activation_grad,
    ls_reference_dropout, ls_reference_transpose, ls_reference_mix;
ls_loop ls_reference_find_lengths, ls_reference_embedding, ls_reference_embedding_grad,
    ls_reference_lstm, ls_reference_lstm_grad, ls_reference_sequence_pool,
    ls_reference_sequence_pool_grad;
ls_loop ls_reference_elementwise, ls_reference_reduce, ls_reference_gather, ls_reference_matmul,
    ls_reference_softmax, ls_reference_softmax_grad, ls_reference_standardize,
    ls_reference_standardize_grad;
ls_loop ls_reference_loss, ls_reference_pixel_loss;
ls_loop ls_reference_accumulate, ls_reference_clear, ls_reference_check_step,
    ls_reference_block_squares, ls_reference_clip, ls_reference_block_norms, ls_reference_trust,
    ls_reference_update, ls_reference_average;
ls_loop ls_reference_find_places, ls_reference_align_tallies;
ls_loop ls_reference_scramble, ls_reference_digest;

/* What a convolution adds up for element `i` of Y, of DX or of DW. */
typedef double ls_conv_sum(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t i);
ls_conv_sum ls_reference_conv_sum, ls_reference_conv_grad_sum, ls_reference_conv_grad_weights_sum;

/* Writes one channel's STATS for the group that starts at `first_sample`, and adds to TALLY.
 * The mean and variance may come from sums in floats: it takes them again if those cannot serve. */
void ls_reference_norm_record(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                              int64_t first_sample, int64_t channel, double mean, double variance);

/* Writes Y, and MASK if it is given, for element `i`, whose activation has this input. A pixel's
 * channels must come in order. */
void ls_reference_activate(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t i,
                           double input);

/* Element `i` of what a pooling window slides over. */
typedef float ls_pool_source(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                             int64_t i);
void ls_reference_pool_maxima(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                              ls_pool_source *source);
/* The sum of DY over the windows that hold input element `i`; with INDEX, that it won. */
double ls_reference_unpool(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t i);

static inline float ls_get(const ls_kernel_desc *desc, const void *activations, int64_t i) {
    return ls_load(activations, i, ls_activation_dtype(desc->precision));
}

static inline void ls_put(const ls_kernel_desc *desc, void *activations, int64_t i, double value) {
    ls_store(activations, i, ls_activation_dtype(desc->precision), (float)value);
}

/* DY of element `i`, where MASK lets it pass. */
static inline float ls_masked_gradient(const ls_kernel_desc *desc, void *const arguments[LS_ROLES],
                                       int64_t i) {
    bool passes = ls_mask_bit(arguments[LS_MASK], i / desc->y.c, i % desc->y.c, desc->y.c);
    return passes ? ls_get(desc, arguments[LS_DY], i) : 0;
}

/* Pixels are counted through the whole batch, and a window's taps row by row, then layer by layer.
 * This gives the input pixel under a tap of the window of output pixel `to`, or -1 for padding. */
static inline int64_t ls_pixel_under(const ls_kernel_desc *desc, int64_t to, int64_t tap) {
    const ls_window *window = &desc->window;
    int64_t row = tap / window->size.w;
    int64_t image = ls_image_under(desc, to / (desc->y.h * desc->y.w), row / window->size.h);
    int64_t h = to / desc->y.w % desc->y.h * window->stride.h - window->padding.h +
                row % window->size.h * window->dilation.h;
    int64_t w = to % desc->y.w * window->stride.w - window->padding.w +
                tap % window->size.w * window->dilation.w;
    if (image < 0 || h < 0 || h >= desc->x.h || w < 0 || w >= desc->x.w) return -1;
    return (image * desc->x.h + h) * desc->x.w + w;
}

/* Along one axis: the output whose window starts here, counted from the padding's start, or -1. */
static inline int64_t ls_window_from(int64_t start, int64_t stride, int64_t outputs) {
    return start < 0 || start % stride || start / stride >= outputs ? -1 : start / stride;
}

/* The inverse: the output pixel whose `tap` lies on input pixel `from`, or -1. */
static inline int64_t ls_pixel_over(const ls_kernel_desc *desc, int64_t from, int64_t tap) {
    const ls_window *window = &desc->window;
    ls_depth depth = ls_depth_of(desc);
    int64_t row = tap / window->size.w, image = from / (desc->x.h * desc->x.w);
    int64_t d =
        ls_window_from(image % depth.x + depth.padding - row / window->size.h * depth.dilation,
                       depth.stride, depth.y);
    int64_t h = ls_window_from(from / desc->x.w % desc->x.h + window->padding.h -
                                   row % window->size.h * window->dilation.h,
                               window->stride.h, desc->y.h);
    int64_t w = ls_window_from(from % desc->x.w + window->padding.w -
                                   tap % window->size.w * window->dilation.w,
                               window->stride.w, desc->y.w);
    if (d < 0 || h < 0 || w < 0) return -1;
    return ((image / depth.x * depth.y + d) * desc->y.h + h) * desc->y.w + w;
}

static inline int64_t ls_pixels(ls_shape shape) {
    return shape.n * shape.h * shape.w;
}

#endif
