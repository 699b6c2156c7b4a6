#include "ir/rewrite.h"

int ls_rewrite_begin(ls_rewrite *rewrite, ls_graph *to, ls_graph *from, ls_pool *pool,
                     ls_error *err) {
    *rewrite = (ls_rewrite){from, to, NULL};
    LS_TRY(ls_graph_begin(to, pool, err));
    to->held = from->held;
    to->laid_out = from->laid_out;
    to->mode = from->mode;
    ls_count_readers(from);
    /* Most passes add little, and growing a long graph costs more than rewriting it. */
    LS_TRY(LS_RESERVE(to->values, to->value_capacity, from->value_count * 5L / 4, pool, err));
    LS_TRY(LS_RESERVE(to->nodes, to->node_capacity, from->node_count * 5L / 4, pool, err));
    return LS_NEW(rewrite->map, from->value_count, pool, err);
}

int ls_rewrite_end(ls_rewrite *rewrite) {
    const ls_graph *from = rewrite->from;
    for (const ls_port *port = from->outputs;
         from->output_count && port < from->outputs + from->output_count; port++)
        ls_add_output(rewrite->to, port->name, ls_rewritten(rewrite, port->value));
    return rewrite->to->status;
}

int ls_rewritten(ls_rewrite *rewrite, int value) {
    const ls_graph *from = rewrite->from;
    int *mapped = &rewrite->map[value];
    if (*mapped || !value || ls_writer_of(from, value)) return *mapped;
    ls_value leaf = from->values[value];
    for (int k = 0; k < from->input_count; k++)
        if (from->inputs[k].value == value)
            return *mapped = ls_add_input(rewrite->to, from->inputs[k].name, leaf.type, leaf.dims);
    const ls_mode *mode = rewrite->to->mode;
    if (leaf.region == LS_IN_WEIGHTS && mode)
        leaf.needs_gradient =
            mode->training &&
            (int)from->held->parameters[leaf.parameter].learning <= (int)mode->phase;
    return *mapped = ls_add_leaf(rewrite->to, leaf);
}

int *ls_rewritten_inputs(ls_rewrite *rewrite, const ls_node *node,
                         int room[LS_MOST_KERNEL_INPUTS]) {
    ls_graph *to = rewrite->to;
    if (!to->status && node->input_count > LS_MOST_KERNEL_INPUTS)
        to->status = LS_NEW(room, node->input_count, to->pool, to->err);
    for (int k = 0; !to->status && k < node->input_count; k++)
        room[k] = ls_rewritten(rewrite, node->inputs[k]);
    to->layer = node->layer;
    to->repeating = node->repeated;
    return to->status ? NULL : room;
}

void ls_stand_for(ls_rewrite *rewrite, const ls_node *node, int made) {
    if (!node->op->output_count) return;
    const ls_node *writer = ls_writer_of(rewrite->to, made);
    int available = writer ? writer->output + writer->op->output_count - made : made > 0;
    for (int k = 0; k < node->op->output_count && k < available; k++)
        rewrite->map[node->output + k] = made + k;
}

int ls_copy_node(ls_rewrite *rewrite, const ls_node *node) {
    int room[LS_MOST_KERNEL_INPUTS], *inputs = ls_rewritten_inputs(rewrite, node, room);
    ls_graph *to = rewrite->to;
    int made = inputs ? ls_emit(to, node->op, node->attributes, inputs, node->input_count) : 0;
    ls_stand_for(rewrite, node, made);
    if (node + 1 == rewrite->from->nodes + rewrite->from->forward_count)
        to->forward_count = to->node_count;
    return made;
}

int ls_copy_rest(ls_rewrite *rewrite) {
    LS_EACH_LIVE_NODE(node, rewrite->from)
        ls_copy_node(rewrite, node);
    return ls_rewrite_end(rewrite);
}
