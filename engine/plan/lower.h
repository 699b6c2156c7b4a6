/* lower.h: turns a specialized graph's nodes into launches, and its values into buffers. */
#ifndef LS_PLAN_LOWER_H
#define LS_PLAN_LOWER_H

#include "plan/plan.h"

int ls_lower(ls_program_writer *writer, ls_graph *graph, const ls_plan *plan, ls_error *err);

#endif
