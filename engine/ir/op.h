/* op.h: the row that says everything about an op. The rows themselves are in ops/. */
#ifndef LS_IR_OP_H
#define LS_IR_OP_H

#include <limits.h>

#include "ir/graph.h"

typedef struct ls_onnx ls_onnx;
typedef struct ls_tape ls_tape;

/* A node, with the graph that its inputs are in and that its rules add to. */
typedef struct {
    ls_graph *graph;
    const ls_node *node;
} ls_site;

typedef enum {
    LS_INTEGER_ATTRIBUTE, /* these four are int64_t */
    LS_FLAG_ATTRIBUTE,
    LS_CHOICE_ATTRIBUTE,
    LS_AXIS_ATTRIBUTE,   /* of the input; a negative one counts from the end */
    LS_NUMBER_ATTRIBUTE, /* float */
    LS_LIST_ATTRIBUTE,   /* these three are ls_dims, and are empty by default */
    LS_AXES_ATTRIBUTE,
    LS_SHAPE_ATTRIBUTE,
} ls_attribute_type;

typedef struct {
    const char *name; /* NULL ends a list */
    ls_attribute_type type;
    size_t offset;
    double fallback, least, most;
    const char *const *words; /* of a choice */
    const char *unless;       /* the name of a flag that settles this one */
    bool required;
    bool hidden; /* only passes set it */
} ls_attribute;

/* The order of axes in which an op wants its inputs, for the layout pass. */
typedef enum {
    LS_NO_ORDER,         /* it is made only after that pass */
    LS_PLAIN_ORDER,      /* as the model has them */
    LS_ANY_ORDER,        /* all alike; its attributes that are axes or shapes follow */
    LS_VALUE_BY_VALUE,   /* any order, and any shape */
    LS_SAMPLE_BY_SAMPLE, /* the same, if samples do not interleave */
    LS_AXIS_LAST,        /* of the first input, the axis that its first attribute names */
    LS_CHANNELS_LAST,    /* axis 1 of the first input */
    LS_FILTER_TOO,       /* and of the second as well */
    LS_ONLY_MOVES,       /* the pass absorbs it */
} ls_order_rule;

enum { LS_MOST_OUTPUTS = 5, LS_MOST_KERNEL_INPUTS = 11, LS_ANY_NUMBER = INT_MAX };

#define LS_NO_ROLE LS_ROLES /* of an input that only other rules read */

/* How a node becomes a launch. */
typedef struct {
    ls_kernel_kind kind;
    /* Fills in the sizes and options. `part` is the input, where each has a launch; else 0. */
    void (*describe)(ls_kernel_desc *desc, ls_site at, int part);
    ls_role inputs[LS_MOST_KERNEL_INPUTS], outputs[LS_MOST_OUTPUTS]; /* the kernel's arguments */
    /* Outputs that share a number other than 0 are left out if none of them is read. */
    int optional[LS_MOST_OUTPUTS];
    /* From this input on, those that are given are no arguments: the last outputs start as them,
     * and the kernel adds to them. 0 for none. */
    int first_addend;
    bool launch_for_each_input, starts_as_zeros;
} ls_op_kernel;

/* What ranks do together with a buffer that holds a run of the flat parameters. */
typedef enum {
    LS_NO_COLLECTIVE,
    LS_START_GATHER, /* each owner sends its weights into it */
    LS_AWAIT_GATHER,
    LS_OPEN_SUMS,  /* it becomes zeros, but for this rank's own sums so far */
    LS_START_SUMS, /* each part is summed to its owner */
    LS_AWAIT_SUMS, /* who keeps it */
} ls_collective;

struct ls_op {
    const char *name;
    int least_inputs, most_inputs, output_count;
    size_t attribute_bytes;
    const ls_attribute *attributes; /* may be NULL */
    int variant;                    /* for rows that share rules */

    /* Checks the inputs and sets the outputs, which start as reals with the first input's dims.
     * It completes the attributes, so that doing it again changes nothing. */
    int (*shape)(ls_value *outputs, ls_site at);

    /* A model may use it. Its inputs are then reals, but for the bits of `integer_inputs`, and it
     * has an order, a gradient or an expansion that has one, and one of the two ONNX forms. */
    bool portable;
    uint8_t integer_inputs;
    int hidden_inputs; /* the last so many are only for passes to give */
    ls_order_rule order;
    const char *onnx_operator; /* one that needs no attributes */
    const char *(*onnx)(ls_onnx *onnx, ls_site at, const char *const *inputs);

    /* Adds other ops in its place and returns their result, whose dims are `y`; or returns 0. */
    int (*expand)(ls_site at, ls_dims y);
    /* Adds the ops that give each input its gradient: see ops/tape.h. */
    void (*gradient)(ls_tape *tape, ls_site at);

    /* What its attributes do not show, for `plan --graph`. May be NULL. */
    ls_phrase (*remark)(const ls_node *node);

    ls_op_kernel kernel;      /* unless it is a view, a part or a collective, or always expands */
    ls_collective collective; /* whose attributes are an ls_span */
    bool is_layer;            /* an activation, which is also the YAML layer of its name */
    bool is_view;             /* of its first input */
    bool is_flat;             /* its slope is 0, so no gradient passes it */
    bool has_effect;          /* it runs although nothing reads its outputs */
    /* What recomputing it costs: a pass over memory, unless it is one of these. */
    enum { LS_ONE_PASS, LS_NEXT_TO_NOTHING, LS_MANY_PRODUCTS, LS_NEVER_REPEATED } cost;
};

/* As ls_count_readers found. */
static inline bool ls_is_live(const ls_graph *graph, const ls_node *node) {
    for (int k = 0; k < node->op->output_count; k++)
        if (graph->values[node->output + k].readers) return true;
    return node->op->has_effect;
}

/* An input that is not given has no axes. */
static inline const ls_value *ls_in(ls_site at, int k) {
    return &at.graph->values[ls_input_of(at.node, k)];
}

static inline ls_dims ls_in_dims(ls_site at, int k) {
    return ls_in(at, k)->dims;
}

static inline ls_dims ls_out_dims(ls_site at) {
    return at.graph->values[at.node->output].dims;
}

/* For the shape rule, which may complete them. */
static inline void *ls_own_attributes(ls_site at) {
    return (void *)at.node->attributes;
}

/* Refuses the node: "layer NAME (OP) ...". */
int ls_misfit(ls_site at, const char *format, ...) LS_PRINTF(2);
/* Checks the node, and gives what its outputs must be. */
int ls_infer_outputs(ls_site at, ls_value *outputs);

void ls_default_attributes(void *attributes, const ls_op *op);
bool ls_is_default(const void *attributes, const ls_attribute *attribute);

/* The descriptor of a launch, but for which arguments are given. */
ls_kernel_desc ls_describe(ls_site at, int part);
/* In a graph that is specialized. */
ls_dtype ls_dtype_of(const ls_graph *graph, ls_dims real);
int64_t ls_output_bytes(ls_site at, int k);

#endif
