/* vector.h: the one place where the loops meet an instruction set and a type of activation.
 *
 * The build defines LS_VARIANT (a name), LS_LANES (floats in a vector) and LS_NARROW (1 for bf16).
 * A `count` is the lanes to load or store, at most LANES; lanes past it load as zero. Products are
 * fused with sums only where `fused` says so, so a formula has the same bits wherever it stands.
 */
#ifndef LS_KERNELS_CPU_LOOPS_VECTOR_H
#define LS_KERNELS_CPU_LOOPS_VECTOR_H

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/arithmetic.h"

#if LS_LANES == 16 && defined(__AVX512F__)
#define WITH_AVX512
#if defined(__AMX_TILE__) || defined(__AMXTILE__)
#define WITH_AMX
#endif
#include <immintrin.h>
#elif LS_LANES == 8 && defined(__AVX2__)
#define WITH_AVX2
#include <immintrin.h>
#endif

/* Gives a function or table of the loops a symbol of its own in each variant. */
#define PER_VARIANT(name) __asm__("ls_" LS_VARIANT "_" #name)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

enum { LANES = LS_LANES };

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES))); /* from a comparison: -1 or 0 */
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef uint16_t short_vec __attribute__((vector_size(2 * LANES)));
typedef uint8_t byte_vec __attribute__((vector_size(LANES)));
/* At any address. Unlike memcpy, a store through it is known to change only floats. */
typedef float loose_vec __attribute__((vector_size(4 * LANES), aligned(4)));

/* Of the lanes from `first`, those below `end`. */
INLINE int lanes_below(int64_t end, int64_t first) {
    return (int)ls_min(LANES, end - first);
}

INLINE vec splat(float value) {
    return value - (vec){0};
}

INLINE ivec splat_int(int32_t value) {
    return value + (ivec){0};
}

INLINE ivec lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ivec lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

INLINE ivec is_nan(vec value) {
    return value != value; // NOLINT(misc-redundant-expression)
}

INLINE vec where(ivec mask, vec value) {
    return (vec)(mask & (ivec)value);
}

#if defined(WITH_AVX512)

INLINE __mmask16 first_lanes(int count) {
    return (__mmask16)((1U << count) - 1);
}

INLINE vec fused(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vec larger(vec a, vec b) {
    return _mm512_max_ps(a, b);
}

INLINE vec smaller(vec a, vec b) {
    return _mm512_min_ps(a, b);
}

INLINE vec choose(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

INLINE ivec nearest_int(vec value) {
    return (ivec)_mm512_cvtps_epi32(value);
}

INLINE unsigned mask_bits(ivec mask) {
    return _mm512_movepi32_mask((__m512i)mask);
}

INLINE vec load_some(const float *from, int count) {
    /* A masked load waits for any store that its other lanes overlap, as in a loop in place. */
    if (count == LANES / 2) return _mm512_zextps256_ps512(_mm256_loadu_ps(from));
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void store_some(float *to, vec value, int count) {
    if (count == LANES / 2)
        _mm256_storeu_ps(to, _mm512_castps512_ps256(value));
    else
        _mm512_mask_storeu_ps(to, first_lanes(count), value);
}

INLINE ivec widen_bytes(byte_vec bytes) {
    return (ivec)_mm512_cvtepu8_epi32((__m128i)bytes);
}

INLINE byte_vec narrow_to_bytes(ivec values) {
    return (byte_vec)_mm512_cvtepi32_epi8((__m512i)values);
}

#elif defined(WITH_AVX2)

INLINE vec fused(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vec larger(vec a, vec b) {
    return _mm256_max_ps(a, b);
}

INLINE vec smaller(vec a, vec b) {
    return _mm256_min_ps(a, b);
}

INLINE vec choose(ivec mask, vec yes, vec no) {
    return _mm256_blendv_ps(no, yes, (vec)mask);
}

INLINE ivec nearest_int(vec value) {
    return (ivec)_mm256_cvtps_epi32(value);
}

INLINE unsigned mask_bits(ivec mask) {
    return (unsigned)_mm256_movemask_ps((vec)mask);
}

INLINE vec load_some(const float *from, int count) {
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < count));
}

INLINE void store_some(float *to, vec value, int count) {
    _mm256_maskstore_ps(to, (__m256i)(lane_numbers() < count), value);
}

INLINE ivec widen_bytes(byte_vec bytes) {
    return (ivec)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
}

INLINE byte_vec narrow_to_bytes(ivec values) {
    __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)values),
                                     _mm256_extracti128_si256((__m256i)values, 1));
    return (byte_vec)_mm_cvtsi128_si64(_mm_packus_epi16(shorts, shorts));
}

#else

INLINE vec fused(vec a, vec b, vec c) {
    return a * b + c;
}

