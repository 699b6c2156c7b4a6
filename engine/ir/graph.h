/* graph.h: values, and the nodes that compute them, in the order in which they run.
 *
 * Each value is written once. Values are numbered from 1, so that 0 is "not given". A graph only
 * grows: a pass builds a new one (rewrite.h).
 *
 * So that calls can be nested, those that add something return its number and no status. The graph
 * keeps its first failure, after which they return 0.
 */
#ifndef LS_IR_GRAPH_H
#define LS_IR_GRAPH_H

#include "base/pool.h"
#include "ir/parameter.h"
#include "ir/region.h"
#include "kernels/kernel.h"

typedef struct ls_op ls_op;

typedef enum {
    LS_REAL,    /* in the activations' type if it has the batch axis, and otherwise fp32 */
    LS_INTEGER, /* int32 */
    /* These two are in a form that only kernels know. Their dims say only if they have a batch. */
    LS_NOTES, /* such as statistics, masks and tables */
    LS_CARRY, /* the state of a sequence, through which gradients flow */
} ls_type;

typedef struct {
    ls_type type;
    ls_region region;
    ls_dims dims;   /* dense, with the last axis running fastest */
    int64_t offset; /* in its region; of weights, in their parameter; in scratch, 0 */
    int parameter;  /* in the weights, which one */
    int writer;     /* in scratch, its node */
    int base;       /* of a view, the value whose memory it is; else 0 */
    int readers;    /* as ls_count_readers found */
    bool needs_gradient;
} ls_value;

typedef struct {
    const ls_op *op;
    const void *attributes; /* a struct of the op's own */
    const int *inputs;
    int input_count;
    int output;        /* the first; any others follow it */
    const char *layer; /* for messages */
    bool repeated;     /* it makes again what the forward pass did not keep */
} ls_node;

typedef struct {
    const char *name;
    int value;
} ls_port;

/* What a model holds. The graphs that passes make of it share one. */
typedef struct {
    ls_parameter *parameters;
    int parameter_count;
    int64_t parameter_capacity;
    int32_t *constants; /* integers, and the bits of floats */
    int64_t constant_count, constant_capacity;
    ls_pool *pool;
} ls_model_tensors;

/* What a program is for. */
typedef struct {
    bool training;
    ls_phase phase;
    ls_precision precision;
    int64_t samples, norm_group, truncation;
} ls_mode;

typedef struct ls_graph {
    ls_value *values;
    ls_node *nodes;
    ls_port *inputs, *outputs;
    int value_count, node_count, input_count, output_count;
    int64_t value_capacity, node_capacity, input_capacity, output_capacity;
    ls_model_tensors *held;

    /* Once it is set, ops with channels have them last, and each op is expanded as it is added. */
    bool laid_out;
    const ls_mode *mode; /* NULL until the graph is specialized */
    int forward_count;   /* its nodes up to the loss, if it has a backward pass; else 0 */

    const char *layer; /* of the nodes that are added next, as is this: */
    bool repeating;
    int status;
    ls_error *err;
    ls_pool *pool;
    char *spare; /* of the pool's, for inputs and attributes */
    int64_t spare_bytes, bytes;
} ls_graph;

/* An empty graph, with no parameters yet. Failures are told in `err`. */
int ls_graph_begin(ls_graph *graph, ls_pool *pool, ls_error *err);

/* Adds a node, and returns its first output. The op's rule checks the inputs and gives the dims.
 * With NULL for `attributes`, they have their defaults. */
int ls_emit(ls_graph *graph, const ls_op *op, const void *attributes, const int *inputs, int count);
#define LS_EMIT(graph, op, attributes, ...)                             \
    ls_emit(graph, &ls_op_##op, attributes, (const int[]){__VA_ARGS__}, \
            LS_COUNT(((int[]){__VA_ARGS__})))

/* Values that no node computes. */
int ls_add_leaf(ls_graph *graph, ls_value value);
int ls_add_input(ls_graph *graph, const char *name, ls_type type, ls_dims dims);
/* Needs its name, layer, shape, kind and initializer. */
int ls_add_parameter(ls_graph *graph, ls_parameter parameter);
/* `words` is set to zeros for the caller to fill, before it adds another. */
int ls_add_constant(void **words, ls_graph *graph, ls_type type, ls_dims dims);
int ls_add_filled(ls_graph *graph, ls_dims dims, float value);
/* Something of the step's own, such as its control values. */
int ls_add_state(ls_graph *graph, ls_region region, int64_t offset);

void ls_add_output(ls_graph *graph, const char *name, int value);

/* The node that computes a value, or NULL. */
static inline const ls_node *ls_writer_of(const ls_graph *graph, int value) {
    const ls_value *made = &graph->values[value];
    return value && made->region == LS_IN_SCRATCH ? &graph->nodes[made->writer] : NULL;
}

/* The value that owns this one's memory. */
static inline int ls_root_of(const ls_graph *graph, int value) {
    return graph->values[value].base ? graph->values[value].base : value;
}

/* Where a value that is in the weights lies among the flat parameters. */
static inline ls_span ls_flat_span(const ls_graph *graph, int value) {
    const ls_value *own = &graph->values[value];
    int64_t first = graph->held->parameters[own->parameter].first + own->offset / 4;
    return (ls_span){first, first + ls_element_count(own->dims, 1)};
}

static inline int ls_input_of(const ls_node *node, int k) {
    return k < node->input_count ? node->inputs[k] : 0;
}

/* A node that no output and no effect needs is dead. This counts the others' inputs, and the
 * graph's outputs, as readers. */
void ls_count_readers(ls_graph *graph);

#endif
