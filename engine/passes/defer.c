/* defer.c: moves the nodes that read only weights and constants to just before their readers. */
#include "passes/passes.h"

enum { LONGEST_CHAIN = 16 }; /* that is repeated for each reader */

typedef struct {
    ls_rewrite *rewrite;
    int *chains;  /* of each value: the deferred nodes in a row that make it, or 0 */
    int *readers; /* of each node: the one for which it was last made, counted from 1 */
} deferrer;

static int chain_of(const deferrer *self, const ls_node *node) {
    const ls_graph *from = self->rewrite->from;
    if (node->op->has_effect || ls_is_batched(from->values[node->output].dims)) return 0;
    int longest = 0;
    for (int k = 0; k < node->input_count; k++) {
        int id = node->inputs[k];
        ls_region region = from->values[id].region;
        if (id && region != LS_IN_WEIGHTS && region != LS_IN_CONSTANTS && !self->chains[id])
            return 0;
        longest = (int)ls_max(longest, self->chains[id]);
    }
    return longest < LONGEST_CHAIN ? longest + 1 : 0;
}

static void add_with_inputs(deferrer *self, const ls_node *node, int reader) {
    const ls_graph *from = self->rewrite->from;
    for (int k = 0; k < node->input_count; k++) {
        int writer = from->values[node->inputs[k]].writer;
        if (!self->chains[node->inputs[k]] || self->readers[writer] == reader) continue;
        self->readers[writer] = reader;
        add_with_inputs(self, &from->nodes[writer], reader);
    }
    ls_copy_node(self->rewrite, node);
}

int ls_defer_weights(ls_rewrite *rewrite) {
    const ls_graph *from = rewrite->from;
    ls_graph *to = rewrite->to;
    deferrer self = {.rewrite = rewrite};
    LS_TRY(LS_NEW(self.chains, from->value_count, to->pool, to->err));
    LS_TRY(LS_NEW(self.readers, from->node_count, to->pool, to->err));
    LS_EACH_LIVE_NODE(node, from) {
        int chain = chain_of(&self, node);
        for (int k = 0; k < node->op->output_count; k++)
            self.chains[node->output + k] = chain;
        if (!chain) add_with_inputs(&self, node, 1 + (int)(node - from->nodes));
    }
    return ls_rewrite_end(rewrite);
}
