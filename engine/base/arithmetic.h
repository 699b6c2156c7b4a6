/* arithmetic.h: 64-bit counts and sizes. */
#ifndef LS_BASE_ARITHMETIC_H
#define LS_BASE_ARITHMETIC_H

#include <stddef.h>
#include <stdint.h>

#define LS_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define LS_SIZEOF(type) ((int64_t)sizeof(type))

#define LS_KIB ((int64_t)1 << 10)
#define LS_MIB ((int64_t)1 << 20)
#define LS_GIB ((int64_t)1 << 30)

/* No size reaches this. Products stop here instead of wrapping, so one comparison at the end of
 * a chain finds an overflow anywhere in it, and millions of such sizes can still be added. */
#define LS_TOO_LARGE ((int64_t)1 << 42)

static inline int64_t ls_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t ls_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t ls_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

static inline int64_t ls_round_up(int64_t a, int64_t multiple) {
    return ls_ceil_div(a, multiple) * multiple;
}

/* The product of two sizes, or LS_TOO_LARGE. */
static inline int64_t ls_times(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? LS_TOO_LARGE : ls_min(product, LS_TOO_LARGE);
}

static inline int64_t ls_times_all(const int64_t *sizes, int count) {
    int64_t product = 1;
    for (int i = 0; i < count; i++)
        product = ls_times(product, sizes[i]);
    return product;
}

/* The indexes first, first + 1, ... up to but not including end. */
typedef struct {
    int64_t first, end;
} ls_span;

static inline int64_t ls_length(ls_span span) {
    return span.end - span.first;
}

/* Part `part` of `total` things cut into `parts` runs whose lengths differ by at most one. */
static inline ls_span ls_share(int64_t total, int64_t part, int64_t parts) {
    int64_t least = total / parts, longer = total % parts;
    int64_t first = part * least + ls_min(part, longer);
    ls_span span = {first, first + least + (part < longer)};
    return span;
}

#endif
