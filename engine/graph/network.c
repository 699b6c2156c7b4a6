#include "graph/network.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/embedded.h"
#include "graph/sequence.h"
#include "kernels/quanta.h"
#include "kernels/random.h"

extern const ls_embedded ls_presets[];

int ls_network_layers(const ls_value **layers, const ls_model_settings *model, ls_pool *pool,
                      ls_error *err) {
    *layers = model->layers;
    if (model->layers && model->preset)
        return LS_REFUSE(err, "the model has both layers and a preset; remove one");
    if (model->layers) return 0;
    const ls_embedded *preset = model->preset ? ls_embedded_find(ls_presets, model->preset) : NULL;
    if (preset)
        return ls_value_parse(layers, preset->text, (int64_t)strlen(preset->text), preset->name,
                              false, pool, err);
    char known[256];
    ls_embedded_names(known, sizeof known, ls_presets);
    if (model->preset)
        return LS_REFUSE(err, "unknown preset '%.64s'; the presets are %s", model->preset, known);
    return LS_REFUSE(err, "the config has no model; give model.layers, or a model.preset: %s",
                     known);
}

int ls_network_declared_outputs(int64_t *outputs, const ls_model_settings *model, ls_pool *pool,
                                ls_error *err) {
    const ls_value *layers;
    LS_TRY(ls_network_layers(&layers, model, pool, err));
    *outputs = model->classes;
    for (int i = layers->count - 1; !model->classes && i >= 0; i--) {
        const ls_value *layer = layers->entries[i].value;
        if (layer->kind != LS_MAP || layer->count != 1) continue;
        const ls_value *options = layer->entries[0].value;
        const ls_value *out = options->kind == LS_MAP ? ls_value_find(options, "out") : NULL;
        if (!out) continue;
        if (ls_value_is(out, "classes")) return 0;
        return ls_read_integer(outputs, out, "out",
                               (ls_range){.least = 1, .most = LS_LARGEST_COUNT}, err);
    }
    return 0;
}

static int add_input(ls_builder *builder, ls_error *err) {
    const ls_sample_form *form = &builder->network->input;
    if (ls_sample_elements(form->shape) > INT32_MAX)
        return LS_REFUSE(err, "a sample may have at most 2^31 values; check data.shape");
    ls_graph *graph = builder->graph;
    ls_node node = {.desc = {.kind = LS_INPUT, .x = form->shape, .y = form->shape},
                    .layer = "input"};
    static const struct {
        ls_role role;
        ls_region region;
    } reads[] = {{LS_X, LS_IN_SAMPLES},
                 {LS_TABLE, LS_IN_INPUT_TABLE},
                 {LS_IDS, LS_IN_IDS},
                 {LS_CONTROL, LS_IN_CONTROL}};
    for (int i = 0; i < LS_COUNT(reads); i++)
        LS_TRY(ls_graph_add_argument(graph, &node, reads[i].role,
                                     (ls_tensor){.region = reads[i].region}, err));
    LS_TRY(ls_graph_add_output(graph, &node, LS_Y, err));
    builder->flow = (ls_flow){node.arguments[LS_Y], form->shape, form->axes};
    return ls_graph_append(graph, &node, err);
}

static int add_output(ls_builder *builder, const ls_value *layers, ls_error *err) {
    ls_network *network = builder->network;
    if (!network->parameter_count)
        return LS_REFUSE_VALUE(err, layers,
                               "the model has no weights; end it with '- linear: {out: classes}'");
    ls_shape shape = builder->flow.shape;
    if (ls_sample_elements(shape) != network->outputs ||
        (builder->flow.axes && shape.h * shape.w > 1))
        return LS_REFUSE_VALUE(err, layers->entries[layers->count - 1].value,
                               "the last layer gives %s, but the targets need [%" PRId64
                               "]; end the model with %s and '- linear: {out: classes}'",
                               ls_flow_text(&builder->flow).text, network->outputs,
                               builder->lengths ? "sequence_pool" : "flatten");
    ls_layer end = {.name = "output"};
    LS_TRY(ls_builder_reorder(builder, &end, err));
    network->graph.output = builder->flow.tensor;

    const char *last = network->parameters[network->parameter_count - 1].layer;
    for (int i = 0; i < network->parameter_count; i++)
        network->parameters[i].in_last_layer = network->parameters[i].layer == last;
    return 0;
}

