/* Each layer is built for the whole sequence; passes/unroll.c cuts them into segments of time. */
#include "graph/sequence.h"

#include <inttypes.h>
#include <math.h>

#include "kernels/sequence.h"

bool ls_network_takes_tokens(const ls_value *layers) {
    const ls_value *first = layers && layers->count ? layers->entries[0].value : NULL;
    if (first && first->kind == LS_MAP && first->count) first = first->entries[0].key;
    return first && ls_value_is(first, "embedding");
}

int64_t ls_network_declared_vocabulary(const ls_value *layers) {
    const ls_value *first = layers->entries[0].value;
    int64_t rows = 0;
    ls_error reported_later;
    if (first->kind == LS_MAP)
        (void)ls_layer_count(&rows, &(ls_layer){.options = first->entries[0].value}, "vocabulary",
                             &reported_later);
    return rows;
}

static bool is_stepwise(const ls_node *node) {
    const ls_window *window = &node->desc.window;
    switch (node->desc.kind) {
    case LS_EMBEDDING:
    case LS_LSTM:
    case LS_DROPOUT:
    case LS_ACTIVATION: return true;
    case LS_CONV: return window->size.w == 1 && window->stride.w == 1 && !window->padding.w;
    default: return false;
    }
}

int ls_find_sequence_end(const ls_graph *graph) {
    int pool = 1;
    if (graph->nodes[0].desc.kind != LS_FIND_LENGTHS) return 0;
    while (pool < graph->node_count && is_stepwise(&graph->nodes[pool]))
        pool++;
    if (pool == graph->node_count || graph->nodes[pool].desc.kind != LS_SEQUENCE_POOL) return 0;
    for (int later = pool + 1; later < graph->node_count; later++) {
        const ls_node *node = &graph->nodes[later];
        if (node->desc.kind == LS_LOSS) break;
        for (int i = 1; i < pool; i++)
            if (node->arguments[LS_X] == graph->nodes[i].arguments[LS_Y]) return 0;
    }
    return pool;
}

static ls_node sequence_node(const ls_builder *builder, const ls_layer *layer,
                             ls_kernel_kind kind) {
    ls_node node = ls_builder_node(builder, layer, kind);
    node.desc.sequence.length = builder->network->input.shape.w;
    node.arguments[LS_LENGTHS] = builder->lengths;
    return node;
}

int ls_build_token_input(ls_builder *builder, ls_error *err) {
    builder->flow = (ls_flow){.shape = builder->network->input.shape, .axes = 1};
    LS_TRY(ls_graph_add_tensor(&builder->flow.tensor, builder->graph,
                               (ls_tensor){.region = LS_IN_SAMPLES}, err));
    ls_node node = sequence_node(builder, &(ls_layer){.name = "input"}, LS_FIND_LENGTHS);
    LS_TRY(ls_graph_add_output(builder->graph, &node, LS_LENGTHS, err));
    builder->lengths = node.arguments[LS_LENGTHS];
    return ls_graph_append(builder->graph, &node, err);
}

int ls_check_token_reader(const ls_builder *builder, const ls_layer *layer, ls_error *err) {
    bool tokens = builder->graph->tensors[builder->flow.tensor].region == LS_IN_SAMPLES;
    if (tokens == (layer->type->build == ls_build_embedding)) return 0;
    if (!tokens) return LS_REFUSE_LAYER(err, layer, "reads tokens, so it must be the first layer");
    return LS_REFUSE_LAYER(err, layer,
                           "gets tokens, as the data's rows are sequences; start the model with "
                           "'- embedding: {out: 128}'");
}

int ls_build_embedding(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_node node = sequence_node(builder, layer, LS_EMBEDDING);
    ls_kernel_desc *desc = &node.desc;
    desc->count = builder->network->input.vocabulary;
    LS_TRY(ls_layer_require(layer, "out", "128", err));
    LS_TRY(ls_layer_count(&desc->y.c, layer, "out", err));
    if (!desc->count) LS_TRY(ls_layer_require(layer, "vocabulary", "20000", err));
    LS_TRY(ls_layer_count(&desc->count, layer, "vocabulary", err));
    builder->network->input.vocabulary = desc->count;
    ls_parameter weight = {.name = "weight",
                           .axes = 2,
                           .shape = {desc->count, desc->y.c},
                           .initial = {LS_NORMAL, 1},
                           .leading_zeros = desc->y.c};
    LS_TRY(ls_builder_parameter(&node.arguments[LS_W], builder, layer, weight, err));
    return ls_builder_emit(builder, layer, &node, err);
}

