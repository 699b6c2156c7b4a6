/* graph.h: kernels in the order that they run, and the tensors that pass between them.
 *
 * A scratch tensor is written by one node, though later ones may add to a gradient.
 * Tensors are numbered from 1, so that 0 is "not given".
 */
#ifndef LS_GRAPH_GRAPH_H
#define LS_GRAPH_GRAPH_H

#include "base/pool.h"
#include "kernels/backend.h"

/* The parts of the arena. */
typedef enum {
    LS_IN_SCRATCH, /* shared by tensors whose lifetimes do not meet */
    LS_IN_WEIGHTS,
    LS_IN_SUMS,
    LS_IN_MOMENTS,
    LS_IN_TALLIES, /* an ls_totals, then each batch norm's */
    LS_IN_BOUNDS,  /* the place of each tally, then the bound of each line */
    LS_IN_CODES,
    LS_IN_SQUARES,
    LS_IN_VERDICT,
    LS_IN_CONTROL,
    LS_IN_SCALES,
    LS_IN_BLOCKS,
    LS_IN_INPUT_TABLE,
    LS_IN_CLASS_WEIGHTS,
    LS_IN_HASHES, /* of the two runs of an engine on trial */
    /* The micro-batch being run: */
    LS_IN_SAMPLES,
    LS_IN_IDS,
    LS_IN_TARGETS,
    LS_REGIONS
} ls_region;

typedef struct {
    ls_region region;
    int parameter;  /* in LS_IN_WEIGHTS, which one */
    int64_t offset; /* in its region; in scratch, once the arena is planned */
    int64_t bytes;  /* in scratch, once kernels are prepared */
} ls_tensor;

typedef struct {
    ls_kernel_desc desc;
    int arguments[LS_ROLES];
    const char *layer; /* for messages */
    bool learns;       /* its parameters get gradients */
    bool repeated;     /* it makes again what the forward pass did not keep */
    bool held;         /* it runs in the launch of the next node */
    ls_kernel *kernel;
    const char *engine; /* its name, which is empty but for a convolution */
} ls_node;

typedef struct {
    ls_node *nodes;
    ls_tensor *tensors;
    int node_count, tensor_count, node_capacity;
    int prologue; /* nodes at the start that depend on the weights alone */
    int output;   /* a tensor that must outlive the last node, or 0 */
    ls_pool *pool;
} ls_graph;

int ls_graph_add_tensor(int *id, ls_graph *graph, ls_tensor tensor, ls_error *err);
/* Gives `node` a new tensor in `role`. */
int ls_graph_add_argument(ls_graph *graph, ls_node *node, ls_role role, ls_tensor tensor,
                          ls_error *err);
int ls_graph_add_output(ls_graph *graph, ls_node *node, ls_role role, ls_error *err);
/* Copies `node`, and sets the roles of its descriptor from its arguments. */
int ls_graph_append(ls_graph *graph, const ls_node *node, ls_error *err);
int ls_graph_copy(ls_graph *copy, const ls_graph *graph, ls_pool *pool, ls_error *err);
/* Leaves in the old pool only what passes have taken for themselves, or outgrown. */
void ls_graph_move(ls_graph *graph, ls_pool *pool);
int64_t ls_graph_bytes(const ls_graph *graph);

typedef struct {
    const ls_node *items;
    int count;
} ls_nodes;

/* Takes the nodes out of `graph`, for a pass that appends them again. They stay valid. */
ls_nodes ls_graph_rewrite(ls_graph *graph);

/* A node for another kernel of the same operation, with no arguments but those in `roles`. */
ls_node ls_node_like(const ls_node *node, ls_kernel_kind kind, uint64_t roles);

static inline bool ls_node_writes(const ls_node *node, int role) {
    return role == LS_WORKSPACE || ls_kernel_table[node->desc.kind].writes & LS_ROLE_BIT(role);
}

/* The node's argument in `role` if that is in scratch, or else 0. */
static inline int ls_scratch_argument(const ls_graph *graph, const ls_node *node, int role) {
    int id = node->arguments[role];
    return id && graph->tensors[id].region == LS_IN_SCRATCH ? id : 0;
}

#endif
