/* recompute.c: chooses which forward results to keep, and repeats the nodes that make the rest.
 *
 * The forward pass is cut into segments, and only what crosses a cut is kept. The backward pass
 * holds the cuts before a segment and all of that segment, which must fit a budget. The last
 * segment is never repeated, so the least work is in making it as long as the budget allows.
 */
#include <math.h>

#include "passes/passes.h"

#define BUDGET_PER_LEVEL 0.85

/* About the outputs of one forward node. */
typedef struct {
    int64_t bytes;       /* of Y */
    int64_t saved_bytes; /* that the backward pass reads */
    int last_reader;     /* of Y, in the forward pass */
    int state_reader;    /* likewise of NEXT_STATE, which a cut can keep without the rest */
    bool cheap;          /* one pass over a tensor that is saved anyway makes it */
    bool kept, state_kept;
} result;

typedef struct {
    ls_graph *graph;
    ls_nodes nodes;
    int forward_count;
    int first;   /* the nodes before it are frozen, and are not worth repeating */
    int *writer; /* of each tensor: a forward node's index plus one, or 0 */
    int *repeat; /* of each tensor: the one that stands for it in the backward pass, or 0 */
    result *results;
    /* For a cut before each node: */
    int64_t *crossing; /* its bytes */
    int64_t *held;     /* the fewest bytes in it and the cuts before it, or INT64_MAX */
    int *previous;     /* the cut before it that achieves that */
} planner;

static bool is_repeatable(const ls_node *node) {
    return node->arguments[LS_Y] && node->desc.kind != LS_SEQUENCE_POOL;
}

static int survey(planner *state, ls_error *err) {
    const ls_graph *graph = state->graph;
    bool *saved;
    LS_TRY(LS_NEW(saved, graph->tensor_count, graph->pool, err));
    for (int i = 0; i < state->nodes.count; i++)
        for (int role = 0; role < LS_ROLES; role++) {
            const ls_node *node = &state->nodes.items[i];
            int id = ls_scratch_argument(graph, node, role);
            if (id && i >= state->forward_count)
                saved[id] = true;
            else if (id && ls_node_writes(node, role))
                state->writer[id] = i + 1;
            else if (id && role == LS_STATE)
                state->results[state->writer[id] - 1].state_reader = i;
            else if (id)
                state->results[state->writer[id] - 1].last_reader = i;
        }
    for (int i = 0; i < state->forward_count; i++) {
        const ls_node *node = &state->nodes.items[i];
        result *made = &state->results[i];
        if (!is_repeatable(node)) continue;
        made->bytes = ls_argument_bytes(&node->desc, LS_Y);
        for (ls_role role = 0; role < LS_ROLES; role++)
            if (ls_node_writes(node, role) && saved[node->arguments[role]])
                made->saved_bytes += ls_argument_bytes(&node->desc, role);
        ls_kernel_kind kind = node->desc.kind;
        made->cheap = kind == LS_INPUT || kind == LS_EMBEDDING ||
                      (kind != LS_CONV && kind != LS_LSTM && !node->arguments[LS_RESIDUAL] &&
                       saved[node->arguments[LS_X]]);
        for (int cut = i + 1; cut <= made->last_reader; cut++)
            state->crossing[cut] +=
                made->bytes + (kind == LS_LSTM ? ls_argument_bytes(&node->desc, LS_GATES) : 0);
        for (int cut = i + 1; cut <= made->state_reader; cut++)
            state->crossing[cut] += ls_argument_bytes(&node->desc, LS_NEXT_STATE);
    }
    while (!state->nodes.items[state->first].learns)
        state->first++;
    if (state->first <= 2) state->first = 0;
    return 0;
}