static bool covers(const char *prefix, const char *layer) {
    size_t length = strlen(prefix);
    return !strncmp(prefix, layer, length) && (!layer[length] || layer[length] == '.');
}

/* The layers that have weights, each name up to its first dot. */
static void list_weighted_layers(char *list, size_t size, const ls_network *network) {
    enum { MOST_LISTED = 20 };
    ls_phrase last = {""};
    for (int i = 0, listed = 0; i < network->parameter_count && listed <= MOST_LISTED; i++) {
        const char *layer = network->parameters[i].layer;
        if (i && covers(last.text, layer)) continue;
        last = ls_phrase_of("%.*s", (int)strcspn(layer, "."), layer);
        ls_append(list, size, "%s%s", i ? ", " : "", listed++ < MOST_LISTED ? last.text : "...");
    }
}

static int check_frozen_name(const ls_network *network, const char *name, ls_error *err) {
    ls_nearest nearest = {.word = name};
    for (int i = 0; i < network->parameter_count; i++) {
        if (covers(name, network->parameters[i].layer)) return 0;
        ls_nearest_offer(&nearest, network->parameters[i].layer);
    }
    if (strchr(name, ','))
        return LS_REFUSE(err, "freeze: several names go in brackets, as in freeze=[%.200s]", name);
    char known[1400] = "";
    list_weighted_layers(known, sizeof known, network);
    if (strchr(name, '.'))
        ls_append(known, sizeof known, ", and the nearest name is '%s'", nearest.best);
    for (int i = 0; i < network->layer_count; i++)
        if (covers(name, network->layer_names[i]))
            return LS_REFUSE(err, "freeze: layer %s has no weights; those that do are %s", name,
                             known);
    return LS_REFUSE(err, "freeze: no layer is called '%.64s'; those with weights are %s", name,
                     known);
}

static int freeze(ls_network *network, const ls_model_settings *model, ls_error *err) {
    ls_learning frozen = !model->unfreeze_epoch       ? LS_NEVER_LEARNS
                         : model->unfreeze_epoch == 1 ? LS_LEARNS_FROM_START
                                                      : LS_LEARNS_ONCE_UNFROZEN;
    for (int f = 0; f < model->freeze.count; f++) {
        LS_TRY(check_frozen_name(network, model->freeze.items[f], err));
        for (int i = 0; i < network->parameter_count; i++)
            if (covers(model->freeze.items[f], network->parameters[i].layer))
                network->parameters[i].learning = frozen;
    }
    bool learns = false;
    for (int i = 0; i < network->parameter_count; i++) {
        ls_parameter *parameter = &network->parameters[i];
        if (parameter->statistic) {
            network->measures_norms |= parameter->learning != LS_NEVER_LEARNS;
            parameter->learning = LS_NEVER_LEARNS;
        }
        learns |= parameter->learning == LS_LEARNS_FROM_START;
    }
    return learns ? 0 : LS_REFUSE(err, "freeze covers every layer; leave at least one to train");
}

/* What learns lies in the order in which the backward pass finishes it, so that a bucket of
 * gradients is one run of memory. */
static int lay_out_parameters(ls_network *network, ls_error *err) {
    int count = network->parameter_count, placed = 0;
    LS_TRY(LS_NEW(network->flat_order, count, network->graph.pool, err));
    for (ls_learning learning = 0; learning <= LS_NEVER_LEARNS; learning++) {
        for (int k = 0; k < count; k++) {
            int i = learning == LS_NEVER_LEARNS ? k : count - 1 - k;
            ls_parameter *parameter = &network->parameters[i];
            if (parameter->learning != learning) continue;
            parameter->first = ls_round_up(network->elements, parameter->packed ? 1 : 4);
            network->elements = parameter->first + parameter->count;
            network->flat_order[placed++] = i;
        }
        network->elements = ls_round_up(network->elements, 4);
        if (learning != LS_NEVER_LEARNS) network->learned[learning] = network->elements;
    }
    if (network->elements >= LS_TOO_LARGE / 16)
        return LS_REFUSE(err, "the model has over 2^38 weights; make it smaller");
    for (int id = 1; id < network->graph.tensor_count; id++) {
        ls_tensor *tensor = &network->graph.tensors[id];
        if (tensor->region == LS_IN_WEIGHTS)
            tensor->offset = 4 * network->parameters[tensor->parameter].first;
    }
    return 0;
}

