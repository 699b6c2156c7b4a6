/* spread.h: where a set of samples' values lie, and whether another set's are in the same units. */
#ifndef LS_DATA_SPREAD_H
#define LS_DATA_SPREAD_H

#include "config/settings.h"

typedef struct {
    ls_numbers mean, std; /* for each channel, or one for all; both 0 where nothing is known */
    double divisor;       /* that stored values were divided by: 255, 65535 or 1 */
    int64_t samples;
    int64_t values; /* in all those samples */
    double beyond;  /* the share of them that are well outside 0 to 1 */
    bool bounded;   /* they were pixels for certain, so that none could be */
    bool stated;    /* by a user, who may have copied them from other data */
} ls_spread;

static inline bool ls_is_beyond_pixels(double value) {
    return value < -0.05 || value > 1.05;
}

/* A constant channel is left unscaled. */
static inline double ls_usable_std(double std) {
    return std > 0 ? std : 1;
}

/* Refuses data that is plainly in other units than the training data. The message has neither
 * place nor remedy. */
int ls_compare_spreads(const ls_spread *found, const ls_spread *trained, ls_error *err);

#endif
