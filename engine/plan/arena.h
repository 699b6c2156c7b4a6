/* arena.h: gives buffers offsets, so that those alive at one time never overlap. */
#ifndef LS_PLAN_ARENA_H
#define LS_PLAN_ARENA_H

#include "plan/program.h"

typedef struct {
    int64_t bytes;
    int first, last; /* the times at which it is alive, both included */
    int64_t offset;
} ls_lifetime;

typedef struct {
    int64_t bytes;
    int64_t lower_bound; /* the most bytes alive at one time */
    int busiest;         /* that time */
} ls_placement;

/* Equal inputs give equal offsets. It stops improving at `good_enough` bytes. */
int ls_place_lifetimes(ls_placement *placement, ls_lifetime *buffers, int count,
                       int64_t good_enough, ls_pool *pool, ls_error *err);

typedef struct {
    ls_placement placement;
    int64_t workspace_bytes, weight_copy_bytes, sum_bytes; /* alive at the busiest time */
} ls_scratch;

/* Sets the offset of each of the program's scratch buffers. */
int ls_place_scratch(ls_scratch *scratch, ls_program *program, int64_t good_enough, ls_pool *pool,
                     ls_error *err);

#endif
