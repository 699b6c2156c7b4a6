/* fuse.c: joins a node with the one that feeds it, if nothing else reads what passes between.
 *
 * The joined node takes the later one's place, where everything that either reads exists.
 */
#include "passes/passes.h"

typedef struct {
    ls_graph *graph;
    int *writer, *readers; /* of each tensor: a node's index, and a count */
    bool *on_path, *absorbed;
} fusion;

static bool is_bare(const ls_node *node) {
    return node->desc.activation == LS_IDENTITY && !node->arguments[LS_RESIDUAL];
}

static bool can_take_activation(const fusion *state, const ls_node *first, const ls_node *second) {
    bool first_adds = first->arguments[LS_RESIDUAL], second_adds = second->arguments[LS_RESIDUAL];
    if (first->desc.activation != LS_IDENTITY || (first_adds && second_adds)) return false;
    if (first->desc.kind == LS_CONV) return !state->on_path[second->arguments[LS_Y]];
    if (first->desc.kind != LS_NORM && first->desc.kind != LS_ACTIVATION) return false;
    /* A smooth activation's gradient needs the sum, which the joined kernel would not keep. */
    return !((first_adds || second_adds) && ls_is_smooth(second->desc.activation));
}

/* The node that recalled the norm's statistics becomes the one that makes the folded weights. */
static int fold(ls_node *conv, fusion *state, const ls_node *norm, ls_error *err) {
    ls_node *recall = &state->graph->nodes[state->writer[norm->arguments[LS_STATS]]];
    ls_node folding = ls_node_like(conv, LS_FOLD, LS_ROLE_BIT(LS_W) | LS_ROLE_BIT(LS_B));
    folding.desc.norm.eps = norm->desc.norm.eps;
    folding.arguments[LS_RUNNING] = recall->arguments[LS_RUNNING];
    folding.arguments[LS_NORM_W] = norm->arguments[LS_W];
    folding.arguments[LS_NORM_B] = norm->arguments[LS_B];
    LS_TRY(ls_graph_add_output(state->graph, &folding, LS_DW, err));
    LS_TRY(ls_graph_add_output(state->graph, &folding, LS_DB, err));
    conv->arguments[LS_W] = folding.arguments[LS_DW];
    conv->arguments[LS_B] = folding.arguments[LS_DB];
    *recall = folding;
    return 0;
}

static int join(fusion *state, ls_node *second, ls_error *err) {
    int between = ls_scratch_argument(state->graph, second, LS_X);
    if (!between || state->readers[between] != 1) return 0;
    ls_node joined = state->graph->nodes[state->writer[between]];
    ls_kernel_kind first = joined.desc.kind, kind = second->desc.kind;

    if (kind == LS_ACTIVATION && can_take_activation(state, &joined, second)) {
        joined.desc.activation = second->desc.activation;
        if (second->arguments[LS_RESIDUAL])
            joined.arguments[LS_RESIDUAL] = second->arguments[LS_RESIDUAL];
    } else if (kind == LS_NORM && first == LS_CONV && is_bare(&joined) &&
               !state->on_path[second->arguments[LS_Y]]) {
        LS_TRY(fold(&joined, state, second, err));
    } else if (kind == LS_MAXPOOL && first == LS_NORM && !joined.arguments[LS_RESIDUAL] &&
               !ls_is_smooth(joined.desc.activation)) {
        joined.desc.kind = LS_NORM_POOL;
        joined.desc.y = second->desc.y;
        joined.desc.window = second->desc.window;
    } else {
        return 0;
    }
    joined.arguments[LS_Y] = second->arguments[LS_Y];
    state->absorbed[state->writer[between]] = true;
    *second = joined;
    return 0;
}

int ls_fuse(ls_graph *graph, ls_error *err) {
    fusion state = {.graph = graph};
    LS_TRY(LS_NEW(state.writer, graph->tensor_count, graph->pool, err));
    LS_TRY(LS_NEW(state.readers, graph->tensor_count, graph->pool, err));
    LS_TRY(LS_NEW(state.absorbed, graph->node_count, graph->pool, err));
    LS_TRY(ls_find_gradient_paths(&state.on_path, graph, err));
    for (int i = 0; i < graph->node_count; i++)
        for (int role = 0; role < LS_ROLES; role++) {
            int id = graph->nodes[i].arguments[role];
            if (ls_node_writes(&graph->nodes[i], role))
                state.writer[id] = i;
            else
                state.readers[id]++;
        }
    for (int i = 0; i < graph->node_count; i++)
        LS_TRY(join(&state, &graph->nodes[i], err));

    ls_nodes nodes = ls_graph_rewrite(graph);
    for (int i = 0; i < nodes.count; i++)
        if (!state.absorbed[i]) LS_TRY(ls_graph_append(graph, &nodes.items[i], err));
    return 0;
}
