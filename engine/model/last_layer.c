#include "model/last_layer.h"

#include "ops/ops.h"

enum { MIXED = -1 }; /* as an axis: the classes have no place of their own */

typedef struct {
    int readers; /* among the last layer's nodes */
    int axis;    /* along which the classes lie */
} trace;

typedef struct {
    const ls_graph *graph;
    int64_t classes;
    trace *traces;
    bool by_class;
} walk;

static bool is_product(const ls_op *op) {
    return op->cost == LS_MANY_PRODUCTS || op == &ls_op_linear || op == &ls_op_conv_transpose ||
           op == &ls_op_embedding;
}

static bool is_elementwise(const ls_node *node) {
    ls_formula unused;
    return ls_formula_of(&unused, node);
}

/* Where the node's input `k` has what its output has along `axis`. */
static int axis_before(const walk *self, const ls_node *node, int k, int axis) {
    const ls_op *op = node->op;
    ls_dims x = self->graph->values[node->inputs[k]].dims,
            y = self->graph->values[node->output].dims;
    if (axis == MIXED) return MIXED;
    if (is_elementwise(node)) return axis + x.rank - y.rank;
    if (op == &ls_op_transpose)
        return (int)((const ls_dims_attributes *)node->attributes)->dims.at[axis];
    if (op == &ls_op_sequence_pool) return 2;
    if (op == &ls_op_linear) return axis == y.rank - 1 ? 0 : MIXED;
    if (op == &ls_op_conv)
        return axis == 1 && ((const ls_window_attributes *)node->attributes)->groups == 1 ? 0
                                                                                          : MIXED;
    const ls_norm_attributes *norm = node->attributes;
    if (op == &ls_op_layernorm && norm->axis != axis) return MIXED;
    if (op == &ls_op_groupnorm && norm->groups > 1 && norm->groups < y.at[1]) return MIXED;
    if (is_product(op) || op->integer_inputs || (op->order == LS_CHANNELS_LAST && axis != 1))
        return MIXED;
    if (k && op != &ls_op_concat) return 0; /* a vector with a value for each channel */
    return ls_extent_of(x, 0, axis, 2) == ls_extent_of(y, 0, axis, 2) ? axis : MIXED;
}

/* Of a product value by value, or a norm's weight or variance. */
static bool is_factor(const ls_node *node, int k) {
    bool norm = node->op == &ls_op_batchnorm || node->op == &ls_op_layernorm ||
                node->op == &ls_op_groupnorm || node->op == &ls_op_instancenorm;
    return node->op == &ls_op_mul || (norm && (k == 1 || k == 4));
}

/* Where a file gives no other start. A fresh factor of 0 would pass no gradient. */
static void start_from_one(ls_initializer *initial) {
    if (initial->distribution == LS_FILLED && initial->size == 0) initial->size = 1;
}

static void step_back(walk *self, const ls_node *node, int k) {
    const ls_value *input = &self->graph->values[node->inputs[k]];
    int own = self->traces[node->output].axis;
    if (!node->inputs[k] || input->type != LS_REAL) return;
    if (is_product(node->op) ? ls_is_batched(input->dims) : ls_element_count(input->dims, 2) == 1)
        return;
    int axis = axis_before(self, node, k, own);
    if (own != MIXED && is_elementwise(node) && self->classes > 1 &&
        (axis < 0 || input->dims.at[axis] == 1))
        return; /* all classes get the same */
    if (axis < 0 || axis >= input->dims.rank || input->dims.at[axis] != self->classes) axis = MIXED;
    trace *before = &self->traces[node->inputs[k]];
    before->axis = before->readers++ && before->axis != axis ? MIXED : axis;
    self->by_class &= before->axis != MIXED;
    if (input->region == LS_IN_WEIGHTS && is_factor(node, k))
        start_from_one(&self->graph->held->parameters[input->parameter].initial);
}

int ls_find_last_layer(ls_network *network, ls_error *err) {
    const ls_graph *graph = &network->graph;
    walk self = {graph, network->outputs, .by_class = true};
    LS_TRY(LS_NEW(self.traces, graph->value_count, graph->pool, err));
    self.traces[graph->outputs->value] = (trace){1, 1};
    for (const ls_node *node = graph->nodes + graph->node_count; node-- > graph->nodes;) {
        for (int k = 0; self.traces[node->output].readers && k < node->input_count; k++)
            step_back(&self, node, k);
        /* Of the products, only these two have a row of weights for each output. */
        if (self.traces[node->output].readers && is_product(node->op))
            self.by_class &= node->op == &ls_op_linear || node->op == &ls_op_conv;
    }
    for (int id = 1; id < graph->value_count; id++) {
        const ls_value *value = &graph->values[id];
        const trace *found = &self.traces[id];
        if (!found->readers) continue;
        if (value->region == LS_IN_WEIGHTS)
            network->parameters[value->parameter].in_last_layer = true;
        self.by_class &= found->readers == value->readers &&
                         (value->region == LS_IN_SCRATCH ||
                          (value->region == LS_IN_WEIGHTS && found->axis == 0));
    }
    network->has_row_for_each_class = self.by_class;
    return 0;
}
