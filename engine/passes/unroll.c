/* unroll.c: cuts the nodes from an embedding to its pool into segments of time.
 *
 * All of them run on one segment before any runs on the next, and only their states cross a
 * border. So inference holds one segment, and ls_recompute can keep the borders and drop the rest:
 * with sqrt(length) segments of sqrt(length) steps, both grow as the square root. The borders
 * follow from the length alone, as the order in which a gradient is added up depends on them.
 */
#include <math.h>

#include "ops/ops.h"
#include "passes/passes.h"

/* A shorter segment makes matrix products too small, and more of them make planning slow. */
enum { FEWEST_STEPS = 16, MOST_SEGMENTS = 256 };

/* Whether a node that reads the sequence, as [N, steps, channels], gives each step from that step.
 */
static bool is_stepwise(const ls_graph *graph, const ls_node *node, const bool *in_sequence) {
    ls_formula unused;
    ls_dims y = graph->values[node->output].dims;
    if (node->op == &ls_op_lstm || node->op == &ls_op_dropout || node->op == &ls_op_sequence_pool)
        return true;
    if (node->op->kernel.kind == LS_STANDARDIZE) return y.rank == 3;
    if (node->op == &ls_op_concat) {
        bool all = node->input_count <= LS_MOST_KERNEL_INPUTS &&
                   ((const ls_axis_attributes *)node->attributes)->axis == 2;
        for (int k = 0; k < node->input_count; k++)
            all &= in_sequence[node->inputs[k]];
        return all;
    }
    if (node->op == &ls_op_conv) {
        const ls_window_attributes *window = node->attributes;
        return ls_element_count(window->kernel, 1) * ls_element_count(window->stride, 1) == 1 &&
               y.at[1] == window->input.at[1];
    }
    bool names_sizes = node->op->attributes && node->op->attributes->type == LS_SHAPE_ATTRIBUTE;
    if (names_sizes || !ls_formula_of(&unused, node) || y.rank != 3) return false;
    for (int k = 0; k < node->input_count; k++)
        if (!in_sequence[node->inputs[k]] &&
            ls_with_rank(graph->values[node->inputs[k]].dims, 3).at[1] != 1)
            return false;
    return true;
}

/* Marks the values that have an axis of steps, and gives the one pool in which they end, or NULL.
 */
static const ls_node *find_pool(const ls_graph *graph, bool *in_sequence) {
    const ls_node *pool = NULL;
    LS_EACH_LIVE_NODE(node, graph) {
        bool reads = false;
        for (int k = 0; k < node->input_count; k++)
            reads |= in_sequence[node->inputs[k]];
        bool needs_steps = node->op == &ls_op_lstm || node->op == &ls_op_sequence_pool;
        if (!reads && node->op != &ls_op_embedding) {
            if (needs_steps) return NULL;
            continue;
        }
        if (pool || (reads && !is_stepwise(graph, node, in_sequence))) return NULL;
        if (node->op == &ls_op_sequence_pool)
            pool = node;
        else
            in_sequence[node->output] = true;
    }
    return pool;
}

int ls_takes_any_length(bool *takes, ls_graph *graph, ls_error *err) {
    bool *in_sequence;
    LS_TRY(LS_NEW(in_sequence, graph->value_count, graph->pool, err));
    ls_count_readers(graph);
    *takes = find_pool(graph, in_sequence);
    return 0;
}

/* `state` is the one that the node left in the segment before, and is set to the next. */
static void add_piece(ls_rewrite *rewrite, const ls_node *node, int64_t segment, int64_t steps,
                      int *state) {
    const ls_op *op = node->op;
    int room[LS_MOST_KERNEL_INPUTS], *inputs = ls_rewritten_inputs(rewrite, node, room),
                                     count = node->input_count;
    const void *attributes = node->attributes;
    ls_sequence_attributes narrowed;
    ls_dropout_attributes dropout;
    if (!inputs) return;
    if (op == &ls_op_dropout) { /* each segment has masks of its own */
        dropout = *(const ls_dropout_attributes *)attributes;
        dropout.stream += segment * LS_DROPOUT_STREAMS;
        attributes = &dropout;
    } else if (op == &ls_op_embedding || op == &ls_op_lstm || op == &ls_op_sequence_pool) {
        narrowed = *(const ls_sequence_attributes *)attributes;
        narrowed.first = segment * steps;
        narrowed.steps = steps;
        attributes = &narrowed;
        if (*state) inputs[count++] = *state;
    }
    int made = ls_emit(rewrite->to, op, attributes, inputs, count);
    ls_stand_for(rewrite, node, made);
    if (op == &ls_op_lstm || op == &ls_op_sequence_pool) *state = made + op->output_count - 1;
}

/* A table that is looked up in every segment needs its whole gradient until the last. So one that
 * far outweighs what it gives is looked up once, and can then run in slices. */
static bool is_looked_up_once(const ls_graph *graph, const ls_node *node, int64_t length,
                              int64_t slice) {
    if (node->op != &ls_op_embedding) return false;
    ls_dims table = graph->values[node->inputs[2]].dims;
    return 4 * ls_element_count(table, 1) > slice &&
           table.at[0] / 8 > graph->mode->samples * length;
}

/* `whole` is made for the first segment. */
static void add_part_of_lookup(ls_rewrite *rewrite, const ls_node *node, int64_t segment,
                               int64_t steps, int64_t segments, int *whole) {
    if (!segment) {
        add_piece(rewrite, node, 0, segments * steps, whole);
        *whole = ls_rewritten(rewrite, node->output);
    }
    rewrite->to->layer = node->layer;
    ls_span own = {segment * steps, (segment + 1) * steps};
    ls_stand_for(rewrite, node, ls_slice(rewrite->to, *whole, 1, own));
}

int ls_unroll(ls_rewrite *rewrite, const ls_arrival *arrival, int64_t slice) {
    const ls_graph *from = rewrite->from;
    ls_graph *to = rewrite->to;
    bool *in_sequence;
    int *states;
    LS_TRY(LS_NEW(in_sequence, from->value_count, to->pool, to->err));
    LS_TRY(LS_NEW(states, from->node_count, to->pool, to->err));
    const ls_node *pool = find_pool(from, in_sequence);
    if (!pool) return ls_copy_rest(rewrite);

    int64_t length = arrival->length, root = (int64_t)ceil(sqrt((double)length));
    int64_t segments = ls_min(ls_min(root, MOST_SEGMENTS), ls_ceil_div(length, FEWEST_STEPS));
    int64_t steps = ls_ceil_div(length, segments);
    rewrite->map[from->inputs->value] =
        ls_add_input(to, from->inputs->name, LS_INTEGER, LS_DIMS(LS_BATCH, length));
    for (int64_t segment = 0; segment < segments; segment++) /* the last may reach past the end */
        LS_EACH_LIVE_NODE(node, from) {
            int *state = &states[node - from->nodes];
            if (is_looked_up_once(from, node, length, slice))
                add_part_of_lookup(rewrite, node, segment, steps, segments, state);
            else if (in_sequence[node->output] || node == pool)
                add_piece(rewrite, node, segment, steps, state);
            else if (node < pool ? segment == 0 : segment == segments - 1)
                ls_copy_node(rewrite, node);
        }
    return ls_rewrite_end(rewrite);
}
