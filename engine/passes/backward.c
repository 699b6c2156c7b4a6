/* backward.c: reverse-mode differentiation, with one rule for each forward kernel. */
#include "passes/passes.h"

#define R(role) LS_ROLE_BIT(LS_##role)

typedef struct {
    ls_graph *graph;
    const ls_network *network;
    bool *on_path;
    int *gradient; /* of each forward tensor, so far */
} tape;

static bool wants(const tape *state, const ls_node *forward, ls_role role) {
    return state->on_path[forward->arguments[role]];
}

static int add_fixed(tape *state, ls_node *node, ls_role role, ls_region region, int64_t offset,
                     ls_error *err) {
    ls_tensor tensor = {.region = region, .offset = offset};
    return ls_graph_add_argument(state->graph, node, role, tensor, err);
}

/* Adds `part` to the gradient of the forward node's input in `role`. */
static int contribute(tape *state, const ls_node *forward, ls_role role, int part, ls_error *err) {
    int *gradient = &state->gradient[forward->arguments[role]];
    if (!wants(state, forward, role)) return 0;
    if (*gradient) {
        ls_shape shape = role == LS_X ? forward->desc.x : forward->desc.y;
        ls_node sum = {
            .desc = {LS_ACTIVATION, forward->desc.precision, .x = shape, .y = shape},
            .arguments = {[LS_X] = part, [LS_RESIDUAL] = *gradient},
            .layer = forward->layer,
        };
        LS_TRY(ls_graph_add_output(state->graph, &sum, LS_Y, err));
        LS_TRY(ls_graph_append(state->graph, &sum, err));
        part = sum.arguments[LS_Y];
    }
    *gradient = part;
    return 0;
}

static int accumulate(tape *state, const ls_node *forward, ls_role role, int gradient,
                      ls_error *err) {
    int index = state->graph->tensors[forward->arguments[role]].parameter;
    const ls_parameter *parameter = &state->network->parameters[index];
    ls_node node = {.desc = {.kind = LS_ACCUMULATE, .sums.grid = parameter->grid},
                    .arguments = {[LS_DW] = gradient},
                    .layer = forward->layer};
    int64_t line = parameter->first_line;
    LS_TRY(add_fixed(state, &node, LS_CODES, LS_IN_CODES, line, err));
    LS_TRY(add_fixed(state, &node, LS_BOUNDS, LS_IN_BOUNDS, ls_bound_offset(state->network, line),
                     err));
    LS_TRY(add_fixed(state, &node, LS_SUMS, LS_IN_SUMS, 4 * parameter->first, err));
    LS_TRY(add_fixed(state, &node, LS_CONTROL, LS_IN_CONTROL, 0, err));
    return ls_graph_append(state->graph, &node, err);
}

/* Appends a gradient kernel that reads DY and the forward arguments in `reads`, and writes those
 * of `writes` that something needs. */
static int emit(tape *state, const ls_node *forward, ls_kernel_kind kind, uint64_t reads,
                uint64_t writes, ls_error *err) {
    if (!wants(state, forward, LS_X)) writes &= ~R(DX);
    if (!wants(state, forward, LS_RESIDUAL)) writes &= ~R(DRESIDUAL);
    if (!forward->learns) writes &= ~(R(DW) | R(DB) | R(DU));
    if (!forward->arguments[LS_B]) writes &= ~R(DB);
    if (!writes) return 0;

    ls_node node = ls_node_like(forward, kind, reads);
    const int *made = node.arguments;
    node.arguments[LS_DY] = state->gradient[forward->arguments[LS_Y]];
    for (ls_role role = 0; role < LS_ROLES; role++)
        if (writes & LS_ROLE_BIT(role)) LS_TRY(ls_graph_add_output(state->graph, &node, role, err));
    LS_TRY(ls_graph_append(state->graph, &node, err));

    if (made[LS_DU]) {
        LS_TRY(accumulate(state, forward, LS_UB, made[LS_DB], err));
        LS_TRY(accumulate(state, forward, LS_U, made[LS_DU], err));
    }
    if (made[LS_DB]) LS_TRY(accumulate(state, forward, LS_B, made[LS_DB], err));
    if (made[LS_DW]) LS_TRY(accumulate(state, forward, LS_W, made[LS_DW], err));
    if (made[LS_DRESIDUAL])
        LS_TRY(contribute(state, forward, LS_RESIDUAL, made[LS_DRESIDUAL], err));
    return made[LS_DX] ? contribute(state, forward, LS_X, made[LS_DX], err) : 0;
}

