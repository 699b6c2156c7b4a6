/* sequence.h: what every back end's sequence kernels agree on. */
#ifndef LS_KERNELS_SEQUENCE_H
#define LS_KERNELS_SEQUENCE_H

#include "kernels/kernel.h"

enum { LS_MOST_HIDDEN = 8192 }; /* units in an LSTM */

/* An LSTM's gates, in the order of its weights' rows, and then what else GATES has room for. */
enum { LS_INPUT_GATE, LS_FORGET_GATE, LS_CANDIDATE, LS_OUTPUT_GATE, LS_CELL, LS_NOTES_PER_UNIT };
enum { LS_GATES_PER_UNIT = LS_CELL };

/* How many of the kernel's steps come before the padding of a sample of this length. */
LS_INLINE int32_t ls_real_steps(const ls_kernel_desc *desc, int32_t length) {
    int32_t left = length - (int32_t)desc->sequence.first, steps = (int32_t)desc->x.w;
    return left < 0 ? 0 : left < steps ? left : steps;
}

/* The row of W for a step that is not padding, or -1 if another slice has it. A token that the
 * embedding lacks is word 0. */
LS_INLINE int64_t ls_row_at(const ls_kernel_desc *desc, const int32_t *tokens, int64_t sample,
                            int64_t step) {
    int32_t token = tokens[sample * desc->sequence.length + desc->sequence.first + step];
    int32_t row =
        (token > 0 && token < desc->sequence.words ? token : 0) - desc->sequence.first_word;
    return row >= 0 && row < desc->count ? row : -1;
}

/* Word 0 does not learn. */
LS_INLINE bool ls_row_learns(const ls_kernel_desc *desc, int64_t row) {
    return row >= (desc->sequence.first_word ? 0 : 1);
}

/* Whether gradient flows from the kernel's step to the state before it. */
LS_INLINE bool ls_reaches_back(const ls_kernel_desc *desc, int64_t step) {
    int64_t every = desc->sequence.truncation;
    return !every || (desc->sequence.first + step) % every;
}

/* One channel of a pool's state. `winner` is a step, counted from the start of the sequence. */
typedef struct {
    float value, winner;
} ls_pooled;

/* The first maximum wins, or the last NaN. */
LS_INLINE ls_pooled ls_pool_step(ls_pooling pooling, ls_pooled so_far, float x, int64_t step) {
    ls_pooled sum = {so_far.value + x, 0}, taken = {x, (float)step};
    if (pooling == LS_POOL_MEAN) return sum;
    return pooling == LS_POOL_LAST || step == 0 || x > so_far.value || x != x ? taken : so_far;
}

/* What turns a pool's last state into its output. */
LS_INLINE float ls_pool_share(ls_pooling pooling, int32_t length) {
    return pooling == LS_POOL_MEAN && length ? 1 / (float)length : 1;
}

static inline bool ls_is_sequence_kernel(ls_kernel_kind kind) {
    return kind >= LS_FIND_LENGTHS && kind <= LS_SEQUENCE_POOL_GRAD;
}

/* The extent of an argument that only sequence kernels have, or that they size in their own way;
 * else -1. */
int64_t ls_sequence_argument_bytes(const ls_kernel_desc *desc, ls_role role);

#endif