INLINE vec choose(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

/* Both give `b` if either is NaN, as the x86 instructions do. */
INLINE vec larger(vec a, vec b) {
    return choose(a > b, a, b);
}

INLINE vec smaller(vec a, vec b) {
    return choose(a < b, a, b);
}

static inline ivec nearest_int(vec value) {
    for (int lane = 0; lane < LANES; lane++)
        value[lane] = rintf(value[lane]);
    return __builtin_convertvector(value, ivec);
}

static inline unsigned mask_bits(ivec mask) {
    unsigned bits = 0;
    for (int lane = 0; lane < LANES; lane++)
        bits |= (unsigned)(mask[lane] & 1) << lane;
    return bits;
}

static inline vec load_some(const float *from, int count) {
    vec value = {0};
    memcpy(&value, from, (size_t)count * sizeof *from);
    return value;
}

static inline void store_some(float *to, vec value, int count) {
    memcpy(to, &value, (size_t)count * sizeof *to);
}

INLINE ivec widen_bytes(byte_vec bytes) {
    return __builtin_convertvector(bytes, ivec);
}

INLINE byte_vec narrow_to_bytes(ivec values) {
    return __builtin_convertvector(values, byte_vec);
}

#endif

/* Of a value under 2^22. */
INLINE vec nearest_whole(vec value) {
    return value + 0x1.8p23F - 0x1.8p23F;
}

/* For a whole number within 127 of zero. */
INLINE vec times_two_to(vec value, vec whole) {
#ifdef WITH_AVX512
    return _mm512_scalef_ps(value, whole);
#else
    return value * (vec)((uvec)(whole + (0x1.8p23F + 127)) << 23);
#endif
}

INLINE vec load_floats(const float *from, int count) {
    return __builtin_expect(count == LANES, 1) ? *(const loose_vec *)from : load_some(from, count);
}

INLINE void store_floats(float *to, vec value, int count) {
    if (__builtin_expect(count == LANES, 1))
        *(loose_vec *)to = value;
    else
        store_some(to, value, count);
}

INLINE void add_vector(float *to, const float *from, int64_t i, int count) {
    store_floats(to + i, load_floats(to + i, count) + load_floats(from + i, count), count);
}

/* Copies `count` lanes of `size` bytes. A whole vector is one instruction. */
INLINE void copy_lanes(void *to, const void *from, int count, size_t size) {
    if (__builtin_expect(count == LANES, 1))
        memcpy(to, from, LANES * size);
    else if (count == LANES / 2)
        memcpy(to, from, LANES / 2 * size);
    else
        memcpy(to, from, (size_t)count * size);
}

#if LS_NARROW

typedef uint16_t element; /* of activations */

INLINE vec load(const element *from, int count) {
#ifdef WITH_AVX512
    uvec wide = (uvec)_mm512_cvtepu16_epi32(
        __builtin_expect(count == LANES, 1) ? _mm256_loadu_si256((const __m256i_u *)from)
        : count == LANES / 2 ? _mm256_zextsi128_si256(_mm_loadu_si128((const __m128i_u *)from))
                             : _mm256_maskz_loadu_epi16(first_lanes(count), from));
#else
    short_vec narrow = {0};
    copy_lanes(&narrow, from, count, sizeof *from);
    uvec wide = __builtin_convertvector(narrow, uvec);
#endif
    return (vec)(wide << 16);
}

/* Rounds as ls_to_bf16 does, though the instruction takes subnormal numbers for zero. */
INLINE short_vec to_bf16(vec value) {
#ifdef __AVX512BF16__
    return (short_vec)_mm512_cvtneps_pbh(value);
#else
    uvec bits = (uvec)value;
    vec rounded = (vec)(bits + 0x7fff + (bits >> 16 & 1)), quiet = (vec)(bits | 0x400000);
    return __builtin_convertvector((uvec)choose(is_nan(value), quiet, rounded) >> 16, short_vec);
#endif
}

INLINE void store(element *to, vec value, int count) {
    typedef uint16_t loose_shorts __attribute__((vector_size(2 * LANES), aligned(2)));
    short_vec narrow = to_bf16(value);
    if (__builtin_expect(count == LANES, 1)) {
        *(loose_shorts *)to = narrow;
        return;
    }
#ifdef WITH_AVX512
    if (count == LANES / 2)
        _mm_storeu_si128((__m128i_u *)to, _mm256_castsi256_si128((__m256i)narrow));
    else
        _mm256_mask_storeu_epi16(to, first_lanes(count), (__m256i)narrow);
#else
    copy_lanes(to, &narrow, count, sizeof *to);
#endif
}

#else

typedef float element; /* of activations */

INLINE vec load(const element *from, int count) {
    return load_floats(from, count);
}

INLINE void store(element *to, vec value, int count) {
    store_floats(to, value, count);
}

#endif

/* An output that is too large to stay in any cache is written past them, which saves reading its
 * lines first. That takes a vector that is a whole line. */
#if defined(WITH_AVX512) && !LS_NARROW

INLINE bool should_stream(const void *tensor, int64_t pixels, int64_t channels) {
    return channels % LANES == 0 && (uintptr_t)tensor % sizeof(vec) == 0 &&
           pixels * channels > 2 * LS_MIB;
}

INLINE void stream(element *to, vec value) {
    _mm512_stream_ps(to, value);
}

#else

INLINE bool should_stream(const void *tensor, int64_t pixels, int64_t channels) {
    (void)tensor, (void)pixels, (void)channels;
    return false;
}

INLINE void stream(element *to, vec value) {
    store(to, value, LANES);
}

#endif

/* Asks for the line that lies `bytes` on, which need not exist. */
INLINE void fetch_ahead(const void *from, int64_t bytes) {
    uintptr_t address = (uintptr_t)from + (uintptr_t)bytes;
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

/* For a loop that goes straight through memory, but is too busy for the processor to look far. */
INLINE void fetch_stream(const void *place) {
    fetch_ahead(place, 2 * LS_KIB);
}

/* Runs `body(..., first, count)` on each vector of `length` lanes. The whole vectors get their own
 * copy of an inlined body, free of the tests for a partial one. */
#define EACH_VECTOR(length, body, ...)                                           \
    do {                                                                         \
        int64_t each_first = 0, each_end = (length);                             \
        for (; each_first + LANES <= each_end; each_first += LANES)              \
            body(__VA_ARGS__, each_first, LANES);                                \
        if (each_first < each_end)                                               \
            body(__VA_ARGS__, each_first, (int)(each_end - each_first) % LANES); \
    } while (0)

#endif
