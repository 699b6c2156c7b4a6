#include "model/network.h"

#include <inttypes.h>
#include <string.h>

#include "base/embedded.h"
#include "ir/serialize.h"
#include "ir/verify.h"
#include "model/builder.h"
#include "model/last_layer.h"
#include "model/parameters.h"
#include "model/unet.h"
#include "passes/passes.h"

extern const ls_embedded ls_presets[];

/* The model's layers, from its preset if it has one. */
static int find_layers(const ls_yaml **layers, const ls_model_settings *model,
                       const ls_sample_form *form, ls_pool *pool, ls_error *err) {
    *layers = model->layers;
    if (model->layers && model->preset)
        return LS_REFUSE(err, "the model has both layers and a preset; remove one");
    if (model->layers) return 0;
    if (ls_is_unet(model->preset)) {
        char text[4096];
        ls_write_unet(text, sizeof text, form);
        return ls_yaml_parse(layers, text, (int64_t)strlen(text), "unet", false, pool, err);
    }
    const ls_embedded *preset = model->preset ? ls_embedded_find(ls_presets, model->preset) : NULL;
    if (preset)
        return ls_yaml_parse(layers, preset->text, (int64_t)strlen(preset->text), preset->name,
                             false, pool, err);
    char known[256];
    ls_embedded_names(known, sizeof known, ls_presets);
    ls_append(known, sizeof known, ", unet");
    if (model->preset)
        return LS_REFUSE(err, "unknown preset '%.64s'; the presets are %s", model->preset, known);
    return LS_REFUSE(
        err, "the config has no model; give model.layers, model.onnx, or a model.preset: %s",
        known);
}

int ls_network_declared_outputs(int64_t *outputs, const ls_model_settings *model, ls_pool *pool,
                                ls_error *err) {
    const ls_yaml *layers;
    LS_TRY(find_layers(&layers, model, &(ls_sample_form){0}, pool, err));
    *outputs = model->classes;
    for (int i = layers->count - 1; !model->classes && i >= 0; i--) {
        const ls_yaml *layer = layers->entries[i].value;
        if (layer->kind != LS_MAP || layer->count != 1) continue;
        const ls_yaml *options = layer->entries[0].value;
        const ls_yaml *out = options->kind == LS_MAP ? ls_yaml_find(options, "out") : NULL;
        if (!out) continue;
        if (ls_yaml_is(out, "classes")) return 0;
        return ls_read_integer(outputs, out, "out",
                               (ls_range){.least = 1, .most = LS_LARGEST_COUNT}, err);
    }
    return 0;
}

ls_dims ls_input_dims(const ls_sample_form *form) {
    ls_shape shape = form->shape;
    if (form->stored == LS_I32) return LS_DIMS(LS_BATCH, shape.w);
    ls_dims dims = LS_DIMS(LS_BATCH, shape.c);
    for (int k = LS_SPACE_AXES - form->axes; k < LS_SPACE_AXES; k++)
        dims.at[dims.rank++] = ls_size_of(form).at[k];
    return dims;
}

static ls_dims score_dims(const ls_sample_form *form, int64_t outputs) {
    ls_dims dims = form->masked ? ls_input_dims(form) : LS_DIMS(LS_BATCH, 0);
    dims.at[1] = outputs;
    return dims;
}

static int add_input(ls_graph *graph, const char *name, const ls_sample_form *form) {
    return ls_add_input(graph, name, form->stored == LS_I32 ? LS_INTEGER : LS_REAL,
                        ls_input_dims(form));
}

