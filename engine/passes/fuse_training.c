/* fuse_training.c: the fusions that can only be judged once the backward pass is there. */
#include "passes/passes.h"

typedef struct {
    int writer, last_use; /* nodes */
    int uses;             /* all but the first writing */
    int stand_in;         /* the tensor that took its place, or 0 */
} tensor_history;

typedef struct {
    ls_graph *graph;
    tensor_history *tensors;
    bool *absorbed; /* of each node */
} fusion;

/* The node that made the argument, if it is of this kind and nothing else uses what it made. */
static ls_node *sole_source(const fusion *state, const ls_node *node, ls_role role,
                            ls_kernel_kind kind) {
    const tensor_history *history = &state->tensors[ls_scratch_argument(state->graph, node, role)];
    ls_node *source = &state->graph->nodes[history->writer];
    return history->uses == 1 && source->desc.kind == kind ? source : NULL;
}

/* A shortcut's norm is applied where its output is added, so that output is never written. */
static void take_shortcuts_norm(const fusion *state, ls_node *norm) {
    const ls_node *shortcut = sole_source(state, norm, LS_RESIDUAL, LS_NORM);
    if (!shortcut || shortcut->desc.activation != LS_IDENTITY || shortcut->arguments[LS_RESIDUAL] ||
        shortcut->desc.norm.group != norm->desc.norm.group)
        return;
    norm->arguments[LS_RESIDUAL] = shortcut->arguments[LS_X];
    norm->arguments[LS_NORM_STATS] = shortcut->arguments[LS_STATS];
    norm->arguments[LS_NORM_W] = shortcut->arguments[LS_W];
    norm->arguments[LS_NORM_B] = shortcut->arguments[LS_B];
    state->absorbed[shortcut - state->graph->nodes] = true;
}

/* Where two branches' gradients meet, the later convolution adds to what the other branch left. */
static void add_in_place(const fusion *state, const ls_node *sum) {
    ls_node *conv = sole_source(state, sum, LS_X, LS_CONV_GRAD);
    int other = sum->arguments[LS_RESIDUAL];
    if (!conv || conv + 1 != sum || !other || other == conv->arguments[LS_DY]) return;
    tensor_history *kept = &state->tensors[other], *dropped = &state->tensors[sum->arguments[LS_Y]];
    if (&state->graph->nodes[kept->last_use] != sum) return;
    conv->arguments[LS_DX] = dropped->stand_in = other;
    conv->desc.gradient.adds_to_dx = true;
    kept->last_use = dropped->last_use;
    kept->uses += dropped->uses;
    state->absorbed[sum - state->graph->nodes] = true;
}

/* A shortcut's norm can mask the block's gradient itself, so the masked copy is never written. */
static void pass_mask_on(const fusion *state, ls_node *shortcut) {
    ls_node *block = sole_source(state, shortcut, LS_DY, LS_NORM_GRAD);
    if (!block || block->arguments[LS_DRESIDUAL] != shortcut->arguments[LS_DY] ||
        !block->arguments[LS_DX] || shortcut->desc.activation != LS_IDENTITY)
        return;
    shortcut->desc.activation = block->desc.activation;
    shortcut->arguments[LS_DY] = block->arguments[LS_DY];
    shortcut->arguments[LS_MASK] = block->arguments[LS_MASK];
    block->arguments[LS_DRESIDUAL] = 0;
    tensor_history *gradient = &state->tensors[block->arguments[LS_DY]];
    gradient->last_use = (int)ls_max(gradient->last_use, shortcut - state->graph->nodes);
    gradient->uses++;
}

/* A weight gradient that was rounded to 16 bits is not worth a pass that widens it. */
static void keep_narrow(const fusion *state, ls_node *accumulate) {
    ls_node *conv = sole_source(state, accumulate, LS_DW, LS_CONV_GRAD_WEIGHTS);
    if (!conv || conv->arguments[LS_DW] != accumulate->arguments[LS_DW] ||
        conv->desc.conv.groups != 1 || conv->desc.conv.channels != conv->desc.x.c)
        return;
    conv->desc.gradient.narrow_dw = accumulate->desc.gradient.narrow_dw = true;
    accumulate->desc.precision = conv->desc.precision;
}

static void survey(fusion *state) {
    const ls_graph *graph = state->graph;
    for (int id = 1; id < graph->tensor_count; id++)
        state->tensors[id].uses = -1;
    for (int i = 0; i < graph->node_count; i++)
        for (int role = 0; role < LS_ROLES; role++) {
            int id = ls_scratch_argument(graph, &graph->nodes[i], role);
            if (!id) continue;
            tensor_history *history = &state->tensors[id];
            if (history->uses++ < 0) history->writer = i;
            history->last_use = i;
        }
}

int ls_fuse_training(ls_graph *graph, const ls_device_facts *facts, ls_error *err) {
    fusion state = {.graph = graph};
    LS_TRY(LS_NEW(state.tensors, graph->tensor_count, graph->pool, err));
    LS_TRY(LS_NEW(state.absorbed, graph->node_count, graph->pool, err));
    survey(&state);
    for (int i = 0; i < graph->node_count; i++) {
        ls_node *node = &graph->nodes[i];
        for (int role = 0; role < LS_ROLES; role++) {
            int stand_in = state.tensors[node->arguments[role]].stand_in;
            if (stand_in) node->arguments[role] = stand_in;
        }
        ls_kernel_kind kind = node->desc.kind;
        if (kind == LS_ACTIVATION && facts->adds_to_dx) add_in_place(&state, node);
        if (kind == LS_NORM) take_shortcuts_norm(&state, node);
        if (kind == LS_NORM_GRAD) pass_mask_on(&state, node);
        if (kind == LS_ACCUMULATE && facts->narrows_dw) keep_narrow(&state, node);
    }

    ls_nodes nodes = ls_graph_rewrite(graph);
    for (int i = 0; i < nodes.count; i++)
        if (!state.absorbed[i]) LS_TRY(ls_graph_append(graph, &nodes.items[i], err));
    return 0;
}
