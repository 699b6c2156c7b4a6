/* shards.h: which rank holds which of the flat parameters, and where. */
#ifndef LS_PLAN_SHARDS_H
#define LS_PLAN_SHARDS_H

#include "plan/plan.h"

/* Lists the blocks of a plan for training, and cuts the shards between them. */
int ls_plan_shards(ls_plan *plan, const ls_problem *problem, ls_error *err);
/* The first block that starts at this element or later. */
int64_t ls_first_block_from(const ls_plan *plan, int64_t element);

/* Below, a region is LS_IN_WEIGHTS, LS_IN_SUMS, LS_IN_MOMENTS or LS_IN_AVERAGES. */

/* Of the rank that has most in it; of moments, for one of them. */
int64_t ls_held_elements(const ls_plan *plan, ls_region region);

/* A run of the flat parameters that lies together on its owner. */
typedef struct {
    ls_span span;
    int owner;      /* or LS_EVERY_RANK */
    int64_t offset; /* in bytes, in the owner's region; of moments, for the first */
} ls_holding;

/* The one that `wanted` starts with, which ends no later. Its span is empty if that is. */
ls_holding ls_holding_of(const ls_plan *plan, ls_region region, ls_span wanted);

// NOLINTBEGIN(bugprone-macro-parentheses): a variable's name takes none
#define LS_EACH_HOLDING(held, plan, region, wanted)                                   \
    for (ls_holding held = ls_holding_of(plan, region, wanted); ls_length(held.span); \
         held = ls_holding_of(plan, region, (ls_span){held.span.end, (wanted).end}))
// NOLINTEND(bugprone-macro-parentheses)

#endif