/* Each op's rule runs again, so a graph that does not name its sizes takes any. */
static int fit_to_samples(ls_graph *graph, const ls_sample_form *form, ls_error *err) {
    ls_graph written = *graph;
    const ls_value *input = &written.values[written.inputs->value];
    if (written.input_count > 1)
        return LS_REFUSE(err, "it has %d inputs, and the data gives one", written.input_count);
    if (input->dims.rank != ls_input_dims(form).rank ||
        (input->type == LS_INTEGER) != (form->stored == LS_I32))
        return LS_REFUSE(
            err, "it takes %s of %s, and the data gives %s of %s; check data.shape",
            input->type == LS_INTEGER ? "tokens" : "samples", ls_dims_text(input->dims).text,
            form->stored == LS_I32 ? "tokens" : "samples", ls_dims_text(ls_input_dims(form)).text);
    if (ls_same_dims(input->dims, ls_input_dims(form))) return 0;
    ls_rewrite rewrite;
    LS_TRY(ls_rewrite_begin(&rewrite, graph, &written, written.pool, err));
    rewrite.map[written.inputs->value] = add_input(graph, written.inputs->name, form);
    int status = ls_copy_rest(&rewrite);
    if (status)
        ls_error_place(err, "for samples of %s, in place of its %s",
                       ls_dims_text(ls_input_dims(form)).text, ls_dims_text(input->dims).text);
    return status;
}

static int read_graph(ls_network *network, const ls_model_settings *model, ls_error *err) {
    ls_graph *graph = &network->graph;
    LS_TRY(ls_graph_from_json(graph, model->graph.text, ls_find_op, err));
    LS_TRY(fit_to_samples(graph, &network->input, err));
    ls_dims scores = graph->values[graph->outputs->value].dims,
            wanted = score_dims(&network->input, network->outputs);
    if (!ls_writer_of(graph, ls_root_of(graph, graph->outputs->value)))
        return LS_REFUSE(err, "its first output is not computed by any node");
    if (ls_same_dims(scores, wanted)) return 0;
    bool starts_training = model->weights || model->onnx;
    if (!ls_same_but_for_channels(scores, wanted) || !starts_training)
        return LS_REFUSE(err,
                         "its first output is %s, but the targets need %s; end the model with a "
                         "score for each class%s",
                         ls_dims_text(scores).text, ls_dims_text(wanted).text,
                         network->input.masked ? " at each pixel" : "");
    network->resized = true;
    return ls_resize_last_layer(graph, network->outputs, err);
}

static int make_graph(ls_network *network, const ls_model_settings *model, ls_error *err) {
    ls_graph *graph = &network->graph;
    if (model->graph.text) {
        int status = read_graph(network, model, err);
        if (status) ls_error_place(err, "%s: its graph", model->graph.path);
        return status;
    }
    const ls_yaml *layers;
    LS_TRY(find_layers(&layers, model, &network->input, graph->pool, err));
    ls_builder builder = {graph, network->outputs, network->input.vocabulary, network->input.masked,
                          .flow.value = add_input(graph, "input", &network->input)};
    return ls_build_model(&builder, layers, err);
}

static int lay_out_graph(ls_graph *to, ls_graph *from, ls_error *err) {
    ls_rewrite rewrite;
    LS_TRY(ls_rewrite_begin(&rewrite, to, from, from->pool, err));
    LS_TRY(ls_lay_out(&rewrite));
    return LS_VERIFIES_PASSES ? ls_verify(to, "ls_lay_out", err) : 0;
}

static int lay_out(ls_network *network, ls_error *err) {
    ls_graph *graph = &network->laid_out;
    LS_TRY(lay_out_graph(graph, &network->graph, err));
    LS_TRY(ls_takes_any_length(&network->takes_any_length, graph, err));
    if (network->input.stored == LS_I32) network->input.vocabulary = INT32_MAX;
    LS_EACH_LIVE_NODE(node, graph) {
        network->recurrent |= node->op == &ls_op_lstm;
        if (node->op == &ls_op_embedding)
            network->input.vocabulary =
                ls_min(network->input.vocabulary,
                       ((const ls_sequence_attributes *)node->attributes)->words);
    }
    return 0;
}

