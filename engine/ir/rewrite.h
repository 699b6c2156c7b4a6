/* rewrite.h: builds a new graph from an old one, a node at a time. */
#ifndef LS_IR_REWRITE_H
#define LS_IR_REWRITE_H

#include "ir/op.h"

typedef struct {
    const ls_graph *from;
    ls_graph *to;
    int *map; /* for each value of `from`, the one that stands for it; 0 until there is one */
} ls_rewrite;

/* `to` starts empty, but for sharing the tensors and the stage of `from`. */
int ls_rewrite_begin(ls_rewrite *rewrite, ls_graph *to, ls_graph *from, ls_pool *pool,
                     ls_error *err);
/* Gives `to` the outputs, and yields its status. */
int ls_rewrite_end(ls_rewrite *rewrite);

/* A value that no node computes is copied when it is first asked for. */
int ls_rewritten(ls_rewrite *rewrite, int value);
/* Those of all of a node's inputs, in memory that the caller may change. NULL after a failure. */
int *ls_rewritten_inputs(ls_rewrite *rewrite, const ls_node *node, int room[LS_MOST_KERNEL_INPUTS]);
/* Makes `made`, and any outputs that its node has after it, stand for those of `node`. */
void ls_stand_for(ls_rewrite *rewrite, const ls_node *node, int made);
/* Adds a node again, and returns its first output. */
int ls_copy_node(ls_rewrite *rewrite, const ls_node *node);
/* The same for every live node. */
int ls_copy_rest(ls_rewrite *rewrite);

// NOLINTBEGIN(bugprone-macro-parentheses): a variable's name takes none
#define LS_EACH_LIVE_NODE(node, graph)                                                      \
    for (const ls_node *node = (graph)->nodes; node < (graph)->nodes + (graph)->node_count; \
         node++)                                                                            \
        if (ls_is_live(graph, node))
// NOLINTEND(bugprone-macro-parentheses)

#endif
