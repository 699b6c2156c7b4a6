#include "ir/verify.h"

#include "ir/op.h"

static bool exists_before(const ls_graph *graph, int value, int node) {
    if (value < 0 || value >= graph->value_count) return false;
    const ls_value *made = &graph->values[value];
    if (made->region == LS_IN_WEIGHTS)
        return made->parameter >= 0 && made->parameter < graph->held->parameter_count &&
               made->offset / 4 + ls_element_count(made->dims, 1) <=
                   graph->held->parameters[made->parameter].count;
    return !value || made->region != LS_IN_SCRATCH || made->writer < node;
}

static int verify_node(ls_site at, int index) {
    const ls_graph *graph = at.graph;
    const ls_node *node = at.node;
    for (int k = 0; k < node->input_count; k++)
        if (!exists_before(graph, node->inputs[k], index))
            return ls_misfit(at, "reads its input %d before that exists", k + 1);
    if (node->output < 1 || node->output + node->op->output_count > graph->value_count)
        return ls_misfit(at, "has outputs that are not in the graph");
    ls_value expected[LS_MOST_OUTPUTS];
    LS_TRY(ls_infer_outputs(at, expected));
    for (int k = 0; k < node->op->output_count; k++) {
        const ls_value *value = &graph->values[node->output + k];
        if (value->region != LS_IN_SCRATCH || value->writer != index)
            return ls_misfit(at, "is not the only writer of its output");
        if (value->type != expected[k].type || !ls_same_dims(value->dims, expected[k].dims))
            return ls_misfit(at, "gives %s, and not %s", ls_dims_text(expected[k].dims).text,
                             ls_dims_text(value->dims).text);
        ls_dims base = graph->values[expected[k].base].dims;
        if (value->base != expected[k].base ||
            (value->base && ls_element_count(base, 2) != ls_element_count(value->dims, 2)))
            return ls_misfit(at, "is no view of its input");
    }
    return 0;
}

int ls_verify(const ls_graph *graph, const char *after, ls_error *err) {
    ls_graph checked = *graph;
    checked.err = err;
    int status = 0;
    for (int i = 0; !status && i < graph->node_count; i++)
        status = verify_node((ls_site){&checked, &graph->nodes[i]}, i);
    for (int k = 0; !status && k < graph->output_count; k++) {
        int value = graph->outputs[k].value;
        if (!value || !exists_before(graph, value, graph->node_count))
            status = LS_FAIL(err, "the output %s does not exist", graph->outputs[k].name);
    }
    if (!status) return 0;
    ls_error_place(err, "the graph is unsound after %s, which is a fault in Lockstep", after);
    return err->status = LOCKSTEP_FAILED;
}
