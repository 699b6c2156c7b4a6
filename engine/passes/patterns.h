/* patterns.h: rewrites a graph by a table of patterns, each a node and the one that feeds it. */
#ifndef LS_PASSES_PATTERNS_H
#define LS_PASSES_PATTERNS_H

#include "passes/passes.h"

/* Both nodes are in the new graph. */
typedef struct {
    ls_graph *graph;
    ls_node node;
    ls_node source; /* of the input that the pattern names, which nothing else reads */
    int input;      /* that one */
    ls_savings savings;
} ls_match;

static inline const ls_value *ls_value_of(const ls_match *match, int id) {
    return &match->graph->values[id];
}

enum { LS_ALONE = -1, LS_ANY_INPUT = -2 };

typedef struct {
    const ls_op *op; /* NULL for any, here and in `source` */
    int input;       /* or one of the two above */
    const ls_op *source;
    /* Adds a node that does the work of both, and returns its first output; or returns 0. */
    int (*join)(const ls_match *match);
} ls_pattern;

/* The first pattern that applies does, and its result is matched again. A joined node takes the
 * later one's place, where everything that either reads exists. */
int ls_apply_patterns(ls_rewrite *rewrite, const ls_pattern *patterns, int count,
                      ls_savings savings);

#endif
