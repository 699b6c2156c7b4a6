#include "model/last_layer.h"

#include <inttypes.h>

#include "ir/rewrite.h"
#include "kernels/formula.h"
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

static int axis_before_reducing(const ls_reduce_attributes *reduction, int axis) {
    for (int own = 0; own <= axis; own++)
        for (int i = 0; !reduction->keep && i < reduction->axes.rank; i++)
            axis += reduction->axes.at[i] == own;
    return axis;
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
    if (op == &ls_op_conv_transpose)
        return axis == 1 && ((const ls_window_attributes *)node->attributes)->groups == 1 ? k == 1
                                                                                          : MIXED;
    if (op->kernel.kind == LS_MATMUL) return k && axis == y.rank - 1 ? x.rank - 1 : MIXED;
    if (is_product(op) || op->integer_inputs || (op->order == LS_CHANNELS_LAST && axis != 1))
        return MIXED;
    if (op->is_view) return ls_axis_before_reshaping(x, y, axis);
    if (op->kernel.kind == LS_REDUCE) return axis_before_reducing(node->attributes, axis);
    if (op->order == LS_ANY_ORDER) return axis + x.rank - y.rank;
    return k ? 0 : axis; /* the others are vectors with a value for each channel */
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
    if (node->op == &ls_op_resize && k) return; /* which only lends its size */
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

static int walk_back(walk *self, const ls_graph *graph, ls_error *err) {
    int scores = graph->outputs->value;
    *self = (walk){graph, graph->values[scores].dims.at[1], .by_class = true};
    LS_TRY(LS_NEW(self->traces, graph->value_count, graph->pool, err));
    self->traces[scores] = (trace){1, 1};
    for (const ls_node *node = graph->nodes + graph->node_count; node-- > graph->nodes;) {
        for (int k = 0; self->traces[node->output].readers && k < node->input_count; k++)
            step_back(self, node, k);
        /* Of the products, only these two have a row of weights for each output. */
        if (self->traces[node->output].readers && is_product(node->op))
            self->by_class &= node->op == &ls_op_linear || node->op == &ls_op_conv;
    }
    return 0;
}

/* Of the last layer of a further output, such as an auxiliary head. Nothing reads those, and an
 * import gives only them a start. They follow the scores, so that the trained file loads back. */
static bool is_of_spare_head(const ls_parameter *parameter, int64_t classes) {
    return parameter->initial.distribution == LS_UNIFORM && parameter->shape.rank &&
           parameter->shape.at[0] == classes;
}

static int find_spare_heads(bool **spare, const ls_graph *graph, int64_t classes, ls_error *err) {
    LS_TRY(LS_NEW(*spare, graph->held->parameter_count, graph->pool, err));
    for (int i = 0; i < graph->held->parameter_count; i++)
        (*spare)[i] = is_of_spare_head(&graph->held->parameters[i], classes);
    for (const ls_value *value = graph->values + 1; value < graph->values + graph->value_count;
         value++)
        if (value->region == LS_IN_WEIGHTS && value->readers) (*spare)[value->parameter] = false;
    return 0;
}

int ls_find_last_layer(ls_network *network, ls_error *err) {
    const ls_graph *graph = &network->graph;
    walk self;
    LS_TRY(walk_back(&self, graph, err));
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
    bool *spare;
    LS_TRY(find_spare_heads(&spare, graph, self.classes, err));
    for (int i = 0; network->resized && i < graph->held->parameter_count; i++)
        network->parameters[i].in_last_layer |= spare[i];
    return 0;
}

static const ls_node *squashing_of(const ls_graph *graph, int value, int steps) {
    const ls_node *node = ls_writer_of(graph, value);
    if (!node || !steps) return NULL;
    const ls_op *op = node->op;
    if (op == &ls_op_resize) return squashing_of(graph, node->inputs[0], steps - 1);
    if (op->kernel.kind == LS_SOFTMAX || (op->is_layer && op->variant == LS_FN_SIGMOID))
        return node;
    bool averages = op->order == LS_ONLY_MOVES || op == &ls_op_add || op == &ls_op_mean ||
                    op == &ls_op_concat ||
                    (op == &ls_op_scale && fabsf(*(const float *)node->attributes) <= 1);
    const ls_node *found = averages ? squashing_of(graph, node->inputs[0], steps - 1) : NULL;
    return found && node->input_count > 1 ? squashing_of(graph, node->inputs[1], steps - 1) : found;
}

const ls_node *ls_final_squashing(const ls_graph *graph) {
    enum { MOST_STEPS = 12 };
    return squashing_of(graph, graph->outputs->value, MOST_STEPS);
}

static ls_parameter *own_parameter(const ls_network *network, int id) {
    const ls_value *value = &network->graph.values[id];
    bool own = id && value->region == LS_IN_WEIGHTS && value->readers == 1;
    return own ? &network->parameters[value->parameter] : NULL;
}

/* As flatten and global_avgpool do, which keep each channel to itself. */
static bool passes_units_on(const ls_graph *graph, const ls_node *node) {
    if (!node->op->is_view && node->op != &ls_op_mean) return false;
    const ls_reduce_attributes *mean = node->attributes;
    for (int i = 0; node->op == &ls_op_mean && i < mean->axes.rank; i++)
        if (mean->axes.at[i] < 2) return false;
    return graph->values[node->inputs[0]].dims.at[1] == graph->values[node->output].dims.at[1];
}

bool ls_give_units_to_last_layer(ls_network *network) {
    const ls_graph *graph = &network->graph;
    const ls_node *node = ls_writer_of(graph, graph->outputs->value);
    while (node && passes_units_on(graph, node))
        node = ls_writer_of(graph, node->inputs[0]);
    if (!node || (node->op != &ls_op_conv &&
                  (node->op != &ls_op_linear || graph->values[node->output].dims.rank != 2)))
        return false;
    ls_parameter *weight = own_parameter(network, node->inputs[1]),
                 *bias = own_parameter(network, ls_input_of(node, 2));
    if (!weight || !bias) return false;
    weight->units = LS_OUTPUT_WEIGHT;
    bias->units = LS_OUTPUT_BIAS;
    return true;
}

/* Changes the sizes that are written out: those of parameters, and the shapes among attributes. */
static void write_size(ls_graph *graph, int id, int axis, int64_t size) {
    ls_value *value = &graph->values[id];
    const ls_node *writer = ls_writer_of(graph, id);
    if (writer && writer->op->attributes && writer->op->attributes->type == LS_SHAPE_ATTRIBUTE)
        ((ls_dims_attributes *)writer->attributes)->dims.at[axis] = size;
    if (value->region != LS_IN_WEIGHTS) return;
    ls_parameter *parameter = &graph->held->parameters[value->parameter];
    value->dims.at[axis] = parameter->shape.at[axis] = size;
    parameter->count = ls_element_count(parameter->shape, 1);
}

static int resize_spare_heads(const ls_graph *graph, int64_t classes, int64_t outputs,
                              ls_error *err) {
    bool *spare;
    LS_TRY(find_spare_heads(&spare, graph, classes, err));
    for (int i = 0; i < graph->held->parameter_count; i++) {
        ls_parameter *parameter = &graph->held->parameters[i];
        if (spare[i]) parameter->shape.at[0] = outputs;
        parameter->count = ls_element_count(parameter->shape, 1);
    }
    return 0;
}

/* Each op's rule then runs again, and finds whatever else depended on the old size. */
static int resize(ls_graph *graph, const walk *self, int64_t outputs, ls_error *err) {
    ls_graph written = *graph;
    ls_rewrite rewrite;
    bool ends_in_norm = false, has_pixels = written.values[written.outputs->value].dims.rank > 2;
    for (int id = 1; id < written.value_count; id++) {
        const ls_node *writer = ls_writer_of(&written, id);
        if (!self->traces[id].readers || self->traces[id].axis == MIXED) continue;
        ends_in_norm |= writer && writer->op == &ls_op_batchnorm;
        write_size(&written, id, self->traces[id].axis, outputs);
        /* As in a U-Net's last residual unit, a layer may read the scores that it adds to. */
        if (!has_pixels || !writer || writer->op != &ls_op_conv) continue;
        const trace *read = &self->traces[writer->inputs[0]];
        if (!read->readers || read->axis != 1) continue;
        write_size(&written, writer->inputs[1], 1, outputs);
        ends_in_norm = false;
    }
    /* A network that ends so has had its head removed, and those are features. */
    if (ends_in_norm) return LOCKSTEP_BAD_INPUT;
    LS_TRY(ls_rewrite_begin(&rewrite, graph, &written, written.pool, err));
    LS_TRY(ls_copy_rest(&rewrite));
    LS_TRY(resize_spare_heads(&written, self->classes, outputs, err));
    ls_dims scores = graph->values[graph->outputs->value].dims;
    return scores.at[1] == outputs ? 0 : LOCKSTEP_BAD_INPUT;
}

int ls_resize_last_layer(ls_graph *graph, int64_t outputs, ls_error *err) {
    walk self;
    LS_TRY(walk_back(&self, graph, err));
    ls_dims scores = graph->values[graph->outputs->value].dims, wanted = scores;
    wanted.at[1] = outputs;
    int status = resize(graph, &self, outputs, err);
    if (status != LOCKSTEP_BAD_INPUT) return status;
    return LS_REFUSE(err,
                     "its first output is %s, but the targets need %s, and it has no last layer "
                     "whose size can be changed; give the model one of "
                     "that size, or if the data lacks some of its classes, set classes=%" PRId64,
                     ls_dims_text(scores).text, ls_dims_text(wanted).text, self.classes);
}
