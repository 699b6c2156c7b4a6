/* cuts.h: chooses which forward values to keep for the backward pass. */
#ifndef LS_PASSES_CUTS_H
#define LS_PASSES_CUTS_H

#include "ir/graph.h"

/* Sets `kept` for each value that owns its memory. The graph's readers must have been counted. */
int ls_choose_kept(bool *kept, const ls_graph *graph, int level, ls_pool *pool, ls_error *err);

#endif
