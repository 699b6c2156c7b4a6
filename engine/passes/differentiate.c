/* differentiate.c: reverse-mode differentiation, by each op's rule. */
#include "ops/ops.h"
#include "ops/tape.h"
#include "passes/passes.h"

/* However often a parameter is used, its gradient is summed in floats and rounded to quanta once.
 */
static void accumulate(const void *context, ls_graph *graph, int weights, int gradient) {
    const ls_objective *objective = context;
    const ls_parameter *parameter = &graph->held->parameters[graph->values[weights].parameter];
    ls_span flat = ls_flat_span(graph, weights);
    int codes = ls_add_state(graph, LS_IN_CODES, parameter->first_line);
    int bounds = ls_add_state(graph, LS_IN_BOUNDS, objective->first_bound + parameter->first_line);
    int sums = ls_add_state(graph, LS_IN_SUMS, 4 * flat.first),
        control = ls_add_state(graph, LS_IN_CONTROL, 0);
    ls_accumulate_attributes attributes = {
        parameter->name, parameter->grid,
        .rows = {(flat.first - parameter->first) / parameter->grid.width,
                 (flat.end - parameter->first) / parameter->grid.width}};
    LS_EMIT(graph, accumulate, &attributes, ls_root_of(graph, gradient), codes, bounds, sums,
            control);
}

static int add_loss(ls_graph *graph, int scores, const ls_objective *objective) {
    int targets = ls_add_state(graph, LS_IN_TARGETS, 0),
        control = ls_add_state(graph, LS_IN_CONTROL, 0);
    int tally = ls_add_state(graph, LS_IN_TALLIES, 0);
    int table = objective->has_table ? ls_add_state(graph, LS_IN_LOSS_TABLE, 0) : 0;
    ls_loss_attributes loss = {objective->loss, objective->smoothing};
    uint32_t terms = loss.sum.terms;
    bool plain_rows =
        graph->values[scores].dims.rank == 2 && !(terms & (terms - 1)) && terms < 1U << LS_FOCAL;
    int inputs[] = {scores, targets, control, tally, table};
    graph->layer = "loss";
    return ls_emit(graph, plain_rows ? &ls_op_loss : &ls_op_pixel_loss, &loss, inputs,
                   LS_COUNT(inputs));
}

/* A rule that left an input out would train something else than the model, in silence. */
static int apply_rule(ls_tape *tape, ls_graph *graph, ls_node node) {
    ls_site at = {graph, &node};
    int wanting = 0;
    for (int k = 0; k < node.input_count; k++)
        wanting += ls_wants(at, k);
    graph->layer = node.layer;
    tape->contributions = 0;
    if (node.op->gradient) node.op->gradient(tape, at);
    if (graph->status || tape->contributions == wanting) return graph->status;
    return LS_FAIL(graph->err, "layer %s: the op %s lacks a gradient, which is a fault in Lockstep",
                   node.layer, node.op->name);
}

int ls_differentiate(ls_rewrite *rewrite, const ls_objective *objective) {
    ls_graph *graph = rewrite->to;
    LS_EACH_LIVE_NODE(node, rewrite->from)
        ls_copy_node(rewrite, node);
    int scores = ls_rewritten(rewrite, rewrite->from->outputs->value),
        dscores = add_loss(graph, scores, objective);
    LS_TRY(graph->status);
    graph->forward_count = graph->node_count;

    ls_tape tape = {.finish = accumulate, .context = objective};
    bool *flows; /* of each node */
    LS_TRY(LS_NEW(tape.gradients, graph->value_count, graph->pool, graph->err));
    LS_TRY(LS_NEW(tape.awaited, graph->value_count, graph->pool, graph->err));
    LS_TRY(LS_NEW(flows, graph->node_count, graph->pool, graph->err));
    tape.gradients[scores] = dscores;
    tape.awaited[scores] = graph->values[scores].needs_gradient;
    for (int i = graph->forward_count - 2; i >= 0; i--) {
        const ls_node *node = &graph->nodes[i];
        for (int k = 0; k < node->op->output_count; k++)
            flows[i] |= tape.awaited[node->output + k] > 0;
        for (int k = 0; flows[i] && k < node->input_count; k++)
            tape.awaited[node->inputs[k]] += graph->values[node->inputs[k]].needs_gradient;
    }
    for (int i = graph->forward_count - 2; i >= 0; i--)
        if (flows[i]) LS_TRY(apply_rule(&tape, graph, graph->nodes[i]));
    return 0;
}