int ls_network_build(ls_network *network, const ls_model_settings *model,
                     const ls_sample_form *input, int64_t outputs, ls_pool *pool, ls_error *err) {
    *network = (ls_network){
        .input = *input, .outputs = outputs, .from_file = model->graph.text && !model->onnx};
    if (ls_sample_elements(input->shape) > INT32_MAX)
        return LS_REFUSE(err, "a sample may have at most 2^31 values; check data.shape");
    LS_TRY(ls_graph_begin(&network->graph, pool, err));
    LS_TRY(make_graph(network, model, err));
    if (ls_max(network->graph.node_count, network->graph.held->parameter_count) > LS_MOST_NODES)
        return LS_REFUSE(err, "a model may have at most %d ops, and as many parameters",
                         LS_MOST_NODES);
    network->written_constants = network->graph.held->constant_count;
    LS_TRY(lay_out(network, err));
    LS_TRY(ls_settle_parameters(network, model, err));
    network->tiled = network->laid_out;
    return 0;
}

/* ---- Other sizes ---- */

typedef struct {
    const ls_model_settings *model; /* or else: */
    const ls_graph *graph;
    int64_t outputs;
} sizing;

static bool takes_size(void *context, const ls_sample_form *form) {
    const sizing *self = context;
    ls_pool pool = {0};
    ls_error unused;
    ls_network trial = {.input = *form, .outputs = self->outputs};
    trial.input.masked = true;
    ls_graph *graph = &trial.graph;
    if (self->graph) *graph = *self->graph;
    graph->pool = &pool;
    bool takes = self->graph ? !fit_to_samples(graph, form, &unused)
                             : !ls_graph_begin(graph, &pool, &unused) &&
                                   !make_graph(&trial, self->model, &unused);
    takes = takes && ls_same_dims(graph->values[graph->outputs->value].dims,
                                  score_dims(&trial.input, self->outputs));
    ls_pool_free(&pool);
    return takes;
}

static bool passes(ls_size_test *test, void *context, ls_sample_form form, ls_size size) {
    ls_set_size(&form, size);
    return ls_sample_elements(form.shape) <= INT32_MAX && test(context, &form);
}

/* Finds a multiple that suits all axes, and then takes back what each can spare. */
bool ls_round_size(ls_sample_form *form, ls_size origin, ls_size_test *test, void *context) {
    static const int multiples[] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 3, 9, 27, 48, 144, 5, 80};
    ls_size least = ls_size_of(form), size = least;
    bool found = false;
    for (int i = 0; !found && i < LS_COUNT(multiples); i++) {
        for (int k = LS_SPACE_AXES - form->axes, m = multiples[i]; k < LS_SPACE_AXES; k++)
            size.at[k] = least.at[k] + ((origin.at[k] - least.at[k]) % m + m) % m;
        found = passes(test, context, *form, size);
    }
    for (int k = 0; found && k < LS_SPACE_AXES; k++) {
        int64_t enough = size.at[k];
        for (size.at[k] = least.at[k]; size.at[k] < enough && !passes(test, context, *form, size);)
            size.at[k]++;
    }
    if (found) ls_set_size(form, size);
    return found;
}

bool ls_round_for_model(ls_sample_form *form, const ls_model_settings *model, int64_t outputs) {
    return ls_round_size(form, (ls_size){0}, takes_size, &(sizing){model, .outputs = outputs});
}

bool ls_round_for_network(ls_sample_form *form, const ls_network *network) {
    sizing self = {NULL, &network->graph, network->outputs};
    return ls_round_size(form, ls_size_of(&network->input), takes_size, &self);
}

/* The two graphs share their parameters, and this one's constants follow the other's. */
int ls_network_set_tile(ls_network *network, const ls_sample_form *tile, ls_error *err) {
    if (ls_equal_sizes(ls_size_of(tile), ls_size_of(&network->input))) return 0;
    ls_graph fitted = network->graph;
    LS_TRY(fit_to_samples(&fitted, tile, err));
    return lay_out_graph(&network->tiled, &fitted, err);
}

int ls_network_set_crop(ls_network *network, const ls_sample_form *crop, ls_error *err) {
    ls_graph fitted = network->graph;
    LS_TRY(fit_to_samples(&fitted, crop, err));
    ls_dims scores = fitted.values[fitted.outputs->value].dims;
    if (!ls_same_dims(scores, score_dims(crop, network->outputs)))
        return LS_REFUSE(err, "the model's output becomes %s", ls_dims_text(scores).text);
    return lay_out_graph(&network->laid_out, &fitted, err);
}
