/* unroll.c: cuts the layers from an embedding to its pool into segments of time.
 *
 * All the layers run on one segment before any runs on the next, and only their states cross a
 * border. So inference holds one segment, and ls_recompute can keep the borders and drop the rest:
 * with sqrt(length) segments of sqrt(length) steps, both grow as the square root. The borders
 * follow from the length alone, as the order in which a gradient is added up depends on them.
 */
#include <math.h>

#include "kernels/sequence.h"
#include "passes/passes.h"

/* A shorter segment makes matrix products too small, and more of them make planning slow. */
enum { FEWEST_STEPS = 16, MOST_SEGMENTS = 256 };

typedef struct {
    ls_graph *graph;
    int64_t length; /* of a row of tokens */
    int64_t steps;  /* in each segment; the last may reach past the longest sequence */
    int segments, whole_tensors;
    int *pieces;  /* [segment][tensor]: what stands for a whole sequence's tensor, or 0 */
    int *states;  /* likewise, by an LSTM's GATES: its state before the segment */
    int *carried; /* [tensor], by an LSTM's GATES or the pool's Y: the latest state, or its gradient
                   */
} unroller;

static int *slot(const unroller *state, int *table, int segment, int tensor) {
    return table + (ptrdiff_t)segment * state->whole_tensors + tensor;
}

/* Whether the node writes something for each step there, and not one thing for the sequence. */
static bool writes_steps(const ls_node *node, ls_role role) {
    if (node->desc.kind == LS_SEQUENCE_POOL || !ls_node_writes(node, role)) return false;
    return role == LS_Y || role == LS_DX || role == LS_MASK || role == LS_GATES;
}

static void narrow(ls_kernel_desc *desc, const unroller *state, int segment) {
    desc->x.w = state->steps;
    if (desc->kind != LS_SEQUENCE_POOL && desc->kind != LS_SEQUENCE_POOL_GRAD)
        desc->y.w = desc->x.w;
    if (ls_is_sequence_kernel(desc->kind)) {
        desc->sequence.first = segment * state->steps;
        desc->sequence.length = state->length;
    }
    if (desc->kind == LS_DROPOUT) desc->dropout.layer |= segment << 20; /* masks of its own */
}

/* Gives the node the state that the last one like it left, and a place to leave its own. */
static int carry(unroller *state, ls_node *node, int carrier, ls_role in, ls_role out, bool goes_on,
                 ls_error *err) {
    node->arguments[in] = state->carried[carrier];
    state->carried[carrier] = 0;
    if (!goes_on) return 0;
    LS_TRY(ls_graph_add_output(state->graph, node, out, err));
    state->carried[carrier] = node->arguments[out];
    return 0;
}

static int link_states(unroller *state, ls_node *node, const ls_node *whole, int segment,
                       ls_error *err) {
    bool last = segment == state->segments - 1;
    int gates = whole->arguments[LS_GATES];
    switch (node->desc.kind) {
    case LS_LSTM:
        *slot(state, state->states, segment, gates) = state->carried[gates];
        return carry(state, node, gates, LS_STATE, LS_NEXT_STATE, !last, err);
    case LS_LSTM_GRAD:
        node->arguments[LS_STATE] = *slot(state, state->states, segment, gates);
        return carry(state, node, gates, LS_DNEXT_STATE, LS_DSTATE, segment > 0, err);
    case LS_SEQUENCE_POOL:
        if (!last) node->arguments[LS_Y] = 0;
        return carry(state, node, whole->arguments[LS_Y], LS_STATE, LS_NEXT_STATE, !last, err);
    default: return 0;
    }
}

/* A linear layer's kernel cannot add to its gradients, so it makes parts that are then added. */
static int append_in_parts(unroller *state, ls_node *node, ls_error *err) {
    static const ls_role gradients[] = {LS_DW, LS_DB};
    const ls_node whole = *node;
    for (int i = 0; i < LS_COUNT(gradients); i++)
        if (whole.arguments[gradients[i]])
            LS_TRY(ls_graph_add_output(state->graph, node, gradients[i], err));
    LS_TRY(ls_graph_append(state->graph, node, err));
    for (int i = 0; i < LS_COUNT(gradients); i++) {
        ls_role role = gradients[i];
        ls_node sum = {
            .desc = {LS_ADD_PART, .count = ls_argument_bytes(&node->desc, role) / 4},
            .arguments = {[LS_PART] = node->arguments[role], [LS_DW] = whole.arguments[role]},
            .layer = node->layer};
        if (whole.arguments[role]) LS_TRY(ls_graph_append(state->graph, &sum, err));
    }
    return 0;
}

static int append_piece(unroller *state, const ls_node *whole, int segment, ls_error *err) {
    ls_node node = *whole;
    /* The backward pass ends with the first segment, and only then is a gradient whole. */
    if (node.desc.kind == LS_ACCUMULATE)
        return segment ? 0 : ls_graph_append(state->graph, &node, err);
    narrow(&node.desc, state, segment);
    for (ls_role role = 0; role < LS_ROLES; role++) {
        int *piece = slot(state, state->pieces, segment, whole->arguments[role]);
        if (whole->arguments[role] && writes_steps(whole, role))
            LS_TRY(ls_graph_add_tensor(piece, state->graph, (ls_tensor){.region = LS_IN_SCRATCH},
                                       err));
        if (*piece) node.arguments[role] = *piece;
    }
    LS_TRY(link_states(state, &node, whole, segment, err));
    bool adds = node.arguments[LS_DW] && segment < state->segments - 1;
    if (adds && node.desc.kind == LS_CONV_GRAD_WEIGHTS) return append_in_parts(state, &node, err);
    node.desc.sequence.adds = adds;
    return ls_graph_append(state->graph, &node, err);
}

int ls_unroll(ls_graph *graph, int64_t length, ls_error *err) {
    int pool = ls_find_sequence_end(graph);
    if (!pool) return 0;
    unroller state = {graph, length, .whole_tensors = graph->tensor_count};
    int64_t root = (int64_t)ceil(sqrt((double)length));
    state.segments = (int)ls_min(ls_min(root, MOST_SEGMENTS), ls_ceil_div(length, FEWEST_STEPS));
    state.steps = ls_ceil_div(length, state.segments);
    LS_TRY(LS_NEW(state.pieces, (int64_t)state.segments * state.whole_tensors, graph->pool, err));
    LS_TRY(LS_NEW(state.states, (int64_t)state.segments * state.whole_tensors, graph->pool, err));
    LS_TRY(LS_NEW(state.carried, state.whole_tensors, graph->pool, err));

    ls_nodes nodes = ls_graph_rewrite(graph);
    LS_TRY(append_piece(&state, &nodes.items[0], 0, err));
    for (int segment = 0; segment < state.segments; segment++)
        for (int i = 1; i <= pool; i++)
            LS_TRY(append_piece(&state, &nodes.items[i], segment, err));
    int back = pool + 1;
    for (; back < nodes.count && nodes.items[back].desc.kind != LS_SEQUENCE_POOL_GRAD; back++)
        LS_TRY(ls_graph_append(graph, &nodes.items[back], err));
    for (int segment = state.segments - 1; segment >= 0; segment--)
        for (int i = back; i < nodes.count; i++)
            LS_TRY(append_piece(&state, &nodes.items[i], segment, err));
    return 0;
}
