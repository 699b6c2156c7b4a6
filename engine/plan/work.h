/* work.h: what a training step does, counted from the programs that would run. */
#ifndef LS_PLAN_WORK_H
#define LS_PLAN_WORK_H

#include <jansson.h>

#include "plan/plan.h"

/* Of the fullest rank, in the phase that does most. */
typedef struct {
    ls_cost cost;
    double sent_bytes;    /* for the sums and any gathers, around a ring */
    double least_seconds; /* with each kernel at the peak that binds it; 0 if those are not known */
} ls_step_work;

ls_step_work ls_count_work(const ls_plan *plan, const ls_problem *problem);

/* For each convolution's layer, a list of the engines of its passes in a whole micro-batch. */
json_t *ls_engines_json(const ls_plan *plan);

#endif
