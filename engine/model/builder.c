#include "model/builder.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "model/sequence_layers.h"

void ls_layer_complain(ls_error *err, const ls_layer *layer, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    ls_yaml_complain(err, layer->written, "layer %s (%s) %s", layer->name, layer->type.name, cause);
}

const ls_yaml *ls_layer_option(const ls_layer *layer, const char *key) {
    const ls_yaml *value =
        layer->options->kind == LS_MAP ? ls_yaml_find(layer->options, key) : NULL;
    return value && !ls_yaml_is_null(value) ? value : NULL;
}

int ls_layer_require(const ls_layer *layer, const char *key, const char *example, ls_error *err) {
    if (ls_layer_option(layer, key)) return 0;
    return LS_REFUSE_LAYER(err, layer, "needs '%s', as in %s: {%s: %s}", key, layer->type.name, key,
                           example);
}

int ls_layer_count(int64_t *count, const ls_layer *layer, const char *key, ls_error *err) {
    const ls_yaml *value = ls_layer_option(layer, key);
    ls_range range = {.least = 1, .most = LS_LARGEST_COUNT};
    return value ? ls_read_integer(count, value, key, range, err) : 0;
}

int ls_layer_number(float *number, const ls_layer *layer, const char *key, ls_range range,
                    ls_error *err) {
    const ls_yaml *value = ls_layer_option(layer, key);
    double read = *number;
    if (value) LS_TRY(ls_read_number(&read, value, key, range, err));
    *number = (float)read;
    return 0;
}

int ls_layer_flag(bool *flag, const ls_layer *layer, const char *key, ls_error *err) {
    const ls_yaml *value = ls_layer_option(layer, key);
    return value ? ls_read_flag(flag, value, key, err) : 0;
}

int ls_layer_choice(int *index, const ls_layer *layer, const char *key, const char *const *words,
                    ls_error *err) {
    const ls_yaml *value = ls_layer_option(layer, key);
    return value ? ls_read_choice(index, value, key, words, err) : 0;
}

/* ---- The flow ---- */

ls_dims ls_flow_dims(const ls_builder *builder, ls_flow flow) {
    ls_dims dims = builder->graph->values[flow.value].dims;
    return flow.steps_first ? ls_permuted(dims, LS_DIMS(0, 2, 1)) : dims;
}

ls_phrase ls_flow_text(const ls_builder *builder, ls_flow flow) {
    ls_dims dims = ls_with_axis_last(ls_flow_dims(builder, flow), LS_BATCH);
    dims.rank--;
    return ls_dims_text(dims);
}

static int turn(ls_builder *builder, bool steps_first) {
    ls_flow *flow = &builder->flow;
    if (flow->steps_first != steps_first)
        *flow = (ls_flow){ls_transpose(builder->graph, flow->value, LS_DIMS(0, 2, 1)), steps_first};
    return flow->value;
}

int ls_channels_first(ls_builder *builder) {
    return turn(builder, false);
}

int ls_steps_first(ls_builder *builder) {
    return turn(builder, true);
}

int ls_builder_pass_on(ls_builder *builder, const ls_layer *layer, int value, ls_error *err) {
    builder->flow.value = value;
    if (builder->graph->status != LOCKSTEP_BAD_INPUT) return builder->graph->status;
    ls_error cause = *err;
    return LS_REFUSE_YAML(err, layer->written, "%s", cause.message);
}

int ls_builder_parameter(ls_builder *builder, const ls_layer *layer, ls_parameter parameter) {
    ls_graph *graph = builder->graph;
    parameter.layer = layer->name;
    if (!graph->status)
        graph->status =
            LS_PRINT(parameter.name, graph->pool, graph->err, "%s.%s", layer->name, parameter.name);
    return ls_add_parameter(graph, parameter);
}

int ls_builder_dropout(ls_builder *builder, const ls_layer *layer, float p, ls_error *err) {
    if (p == 0) return 0;
    ls_dropout_attributes dropout = {.p = p};
    return ls_builder_pass_on(builder, layer,
                              LS_EMIT(builder->graph, dropout, &dropout, builder->flow.value), err);
}

/* ---- Lists of layers ---- */

static int find_type(ls_layer_type *type, const ls_yaml *word, ls_error *err) {
    ls_nearest nearest = {.word = word->text};
    char known[768] = "";
    for (int i = 0; ls_layer_type_at(type, i); i++)
        if (ls_yaml_is(word, type->name)) return 0;
    for (int i = 0; ls_layer_type_at(type, i); i++) {
        ls_nearest_offer(&nearest, type->name);
        ls_append(known, sizeof known, "%s%s", i ? ", " : "", type->name);
    }
    if (ls_ends_with(word->text, "softmax"))
        return LS_REFUSE_YAML(
            err, word,
            "there is no layer '%.64s': the loss and predict already apply softmax "
            "(for bce, sigmoid) to the last layer's outputs; remove it",
            word->text);
    return LS_REFUSE_YAML(err, word, "unknown layer '%.64s'; did you mean '%s'? The layers are %s",
                          word->text, nearest.best, known);
}

