/* peak.c: loops that do nothing but multiply, or move memory, to show how fast a core can. */
#include "kernels/cpu/loops/words.h"

enum { CHAINS = LANES == 16 ? 24 : 12 }; /* more than the multipliers have under way */

double multiply_at_peak(int64_t rounds) {
    volatile float unknown = 0x1.01p-7F; /* a fair number as a pair of bf16 too */
    vec factor = splat(unknown), sums[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        sums[i] = splat(unknown);
    for (int64_t round = 0; round < rounds; round++)
        _Pragma("GCC unroll 24") for (int i = 0; i < CHAINS; i++) {
            sums[i] = add_products((uvec)factor, (uvec)factor, sums[i]);
        }
    for (int i = 0; i < CHAINS; i++)
        unknown = sums[i][0];
    return (double)rounds * CHAINS * LANES * 2 * WORD_VALUES;
}

void pass_over(void *memory, int64_t bytes) {
    volatile vec *vectors = memory;
    for (int64_t i = 0; i < bytes / LS_SIZEOF(vec); i++)
        vectors[i] = vectors[i];
}
