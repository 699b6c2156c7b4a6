/* words.h: the factors of products. A word is one float, or two bf16 that are added in one step. */
#ifndef LS_KERNELS_CPU_LOOPS_WORDS_H
#define LS_KERNELS_CPU_LOOPS_WORDS_H

#include "kernels/cpu/loops/variant.h"

enum { WORD_VALUES = 1 + LS_NARROW };

typedef uint32_t word;
typedef word loose_words __attribute__((vector_size(4 * LANES), aligned(2), may_alias));

static inline int64_t words_for(int64_t values) {
    return ls_ceil_div(values, WORD_VALUES);
}

INLINE uvec load_words(const void *from) {
    return *(const loose_words *)from;
}

INLINE void store_words(word *to, uvec words) {
    *(loose_words *)to = words;
}

INLINE uvec splat_word(const void *from) {
    word one;
    memcpy(&one, from, sizeof one);
    return one + (uvec){0};
}

/* The lanes from `first` of an array of `length`, with zeros past its end. */
INLINE vec floats_or_zeros(const float *array, int64_t length, int64_t first) {
    return first < length ? load_floats(array + first, lanes_below(length, first)) : (vec){0};
}

/* Words that each hold a value of `low` and, in bf16, one of `high`. NULL is zeros. */
INLINE uvec pair_up(const element *low, const element *high, int count) {
    uvec first = low ? (uvec)load(low, count) : (uvec){0};
    if (!LS_NARROW) return first;
    return first >> 16 | (high ? (uvec)load(high, count) : (uvec){0});
}

/* Words of the next `length` values, as far as they fit, and then of zeros. */
INLINE uvec words_of_elements(const element *from, int64_t length) {
    if (__builtin_expect(length >= (int64_t)WORD_VALUES * LANES, 1)) return load_words(from);
    if (!LS_NARROW) return (uvec)load(from, (int)length);
#ifdef WITH_AVX512
    return (uvec)_mm512_maskz_loadu_epi16((1U << length) - 1, from);
#else
    uvec words = {0};
    memcpy(&words, from, (size_t)length * sizeof *from);
    return words;
#endif
}

#if LS_NARROW

/* Both vectors as bf16, in order. */
INLINE uvec narrow_floats(vec first, vec second) {
#ifdef __AVX512BF16__
    return (uvec)_mm512_cvtne2ps_pbh(second, first);
#else
    short_vec halves[] = {to_bf16(first), to_bf16(second)};
    return load_words(halves);
#endif
}

INLINE uvec words_of_floats(const float *from, int64_t length) {
    return narrow_floats(floats_or_zeros(from, length, 0), floats_or_zeros(from, length, LANES));
}

INLINE uvec pair_floats(vec low, vec high) {
    return __builtin_convertvector(to_bf16(low), uvec) |
           __builtin_convertvector(to_bf16(high), uvec) << 16;
}

#else

INLINE uvec words_of_floats(const float *from, int64_t length) {
    return words_of_elements(from, length);
}

INLINE uvec pair_floats(vec low, vec high) {
    (void)high;
    return (uvec)low;
}

#endif

/* The sum, with the products of each lane's values added. */
INLINE vec add_products(uvec a, uvec b, vec sum) {
#if LS_NARROW && defined(__AVX512BF16__)
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#elif LS_NARROW
    sum = fused((vec)(a & 0xffff0000), (vec)(b & 0xffff0000), sum);
    return fused((vec)(a << 16), (vec)(b << 16), sum);
#else
    return fused((vec)a, (vec)b, sum);
#endif
}

/* Deals out the lanes of both in turn. */
INLINE void interleave(uvec to[2], uvec a, uvec b) {
#if defined(WITH_AVX512)
    const ivec low = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES;
    to[0] = (uvec)_mm512_permutex2var_epi32((__m512i)a, (__m512i)low, (__m512i)b);
    to[1] = (uvec)_mm512_permutex2var_epi32((__m512i)a, (__m512i)(low + LANES / 2), (__m512i)b);
#elif defined(WITH_AVX2)
    __m256i low = _mm256_unpacklo_epi32((__m256i)a, (__m256i)b);
    __m256i high = _mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
    to[0] = (uvec)_mm256_permute2x128_si256(low, high, 0x20);
    to[1] = (uvec)_mm256_permute2x128_si256(low, high, 0x31);
#else
    word both[2 * LANES];
    for (int lane = 0; lane < 2 * LANES; lane++)
        both[lane] = (lane % 2 ? b : a)[lane / 2];
    memcpy(to, both, sizeof both);
#endif
}

INLINE void transpose_words(uvec rows[LANES]) {
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        uvec dealt[LANES];
        UNROLL for (int64_t i = 0; i < LANES / 2; i++) {
            interleave(dealt + 2 * i, rows[i], rows[i + LANES / 2]);
        }
        UNROLL for (int i = 0; i < LANES; i++) {
            rows[i] = dealt[i];
        }
    }
}

#endif
