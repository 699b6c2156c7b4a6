/* merge.c: gathers small kernels into runs, each of which is one launch. */
#include "passes/passes.h"

/* Of inputs that a run keeps alive. Past this, its launch costs little beside its work. */
#define MOST_WAITING_BYTES (8 * LS_MIB)

typedef struct {
    ls_graph *graph;
    const ls_node *waiting[LS_MOST_MERGED];
    int count;
    int64_t bytes;
} run;

static int end_run(run *small, ls_error *err) {
    for (int i = 0; i < small->count; i++) {
        ls_node node = *small->waiting[i];
        node.held = i + 1 < small->count;
        LS_TRY(ls_graph_append(small->graph, &node, err));
    }
    small->count = 0;
    small->bytes = 0;
    return 0;
}

static int join_run(run *small, const ls_node *node, ls_error *err) {
    if (small->count && small->waiting[0]->desc.kind != node->desc.kind)
        LS_TRY(end_run(small, err));
    small->waiting[small->count++] = node;
    for (ls_role role = 0; role < LS_ROLES; role++)
        if (ls_scratch_argument(small->graph, node, role) && !ls_node_writes(node, role))
            small->bytes += ls_argument_bytes(&node->desc, role);
    return small->count == LS_MOST_MERGED || small->bytes >= MOST_WAITING_BYTES
               ? end_run(small, err)
               : 0;
}

int ls_merge_launches(ls_graph *graph, const int *stops, int stop_count, ls_error *err) {
    run small = {.graph = graph};
    ls_nodes nodes = ls_graph_rewrite(graph);
    for (int i = 0, stop = 0; i < nodes.count; i++) {
        const ls_node *node = &nodes.items[i];
        while (stop < stop_count && stops[stop] < i)
            stop++;
        if (i == graph->prologue || (stop < stop_count && stops[stop] == i))
            LS_TRY(end_run(&small, err));
        /* Outside the prologue, weights are packed for the very next node. */
        bool can_wait = ls_kernel_table[node->desc.kind].small &&
                        (i < graph->prologue || !node->arguments[LS_PACKED]);
        LS_TRY(can_wait ? join_run(&small, node, err) : ls_graph_append(graph, node, err));
    }
    return end_run(&small, err);
}
