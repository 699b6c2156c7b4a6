/* arena.h: gives buffers offsets, so that those alive at one time never overlap. */
#ifndef LS_PLAN_ARENA_H
#define LS_PLAN_ARENA_H

#include "graph/graph.h"

typedef struct {
    int64_t bytes;
    int first, last; /* the times at which it is alive, both included */
    int64_t offset;
} ls_buffer;

typedef struct {
    int64_t bytes;
    int64_t lower_bound; /* the most bytes alive at one time */
    int busiest;         /* that time */
} ls_packing;

/* Equal inputs give equal offsets. It stops improving at `good_enough` bytes. */
int ls_pack_buffers(ls_packing *packing, ls_buffer *buffers, int count, int64_t good_enough,
                    ls_pool *pool, ls_error *err);

typedef struct {
    ls_packing packing;
    int64_t workspace_bytes, weight_copy_bytes; /* of what is alive at the busiest time */
} ls_scratch;

/* Sets the offset of each scratch tensor of a graph whose kernels are prepared. */
int ls_place_scratch(ls_scratch *scratch, ls_graph *graph, int64_t good_enough, ls_error *err);

#endif