static int require_sequence(const ls_builder *builder, const ls_layer *layer, ls_error *err) {
    int64_t length = builder->network->input.shape.w;
    if (!builder->lengths)
        return LS_REFUSE_LAYER(err, layer,
                               "needs a sequence; start the model with an embedding of tokens");
    if (!builder->flow.axes)
        return LS_REFUSE_LAYER(err, layer,
                               "needs a sequence, but gets the vector %s; move it before "
                               "sequence_pool",
                               ls_flow_text(&builder->flow).text);
    if (builder->flow.shape.w == length) return 0;
    return LS_REFUSE_LAYER(err, layer,
                           "gets %" PRId64 " steps for %" PRId64 " tokens, so it cannot tell the "
                           "padding; give the layers before it a padding that keeps the length",
                           builder->flow.shape.w, length);
}

static int add_lstm_layer(ls_builder *builder, const ls_layer *layer, int64_t units, int number,
                          ls_error *err) {
    ls_node node = sequence_node(builder, layer, LS_LSTM);
    node.desc.y.c = units;
    const struct {
        ls_role role;
        const char *name;
        int64_t columns;
    } parts[] = {{LS_W, "weight_ih", node.desc.x.c},
                 {LS_U, "weight_hh", units},
                 {LS_B, "bias_ih", 0},
                 {LS_UB, "bias_hh", 0}};
    for (int i = 0; i < LS_COUNT(parts); i++) {
        ls_phrase name = ls_phrase_of("%s_l%d", parts[i].name, number);
        ls_parameter parameter = {.name = name.text,
                                  .axes = parts[i].columns ? 2 : 1,
                                  .shape = {LS_GATES_PER_UNIT * units, parts[i].columns},
                                  .initial = {LS_UNIFORM, 1 / sqrt((double)units)}};
        LS_TRY(
            ls_builder_parameter(&node.arguments[parts[i].role], builder, layer, parameter, err));
    }
    LS_TRY(ls_graph_add_output(builder->graph, &node, LS_GATES, err));
    return ls_builder_emit(builder, layer, &node, err);
}

int ls_build_lstm(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    enum { MOST_STACKED = 16 };
    int64_t units = 0, layers = 1;
    float dropout = 0;
    LS_TRY(require_sequence(builder, layer, err));
    LS_TRY(ls_layer_require(layer, "hidden", "256", err));
    LS_TRY(ls_layer_count(&units, layer, "hidden", err));
    LS_TRY(ls_layer_count(&layers, layer, "layers", err));
    LS_TRY(ls_layer_number(&dropout, layer, "dropout", (ls_range){.most = 0.999}, err));
    if (units > LS_MOST_HIDDEN || layers > MOST_STACKED)
        return LS_REFUSE_LAYER(err, layer, "may have at most %d layers of %d hidden units",
                               MOST_STACKED, LS_MOST_HIDDEN);
    builder->network->recurrent = true;
    for (int number = 0; number < layers; number++) {
        if (number) LS_TRY(ls_builder_dropout(builder, layer, dropout, err));
        LS_TRY(add_lstm_layer(builder, layer, units, number, err));
    }
    return 0;
}

int ls_build_sequence_pool(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    static const char *const modes[] = {
        [LS_POOL_LAST] = "last", [LS_POOL_MEAN] = "mean", [LS_POOL_MAX] = "max", NULL};
    int mode;
    LS_TRY(require_sequence(builder, layer, err));
    LS_TRY(ls_layer_require(layer, "mode", "mean", err));
    LS_TRY(ls_read_choice(&mode, ls_layer_option(layer, "mode"), "mode", modes, err));
    ls_node node = sequence_node(builder, layer, LS_SEQUENCE_POOL);
    node.desc.sequence.pooling = (ls_pooling)mode;
    node.desc.y.w = 1;
    builder->flow.axes = 0;
    LS_TRY(ls_graph_add_output(builder->graph, &node, LS_NEXT_STATE, err));
    return ls_builder_emit(builder, layer, &node, err);
}
