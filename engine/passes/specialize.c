#include "passes/passes.h"

static void adapt_input(ls_graph *graph, const ls_network *network,
                        const ls_program_request *request) {
    const ls_augment_settings *augment = &request->settings->data.augment;
    ls_node *input = &graph->nodes[0];
    input->desc.input.stored = request->form->stored;
    input->desc.input.planar = request->form->planar;
    if (request->training)
        input->desc.input.augment = (ls_augmentation){augment->flip, (int32_t)augment->crop_padding,
                                                      (int32_t)augment->cutout};
    else
        graph->tensors[input->arguments[LS_TABLE]].offset = ls_input_table_bytes(network);
}

/* Tensor cores need whole groups of channels, and only a plain convolution can ignore the rest. */
static void pad_input(ls_graph *graph, int64_t multiple) {
    ls_node *input = &graph->nodes[0], *reader = NULL;
    for (ls_node *node = input + 1; node < graph->nodes + graph->node_count; node++) {
        if (node->arguments[LS_RESIDUAL] == input->arguments[LS_Y]) return;
        if (node->arguments[LS_X] != input->arguments[LS_Y]) continue;
        if (reader || node->desc.conv.groups != 1 || node->desc.x.c != input->desc.y.c) return;
        reader = node;
    }
    if (reader) input->desc.y.c = reader->desc.x.c = ls_round_up(input->desc.y.c, multiple);
}

static int split_off_statistics(ls_graph *graph, ls_node *norm, int64_t group, ls_error *err) {
    norm->desc.norm.group = norm->learns ? group : 0;
    ls_node statistics = norm->learns ? ls_node_like(norm, LS_NORM_MEASURE,
                                                     LS_ROLE_BIT(LS_X) | LS_ROLE_BIT(LS_TALLY))
                                      : ls_node_like(norm, LS_NORM_RECALL, LS_ROLE_BIT(LS_RUNNING));
    LS_TRY(ls_graph_add_output(graph, &statistics, LS_STATS, err));
    norm->arguments[LS_STATS] = statistics.arguments[LS_STATS];
    norm->arguments[LS_RUNNING] = norm->arguments[LS_TALLY] = 0;
    return ls_graph_append(graph, &statistics, err);
}

static void bypass(ls_graph *graph, ls_node *node) {
    int in = node->arguments[LS_X], out = node->arguments[LS_Y];
    for (ls_node *later = node + 1; later < graph->nodes + graph->node_count; later++)
        for (int role = 0; role < LS_ROLES; role++)
            if (later->arguments[role] == out) later->arguments[role] = in;
    if (graph->output == out) graph->output = in;
}

int ls_specialize(ls_graph *graph, const ls_network *network, const ls_program_request *request,
                  ls_error *err) {
    for (int i = 0; !request->training && i < graph->node_count; i++)
        if (graph->nodes[i].desc.kind == LS_DROPOUT) bypass(graph, &graph->nodes[i]);
    if (graph->nodes[0].desc.kind == LS_INPUT) {
        adapt_input(graph, network, request);
        if (request->channel_multiple > 1) pad_input(graph, request->channel_multiple);
    }

    ls_nodes forward = ls_graph_rewrite(graph);
    for (int i = 0; i < forward.count; i++) {
        ls_node node = forward.items[i];
        ls_kernel_kind kind = node.desc.kind;
        if (kind == LS_DROPOUT && !request->training) continue;
        node.desc.precision = request->settings->training.precision;
        node.desc.x.n = node.desc.y.n = request->samples;
        if (request->training && node.arguments[LS_W]) {
            int parameter = graph->tensors[node.arguments[LS_W]].parameter;
            node.learns = (int)network->parameters[parameter].learning <= (int)request->phase;
        }
        if (kind == LS_LSTM) node.desc.sequence.truncation = request->settings->training.bptt;
        if (kind == LS_NORM) LS_TRY(split_off_statistics(graph, &node, request->norm_group, err));
        LS_TRY(ls_graph_append(graph, &node, err));
    }
    return 0;
}

int ls_find_gradient_paths(bool **on_path, const ls_graph *graph, ls_error *err) {
    LS_TRY(LS_NEW(*on_path, graph->tensor_count, graph->pool, err));
    for (const ls_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (node->arguments[LS_Y])
            (*on_path)[node->arguments[LS_Y]] = node->learns || (*on_path)[node->arguments[LS_X]] ||
                                                (*on_path)[node->arguments[LS_RESIDUAL]];
    return 0;
}
