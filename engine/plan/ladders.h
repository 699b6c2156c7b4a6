/* ladders.h: the things that a plan can give up, each as a ladder of values from best to leanest.
 */
#ifndef LS_PLAN_LADDERS_H
#define LS_PLAN_LADDERS_H

#include "plan/plan.h"

/* In the order in which they are given up. */
typedef enum {
    LS_HOIST_LADDER,
    LS_SHARD_LADDER,
    LS_MICRO_BATCH_LADDER,
    LS_WORKSPACE_LADDER,
    LS_COLUMN_LADDER,
    LS_RECOMPUTE_LADDER,
    LS_THREADS_LADDER,
    LS_SLICE_LADDER,
    LS_SHUFFLE_BUFFER_LADDER,
    LS_NORM_GROUP_LADDER,
    LS_LADDERS
} ls_ladder;

enum { LS_MOST_RUNGS = 64 };
enum { LS_LEAST_AUTO_NORM_GROUP = 8 }; /* smaller groups cost accuracy */

/* A place on every ladder. A rung past a ladder's end is its last. */
typedef struct {
    const ls_problem *problem;
    /* Of the choices that affect the result, those that are settled: not 0, or for the
     * workspace not -1. Their ladders have one rung. */
    ls_choices fixed;
    int rungs[LS_LADDERS];
} ls_rungs;

/* At the top, with what the settings fix. */
ls_rungs ls_top_rungs(const ls_problem *problem);
int ls_count_rungs(const ls_rungs *place, ls_ladder which);
ls_choices ls_choices_at(const ls_rungs *place);

#endif
