/* fuse_forward.c: the patterns whose targets have gradients of their own, or need none. */
#include "ops/ops.h"
#include "passes/patterns.h"

enum { NORM_RESIDUAL = 4, CONV_RESIDUAL = 3 };

static bool needs_gradient(const ls_match *match) {
    return ls_value_of(match, match->node.output)->needs_gradient;
}

static int as_activate(const ls_match *match) {
    const ls_node *node = &match->node;
    ls_activate_attributes fused = {ls_fused_activation(node->op)};
    ls_dims y = ls_value_of(match, node->output)->dims;
    if ((node->op != &ls_op_add && fused.activation == LS_IDENTITY) || !ls_is_batched(y)) return 0;
    for (int k = 0; k < node->input_count; k++)
        if (!ls_same_dims(ls_value_of(match, node->inputs[k])->dims, y)) return 0;
    return ls_emit(match->graph, &ls_op_activate, &fused, node->inputs, node->input_count);
}

/* The source's kernel ends by adding its input number `residual` and applying its `activation`,
 * which lies in its `attributes`. Those may now do the node's work. */
static int take_activation(const ls_match *match, void *attributes, int64_t *activation,
                           int residual) {
    const ls_node *source = &match->source;
    int64_t later = ((const ls_activate_attributes *)match->node.attributes)->activation;
    int inputs[NORM_RESIDUAL + 1] = {0}, added = ls_input_of(&match->node, !match->input);
    for (int k = 0; k < source->input_count; k++)
        inputs[k] = source->inputs[k];
    if (*activation != LS_IDENTITY || (added && inputs[residual])) return 0;
    if (added) inputs[residual] = added;
    /* A smooth activation's gradient needs the sum, which the joined kernel would not keep. */
    if (source->op != &ls_op_conv && inputs[residual] && ls_is_smooth((ls_activation)later))
        return 0;
    *activation = later;
    match->graph->layer = source->layer;
    return ls_emit(match->graph, source->op, attributes, inputs, residual + 1);
}

static int activate_after_norm(const ls_match *match) {
    ls_norm_attributes norm = *(const ls_norm_attributes *)match->source.attributes;
    return take_activation(match, &norm, &norm.activation, NORM_RESIDUAL);
}

static int activate_after_groupnorm(const ls_match *match) {
    ls_norm_attributes norm = *(const ls_norm_attributes *)match->source.attributes;
    if (ls_input_of(&match->node, 1) || norm.activation != LS_IDENTITY) return 0;
    norm.activation = ((const ls_activate_attributes *)match->node.attributes)->activation;
    match->graph->layer = match->source.layer;
    return ls_emit(match->graph, &ls_op_groupnorm, &norm, match->source.inputs,
                   match->source.input_count);
}

static int activate_after_sum(const ls_match *match) {
    ls_activate_attributes sum = *(const ls_activate_attributes *)match->source.attributes;
    return take_activation(match, &sum, &sum.activation, 1);
}

static int activate_after_conv(const ls_match *match) {
    ls_window_attributes window = *(const ls_window_attributes *)match->source.attributes;
    return needs_gradient(match)
               ? 0
               : take_activation(match, &window, &window.activation, CONV_RESIDUAL);
}

/* With constant statistics, a norm is folded into the weights of the convolution before it. */
static int norm_after_conv(const ls_match *match) {
    const ls_node *conv = &match->source,
                  *recall = ls_writer_of(match->graph, match->node.inputs[1]);
    const ls_norm_attributes *norm = match->node.attributes;
    ls_fold_attributes fold = {*(const ls_window_attributes *)conv->attributes, norm->eps};
    if (needs_gradient(match) || recall->op != &ls_op_norm_recall ||
        fold.window.activation != LS_IDENTITY || ls_input_of(conv, CONV_RESIDUAL) ||
        norm->activation != LS_IDENTITY || ls_input_of(&match->node, NORM_RESIDUAL))
        return 0;
    match->graph->layer = conv->layer;
    int weight = LS_EMIT(match->graph, fold, &fold, conv->inputs[1], ls_input_of(conv, 2),
                         recall->inputs[0], match->node.inputs[2], match->node.inputs[3]);
    return LS_EMIT(match->graph, conv, &fold.window, conv->inputs[0], weight, weight + 1);
}

static int maxpool_after_norm(const ls_match *match) {
    const ls_node *norm = &match->source;
    ls_norm_pool_attributes both = {*(const ls_norm_attributes *)norm->attributes,
                                    *(const ls_window_attributes *)match->node.attributes};
    if (ls_input_of(norm, NORM_RESIDUAL) || ls_is_smooth((ls_activation)both.norm.activation))
        return 0;
    match->graph->layer = norm->layer;
    return ls_emit(match->graph, &ls_op_norm_pool, &both, norm->inputs, norm->input_count);
}

static const ls_pattern patterns[] = {
    {NULL, LS_ALONE, NULL, as_activate},
    {&ls_op_activate, LS_ANY_INPUT, &ls_op_norm, activate_after_norm},
    {&ls_op_activate, 0, &ls_op_groupnorm, activate_after_groupnorm},
    {&ls_op_activate, LS_ANY_INPUT, &ls_op_conv, activate_after_conv},
    {&ls_op_activate, LS_ANY_INPUT, &ls_op_activate, activate_after_sum},
    {&ls_op_norm, 0, &ls_op_conv, norm_after_conv},
    {&ls_op_maxpool, 0, &ls_op_norm, maxpool_after_norm},
};

int ls_fuse_forward(ls_rewrite *rewrite) {
    return ls_apply_patterns(rewrite, patterns, LS_COUNT(patterns), (ls_savings){0});
}