static int conv_rule(tape *state, const ls_node *forward, ls_error *err) {
    /* In this order X is dead before DX is born. */
    LS_TRY(emit(state, forward, LS_CONV_GRAD_WEIGHTS, R(X), R(DW) | R(DB), err));
    return emit(state, forward, LS_CONV_GRAD, R(W), R(DX), err);
}

static int norm_rule(tape *state, const ls_node *forward, ls_error *err) {
    uint64_t writes = R(DX) | R(DW) | R(DB) | (forward->arguments[LS_MASK] ? R(DRESIDUAL) : 0);
    LS_TRY(
        emit(state, forward, LS_NORM_GRAD, R(X) | R(STATS) | R(W) | R(B) | R(MASK), writes, err));
    if (forward->arguments[LS_MASK]) return 0;
    return contribute(state, forward, LS_RESIDUAL, state->gradient[forward->arguments[LS_Y]], err);
}

static int activation_rule(tape *state, const ls_node *forward, ls_error *err) {
    int gradient = state->gradient[forward->arguments[LS_Y]];
    if (forward->desc.activation != LS_IDENTITY) {
        uint64_t reads = ls_is_smooth(forward->desc.activation) ? R(X) : R(MASK);
        ls_node node = ls_node_like(forward, LS_ACTIVATION_GRAD, reads);
        node.arguments[LS_DY] = gradient;
        LS_TRY(ls_graph_add_output(state->graph, &node, LS_DX, err));
        LS_TRY(ls_graph_append(state->graph, &node, err));
        gradient = node.arguments[LS_DX];
    }
    LS_TRY(contribute(state, forward, LS_RESIDUAL, gradient, err));
    return contribute(state, forward, LS_X, gradient, err);
}

static int lstm_rule(tape *state, const ls_node *forward, ls_error *err) {
    return emit(state, forward, LS_LSTM_GRAD, R(X) | R(LENGTHS) | R(W) | R(U) | R(GATES),
                R(DX) | R(DW) | R(DU) | R(DB), err);
}

/* Dropout and transposition are linear, and their own kernels serve for their gradients. */
static int own_kernel_rule(tape *state, const ls_node *forward, ls_error *err) {
    ls_node node = *forward;
    ls_shape x = forward->desc.x;
    if (node.desc.kind == LS_TRANSPOSE) node.desc.x = (ls_shape){x.n, 1, x.c, x.h * x.w};
    node.arguments[LS_X] = state->gradient[forward->arguments[LS_Y]];
    LS_TRY(ls_graph_add_output(state->graph, &node, LS_Y, err));
    LS_TRY(ls_graph_append(state->graph, &node, err));
    return contribute(state, forward, LS_X, node.arguments[LS_Y], err);
}

