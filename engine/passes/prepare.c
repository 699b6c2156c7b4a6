/* prepare.c: the passes that ask the back end what its kernels need. */
#include "passes/passes.h"

/* Sets `packed` to the weights themselves if the back end reads them as they are. */
static int add_packing(int *packed, ls_graph *graph, const ls_node *conv, ls_kernel_kind kind,
                       ls_kernel_cache *kernels, int64_t workspace_limit, ls_error *err) {
    ls_node node = ls_node_like(conv, kind, LS_ROLE_BIT(LS_W) | LS_ROLE_BIT(LS_U));
    node.desc.roles = LS_ROLE_BIT(LS_W) | LS_ROLE_BIT(LS_PACKED);
    if (node.arguments[LS_U]) node.desc.roles |= LS_ROLE_BIT(LS_U);
    const ls_cached_kernel *found;
    LS_TRY(ls_kernel_cache_get(&found, kernels, &node.desc, workspace_limit, err));
    *packed = conv->arguments[LS_W];
    if (!found->needs.packed) return 0;
    LS_TRY(ls_graph_add_output(graph, &node, LS_PACKED, err));
    *packed = node.arguments[LS_PACKED];
    return ls_graph_append(graph, &node, err);
}

static bool follows_from_weights(const ls_node *node) {
    ls_kernel_kind kind = node->desc.kind;
    return kind == LS_PACK_FOR_CONV || kind == LS_PACK_FOR_CONV_GRAD || kind == LS_FOLD ||
           kind == LS_NORM_RECALL || kind == LS_PACK_FOR_LSTM || kind == LS_PACK_FOR_LSTM_GRAD;
}

int ls_gather_prologue(ls_graph *graph, ls_error *err) {
    ls_nodes nodes = ls_graph_rewrite(graph);
    for (int i = 0; i < nodes.count; i++)
        if (follows_from_weights(&nodes.items[i]))
            LS_TRY(ls_graph_append(graph, &nodes.items[i], err));
    graph->prologue = graph->node_count;
    for (int i = 0; i < nodes.count; i++)
        if (!follows_from_weights(&nodes.items[i]))
            LS_TRY(ls_graph_append(graph, &nodes.items[i], err));
    return 0;
}

int ls_pack_weights(ls_graph *graph, ls_kernel_cache *kernels, int64_t workspace_limit, bool hoist,
                    ls_error *err) {
    struct {
        int for_conv, for_grad;
    } * packings; /* of each tensor of weights */
    LS_TRY(LS_NEW(packings, graph->tensor_count, graph->pool, err));
    ls_nodes nodes = ls_graph_rewrite(graph);
    for (int i = 0; i < nodes.count; i++) {
        ls_node node = nodes.items[i];
        if (node.desc.kind == LS_CONV || node.desc.kind == LS_CONV_GRAD) {
            bool for_grad = node.desc.kind == LS_CONV_GRAD && !kernels->facts->one_packing;
            int weights = node.arguments[LS_W];
            int *packed = for_grad ? &packings[weights].for_grad : &packings[weights].for_conv;
            if (!*packed || !hoist)
                LS_TRY(add_packing(packed, graph, &node,
                                   for_grad ? LS_PACK_FOR_CONV_GRAD : LS_PACK_FOR_CONV, kernels,
                                   workspace_limit, err));
            node.arguments[LS_PACKED] = *packed;
            node.arguments[LS_W] = 0;
        } else if (node.arguments[LS_U]) { /* every segment of time shares one packing */
            bool for_grad = node.desc.kind == LS_LSTM_GRAD && !kernels->facts->one_packing;
            int weights = node.arguments[LS_W];
            int *packed = for_grad ? &packings[weights].for_grad : &packings[weights].for_conv;
            if (!*packed)
                LS_TRY(add_packing(packed, graph, &node,
                                   for_grad ? LS_PACK_FOR_LSTM_GRAD : LS_PACK_FOR_LSTM, kernels,
                                   workspace_limit, err));
            if (*packed != weights) node.arguments[LS_PACKED] = *packed;
        }
        LS_TRY(ls_graph_append(graph, &node, err));
    }
    return 0;
}

int ls_prepare_kernels(ls_graph *graph, ls_kernel_cache *kernels, int64_t workspace_limit,
                       ls_error *err) {
    for (ls_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const ls_cached_kernel *found;
        int status = ls_kernel_cache_get(&found, kernels, &node->desc, workspace_limit, err);
        if (status) {
            ls_error_place(err, "layer %s", node->layer);
            return status;
        }
        node->kernel = found->kernel;
        node->engine = found->needs.engine.name;
        for (ls_role role = 0; role < LS_WORKSPACE; role++) {
            int id = ls_scratch_argument(graph, node, role);
            if (id && ls_node_writes(node, role))
                graph->tensors[id].bytes =
                    role == LS_PACKED ? found->needs.packed : ls_argument_bytes(&node->desc, role);
        }
        ls_tensor workspace = {.region = LS_IN_SCRATCH, .bytes = found->needs.workspace};
        if (workspace.bytes)
            LS_TRY(ls_graph_add_argument(graph, node, LS_WORKSPACE, workspace, err));
    }
    return 0;
}
