/* recompute.c: repeats, in the backward pass, the nodes whose outputs were not kept. */
#include "ops/ops.h"
#include "passes/cuts.h"
#include "passes/passes.h"

enum { MOST_PIECES = 128 };

typedef struct {
    ls_rewrite *rewrite;
    bool *kept;
    int *repeats; /* of each dropped value: the one that stands for it, once there is one */
    int *pieces, piece_count; /* the inputs of one node */
    int64_t waiting_capacity;
    int *waiting, waiting_count; /* a stack of nodes, as a chain may be very long */
} repeater;

static bool is_dropped(const repeater *self, int id) {
    const ls_graph *from = self->rewrite->from;
    int root = ls_root_of(from, id);
    return ls_writer_of(from, root) && from->values[root].writer < from->forward_count &&
           !self->kept[root];
}

static bool is_missing(const repeater *self, int id) {
    return is_dropped(self, id) && !self->repeats[id];
}

static bool joins_alike(const ls_node *one, const ls_node *other) {
    return one->op == &ls_op_concat && other->op == &ls_op_concat &&
           ((const ls_axis_attributes *)one->attributes)->axis ==
               ((const ls_axis_attributes *)other->attributes)->axis;
}

/* A concat of dropped concats, as in a dense block, is made straight from their pieces. Otherwise
 * all of them would be alive at once again. */
static void list_pieces(repeater *self, const ls_node *node, int depth) {
    const ls_graph *from = self->rewrite->from;
    for (int k = 0; k < node->input_count; k++) {
        int id = node->inputs[k];
        if (self->piece_count + depth < MOST_PIECES && is_missing(self, id) &&
            joins_alike(node, ls_writer_of(from, id)))
            list_pieces(self, ls_writer_of(from, id), depth + 1);
        else
            self->pieces[self->piece_count++] = id;
    }
}

static int wait_for(repeater *self, int node) {
    ls_graph *to = self->rewrite->to;
    LS_TRY(LS_RESERVE(self->waiting, self->waiting_capacity, self->waiting_count + 1, to->pool,
                      to->err));
    self->waiting[self->waiting_count++] = node;
    return 0;
}

static void emit_from_pieces(repeater *self, const ls_node *node, bool repeated) {
    ls_graph *to = self->rewrite->to;
    for (int *id = self->pieces; id < self->pieces + self->piece_count; id++)
        *id = is_dropped(self, *id) ? self->repeats[*id] : ls_rewritten(self->rewrite, *id);
    to->layer = node->layer;
    to->repeating = repeated;
    int made = ls_emit(to, node->op, node->attributes, self->pieces, self->piece_count);
    for (int k = 0; repeated && k < node->op->output_count; k++)
        self->repeats[node->output + k] = made + k;
    if (!repeated) ls_stand_for(self->rewrite, node, made);
}

/* After all that it reads and that was dropped. */
static int add_backward_node(repeater *self, int index) {
    const ls_graph *from = self->rewrite->from;
    LS_TRY(wait_for(self, index));
    while (self->waiting_count) {
        int depth = self->waiting_count;
        const ls_node *node = &from->nodes[self->waiting[depth - 1]];
        bool done = depth > 1 && self->repeats[node->output];
        self->piece_count = 0;
        if (!done) list_pieces(self, node, 0);
        for (int k = self->piece_count - 1; k >= 0; k--)
            if (is_missing(self, self->pieces[k]))
                LS_TRY(wait_for(self, from->values[self->pieces[k]].writer));
        if (self->waiting_count > depth) continue;
        if (!done) emit_from_pieces(self, node, depth > 1);
        LS_TRY(self->rewrite->to->status);
        self->waiting_count--;
    }
    return 0;
}

int ls_recompute(ls_rewrite *rewrite, int level) {
    const ls_graph *from = rewrite->from;
    ls_graph *to = rewrite->to;
    repeater self = {.rewrite = rewrite};
    int64_t most_pieces = MOST_PIECES;
    LS_EACH_LIVE_NODE(node, from)
        most_pieces += node->input_count;
    LS_TRY(LS_NEW(self.pieces, most_pieces, to->pool, to->err));
    LS_TRY(LS_NEW(self.kept, from->value_count, to->pool, to->err));
    LS_TRY(LS_NEW(self.repeats, from->value_count, to->pool, to->err));
    LS_TRY(ls_choose_kept(self.kept, from, level, to->pool, to->err));
    LS_EACH_LIVE_NODE(node, from) {
        if (node < from->nodes + from->forward_count)
            ls_copy_node(rewrite, node);
        else
            LS_TRY(add_backward_node(&self, (int)(node - from->nodes)));
    }
    return ls_rewrite_end(rewrite);
}
