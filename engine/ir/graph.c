#include "ir/graph.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "ir/op.h"

enum { SPARE_BYTES = 8192 };

/* Each of these two yields false once the graph has failed. */
#define SOUND(graph, call) (!(graph)->status && !((graph)->status = (call)))
#define GROWN(graph, owner, name)                                        \
    ((graph)->bytes += LS_SIZEOF(*(owner)->name##s),                     \
     SOUND(graph, LS_RESERVE((owner)->name##s, (owner)->name##_capacity, \
                             (owner)->name##_count + 1, (owner)->pool, (graph)->err)))

int ls_graph_begin(ls_graph *graph, ls_pool *pool, ls_error *err) {
    *graph = (ls_graph){.layer = "", .err = err, .pool = pool};
    LS_TRY(LS_NEW(graph->held, 1, pool, err));
    graph->held->pool = pool;
    ls_add_leaf(graph, (ls_value){0});
    return graph->status;
}

int ls_add_leaf(ls_graph *graph, ls_value value) {
    if (!GROWN(graph, graph, value)) return 0;
    graph->values[graph->value_count] = value;
    return graph->value_count++;
}

int ls_add_input(ls_graph *graph, const char *name, ls_type type, ls_dims dims) {
    int value = ls_add_leaf(graph, (ls_value){type, LS_IN_SAMPLES, .dims = dims});
    if (!GROWN(graph, graph, input)) return 0;
    graph->inputs[graph->input_count++] = (ls_port){name, value};
    return value;
}

void ls_add_output(ls_graph *graph, const char *name, int value) {
    if (GROWN(graph, graph, output)) graph->outputs[graph->output_count++] = (ls_port){name, value};
}

int ls_add_parameter(ls_graph *graph, ls_parameter parameter) {
    ls_model_tensors *held = graph->held;
    parameter.count = ls_element_count(parameter.shape, 1);
    parameter.channels = parameter.pixels = 1;
    if (!graph->status && parameter.count >= LS_TOO_LARGE / 16)
        graph->status = LS_REFUSE(graph->err, "layer %s has over 2^38 weights; make it smaller",
                                  parameter.layer);
    if (!GROWN(graph, held, parameter)) return 0;
    held->parameters[held->parameter_count] = parameter;
    return ls_add_leaf(graph, (ls_value){LS_REAL, LS_IN_WEIGHTS, parameter.shape,
                                         .parameter = held->parameter_count++});
}

int ls_add_constant(void **words, ls_graph *graph, ls_type type, ls_dims dims) {
    ls_model_tensors *held = graph->held;
    int64_t first = held->constant_count, end = ls_round_up(first + ls_element_count(dims, 1), 4);
    *words = NULL;
    if (!SOUND(graph,
               LS_RESERVE(held->constants, held->constant_capacity, end, held->pool, graph->err)))
        return 0;
    held->constant_count = end;
    int value = ls_add_leaf(graph, (ls_value){type, LS_IN_CONSTANTS, dims, .offset = 4 * first});
    if (value) *words = held->constants + first;
    return value;
}

int ls_add_filled(ls_graph *graph, ls_dims dims, float value) {
    void *words;
    int constant = ls_add_constant(&words, graph, LS_REAL, dims);
    for (int64_t i = 0, count = ls_element_count(dims, 1); words && i < count; i++)
        ((float *)words)[i] = value;
    return constant;
}

int ls_add_state(ls_graph *graph, ls_region region, int64_t offset) {
    return ls_add_leaf(graph, (ls_value){LS_NOTES, region, .offset = offset});
}

/* ---- Nodes ---- */

/* A copy of `bytes`, or zeros if that is NULL. */
static void *keep(ls_graph *graph, const void *bytes, size_t size) {
    int64_t taken = ls_round_up((int64_t)size + 1, 8);
    if (taken > graph->spare_bytes) {
        int64_t more = ls_max(taken, SPARE_BYTES);
        if (!SOUND(graph, LS_NEW(graph->spare, more, graph->pool, graph->err))) return NULL;
        graph->spare_bytes = more;
    }
    char *copy = graph->spare;
    graph->spare += taken;
    graph->spare_bytes -= taken;
    graph->bytes += taken;
    return bytes ? memcpy(copy, bytes, size) : copy;
}

int ls_misfit(ls_site at, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return LS_REFUSE(at.graph->err, "layer %s (%s) %s", at.node->layer, at.node->op->name, cause);
}

static int check_inputs(ls_site at) {
    static const char *const type_names[] = {"real numbers", "integers", "notes", "a state"};
    const ls_op *op = at.node->op;
    int count = at.node->input_count;
    if (count < op->least_inputs || count > op->most_inputs)
        return ls_misfit(at, "cannot take %s", ls_counted(count, "input").text);
    for (int k = 0; k < count; k++) {
        if (!at.node->inputs[k] && (k < op->least_inputs || op->most_inputs == LS_ANY_NUMBER))
            return ls_misfit(at, "lacks its input %d", k + 1);
        ls_type wanted = k < 8 && op->integer_inputs >> k & 1 ? LS_INTEGER : LS_REAL;
        if (op->portable && at.node->inputs[k] && k < op->most_inputs - op->hidden_inputs &&
            ls_in(at, k)->type != wanted)
            return ls_misfit(at, "needs %s as its input %d, but gets %s", type_names[wanted], k + 1,
                             type_names[ls_in(at, k)->type]);
    }
    return 0;
}

int ls_infer_outputs(ls_site at, ls_value *outputs) {
    const ls_node *node = at.node;
    LS_TRY(check_inputs(at));
    bool needs_gradient = false;
    for (int k = 0; k < node->input_count; k++)
        needs_gradient |= ls_in(at, k)->needs_gradient && !node->op->is_flat;
    for (int k = 0; k < node->op->output_count; k++)
        outputs[k] = (ls_value){.dims = ls_in_dims(at, 0)};
    LS_TRY(node->op->shape(outputs, at));
    for (ls_value *made = outputs; made < outputs + node->op->output_count; made++) {
        bool batched = ls_is_batched(made->dims);
        if (ls_element_count(made->dims, 1) > (batched ? INT32_MAX : LS_TOO_LARGE / 16))
            return ls_misfit(at, "gives over 2^31 values for one sample; make it smaller");
        made->needs_gradient = needs_gradient && (made->type == LS_REAL || made->type == LS_CARRY);
        if (node->op->is_view) made->base = ls_root_of(at.graph, node->inputs[0]);
    }
    return 0;
}

int ls_emit(ls_graph *graph, const ls_op *op, const void *attributes, const int *inputs,
            int count) {
    while (count > op->least_inputs && !inputs[count - 1] && op->most_inputs != LS_ANY_NUMBER)
        count--;
    void *own = keep(graph, attributes, op->attribute_bytes);
    ls_node node = {op,
                    own,
                    keep(graph, inputs, (size_t)count * sizeof *inputs),
                    count,
                    graph->value_count,
                    graph->layer,
                    graph->repeating};
    ls_site at = {graph, &node};
    ls_value outputs[LS_MOST_OUTPUTS];
    if (graph->status) return 0;
    if (!attributes) ls_default_attributes(own, op);
    if (!SOUND(graph, ls_infer_outputs(at, outputs))) return 0;

    int expanded = graph->laid_out && op->expand ? op->expand(at, outputs[0].dims) : 0;
    if (expanded) return expanded;
    node.output = graph->value_count;
    for (int k = 0; k < op->output_count; k++) {
        outputs[k].writer = graph->node_count;
        ls_add_leaf(graph, outputs[k]);
    }
    if (!GROWN(graph, graph, node)) return 0;
    graph->nodes[graph->node_count++] = node;
    return node.output;
}

void ls_count_readers(ls_graph *graph) {
    for (int id = 0; id < graph->value_count; id++)
        graph->values[id].readers = 0;
    for (int k = 0; k < graph->output_count; k++)
        graph->values[graph->outputs[k].value].readers++;
    for (int i = graph->node_count - 1; i >= 0; i--) {
        const ls_node *node = &graph->nodes[i];
        if (!ls_is_live(graph, node)) continue;
        for (int k = 0; k < node->input_count; k++)
            graph->values[node->inputs[k]].readers++;
    }
}
