/* random.h: random numbers as a function of a key and a counter, with no state to share or save.
 *
 * Keys form a tree: ls_random(key, n) is both the key's nth number and the key of its nth child.
 * The function is SplitMix64's. Changing anything here changes every run's result.
 */
#ifndef LS_KERNELS_RANDOM_H
#define LS_KERNELS_RANDOM_H

#include "kernels/kernel.h"

typedef enum {
    LS_FOR_WEIGHTS,
    LS_FOR_SPLIT,
    LS_FOR_EPOCHS,
    /* Under an epoch's key: */
    LS_FOR_BLOCK_ORDER,
    LS_FOR_SAMPLE_ORDER,
    LS_FOR_AUGMENTATION,
    LS_FOR_DROPOUT,
    LS_FOR_RESIZED_CROP,
    LS_FOR_PATCHES,
    LS_FOR_POSE,
    LS_FOR_MIXING,
    LS_FOR_RETOUCHING,
} ls_purpose;

LS_INLINE uint64_t ls_random(uint64_t key, int64_t counter) {
    uint64_t z = key + ((uint64_t)counter + 1) * UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

LS_INLINE uint64_t ls_key(uint64_t parent, ls_purpose purpose, int64_t index) {
    return ls_random(ls_random(parent, purpose), index);
}

LS_INLINE uint64_t ls_epoch_key(int64_t seed, int64_t epoch) {
    return ls_key((uint64_t)seed, LS_FOR_EPOCHS, epoch);
}

/* In [0, 1). */
LS_INLINE float ls_uniform(uint64_t key, int64_t counter) {
    return (float)(int32_t)(ls_random(key, counter) >> 40) * (1.0F / 16777216);
}

/* In 0 ... limit - 1. */
LS_INLINE int64_t ls_below(uint64_t key, int64_t counter, int64_t limit) {
    return (int64_t)(ls_random(key, counter) % (uint64_t)limit);
}

/* A sample's element `i` is dropped if ls_uniform(this, i) < p. */
LS_INLINE uint64_t ls_dropout_key(const ls_control *control, int64_t sample, int32_t layer) {
    return ls_random(ls_key(control->key, LS_FOR_DROPOUT, sample), layer);
}

/* LS_SCRAMBLE's `i`th pair of bytes. It lies from 1 to 2 as fp16, and from 1/128 to 2 as bf16 or
 * as the upper half of a float, with either sign. */
LS_INLINE uint16_t ls_scrambled(const ls_kernel_desc *desc, int64_t i) {
    return (uint16_t)(0x3c00 | (ls_random((uint64_t)desc->count, i) & 0x83ff));
}

/* What LS_DIGEST adds for its `i`th pair of bytes. */
LS_INLINE uint64_t ls_digest_term(uint16_t pair, int64_t i) {
    return ls_random(pair, i);
}

#endif
