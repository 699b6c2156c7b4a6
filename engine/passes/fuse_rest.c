/* fuse_rest.c: the patterns that must know all of a value's readers, backward ones included. */
#include "ops/ops.h"
#include "passes/patterns.h"

/* ---- Elementwise chains ---- */

typedef struct {
    ls_formula_attributes attributes;
    int inputs[LS_MOST_INPUTS];
} chain;

/* Its register, or -1 if there is no room. */
static int add_input(chain *joined, int value) {
    int32_t *count = &joined->attributes.formula.input_count;
    for (int k = 0; k < *count; k++)
        if (joined->inputs[k] == value) return k;
    if (*count == LS_MOST_INPUTS) return -1;
    joined->inputs[*count] = value;
    return (*count)++;
}

/* Adds a node's steps, and returns the register of their result, or -1. The node's input `fed` is
 * what lies in the register `feed`. */
static int add_steps(chain *joined, const ls_match *match, const ls_node *node, int fed, int feed) {
    ls_formula own, *all = &joined->attributes.formula;
    int registers[LS_MOST_INPUTS + LS_MOST_STEPS] = {0};
    bool keeps_mask = node->op->output_count > 1 && ls_value_of(match, node->output + 1)->readers;
    if (keeps_mask || !ls_formula_of(&own, node) ||
        all->step_count + own.step_count > LS_MOST_STEPS)
        return -1;
    for (int k = 0; k < own.input_count; k++)
        if ((registers[k] = k == fed ? feed : add_input(joined, node->inputs[k])) < 0) return -1;
    for (int i = 0; i < own.step_count; i++) {
        ls_formula_step step = own.steps[i];
        step.a = (uint8_t)registers[step.a];
        step.b = (uint8_t)registers[step.b];
        registers[LS_MOST_INPUTS + i] = LS_MOST_INPUTS + all->step_count;
        all->steps[all->step_count++] = step;
    }
    return registers[ls_result_register(&own)];
}

/* What is broadcast stays apart, as it would be worked out again for each place. */
static int join_chain(const ls_match *match) {
    if (!match->node.op->output_count) return 0;
    chain joined = {.attributes.dims = ls_value_of(match, match->node.output)->dims};
    if (!ls_same_dims(ls_value_of(match, match->source.output)->dims, joined.attributes.dims))
        return 0;
    int feed = add_steps(&joined, match, &match->source, -1, 0);
    if (feed < 0 || add_steps(&joined, match, &match->node, match->input, feed) < 0) return 0;
    return ls_emit(match->graph, &ls_op_formula, &joined.attributes, joined.inputs,
                   joined.attributes.formula.input_count);
}

/* ---- Where branches meet ---- */

static bool adds_equals(const ls_match *match) {
    const int *in = match->node.inputs;
    ls_dims dims = ls_value_of(match, in[0])->dims;
    return ls_is_batched(dims) && ls_same_dims(dims, ls_value_of(match, in[1])->dims);
}

/* The later convolution adds to the gradient that the other branch left. */
static int add_in_place(const ls_match *match) {
    const ls_node *conv = &match->source;
    int other = match->node.inputs[1];
    if (!match->savings.adds_to_dx || !match->graph->forward_count || !adds_equals(match) ||
        conv->input_count > 2 ||
        ls_root_of(match->graph, other) == ls_root_of(match->graph, conv->inputs[0]))
        return 0;
    match->graph->layer = conv->layer;
    return LS_EMIT(match->graph, conv_grad, conv->attributes, conv->inputs[0], conv->inputs[1],
                   other);
}

static int as_tuned_sum(const ls_match *match) {
    return adds_equals(match) ? ls_emit(match->graph, &ls_op_activate, NULL, match->node.inputs, 2)
                              : 0;
}

/* A shortcut's norm is applied where its output is added, so that output is never written. */
static int take_shortcuts_norm(const ls_match *match) {
    const ls_norm_attributes *own = match->node.attributes, *shortcut = match->source.attributes;
    const int *in = match->node.inputs, *its = match->source.inputs;
    if (shortcut->activation != LS_IDENTITY || match->source.input_count > 4 ||
        match->node.input_count > 5 || shortcut->groups != own->groups)
        return 0;
    return LS_EMIT(match->graph, norm, own, in[0], in[1], in[2], in[3], its[0], its[1], its[2],
                   its[3]);
}

/* It can also mask the block's gradient itself, so the masked copy is never written. */
static int pass_mask_on(const ls_match *match) {
    const ls_node *block = &match->source;
    const int *in = match->node.inputs;
    ls_norm_attributes own = *(const ls_norm_attributes *)match->node.attributes;
    if (in[0] != block->output + 1 || !ls_value_of(match, block->output)->readers ||
        own.activation != LS_IDENTITY)
        return 0;
    own.activation = ((const ls_norm_attributes *)block->attributes)->activation;
    return LS_EMIT(match->graph, norm_grad, &own, block->inputs[0], in[1], in[2], in[3], in[4],
                   block->inputs[5]);
}

/* A weight's gradient that was rounded to 16 bits is not worth a pass that widens it. Both nodes
 * are new and read by no other, so they are changed where they stand. */
static int keep_narrow(const ls_match *match) {
    ls_window_attributes *window = (ls_window_attributes *)match->source.attributes;
    if (match->savings.narrows_dw && match->node.inputs[0] == match->source.output &&
        window->groups == 1 && window->channels == ls_last_size(window->input))
        window->narrow_gradient = ((ls_accumulate_attributes *)match->node.attributes)->narrow =
            true;
    return 0;
}

static const ls_pattern patterns[] = {
    {&ls_op_add, 0, &ls_op_conv_grad, add_in_place},
    {NULL, LS_ANY_INPUT, NULL, join_chain},
    {&ls_op_add, LS_ALONE, NULL, as_tuned_sum},
    {&ls_op_norm, 4, &ls_op_norm, take_shortcuts_norm},
    {&ls_op_norm_grad, 0, &ls_op_norm_grad, pass_mask_on},
    {&ls_op_accumulate, 0, &ls_op_conv_grad_weights, keep_narrow},
};

int ls_fuse_rest(ls_rewrite *rewrite, ls_savings savings) {
    return ls_apply_patterns(rewrite, patterns, LS_COUNT(patterns), savings);
}
