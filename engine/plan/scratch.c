/* scratch.c: turns a graph's scratch tensors into buffers with lifetimes.
 *
 * An output takes over an input's buffer where the kernel allows it and the input dies there.
 */
#include "plan/arena.h"

typedef struct {
    int last_use;
    int buffer; /* its index */
    bool is_workspace, is_weight_copy;
} tensor_life;

static int launch_of(const ls_graph *graph, int node) {
    while (graph->nodes[node].held)
        node++;
    return node;
}

static void find_last_uses(tensor_life *lives, const ls_graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        for (int role = 0, launch = launch_of(graph, i); role < LS_ROLES; role++) {
            const ls_node *node = &graph->nodes[i];
            tensor_life *life = &lives[ls_scratch_argument(graph, node, role)];
            if (ls_node_writes(node, role)) {
                life->is_workspace = role == LS_WORKSPACE;
                life->is_weight_copy = role == LS_PACKED || i < graph->prologue;
                life->last_use = i;
            } else {
                /* What the prologue made serves every later micro-batch too. */
                bool lasts = i >= graph->prologue && life->last_use < graph->prologue;
                life->last_use = lasts ? graph->node_count : (int)ls_max(life->last_use, launch);
            }
        }
    lives[graph->output].last_use = graph->node_count;
}

/* The input whose buffer the node's output in `role` can take, or 0. */
static int find_overlay(const ls_graph *graph, int at, int role, const tensor_life *lives,
                        const ls_buffer *buffers) {
    const ls_node *node = &graph->nodes[at];
    const ls_kernel_facts *facts = &ls_kernel_table[node->desc.kind];
    for (int i = 0; i < facts->overlay_count; i++) {
        int input = ls_scratch_argument(graph, node, facts->overlays[i].input), mentions = 0;
        if ((int)facts->overlays[i].output != role || !input) continue;
        for (int other = 0; other < LS_ROLES; other++) {
            int id = ls_scratch_argument(graph, node, other);
            mentions +=
                id && id != node->arguments[role] && lives[id].buffer == lives[input].buffer;
        }
        if (mentions == 1 && buffers[lives[input].buffer].last == at &&
            graph->tensors[input].bytes == graph->tensors[node->arguments[role]].bytes)
            return input;
    }
    return 0;
}

int ls_place_scratch(ls_scratch *scratch, ls_graph *graph, int64_t good_enough, ls_error *err) {
    *scratch = (ls_scratch){0};
    tensor_life *lives;
    ls_buffer *buffers;
    LS_TRY(LS_NEW(lives, graph->tensor_count + 1, graph->pool, err));
    LS_TRY(LS_NEW(buffers, graph->tensor_count + 1, graph->pool, err));
    find_last_uses(lives, graph);

    int count = 1; /* buffer 0 is empty, and belongs to the tensors that no node uses */
    for (int i = 0; i < graph->node_count; i++)
        for (int role = LS_ROLES - 1; role >= 0; role--) { /* DRESIDUAL chooses before DX */
            int id = ls_scratch_argument(graph, &graph->nodes[i], role);
            if (!id || !ls_node_writes(&graph->nodes[i], role) || lives[id].buffer) continue;
            int input = find_overlay(graph, i, role, lives, buffers);
            lives[id].buffer = input ? lives[input].buffer : count++;
            ls_buffer *buffer = &buffers[lives[id].buffer];
            if (!input) buffer->first = i;
            buffer->last = lives[id].last_use;
            buffer->bytes = ls_round_up(graph->tensors[id].bytes, LS_ALIGNMENT);
        }
    LS_TRY(ls_pack_buffers(&scratch->packing, buffers, count, good_enough, graph->pool, err));

    int busiest = scratch->packing.busiest;
    for (int id = 1; id < graph->tensor_count; id++) {
        const ls_buffer *buffer = &buffers[lives[id].buffer];
        if (graph->tensors[id].region == LS_IN_SCRATCH) graph->tensors[id].offset = buffer->offset;
        if (busiest < buffer->first || buffer->last < busiest) continue;
        if (lives[id].is_workspace) scratch->workspace_bytes += buffer->bytes;
        if (lives[id].is_weight_copy && !lives[id].is_workspace)
            scratch->weight_copy_bytes += buffer->bytes;
    }
    return 0;
}