static int read_layer(ls_layer *layer, const ls_yaml *written, ls_error *err) {
    static const ls_yaml no_options = {.kind = LS_SCALAR, .text = ""};
    *layer = (ls_layer){.written = written, .options = &no_options};
    if (written->kind == LS_SCALAR) return find_type(&layer->type, written, err);
    if (written->kind != LS_MAP || written->count != 1)
        return LS_REFUSE_YAML(err, written,
                              "a layer is one name, or one name with options, as in "
                              "'- conv: {out: 32, kernel: 3}'; check the dash and the indent");
    LS_TRY(find_type(&layer->type, written->entries[0].key, err));
    layer->options = written->entries[0].value;
    return ls_check_options(layer->options, layer->type.name, layer->type.options, err);
}

static int name_layer(ls_layer *layer, ls_builder *builder, const char *parent, const char *list,
                      int number, ls_error *err) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
    ls_phrase numbered = ls_phrase_of("%s%s%d", list, *list ? "." : "", number);
    const char *own = numbered.text;
    const ls_yaml *given = ls_layer_option(layer, "name");
    if (given) {
        LS_TRY(ls_read_text(&own, given, "name", err));
        if (!*own || strlen(own) > 64 || own[strspn(own, allowed)])
            return ls_expected(given, "name", "up to 64 letters, digits, dots and underscores",
                               err);
    }
    LS_TRY(LS_PRINT(layer->name, builder->graph->pool, err, "%s%s%s", parent, *parent ? "." : "",
                    own));
    if (builder->names.count == LS_MOST_LAYERS)
        return LS_REFUSE_YAML(err, layer->written, "a model may have at most %d layers",
                              LS_MOST_LAYERS);
    if (builder->names.count && ls_lexicon_find(&builder->names, layer->name) >= 0)
        return LS_REFUSE_LAYER(err, layer, "has the name of an earlier layer; rename one");
    builder->graph->layer = layer->name;
    return ls_lexicon_add(&builder->names, (ls_word){.text = layer->name}, builder->graph->pool,
                          err);
}

int ls_build_layers(ls_builder *builder, const ls_yaml *layers, const char *parent,
                    const char *list, ls_error *err) {
    if (layers->kind != LS_LIST)
        return ls_expected(layers, *list ? list : "layers", "a list of layers", err);
    for (int i = 0; i < layers->count; i++) {
        ls_layer layer;
        LS_TRY(read_layer(&layer, layers->entries[i].value, err));
        LS_TRY(name_layer(&layer, builder, parent, list, i, err));
        LS_TRY(ls_check_token_reader(builder, &layer, err));
        LS_TRY(layer.type.build(builder, &layer, err));
    }
    return 0;
}

static int end_with_pixels(ls_builder *builder, const ls_yaml *last, ls_error *err) {
    ls_graph *graph = builder->graph;
    ls_dims wanted = graph->values[graph->inputs->value].dims;
    wanted.at[1] = builder->outputs;
    if (!ls_same_dims(ls_flow_dims(builder, builder->flow), wanted))
        return LS_REFUSE_YAML(err, last,
                              "the last layer gives %s, but the masks need %s; bring the size back "
                              "with upsample or conv_transpose, keep it with padding: same, and "
                              "end with '- conv: {out: classes, kernel: 1}'",
                              ls_dims_text(ls_flow_dims(builder, builder->flow)).text,
                              ls_dims_text(wanted).text);
    ls_add_output(graph, "scores", builder->flow.value);
    return graph->status;
}

int ls_build_model(ls_builder *builder, const ls_yaml *layers, ls_error *err) {
    ls_graph *graph = builder->graph;
    LS_TRY(graph->status);
    LS_TRY(ls_build_layers(builder, layers, "", "", err));
    if (!graph->held->parameter_count)
        return LS_REFUSE_YAML(err, layers,
                              "the model has no weights; end it with '- linear: {out: classes}'");
    if (builder->dense)
        return end_with_pixels(builder, layers->entries[layers->count - 1].value, err);
    ls_dims y = ls_flow_dims(builder, builder->flow);
    if (y.at[1] != builder->outputs || ls_extent_of(y, 2, y.rank, 1) > 1)
        return LS_REFUSE_YAML(err, layers->entries[layers->count - 1].value,
                              "the last layer gives %s, but the targets need [%" PRId64
                              "]; end the model with %s and '- linear: {out: classes}'%s",
                              ls_flow_text(builder, builder->flow).text, builder->outputs,
                              builder->lengths ? "sequence_pool" : "flatten",
                              !builder->lengths && y.rank > 2 && y.at[1] == builder->outputs
                                  ? ". If it is for masks, keep the input's size with padding: "
                                    "same, and bring it back with upsample"
                                  : "");
    int scores = builder->flow.value;
    ls_add_output(graph, "scores", y.rank > 2 ? LS_EMIT(graph, flatten, NULL, scores) : scores);
    return graph->status;
}
