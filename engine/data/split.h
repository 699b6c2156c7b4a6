/* split.h: which samples validation_split holds out.
 *
 * The seed gives each sample a place in a shuffle, and those with the first places are held out.
 * A few exceptions see that each class of two or more samples is on both sides.
 */
#ifndef LS_DATA_SPLIT_H
#define LS_DATA_SPLIT_H

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one holds out nothing. */
typedef struct {
    double share;
    int64_t seed, samples;
    int64_t boundary;          /* the first place that is kept */
    const int64_t *exceptions; /* places that go to the other side, in order */
    int64_t exception_count;
} ls_split;

/* The two sides of the split. Samples whose label is ignored are on neither, and not in all. */
typedef enum { LS_ALL_SAMPLES, LS_KEPT_SAMPLES, LS_HELD_OUT_SAMPLES, LS_SUBSETS } ls_subset;

/* With no exceptions. */
ls_split ls_plain_split(double share, int64_t seed, int64_t samples);
bool ls_is_held_out(const ls_split *split, int64_t sample);

#endif
