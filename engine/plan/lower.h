/* lower.h: turns a specialized graph's nodes into launches, and its values into buffers. */
#ifndef LS_PLAN_LOWER_H
#define LS_PLAN_LOWER_H

#include "ir/graph.h"
#include "plan/program.h"

/* With `hoist`, each form of a convolution's weights is made once. */
int ls_lower(ls_program_writer *writer, ls_graph *graph, bool hoist, ls_error *err);

#endif
