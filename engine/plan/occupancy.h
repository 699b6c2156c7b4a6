/* occupancy.h: which offsets are taken at which times, for finding the lowest that is free. */
#ifndef LS_PLAN_OCCUPANCY_H
#define LS_PLAN_OCCUPANCY_H

#include "base/pool.h"

typedef struct ls_taken_run ls_taken_run;

/* A segment tree over time. Each of its nodes has two sorted lists of runs of offsets: those that
 * are taken for all of its times, and for any. Runs that touch are joined, so a whole stack of
 * activations is one, and a search takes about a logarithm of the buffers. */
typedef struct {
    int leaves;
    int (*lists)[2];
    ls_taken_run *runs;
    int run_count, unused;
    int64_t run_capacity;
    ls_pool *pool;
} ls_occupancy;

int ls_occupancy_open(ls_occupancy *self, int times, ls_pool *pool, ls_error *err);
void ls_occupancy_clear(ls_occupancy *self);
/* Takes the lowest `bytes` that are free from the time `first` to `last`, both included. */
int ls_occupy(int64_t *offset, ls_occupancy *self, int first, int last, int64_t bytes,
              ls_error *err);

#endif
