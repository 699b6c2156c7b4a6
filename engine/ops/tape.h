/* tape.h: the gradients found so far, which each op's rule reads and adds to. */
#ifndef LS_OPS_TAPE_H
#define LS_OPS_TAPE_H

#include "ir/op.h"

struct ls_tape {
    int *gradients;    /* of each forward value; 0 while it has none */
    int *awaited;      /* of each: the uses whose parts of that are still to come */
    int contributions; /* by the rule that is running */
    /* Called when that of some weights is whole. */
    void (*finish)(const void *context, ls_graph *graph, int weights, int gradient);
    const void *context;
};

/* Of the node's first output. */
static inline int ls_dy(const ls_tape *tape, ls_site at) {
    return tape->gradients[at.node->output];
}

/* A rule must contribute to each input that wants it. */
static inline bool ls_wants(ls_site at, int k) {
    return ls_in(at, k)->needs_gradient;
}

/* Adds `part` to the gradient of input `k`, if that wants one. */
void ls_contribute(ls_tape *tape, ls_site at, int k, int part);
/* The same for the first `count` inputs at once, by way of an earlier value that holds just those,
 * and whose own rule is still to run. */
void ls_contribute_through(ls_tape *tape, ls_site at, int count, int earlier, int part);
/* Hands over that gradient so far, or 0, to a kernel that adds its own part to it. */
int ls_take_so_far(ls_tape *tape, ls_site at, int k);

#endif
