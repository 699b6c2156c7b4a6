#include "graph/builder.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "graph/sequence.h"

void ls_layer_complain(ls_error *err, const ls_layer *layer, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    ls_value_complain(err, layer->written, "layer %s (%s) %s", layer->name, layer->type->name,
                      cause);
}

const ls_value *ls_layer_option(const ls_layer *layer, const char *key) {
    const ls_value *value =
        layer->options->kind == LS_MAP ? ls_value_find(layer->options, key) : NULL;
    return value && !ls_value_is_null(value) ? value : NULL;
}

int ls_layer_require(const ls_layer *layer, const char *key, const char *example, ls_error *err) {
    if (ls_layer_option(layer, key)) return 0;
    return LS_REFUSE_LAYER(err, layer, "needs '%s', as in %s: {%s: %s}", key, layer->type->name,
                           key, example);
}

int ls_layer_count(int64_t *count, const ls_layer *layer, const char *key, ls_error *err) {
    const ls_value *value = ls_layer_option(layer, key);
    ls_range range = {.least = 1, .most = LS_LARGEST_COUNT};
    return value ? ls_read_integer(count, value, key, range, err) : 0;
}

int ls_layer_number(float *number, const ls_layer *layer, const char *key, ls_range range,
                    ls_error *err) {
    const ls_value *value = ls_layer_option(layer, key);
    double read = *number;
    if (value) LS_TRY(ls_read_number(&read, value, key, range, err));
    *number = (float)read;
    return 0;
}

ls_phrase ls_flow_text(const ls_flow *flow) {
    ls_shape shape = flow->shape;
    if (flow->axes == 0) return ls_phrase_of("[%" PRId64 "]", ls_sample_elements(shape));
    if (flow->axes == 1) return ls_phrase_of("[%" PRId64 ", %" PRId64 "]", shape.c, shape.w);
    return ls_phrase_of("[%" PRId64 ", %" PRId64 ", %" PRId64 "]", shape.c, shape.h, shape.w);
}

ls_node ls_builder_node(const ls_builder *builder, const ls_layer *layer, ls_kernel_kind kind) {
    return (ls_node){.desc = {.kind = kind, .x = builder->flow.shape, .y = builder->flow.shape},
                     .arguments = {[LS_X] = builder->flow.tensor},
                     .layer = layer->name};
}

int ls_builder_emit(ls_builder *builder, const ls_layer *layer, ls_node *node, ls_error *err) {
    if (ls_sample_elements(node->desc.y) > INT32_MAX)
        return LS_REFUSE_LAYER(err, layer,
                               "gives over 2^31 values for one sample; make it smaller");
    LS_TRY(ls_graph_add_output(builder->graph, node, LS_Y, err));
    builder->flow.tensor = node->arguments[LS_Y];
    builder->flow.shape = node->desc.y;
    return ls_graph_append(builder->graph, node, err);
}

int ls_builder_parameter(int *tensor, ls_builder *builder, const ls_layer *layer,
                         ls_parameter parameter, ls_error *err) {
    ls_network *network = builder->network;
    ls_pool *pool = builder->graph->pool;
    parameter.layer = layer->name;
    LS_TRY(LS_PRINT(parameter.name, pool, err, "%s.%s", layer->name, parameter.name));
    parameter.count = 1;
    for (int axis = 0; axis < parameter.axes; axis++)
        parameter.count = ls_times(parameter.count, parameter.shape[axis]);
    if (parameter.count >= LS_TOO_LARGE / 16)
        return LS_REFUSE_LAYER(err, layer, "has over 2^38 weights; make it smaller");
    if (!parameter.pixels) parameter.channels = parameter.pixels = 1;

    LS_TRY(LS_GROW(network->parameters, network->parameter_count, pool, err));
    ls_tensor weights = {.region = LS_IN_WEIGHTS, .parameter = network->parameter_count};
    network->parameters[network->parameter_count++] = parameter;
    return ls_graph_add_tensor(tensor, builder->graph, weights, err);
}

int ls_builder_dropout(ls_builder *builder, const ls_layer *layer, float p, ls_error *err) {
    if (p == 0) return 0;
    ls_node node = ls_builder_node(builder, layer, LS_DROPOUT);
    node.desc.dropout.p = p;
    node.desc.dropout.layer = builder->dropouts++;
    ls_graph *graph = builder->graph;
    LS_TRY(ls_graph_add_argument(graph, &node, LS_IDS, (ls_tensor){.region = LS_IN_IDS}, err));
    LS_TRY(
        ls_graph_add_argument(graph, &node, LS_CONTROL, (ls_tensor){.region = LS_IN_CONTROL}, err));
    return ls_builder_emit(builder, layer, &node, err);
}