/* A vector is one row, so each of its values is a line. A line's bound is a byte to send, so a
 * matrix has lines for its columns only where those add little: 1/32 of it, or a few bytes. */
static ls_grid grid_of(const ls_parameter *parameter) {
    enum { ENOUGH_ROWS = 8, FEW_COLUMNS = 64 };
    int64_t rows = parameter->axes > 1 ? parameter->shape[0] : 1, width = parameter->count / rows;
    bool has_columns = parameter->axes == 1 || rows >= ENOUGH_ROWS || width <= FEW_COLUMNS;
    return (ls_grid){rows, width, has_columns ? width : 0};
}

static void lay_out_lines(ls_network *network) {
    for (int k = 0; k < network->parameter_count; k++) {
        ls_parameter *parameter = &network->parameters[network->flat_order[k]];
        parameter->grid = grid_of(parameter);
        parameter->first_line = network->lines[LS_UNFROZEN_PHASE];
        for (int phase = (int)parameter->learning; phase < LS_TRAINING_PHASES; phase++)
            network->lines[phase] += ls_line_count(&parameter->grid);
    }
}

static void lay_out_tallies(ls_network *network) {
    ls_graph *graph = &network->graph;
    for (ls_phase phase = 0; phase < LS_TRAINING_PHASES; phase++) {
        network->tallies[phase] = phase ? network->tallies[phase - 1] : 0;
        for (const ls_node *norm = graph->nodes; norm < graph->nodes + graph->node_count; norm++) {
            if (norm->desc.kind != LS_NORM) continue;
            int weight = graph->tensors[norm->arguments[LS_W]].parameter;
            if ((int)network->parameters[weight].learning != (int)phase) continue;
            graph->tensors[norm->arguments[LS_TALLY]].offset = ls_tally_bytes(network, phase);
            network->tallies[phase] +=
                ls_argument_bytes(&norm->desc, LS_TALLY) / LS_SIZEOF(ls_tally);
        }
    }
}

int ls_network_build(ls_network *network, const ls_model_settings *model,
                     const ls_sample_form *input, int64_t outputs, ls_pool *pool, ls_error *err) {
    *network = (ls_network){.graph = {.pool = pool}, .input = *input, .outputs = outputs};
    ls_builder builder = {.network = network, .graph = &network->graph};
    const ls_value *layers;
    LS_TRY(ls_network_layers(&layers, model, pool, err));
    LS_TRY(input->stored == LS_I32 ? ls_build_token_input(&builder, err)
                                   : add_input(&builder, err));
    LS_TRY(ls_build_layers(&builder, layers, "", "", err));
    LS_TRY(add_output(&builder, layers, err));
    LS_TRY(freeze(network, model, err));
    LS_TRY(lay_out_parameters(network, err));
    lay_out_lines(network);
    lay_out_tallies(network);
    return 0;
}

void ls_parameter_initialize(float *values, const ls_network *network, int parameter, ls_span span,
                             int64_t seed) {
    ls_initializer initial = network->parameters[parameter].initial;
    uint64_t key = ls_key((uint64_t)seed, LS_FOR_WEIGHTS, parameter);
    for (int64_t i = span.first; i < span.end; i++) {
        float unit = 1, u = ls_uniform(key, 2 * i);
        if (initial.distribution == LS_UNIFORM) unit = 2 * u - 1;
        if (initial.distribution == LS_NORMAL)
            unit = sqrtf(-2 * logf(1 - u)) * cosf(2 * (float)M_PI * ls_uniform(key, 2 * i + 1));
        *values++ =
            i < network->parameters[parameter].leading_zeros ? 0 : unit * (float)initial.size;
    }
}
