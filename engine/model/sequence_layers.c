/* Each layer is built for the whole sequence; passes/unroll.c cuts them into segments of time. */
#include "model/sequence_layers.h"

#include <inttypes.h>
#include <math.h>

#include "kernels/sequence.h"
#include "model/network.h"

bool ls_network_takes_tokens(const ls_model_settings *model) {
    if (model->graph.text) return model->graph.takes_tokens;
    const ls_yaml *layers = model->layers,
                  *first = layers && layers->count ? layers->entries[0].value : NULL;
    if (first && first->kind == LS_MAP && first->count) first = first->entries[0].key;
    return first && ls_yaml_is(first, "embedding");
}

int64_t ls_network_declared_vocabulary(const ls_yaml *layers) {
    const ls_yaml *first = layers->entries[0].value;
    int64_t rows = 0;
    ls_error reported_later;
    if (first->kind == LS_MAP)
        (void)ls_layer_count(&rows, &(ls_layer){.options = first->entries[0].value}, "vocabulary",
                             &reported_later);
    return rows;
}

int ls_check_token_reader(const ls_builder *builder, const ls_layer *layer, ls_error *err) {
    bool tokens = builder->graph->values[builder->flow.value].type == LS_INTEGER;
    if (tokens == (layer->type.build == ls_build_embedding)) return 0;
    if (!tokens) return LS_REFUSE_LAYER(err, layer, "reads tokens, so it must be the first layer");
    return LS_REFUSE_LAYER(err, layer,
                           "gets tokens, as the data's rows are sequences; start the model with "
                           "'- embedding: {out: 128}'");
}

int ls_build_embedding(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    int64_t rows = builder->vocabulary, out = 0;
    LS_TRY(ls_layer_require(layer, "out", "128", err));
    LS_TRY(ls_layer_count(&out, layer, "out", err));
    if (!rows) LS_TRY(ls_layer_require(layer, "vocabulary", "20000", err));
    LS_TRY(ls_layer_count(&rows, layer, "vocabulary", err));
    int tokens = builder->flow.value;
    int weight = ls_builder_parameter(
        builder, layer,
        (ls_parameter){"weight", .shape = LS_DIMS(rows, out), .initial = {LS_NORMAL, 1, out}});
    builder->lengths = LS_EMIT(builder->graph, lengths, NULL, tokens);
    builder->flow.steps_first = true;
    return ls_builder_pass_on(
        builder, layer, LS_EMIT(builder->graph, embedding, NULL, tokens, builder->lengths, weight),
        err);
}

static int require_sequence(const ls_builder *builder, const ls_layer *layer, ls_error *err) {
    const ls_graph *graph = builder->graph;
    int64_t length = graph->values[graph->inputs->value].dims.at[1];
    ls_dims x = ls_flow_dims(builder, builder->flow);
    if (!builder->lengths)
        return LS_REFUSE_LAYER(err, layer,
                               "needs a sequence; start the model with an embedding of tokens");
    if (x.rank == 2)
        return LS_REFUSE_LAYER(err, layer,
                               "needs a sequence, but gets the vector %s; move it before "
                               "sequence_pool",
                               ls_flow_text(builder, builder->flow).text);
    if (x.at[2] == length) return 0;
    return LS_REFUSE_LAYER(err, layer,
                           "gets %" PRId64 " steps for %" PRId64 " tokens, so it cannot tell the "
                           "padding; give the layers before it a padding that keeps the length",
                           x.at[2], length);
}

static int add_lstm_layer(ls_builder *builder, const ls_layer *layer, int64_t units, int number,
                          ls_error *err) {
    int64_t gates = LS_GATES_PER_UNIT * units;
    const ls_parameter parts[] = {
        {"weight_ih", .shape = LS_DIMS(gates, ls_flow_dims(builder, builder->flow).at[1])},
        {"weight_hh", .shape = LS_DIMS(gates, units)},
        {"bias_ih", .shape = LS_DIMS(gates)},
        {"bias_hh", .shape = LS_DIMS(gates)}};
    int inputs[2 + LS_COUNT(parts)] = {ls_steps_first(builder), builder->lengths};
    for (int i = 0; i < LS_COUNT(parts); i++) {
        ls_phrase name = ls_phrase_of("%s_l%d", parts[i].name, number);
        inputs[2 + i] = ls_builder_parameter(
            builder, layer,
            (ls_parameter){name.text, .shape = parts[i].shape,
                           .initial = {LS_UNIFORM, .size = 1 / sqrt((double)units)}});
    }
    return ls_builder_pass_on(
        builder, layer, ls_emit(builder->graph, &ls_op_lstm, NULL, inputs, LS_COUNT(inputs)), err);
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
    for (int number = 0; number < layers; number++) {
        if (number) LS_TRY(ls_builder_dropout(builder, layer, dropout, err));
        LS_TRY(add_lstm_layer(builder, layer, units, number, err));
    }
    return 0;
}

int ls_build_sequence_pool(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    int mode = 0;
    LS_TRY(require_sequence(builder, layer, err));
    LS_TRY(ls_layer_require(layer, "mode", "mean", err));
    LS_TRY(ls_layer_choice(&mode, layer, "mode", ls_pooling_names, err));
    int x = ls_steps_first(builder);
    builder->flow.steps_first = false;
    return ls_builder_pass_on(builder, layer,
                              LS_EMIT(builder->graph, sequence_pool,
                                      &(ls_sequence_attributes){.pooling = mode}, x,
                                      builder->lengths),
                              err);
}
