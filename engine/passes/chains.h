/* chains.h: joins elementwise nodes, slices and transposes into one formula. */
#ifndef LS_PASSES_CHAINS_H
#define LS_PASSES_CHAINS_H

#include "passes/patterns.h"

/* A pattern's function, for any node and any source. */
int ls_join_chain(const ls_match *match);

#endif
