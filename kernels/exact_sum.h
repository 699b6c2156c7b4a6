/* exact_sum.h: a sum of any number of losses or weights, which has no order and no rounding. */
#ifndef LS_KERNELS_EXACT_SUM_H
#define LS_KERNELS_EXACT_SUM_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "kernels/inline.h"

/* From 2^-288 up, which holds the square of any float. */
enum { LS_EXACT_DIGITS = 18, LS_EXACT_LEAST_EXPONENT = -288, LS_TERM_DIGITS = 3 };

/* Fixed point, in base 2^32. Up to 2^31 sums or terms may be added field by field, as int64. */
typedef struct {
    int64_t digits[LS_EXACT_DIGITS]; /* the lowest first */
    int64_t not_finite;              /* terms */
} ls_exact_sum;

typedef struct {
    int first; /* the place of its lowest digit, or -1 if it is not finite or too large to hold */
    int64_t digits[LS_TERM_DIGITS];
} ls_exact_term;

LS_INLINE ls_exact_term ls_exact_term_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t significand = bits << 12 >> 12 | UINT64_C(1) << 52;
    int lowest_bit = (int)(bits >> 52 & 0x7ff) - 1075 - LS_EXACT_LEAST_EXPONENT;
    if (lowest_bit < 0) {
        significand = lowest_bit > -64 ? significand >> -lowest_bit : 0;
        lowest_bit = 0;
    }
    int first = lowest_bit / 32, shift = lowest_bit % 32;
    int64_t sign = bits >> 63 ? -1 : 1;
    uint64_t upper = significand >> (32 - shift);
    ls_exact_term term = {first + LS_TERM_DIGITS <= LS_EXACT_DIGITS ? first : -1,
                          {sign * (uint32_t)(significand << shift), sign * (uint32_t)upper,
                           sign * (uint32_t)(upper >> 32)}};
    return term;
}

/* Leaves a digit within +-2^31, and returns the rest for the next. */
LS_INLINE int64_t ls_carry_from(int64_t *digit) {
    int64_t whole = *digit;
    *digit = (int32_t)whole;
    return (whole - *digit) / (INT64_C(1) << 32);
}

/* It carries, so there is no limit on the number of terms. */
LS_INLINE void ls_exact_add(ls_exact_sum *sum, double value) {
    ls_exact_term term = ls_exact_term_of(value);
    if (term.first < 0) {
        sum->not_finite++;
        return;
    }
    int64_t carry = 0;
    for (int k = 0; k < LS_TERM_DIGITS || carry; k++) {
        int64_t *digit = &sum->digits[term.first + k];
        *digit += carry + (k < LS_TERM_DIGITS ? term.digits[k] : 0);
        carry = term.first + k + 1 < LS_EXACT_DIGITS ? ls_carry_from(digit) : 0;
    }
}

/* NaN if any term was not finite. Its bits do not depend on which carries were still due. */
LS_INLINE double ls_exact_value(const ls_exact_sum *sum) {
    double value = 0;
    int64_t carry = 0;
    for (int k = 0; k < LS_EXACT_DIGITS; k++) {
        int64_t digit = sum->digits[k] + carry;
        if (k + 1 < LS_EXACT_DIGITS) carry = ls_carry_from(&digit);
        value = value / 4294967296.0 + (double)digit;
    }
    return sum->not_finite ? NAN
                           : ldexp(value, LS_EXACT_LEAST_EXPONENT + 32 * (LS_EXACT_DIGITS - 1));
}

#endif