int ls_builder_reorder(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_shape shape = builder->flow.shape, vector = {1, 1, 1, ls_sample_elements(shape)};
    if (builder->flow.axes || shape.h * shape.w == 1) return 0;
    ls_node node = ls_builder_node(builder, layer, LS_TRANSPOSE);
    node.desc.y = vector;
    return ls_builder_emit(builder, layer, &node, err);
}

static int find_type(const ls_layer_type **type, const ls_value *word, ls_error *err) {
    ls_nearest nearest = {.word = word->text};
    char known[512] = "";
    for (int i = 0; i < ls_layer_type_count; i++) {
        *type = &ls_layer_types[i];
        if (ls_value_is(word, (*type)->name)) return 0;
        ls_nearest_offer(&nearest, (*type)->name);
        ls_append(known, sizeof known, "%s%s", i ? ", " : "", (*type)->name);
    }
    if (ls_ends_with(word->text, "softmax") || ls_value_is(word, "sigmoid"))
        return LS_REFUSE_VALUE(
            err, word,
            "there is no layer '%.64s': the loss and predict already apply softmax "
            "(for bce, sigmoid) to the last layer's outputs; remove it",
            word->text);
    return LS_REFUSE_VALUE(err, word, "unknown layer '%.64s'; did you mean '%s'? The layers are %s",
                           word->text, nearest.best, known);
}

static int read_layer(ls_layer *layer, const ls_value *written, ls_error *err) {
    static const ls_value no_options = {.kind = LS_SCALAR, .text = ""};
    *layer = (ls_layer){.written = written, .options = &no_options};
    if (written->kind == LS_SCALAR) return find_type(&layer->type, written, err);
    if (written->kind != LS_MAP || written->count != 1)
        return LS_REFUSE_VALUE(err, written,
                               "a layer is one name, or one name with options, as in "
                               "'- conv: {out: 32, kernel: 3}'; check the dash and the indent");
    LS_TRY(find_type(&layer->type, written->entries[0].key, err));
    layer->options = written->entries[0].value;
    return ls_check_options(layer->options, layer->type->name, layer->type->options, err);
}

static int name_layer(ls_layer *layer, ls_builder *builder, const char *parent, const char *list,
                      int number, ls_error *err) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
    ls_network *network = builder->network;
    ls_phrase numbered = ls_phrase_of("%s%s%d", list, *list ? "." : "", number);
    const char *own = numbered.text;
    const ls_value *given = ls_layer_option(layer, "name");
    if (given) {
        LS_TRY(ls_read_text(&own, given, "name", err));
        if (!*own || strlen(own) > 64 || own[strspn(own, allowed)])
            return ls_expected(given, "name", "up to 64 letters, digits, dots and underscores",
                               err);
    }
    LS_TRY(LS_PRINT(layer->name, builder->graph->pool, err, "%s%s%s", parent, *parent ? "." : "",
                    own));
    if (network->layer_count == LS_MOST_LAYERS)
        return LS_REFUSE_VALUE(err, layer->written, "a model may have at most %d layers",
                               LS_MOST_LAYERS);
    for (int i = 0; i < network->layer_count; i++)
        if (!strcmp(network->layer_names[i], layer->name))
            return LS_REFUSE_LAYER(err, layer, "has the name of an earlier layer; rename one");
    LS_TRY(LS_GROW(network->layer_names, network->layer_count, builder->graph->pool, err));
    network->layer_names[network->layer_count++] = layer->name;
    return 0;
}

int ls_build_layers(ls_builder *builder, const ls_value *layers, const char *parent,
                    const char *list, ls_error *err) {
    if (layers->kind != LS_LIST)
        return ls_expected(layers, *list ? list : "layers", "a list of layers", err);
    for (int i = 0; i < layers->count; i++) {
        ls_layer layer;
        LS_TRY(read_layer(&layer, layers->entries[i].value, err));
        LS_TRY(name_layer(&layer, builder, parent, list, i, err));
        LS_TRY(ls_check_token_reader(builder, &layer, err));
        LS_TRY(layer.type->build(builder, &layer, err));
    }
    return 0;
}
