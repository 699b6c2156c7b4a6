/* target_sums.h: the mean and spread of real targets, from sums that have no order. */
#ifndef LS_DATA_TARGET_SUMS_H
#define LS_DATA_TARGET_SUMS_H

#include "kernels/exact_sum.h"
#include "kernels/loss.h"

/* Ranks may add these up as int64. */
typedef struct {
    int64_t count;
    ls_exact_sum values, squares;
} ls_value_sums;

/* Adds every `step`th of the values before `end`, but for NaN. Within a call it rounds. */
void ls_add_values(ls_value_sums *sums, const float *values, const float *end, int64_t step);
/* The sum of their squared distances from their mean, or 0 if that is lost in rounding. */
double ls_squared_spread(const ls_value_sums *sums);

/* More outputs than this are taken for one quantity, as pixels are, and share a scale. */
enum { LS_MOST_TARGET_SCALES = 64 };

typedef struct {
    ls_value_sums of[LS_MOST_TARGET_SCALES];
} ls_target_sums;

void ls_add_targets(ls_target_sums *sums, const float *targets, int64_t rows, int64_t width);
ls_target_scale ls_scale_of_target(const ls_target_sums *sums, int64_t output, int64_t width);

#endif
