#include "model/to_onnx.h"

#include <string.h>

#include "ir/rewrite.h"

typedef struct {
    ls_onnx *onnx;
    ls_graph graph;
    ls_pool *pool;
    const char **names; /* of each value */
} exporter;

/* Repeats `numbers` over the input's channels. */
static int add_per_channel(const char **name, exporter *self, ls_numbers numbers, ls_error *err) {
    ls_dims input = self->graph.values[self->graph.inputs->value].dims,
            shape = ls_repeated(input.rank - 1, 1);
    float *floats;
    shape.at[0] = input.at[1];
    LS_TRY(LS_NEW(floats, shape.at[0], self->pool, err));
    for (int64_t i = 0; i < shape.at[0]; i++)
        floats[i] = (float)numbers.items[i % numbers.count];
    *name = ls_onnx_floats(self->onnx, NULL, floats, shape);
    return 0;
}

static int add_input(exporter *self, const ls_network *network, const ls_data_settings *data,
                     ls_numbers fill, ls_error *err) {
    ls_onnx *onnx = self->onnx;
    int id = self->graph.inputs->value;
    ls_dims dims = self->graph.values[id].dims;
    const char **x = &self->names[id], *mean, *deviation, *filling;
    *x = LS_ONNX_INPUT;
    ls_onnx_enter(onnx, "input");
    if (self->graph.values[id].type == LS_INTEGER) {
        if (network->takes_any_length) dims.at[1] = 0;
        ls_onnx_input(onnx, LS_I32, dims, "Rows of tokens, padded at their ends with 0.");
        return 0;
    }
    ls_onnx_input(onnx, LS_F32, dims,
                  "Samples with channels first, before mean and std: pixels lie in 0...1.");
    LS_TRY(add_per_channel(&mean, self, data->mean, err));
    LS_TRY(add_per_channel(&deviation, self, data->std, err));
    if (fill.count) {
        LS_TRY(add_per_channel(&filling, self, fill, err));
        *x = LS_ONNX(onnx, "Where", LS_ONNX(onnx, "IsNaN", *x), filling, *x);
    }
    *x = LS_ONNX(onnx, "Div", LS_ONNX(onnx, "Sub", *x, mean), deviation);
    return 0;
}

static int add_constant(const char **name, exporter *self, const ls_value *value, ls_error *err) {
    const int32_t *words = self->graph.held->constants + value->offset / 4;
    int64_t *wide, count = ls_element_count(value->dims, 1);
    if (value->type == LS_REAL) {
        *name = ls_onnx_floats(self->onnx, NULL, (const float *)(const void *)words, value->dims);
        return 0;
    }
    LS_TRY(LS_NEW(wide, count, self->pool, err));
    for (int64_t i = 0; i < count; i++)
        wide[i] = words[i];
    *name = ls_onnx_integers(self->onnx, wide, value->dims);
    return 0;
}

static int check_name(const char *name, ls_error *err) {
    static const char *const taken[] = {LS_ONNX_INPUT, "scores", "values", "probabilities"};
    for (int i = 0; i < LS_COUNT(taken); i++)
        if (*name == '/' || !strcmp(name, taken[i]))
            return LS_REFUSE(err,
                             "the graph has the name '%.64s', of a kind that its ONNX file needs "
                             "for itself; rename that",
                             name);
    return 0;
}

static int name_leaves(exporter *self, ls_error *err) {
    const ls_graph *graph = &self->graph;
    for (int i = 0; i < graph->held->parameter_count; i++)
        LS_TRY(check_name(graph->held->parameters[i].name, err));
    for (int id = 1; id < graph->value_count; id++) {
        const ls_value *value = &graph->values[id];
        if (value->region == LS_IN_WEIGHTS)
            self->names[id] = graph->held->parameters[value->parameter].name;
        if (value->region == LS_IN_CONSTANTS && value->readers)
            LS_TRY(add_constant(&self->names[id], self, value, err));
    }
    return 0;
}

/* A rule finds NULL for each input that is not given. */
static int add_node(exporter *self, const ls_node *node, ls_error *err) {
    const ls_op *op = node->op;
    const char **inputs;
    LS_TRY(LS_NEW(inputs, ls_max(node->input_count, LS_MOST_KERNEL_INPUTS), self->pool, err));
    for (int k = 0; k < node->input_count; k++)
        inputs[k] = self->names[node->inputs[k]];
    ls_onnx_enter(self->onnx, node->layer);
    self->names[node->output] =
        op->onnx
            ? op->onnx(self->onnx, (ls_site){&self->graph, node}, inputs)
            : ls_onnx_apply(self->onnx, (ls_onnx_operator){op->onnx_operator,
                                                           .many = {inputs, node->input_count}});
    return 0;
}

static void add_output(exporter *self, const char *name, const char *type, int value,
                       const char *meaning) {
    ls_onnx_operator last = {type, {self->names[value]}, .output = name};
    if (!strcmp(type, "Softmax")) last.attributes[0] = ls_onnx_int("axis", 1);
    ls_onnx_apply(self->onnx, last);
    ls_onnx_output(self->onnx, name, self->graph.values[value].dims, meaning);
}

static int add_outputs(exporter *self, ls_answer_kind answer, ls_error *err) {
    const ls_port *outputs = self->graph.outputs;
    ls_onnx_enter(self->onnx, "output");
    if (answer != LS_REAL_VALUES)
        add_output(self, "probabilities", answer == LS_YES_OR_NO ? "Sigmoid" : "Softmax",
                   outputs->value, "What 'lockstep predict' gives.");
    add_output(self, answer == LS_REAL_VALUES ? "values" : "scores", "Identity", outputs->value,
               "What the last layer gives.");
    for (int k = 1; k < self->graph.output_count; k++) {
        LS_TRY(check_name(outputs[k].name, err));
        add_output(self, outputs[k].name, "Identity", outputs[k].value, "");
    }
    return 0;
}

int ls_network_to_onnx(ls_onnx *onnx, const ls_network *network, const ls_settings *settings,
                       ls_numbers fill, ls_pool *pool, ls_error *err) {
    exporter self = {onnx, network->graph, .pool = pool};
    LS_TRY(LS_NEW(self.names, self.graph.value_count, pool, err));
    LS_TRY(add_input(&self, network, &settings->data, fill, err));
    LS_TRY(name_leaves(&self, err));
    LS_EACH_LIVE_NODE(node, &self.graph)
        LS_TRY(add_node(&self, node, err));
    return add_outputs(&self, settings->training.loss.answer, err);
}
