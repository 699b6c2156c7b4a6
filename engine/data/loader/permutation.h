/* permutation.h: a shuffle of 0 ... count - 1 that is worked out one place at a time, in no memory.
 *
 * A Feistel network permutes the next power of two, and is applied again until it lands in range.
 * Changing anything here changes every run's result.
 */
#ifndef LS_DATA_LOADER_PERMUTATION_H
#define LS_DATA_LOADER_PERMUTATION_H

#include "kernels/random.h"

static inline int64_t ls_permute(uint64_t key, int64_t index, int64_t count) {
    /* With fewer bits or rounds, short lists come out measurably uneven. */
    int bits = 64 - __builtin_clzll((uint64_t)(count - 1) | 63), low_bits = bits / 2;
    uint64_t low_mask = (UINT64_C(1) << low_bits) - 1;
    uint64_t high_mask = (UINT64_C(1) << (bits - low_bits)) - 1;
    uint64_t low = (uint64_t)index & low_mask, high = (uint64_t)index >> low_bits;
    do {
        for (uint64_t round = 0; round < 6; round += 2) {
            high = (high + ls_random(key, (int64_t)(low << 3 | round))) & high_mask;
            low = (low + ls_random(key, (int64_t)(high << 3 | (round + 1)))) & low_mask;
        }
        index = (int64_t)(high << low_bits | low);
    } while (index >= count);
    return index;
}

#endif