/* A rule is a function, or else one kernel and what it reads of the forward node. */
static const struct {
    int (*apply)(tape *state, const ls_node *forward, ls_error *err);
    ls_kernel_kind kernel;
    uint64_t reads;
} rules[LS_KERNEL_KINDS] = {
    [LS_CONV] = {.apply = conv_rule},
    [LS_NORM] = {.apply = norm_rule},
    [LS_ACTIVATION] = {.apply = activation_rule},
    [LS_LSTM] = {.apply = lstm_rule},
    [LS_DROPOUT] = {.apply = own_kernel_rule},
    [LS_TRANSPOSE] = {.apply = own_kernel_rule},
    [LS_NORM_POOL] = {NULL, LS_NORM_POOL_GRAD, R(INDEX) | R(X) | R(STATS) | R(W) | R(B)},
    [LS_GROUPNORM] = {NULL, LS_GROUPNORM_GRAD, R(X) | R(STATS) | R(W)},
    [LS_MAXPOOL] = {NULL, LS_MAXPOOL_GRAD, R(INDEX)},
    [LS_AVGPOOL] = {NULL, LS_AVGPOOL_GRAD, 0},
    [LS_EMBEDDING] = {NULL, LS_EMBEDDING_GRAD, R(X) | R(LENGTHS)},
    [LS_SEQUENCE_POOL] = {NULL, LS_SEQUENCE_POOL_GRAD, R(LENGTHS) | R(NEXT_STATE)},
};

/* Has a forward node note what its gradient needs, where that is smaller than its input. */
static int add_notes(ls_graph *graph, ls_node *node, ls_error *err) {
    ls_kernel_kind kind = node->desc.kind;
    bool gates = node->desc.activation != LS_IDENTITY && !ls_is_smooth(node->desc.activation);
    if (kind == LS_MAXPOOL || kind == LS_NORM_POOL)
        return ls_graph_add_output(graph, node, LS_INDEX, err);
    if (gates && (kind == LS_ACTIVATION || node->arguments[LS_RESIDUAL]))
        return ls_graph_add_output(graph, node, LS_MASK, err);
    return 0;
}

static int add_loss(tape *state, const ls_node *last, const ls_training_settings *training,
                    ls_error *err) {
    ls_graph *graph = state->graph;
    ls_shape scores = {last->desc.y.n, 1, 1, state->network->outputs};
    ls_node node = {
        .desc = {LS_LOSS, training->precision, .x = scores, .y = scores,
                 .loss = {training->loss, (float)training->label_smoothing}},
        .arguments = {[LS_X] = graph->output},
        .layer = "loss",
    };
    LS_TRY(add_fixed(state, &node, LS_TARGETS, LS_IN_TARGETS, 0, err));
    LS_TRY(add_fixed(state, &node, LS_CONTROL, LS_IN_CONTROL, 0, err));
    LS_TRY(add_fixed(state, &node, LS_TALLY, LS_IN_TALLIES, 0, err));
    if (training->class_weights.balanced || training->class_weights.given.count)
        LS_TRY(add_fixed(state, &node, LS_TABLE, LS_IN_CLASS_WEIGHTS, 0, err));
    LS_TRY(ls_graph_add_output(graph, &node, LS_DX, err));
    state->gradient[graph->output] = node.arguments[LS_DX];
    graph->output = 0;
    return ls_graph_append(graph, &node, err);
}

int ls_differentiate(ls_graph *graph, const ls_network *network, const ls_settings *settings,
                     ls_error *err) {
    tape state = {.graph = graph, .network = network};
    LS_TRY(ls_find_gradient_paths(&state.on_path, graph, err));
    LS_TRY(LS_NEW(state.gradient, graph->tensor_count, graph->pool, err));

    ls_nodes forward = ls_graph_rewrite(graph);
    for (int i = 0; i < forward.count; i++) {
        ls_node node = forward.items[i];
        if (wants(&state, &node, LS_Y)) LS_TRY(add_notes(graph, &node, err));
        LS_TRY(ls_graph_append(graph, &node, err));
    }
    LS_TRY(add_loss(&state, &forward.items[forward.count - 1], &settings->training, err));
    for (int i = forward.count - 1; i >= 0; i--) {
        ls_node node = graph->nodes[i];
        ls_kernel_kind kind = node.desc.kind;
        if (!wants(&state, &node, LS_Y)) continue;
        LS_TRY(rules[kind].apply ? rules[kind].apply(&state, &node, err)
                                 : emit(&state, &node, rules[kind].kernel, rules[kind].reads,
                                        R(DX) | R(DW) | R(DB), err));
    }
    return 0;
}
