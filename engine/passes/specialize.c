/* specialize.c: gives a graph its mode, by which batch norm and dropout then expand. */
#include "ops/ops.h"
#include "passes/passes.h"

/* Tensor cores need whole groups of channels, and only a plain convolution can ignore the rest. */
static bool may_be_padded(const ls_graph *graph, int input) {
    LS_EACH_LIVE_NODE(node, graph)
        if (node->op == &ls_op_conv && node->inputs[0] == input)
            return graph->values[input].readers == 1 &&
                   ((const ls_window_attributes *)node->attributes)->groups == 1;
    return false;
}

static void add_input(ls_rewrite *rewrite, int input, const ls_arrival *arrival) {
    ls_graph *to = rewrite->to;
    ls_dims dims = rewrite->from->values[input].dims;
    ls_input_attributes reading = {dims, ls_last_size(dims), arrival->stored, arrival->planar,
                                   arrival->augment};
    if (may_be_padded(rewrite->from, input))
        reading.dims.at[dims.rank - 1] = ls_round_up(reading.channels, arrival->channel_multiple);
    int samples = ls_add_state(to, LS_IN_SAMPLES, 0),
        table = ls_add_state(to, LS_IN_INPUT_TABLE, arrival->table_offset);
    int ids = ls_add_state(to, LS_IN_IDS, 0), control = ls_add_state(to, LS_IN_CONTROL, 0);
    to->layer = "input";
    rewrite->map[input] = LS_EMIT(to, input, &reading, samples, table, ids, control);
    if (arrival->mixed) rewrite->map[input] = LS_EMIT(to, mix, NULL, rewrite->map[input], control);
}

int ls_specialize(ls_rewrite *rewrite, const ls_mode *mode, const ls_arrival *arrival) {
    int input = rewrite->from->inputs->value;
    rewrite->to->mode = mode;
    if (rewrite->from->values[input].type == LS_REAL) add_input(rewrite, input, arrival);
    return ls_copy_rest(rewrite);
}
