#include "graph/graph.h"

#include <string.h>

int ls_graph_add_tensor(int *id, ls_graph *graph, ls_tensor tensor, ls_error *err) {
    do {
        LS_TRY(LS_GROW(graph->tensors, graph->tensor_count, graph->pool, err));
        *id = graph->tensor_count++;
    } while (*id == 0);
    graph->tensors[*id] = tensor;
    return 0;
}

int ls_graph_add_argument(ls_graph *graph, ls_node *node, ls_role role, ls_tensor tensor,
                          ls_error *err) {
    return ls_graph_add_tensor(&node->arguments[role], graph, tensor, err);
}

int ls_graph_add_output(ls_graph *graph, ls_node *node, ls_role role, ls_error *err) {
    return ls_graph_add_argument(graph, node, role, (ls_tensor){.region = LS_IN_SCRATCH}, err);
}

static int make_room(ls_graph *graph, int capacity, ls_error *err) {
    const ls_node *nodes = graph->nodes;
    LS_TRY(LS_NEW(graph->nodes, capacity, graph->pool, err));
    if (nodes) memcpy(graph->nodes, nodes, (size_t)graph->node_count * sizeof *nodes);
    graph->node_capacity = capacity;
    return 0;
}

int ls_graph_append(ls_graph *graph, const ls_node *node, ls_error *err) {
    ls_node copy = *node;
    copy.desc.roles = 0;
    for (int role = 0; role < LS_WORKSPACE; role++)
        if (copy.arguments[role]) copy.desc.roles |= LS_ROLE_BIT(role);
    if (!graph->nodes || graph->node_count == graph->node_capacity)
        LS_TRY(make_room(graph, 2 * graph->node_capacity + 8, err));
    graph->nodes[graph->node_count++] = copy;
    return 0;
}

int ls_graph_copy(ls_graph *copy, const ls_graph *graph, ls_pool *pool, ls_error *err) {
    *copy = (ls_graph){.prologue = graph->prologue, .output = graph->output, .pool = pool};
    LS_TRY(make_room(copy, graph->node_count, err));
    for (int from = 1, id; from < graph->tensor_count; from++)
        LS_TRY(ls_graph_add_tensor(&id, copy, graph->tensors[from], err));
    for (int i = 0; i < graph->node_count; i++)
        LS_TRY(ls_graph_append(copy, &graph->nodes[i], err));
    return 0;
}

void ls_graph_move(ls_graph *graph, ls_pool *pool) {
    ls_pool_move(pool, graph->pool, graph->nodes);
    ls_pool_move(pool, graph->pool, graph->tensors);
    graph->pool = pool;
}

int64_t ls_graph_bytes(const ls_graph *graph) {
    return graph->node_count * LS_SIZEOF(ls_node) + graph->tensor_count * LS_SIZEOF(ls_tensor);
}

ls_nodes ls_graph_rewrite(ls_graph *graph) {
    ls_nodes nodes = {graph->nodes, graph->node_count};
    graph->nodes = NULL;
    graph->node_capacity = graph->node_count; /* so that the pass need seldom move them again */
    graph->node_count = 0;
    return nodes;
}

ls_node ls_node_like(const ls_node *node, ls_kernel_kind kind, uint64_t roles) {
    ls_node like = {.desc = node->desc, .layer = node->layer, .repeated = node->repeated};
    like.desc.kind = kind;
    for (int role = 0; role < LS_ROLES; role++)
        if (roles & LS_ROLE_BIT(role)) like.arguments[role] = node->arguments[role];
    return like;
}
