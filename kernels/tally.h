/* tally.h: a sum of batch-norm statistics that has no order, in 16 bytes whatever their size.
 *
 * A term is cut into two digits of 32 bits, at fixed places. A tally keeps the sums of the digits
 * at the two highest places that any term has reached. Nothing carries between places, so it does
 * not matter when a lower one was dropped. Each term loses under 2^-32 of the largest.
 */
#ifndef LS_KERNELS_TALLY_H
#define LS_KERNELS_TALLY_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "kernels/inline.h"

/* A digit at place p counts 2^(32 (p - LS_UNITS_PLACE)). Place 0 is an empty word's. */
enum { LS_UNITS_PLACE = 32, LS_PLACE_COUNT = 64, LS_NOT_FINITE_PLACE = LS_PLACE_COUNT - 1 };

/* Each word is LS_PLACE_COUNT times a sum of up to 2^25 digits, plus their place. */
typedef struct {
    int64_t words[2]; /* for the even place and the odd one */
} ls_tally;

LS_INLINE int ls_word_place(int64_t word) {
    return (int)(word & (LS_PLACE_COUNT - 1));
}

LS_INLINE double ls_place_unit(int place) {
    uint64_t bits = (uint64_t)(1023 + 32 * (place - LS_UNITS_PLACE)) << 52;
    double unit;
    memcpy(&unit, &bits, sizeof unit);
    return unit;
}

/* The tally of one term. One too large for any place counts as not finite. */
LS_INLINE ls_tally ls_tally_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int place = (int)((bits >> 52 & 0x7ff) + 1) / 32;
    ls_tally tally = {{0, 0}};
    if (place >= LS_NOT_FINITE_PLACE) tally.words[1] = LS_NOT_FINITE_PLACE;
    if (place >= LS_NOT_FINITE_PLACE || place < 2) return tally;
    double digits = value * ls_place_unit(2 * LS_UNITS_PLACE - place);
    int64_t upper = (int64_t)digits, lower = (int64_t)((digits - (double)upper) * 4294967296.0);
    upper = upper * LS_PLACE_COUNT + place;
    lower = lower * LS_PLACE_COUNT + place - 1;
    tally.words[0] = place % 2 ? lower : upper;
    tally.words[1] = place % 2 ? upper : lower;
    return tally;
}

/* The higher place wins, and equal places add. */
LS_INLINE int64_t ls_join_words(int64_t one, int64_t other) {
    int place = ls_word_place(one), others = ls_word_place(other);
    if (place != others) return place > others ? one : other;
    return (int64_t)((uint64_t)one + (uint64_t)(other - place));
}

LS_INLINE void ls_tally_add(ls_tally *tally, double value) {
    ls_tally term = ls_tally_of(value);
    for (int k = 0; k < 2; k++)
        tally->words[k] = ls_join_words(tally->words[k], term.words[k]);
}

LS_INLINE uint8_t ls_tally_place(ls_tally tally) {
    int even = ls_word_place(tally.words[0]), odd = ls_word_place(tally.words[1]);
    return (uint8_t)(even > odd ? even : odd);
}

/* A rank's tally in a form that adds to the others' as int64, given the highest place on any.
 * Exactly one rank keeps the places. */
LS_INLINE ls_tally ls_tally_aligned(ls_tally tally, int highest, bool keeps_places) {
    for (int k = 0; highest && k < 2; k++) {
        int place = highest % 2 == k ? highest : highest - 1;
        int64_t digits = ls_word_place(tally.words[k]) == place ? tally.words[k] - place : 0;
        tally.words[k] = digits + (keeps_places ? place : 0);
    }
    return tally;
}

/* NaN if any term was not finite. */
LS_INLINE double ls_tally_value(ls_tally tally) {
    double value = 0;
    for (int k = 0; k < 2; k++) {
        int place = ls_word_place(tally.words[k]);
        if (place == LS_NOT_FINITE_PLACE) return NAN;
        if (place)
            value += (double)(tally.words[k] - place) / LS_PLACE_COUNT * ls_place_unit(place);
    }
    return value;
}

/* A running statistic after a step whose groups had `samples` in all. */
LS_INLINE float ls_moved_statistic(float running, ls_tally tally, double samples, double momentum) {
    return (float)((1 - momentum) * running + momentum * (ls_tally_value(tally) / samples));
}

#endif
