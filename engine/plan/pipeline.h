/* pipeline.h: runs the passes that make a network's graph into that of one micro-batch. */
#ifndef LS_PLAN_PIPELINE_H
#define LS_PLAN_PIPELINE_H

#include "plan/plan.h"

/* It holds pointers to itself, and so cannot be moved. Close it even if compiling fails. */
typedef struct {
    ls_graph graph;
    ls_mode mode;
    ls_pool pools[2]; /* of the graph, and of the one before it */
    int current;
    int64_t peak_bytes; /* of those two */
} ls_pipeline;

/* `mode` needs only `training`, `phase` and `samples`. */
int ls_pipeline_run(ls_pipeline *self, const ls_problem *problem, const ls_choices *choices,
                    ls_mode mode, ls_error *err);
void ls_pipeline_close(ls_pipeline *self);

#endif
