/* fuse_rest.c: the patterns that must know all of a value's readers, backward ones included. */
#include "kernels/formula.h"
#include "ops/ops.h"
#include "passes/chains.h"

/* ---- Products that a kernel can take as it reads ---- */

static bool is_plain_product(const ls_node *node) {
    ls_formula formula;
    const ls_formula_attributes *own = node->op == &ls_op_formula ? node->attributes : NULL;
    return node->input_count == 2 && ls_formula_of(&formula, node) && formula.step_count == 1 &&
           formula.steps->function == LS_FN_MUL && formula.steps->a != formula.steps->b &&
           !(own && (own->readings[0].moved || own->readings[1].moved));
}

static bool is_like_output(const ls_match *match, const ls_node *node, int k) {
    return ls_same_dims(ls_value_of(match, node->inputs[k])->dims,
                        ls_value_of(match, node->output)->dims);
}

/* As in the gradient of a gate, or of a scale for each channel. */
static int sum_products(const ls_match *match) {
    const ls_node *product = &match->source;
    if (match->node.input_count > 1 || !is_plain_product(product) ||
        !is_like_output(match, product, 0) || !is_like_output(match, product, 1))
        return 0;
    return LS_EMIT(match->graph, sum, match->node.attributes, product->inputs[0],
                   product->inputs[1]);
}

/* A layer norm's gradient multiplies by its weight, and then adds the skip's gradient. */
static int take_layernorms_weight(const ls_match *match) {
    const ls_node *product = &match->source;
    const int *in = match->node.inputs;
    if (ls_input_of(&match->node, 3) || !is_plain_product(product) ||
        !is_like_output(match, product, 0))
        return 0;
    ls_dims weight = ls_value_of(match, product->inputs[1])->dims;
    int64_t length = ls_last_size(ls_value_of(match, in[0])->dims);
    if (ls_is_batched(weight) || ls_last_size(weight) != length ||
        ls_element_count(weight, 1) != length)
        return 0;
    return LS_EMIT(match->graph, standardize_grad, match->node.attributes, product->inputs[0],
                   in[1], in[2], product->inputs[1], ls_input_of(&match->node, 4));
}

static int add_to_layernorms_gradient(const ls_match *match) {
    const ls_node *gradient = &match->source;
    const int *in = gradient->inputs;
    if (ls_input_of(gradient, 4) || !is_like_output(match, &match->node, 0) ||
        !is_like_output(match, &match->node, 1))
        return 0;
    match->graph->layer = gradient->layer;
    return LS_EMIT(match->graph, standardize_grad, gradient->attributes, in[0], in[1], in[2],
                   ls_input_of(gradient, 3), match->node.inputs[1]);
}

/* ---- Concats ---- */

static int pads_as_concat(const ls_match *match) {
    return ls_join_pads(match->graph, match->node.inputs[0], match->node.inputs[1]);
}

/* A dense block's concat copies the one before it, and not each of its pieces again. */
static int extend_concat(const ls_match *match) {
    const ls_node *node = &match->node;
    int covered = 0;
    int earlier = match->savings.keeps_concats
                      ? ls_earlier_concat(&covered, (ls_site){match->graph, node})
                      : 0;
    if (!earlier || covered != node->input_count - 1) return 0;
    return LS_EMIT(match->graph, concat, node->attributes, earlier, node->inputs[covered]);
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
    {&ls_op_add, 0, &ls_op_standardize_grad, add_to_layernorms_gradient},
    {&ls_op_add, 0, NULL, pads_as_concat},
    {&ls_op_concat, LS_ALONE, NULL, extend_concat},
    {&ls_op_sum, 0, NULL, sum_products},
    {&ls_op_standardize_grad, 0, NULL, take_layernorms_weight},
    {NULL, LS_ANY_INPUT, NULL, ls_join_chain},
    {&ls_op_add, LS_ALONE, NULL, as_tuned_sum},
    {&ls_op_norm, 4, &ls_op_norm, take_shortcuts_norm},
    {&ls_op_norm_grad, 0, &ls_op_norm_grad, pass_mask_on},
    {&ls_op_accumulate, 0, &ls_op_conv_grad_weights, keep_narrow},
};

int ls_fuse_rest(ls_rewrite *rewrite, ls_savings savings) {
    return ls_apply_patterns(rewrite, patterns, LS_COUNT(patterns), savings);
}
