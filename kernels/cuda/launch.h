/* launch.h: the line between the host code, in C, and the kernels, in CUDA C++.
 *
 * Every kernel but those of jobs.h takes one ls_work. All run in a row of blocks of
 * LS_BLOCK_THREADS threads. The .cu files only say which kernels a descriptor needs; backend.c
 * launches them.
 */
#ifndef LS_KERNELS_CUDA_LAUNCH_H
#define LS_KERNELS_CUDA_LAUNCH_H

#include "kernels/cuda/product.h"
#include "kernels/cuda/tiling.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A GPU has no integer division, so a known divisor is turned into a multiplication. */
typedef struct {
    uint32_t multiplier, shift;
} ls_divisor;

static inline ls_divisor ls_divisor_of(int64_t divisor) {
    ls_divisor by = {1, 0};
    while ((INT64_C(1) << by.shift) < divisor && by.shift < 31)
        by.shift++;
    if (divisor > 1)
        by.multiplier += (uint32_t)((((INT64_C(1) << by.shift) - divisor) << 32) / divisor);
    return by;
}

/* Exact for every n below 2^31. */
LS_INLINE uint32_t ls_quotient(uint32_t n, ls_divisor by) {
    return ((uint32_t)((uint64_t)n * by.multiplier >> 32) + n) >> by.shift;
}

typedef struct {
    ls_divisor h, w;
} ls_divisors;

typedef struct {
    ls_kernel_desc desc;
    void *arguments[LS_ROLES];
    ls_tiling tiling;
    ls_divisors by_x, by_y, by_stride;
    ls_divisor by_axis[LS_MOST_DIMS]; /* of LS_ELEMENTWISE */
    uint32_t turn;                    /* of launches that are repeated, from 0 */
} ls_work;

typedef void ls_entry(ls_work work);

enum { LS_MOST_LAUNCHES = 8 };

/* Kernels that run one after another. */
typedef struct {
    int count;
    int repeated_first, repeated_end; /* these run `turns` times over */
    uint32_t turns;
    struct {
        ls_entry *entry; /* or NULL, for a product */
        uint32_t blocks;
        ls_product product;
    } at[LS_MOST_LAUNCHES];
} ls_launches;

static inline void ls_add_launch(ls_launches *launches, ls_entry *entry, int64_t blocks) {
    if (!blocks) return;
    launches->at[launches->count].entry = entry;
    launches->at[launches->count++].blocks = (uint32_t)blocks;
}

static inline void ls_add_product(ls_launches *launches, ls_product product) {
    launches->at[launches->count++].product = product;
}

/* Makes a loop of the last `count` launches. */
static inline void ls_repeat_launches(ls_launches *launches, int count, int64_t turns) {
    launches->repeated_first = launches->count - count;
    launches->repeated_end = launches->count;
    launches->turns = (uint32_t)turns;
}

/* Adds what one kind of kernel needs. The work's arguments are not known yet. */
typedef void ls_chooser(ls_launches *launches, const ls_work *work);

ls_chooser ls_cuda_input, ls_cuda_activation, ls_cuda_activation_grad, ls_cuda_dropout, ls_cuda_mix,
    ls_cuda_transpose, ls_cuda_after_conv;
ls_chooser ls_cuda_fold, ls_cuda_depthwise, ls_cuda_after_conv_grad_weights;
ls_chooser ls_cuda_norm_measure, ls_cuda_norm_recall, ls_cuda_norm, ls_cuda_groupnorm;
ls_chooser ls_cuda_norm_grad;
ls_chooser ls_cuda_maxpool, ls_cuda_avgpool, ls_cuda_pool_grad;
ls_chooser ls_cuda_sequence, ls_cuda_reorder_lstm, ls_cuda_lstm, ls_cuda_lstm_grad;
ls_chooser ls_cuda_elementwise, ls_cuda_reduce, ls_cuda_gather, ls_cuda_matmul, ls_cuda_rows;
ls_chooser ls_cuda_loss, ls_cuda_pixel_loss;
ls_chooser ls_cuda_tallies, ls_cuda_check_step, ls_cuda_block_squares, ls_cuda_clip,
    ls_cuda_block_norms, ls_cuda_trust, ls_cuda_update, ls_cuda_average;
ls_chooser ls_cuda_digest;

#ifdef __cplusplus
}
#endif

#endif