/* The earliest start of a last segment within `budget`, or -1. */
static int find_cuts(planner *state, int64_t budget) {
    int end = state->forward_count;
    for (int cut = state->first; cut <= end; cut++)
        state->held[cut] = cut == state->first ? state->crossing[cut] : INT64_MAX;
    for (int start = state->first; start < end; start++) {
        if (state->held[start] == INT64_MAX) continue;
        int64_t saved = 0, costly = 0, largest = 0;
        for (int i = start; i < end; i++) {
            const result *made = &state->results[i];
            saved += made->saved_bytes;
            costly += made->cheap ? 0 : made->saved_bytes;
            largest = ls_max(largest, made->bytes);
            int64_t room = budget - state->held[start] - largest; /* a gradient is as large */
            int64_t held = state->held[start] + state->crossing[i + 1];
            if (i + 1 == end && costly <= room) return start;
            if (saved > room || held >= state->held[i + 1]) continue;
            state->held[i + 1] = held;
            state->previous[i + 1] = start;
        }
    }
    return -1;
}

static void choose(planner *state, int level) {
    int64_t everything = state->crossing[state->first], largest = 0;
    for (int i = state->first; i < state->forward_count; i++) {
        everything += state->results[i].cheap ? 0 : state->results[i].saved_bytes;
        largest = ls_max(largest, state->results[i].bytes);
    }
    int last = -1;
    for (; last < 0; level--)
        last = find_cuts(state, (int64_t)ceil((double)(everything + largest) *
                                              pow(BUDGET_PER_LEVEL, level - 1)));

    for (int i = 0; i < state->forward_count; i++)
        state->results[i].kept =
            !is_repeatable(&state->nodes.items[i]) || (i >= last && !state->results[i].cheap);
    for (int cut = last;; cut = state->previous[cut]) {
        for (int i = 0; i < cut; i++) {
            state->results[i].kept |= state->results[i].last_reader >= cut;
            state->results[i].state_kept |= state->results[i].state_reader >= cut;
        }
        if (cut == state->first) break;
    }
}

/* Appends `node`, after repeating whatever it reads that was dropped. */
static int append_with_inputs(planner *state, ls_node *node, ls_error *err) {
    for (int role = 0; role < LS_ROLES; role++) {
        int id = node->arguments[role];
        if (ls_node_writes(node, role) || !state->writer[id]) continue;
        const result *made = &state->results[state->writer[id] - 1];
        if (made->kept || (made->state_kept && role == LS_STATE)) continue;
        if (!state->repeat[id]) {
            ls_node again = state->nodes.items[state->writer[id] - 1];
            again.repeated = true;
            for (ls_role output = 0; output < LS_ROLES; output++) {
                int dropped = again.arguments[output];
                if (!dropped || !ls_node_writes(&again, output)) continue;
                LS_TRY(ls_graph_add_output(state->graph, &again, output, err));
                state->repeat[dropped] = again.arguments[output];
            }
            LS_TRY(append_with_inputs(state, &again, err));
        }
        node->arguments[role] = state->repeat[id];
    }
    return ls_graph_append(state->graph, node, err);
}

int ls_recompute(ls_graph *graph, int level, ls_error *err) {
    if (!level) return 0;
    planner state = {.graph = graph, .nodes = ls_graph_rewrite(graph)};
    while (state.nodes.items[state.forward_count++].desc.kind != LS_LOSS) {
    }
    LS_TRY(LS_NEW(state.writer, graph->tensor_count, graph->pool, err));
    LS_TRY(LS_NEW(state.repeat, graph->tensor_count, graph->pool, err));
    LS_TRY(LS_NEW(state.results, state.forward_count, graph->pool, err));
    LS_TRY(LS_NEW(state.crossing, state.forward_count + 1, graph->pool, err));
    LS_TRY(LS_NEW(state.held, state.forward_count + 1, graph->pool, err));
    LS_TRY(LS_NEW(state.previous, state.forward_count + 1, graph->pool, err));
    LS_TRY(survey(&state, err));
    choose(&state, level);

    for (int i = 0; i < state.nodes.count; i++) {
        ls_node node = state.nodes.items[i];
        LS_TRY(i < state.forward_count ? ls_graph_append(graph, &node, err)
                                       : append_with_inputs(&state, &node, err));
    }
    return 0;
}
