/* layers.c: each YAML layer's options and parameters, and the ops that it adds. */
#include <inttypes.h>
#include <math.h>

#include "model/sequence_layers.h"

static ls_dims dims_of(const ls_builder *builder) {
    return ls_flow_dims(builder, builder->flow);
}

/* ---- Windows ---- */

static int require_pixels(const ls_builder *builder, const ls_layer *layer, ls_error *err) {
    if (dims_of(builder).rank > 2) return 0;
    return LS_REFUSE_LAYER(err, layer,
                           "needs an image or a signal, but gets the vector %s; move it before "
                           "flatten, or give data.shape if the samples are flat rows",
                           ls_flow_text(builder, builder->flow).text);
}

static int read_for_each_axis(ls_dims *list, const ls_layer *layer, const char *key, int axes,
                              int64_t least, ls_error *err) {
    const ls_yaml *value = ls_layer_option(layer, key);
    if (!value) return 0;
    bool listed = value->kind == LS_LIST;
    if (listed && value->count != axes)
        return ls_expected(value, key,
                           axes == 3   ? "one number or three on a volume"
                           : axes == 2 ? "a number or a pair"
                                       : "one number on a signal",
                           err);
    ls_range range = {.least = (double)least, .most = LS_LARGEST_WINDOW};
    for (list->rank = 0; list->rank < axes; list->rank++)
        LS_TRY(ls_read_integer(&list->at[list->rank],
                               listed ? value->entries[list->rank].value : value, key, range, err));
    return 0;
}

static int read_window(ls_window_attributes *window, const ls_builder *builder,
                       const ls_layer *layer, ls_error *err) {
    int axes = dims_of(builder).rank - 2;
    const ls_yaml *padding = ls_layer_option(layer, "padding");
    *window = (ls_window_attributes){.same = padding && ls_yaml_is(padding, "same"), .groups = 1};
    LS_TRY(require_pixels(builder, layer, err));
    LS_TRY(ls_layer_require(layer, "kernel", "3", err));
    LS_TRY(read_for_each_axis(&window->kernel, layer, "kernel", axes, 1, err));
    LS_TRY(read_for_each_axis(&window->stride, layer, "stride", axes, 1, err));
    LS_TRY(read_for_each_axis(&window->dilation, layer, "dilation", axes, 1, err));
    LS_TRY(read_for_each_axis(&window->output_padding, layer, "output_padding", axes, 0, err));
    if (window->same && window->output_padding.rank)
        return LS_REFUSE_LAYER(
            err, layer,
            "has padding: same, which settles its output's size; remove output_padding");
    if (window->same || (padding && ls_yaml_is(padding, "valid"))) return 0;
    if (padding && padding->kind == LS_SCALAR && *padding->text > '9')
        return ls_expected(padding, "padding", "a number, same or valid", err);
    return read_for_each_axis(&window->padding, layer, "padding", axes, 0, err);
}

static int build_pool(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_window_attributes window;
    LS_TRY(read_window(&window, builder, layer, err));
    window.skips_padding = window.same && layer->type.op == &ls_op_avgpool; /* as in Keras */
    int x = ls_channels_first(builder);
    return ls_builder_pass_on(builder, layer,
                              ls_emit(builder->graph, layer->type.op, &window, &x, 1), err);
}

static int build_global_avgpool(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    LS_TRY(require_pixels(builder, layer, err));
    ls_reduce_attributes over = {.axes = {dims_of(builder).rank - 2, {2, 3, 4}}};
    int x = ls_channels_first(builder);
    return ls_builder_pass_on(builder, layer, LS_EMIT(builder->graph, mean, &over, x), err);
}

static int build_upsample(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_resize_attributes resize = {0};
    int mode = 0, axes = dims_of(builder).rank - 2;
    LS_TRY(require_pixels(builder, layer, err));
    resize.scale = ls_repeated(axes, 2);
    LS_TRY(read_for_each_axis(&resize.scale, layer, "scale", axes, 1, err));
    LS_TRY(ls_layer_choice(&mode, layer, "mode", ls_resize_modes, err));
    resize.mode = mode;
    int x = ls_channels_first(builder);
    return ls_builder_pass_on(builder, layer, LS_EMIT(builder->graph, resize, &resize, x), err);
}

/* ---- Convolutions and linear layers ---- */

static int read_out(int64_t *out, const ls_builder *builder, const ls_layer *layer, ls_error *err) {
    LS_TRY(ls_layer_require(layer, "out", "32", err));
    *out = builder->outputs;
    if (ls_yaml_is(ls_layer_option(layer, "out"), "classes")) return 0;
    return ls_layer_count(out, layer, "out", err);
}

/* PyTorch's default, and what torchvision gives its convolutions and MobileNet's classifier. */
enum { DEFAULT_INIT, KAIMING_INIT, SMALL_INIT };

/* Adds the layer's op, with a weight of this shape. */
static int add_product(ls_builder *builder, const ls_layer *layer, const void *attributes,
                       ls_dims shape, int64_t out, ls_error *err) {
    static const char *const inits[] = {"default", "kaiming", "small", NULL};
    int init = DEFAULT_INIT;
    bool has_bias = true;
    LS_TRY(ls_layer_choice(&init, layer, "init", inits, err));
    LS_TRY(ls_layer_flag(&has_bias, layer, "bias", err));
    double taps = (double)ls_extent_of(shape, 2, shape.rank, 1);
    double fan_in = (double)shape.at[1] * taps, fan_out = (double)shape.at[0] * taps;
    ls_parameter weight = {"weight", .shape = shape}, bias = {"bias", .shape = LS_DIMS(out)};
    if (init == DEFAULT_INIT)
        weight.initial = bias.initial = (ls_initializer){LS_UNIFORM, .size = 1 / sqrt(fan_in)};
    else
        weight.initial =
            (ls_initializer){LS_NORMAL, .size = init == SMALL_INIT ? 0.01 : sqrt(2 / fan_out)};
    int inputs[3] = {builder->flow.value, ls_builder_parameter(builder, layer, weight)};
    if (has_bias) inputs[2] = ls_builder_parameter(builder, layer, bias);
    return ls_builder_pass_on(
        builder, layer,
        ls_emit(builder->graph, layer->type.op, attributes, inputs, LS_COUNT(inputs)), err);
}

static int build_conv(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_window_attributes window;
    int64_t in = dims_of(builder).at[1], out;
    LS_TRY(read_out(&out, builder, layer, err));
    LS_TRY(read_window(&window, builder, layer, err));
    LS_TRY(ls_layer_count(&window.groups, layer, "groups", err));
    if (in % window.groups || out % window.groups)
        return LS_REFUSE_LAYER(err, layer,
                               "has %" PRId64 " groups, which must divide its %" PRId64
                               " input and %" PRId64 " output channels",
                               window.groups, in, out);
    bool transposed = layer->type.op == &ls_op_conv_transpose;
    ls_dims shape = ls_with_rank(window.kernel, window.kernel.rank + 2);
    shape.at[0] = transposed ? in : out;
    shape.at[1] = (transposed ? out : in) / window.groups;
    ls_channels_first(builder);
    return add_product(builder, layer, &window, shape, out, err);
}

static int build_flatten(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    if (dims_of(builder).rank == 2) return 0;
    int x = ls_channels_first(builder);
    return ls_builder_pass_on(builder, layer, LS_EMIT(builder->graph, flatten, NULL, x), err);
}

/* On a sequence it takes each step by itself. */
static int build_linear(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_dims x = dims_of(builder);
    int64_t out;
    if (builder->lengths && x.rank > 2)
        ls_steps_first(builder);
    else if (ls_extent_of(x, 2, x.rank, 1) == 1)
        LS_TRY(build_flatten(builder, layer, err));
    else
        return LS_REFUSE_LAYER(
            err, layer, "needs a vector, but gets %s; put flatten or global_avgpool before it",
            ls_flow_text(builder, builder->flow).text);
    LS_TRY(read_out(&out, builder, layer, err));
    return add_product(builder, layer, NULL, LS_DIMS(out, x.at[1]), out, err);
}

/* ---- Normalization ---- */

static int build_norm(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    static const ls_parameter parameters[] = {
        {"weight", .initial.size = 1},
        {.name = "bias"},
        {"running_mean", .kind = LS_RUNNING_MEAN},
        {"running_var", .kind = LS_RUNNING_VARIANCE, .initial.size = 1}};
    const ls_op *op = layer->type.op;
    ls_norm_attributes norm = {0};
    bool affine = op != &ls_op_instancenorm;
    ls_default_attributes(&norm, op);
    if (op == &ls_op_groupnorm) LS_TRY(ls_layer_require(layer, "groups", "8", err));
    if (op == &ls_op_instancenorm) LS_TRY(require_pixels(builder, layer, err));
    LS_TRY(ls_layer_count(&norm.groups, layer, "groups", err));
    LS_TRY(ls_layer_number(&norm.eps, layer, "eps", (ls_range){.least = 1e-30, .most = 1}, err));
    LS_TRY(ls_layer_number(&norm.momentum, layer, "momentum", (ls_range){.most = 1}, err));
    LS_TRY(ls_layer_flag(&affine, layer, "affine", err));
    int inputs[1 + LS_COUNT(parameters)] = {op == &ls_op_layernorm ? builder->flow.value
                                                                   : ls_channels_first(builder)};
    norm.axis = builder->flow.steps_first ? 2 : 1;
    for (int k = 1; affine && k < op->most_inputs; k++) {
        ls_parameter parameter = parameters[k - 1];
        parameter.shape = LS_DIMS(dims_of(builder).at[1]);
        inputs[k] = ls_builder_parameter(builder, layer, parameter);
    }
    return ls_builder_pass_on(builder, layer,
                              ls_emit(builder->graph, op, &norm, inputs, op->most_inputs), err);
}

/* ---- Branches ---- */

static int build_branch(ls_flow *end, ls_builder *builder, const ls_layer *layer, const char *key,
                        ls_flow start, ls_error *err) {
    const ls_yaml *layers = ls_layer_option(layer, key);
    builder->flow = start;
    if (layers && !ls_yaml_is(layers, "none"))
        LS_TRY(ls_build_layers(builder, layers, layer->name, key, err));
    builder->graph->layer = layer->name;
    *end = builder->flow;
    return 0;
}

/* A residual adds its two branches, and a concat joins their channels. */
static int build_branches(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_flow start = builder->flow, body, shortcut;
    bool adds = layer->type.op == &ls_op_add;
    LS_TRY(ls_layer_require(layer, "layers", "[...]", err));
    LS_TRY(build_branch(&body, builder, layer, "layers", start, err));
    LS_TRY(build_branch(&shortcut, builder, layer, "shortcut", start, err));
    ls_dims wanted = ls_flow_dims(builder, body);
    if (!adds) wanted.at[1] = dims_of(builder).at[1];
    if (!ls_same_dims(wanted, dims_of(builder)))
        return LS_REFUSE_LAYER(err, layer,
                               "cannot %s its layers' %s to its shortcut's %s; give it a shortcut "
                               "that makes the same %s",
                               adds ? "add" : "join", ls_flow_text(builder, body).text,
                               ls_flow_text(builder, shortcut).text,
                               adds ? "shape" : "size, or keep the size with padding: same");
    int inputs[] = {body.value,
                    body.steps_first ? ls_steps_first(builder) : ls_channels_first(builder)};
    ls_axis_attributes channels = {body.steps_first ? 2 : 1};
    return ls_builder_pass_on(
        builder, layer, ls_emit(builder->graph, layer->type.op, adds ? NULL : &channels, inputs, 2),
        err);
}

/* ---- The rest ---- */

/* Its options are its op's attributes, which are numbers. */
static int build_activation(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    const ls_op *op = layer->type.op;
    float numbers[LS_MOST_OPTIONS];
    ls_default_attributes(numbers, op);
    for (const ls_attribute *each = op->attributes; each && each->name; each++)
        LS_TRY(ls_layer_number(&numbers[each->offset / sizeof *numbers], layer, each->name,
                               (ls_range){.least = each->least, .most = each->most}, err));
    return ls_builder_pass_on(builder, layer,
                              ls_emit(builder->graph, op, numbers, &builder->flow.value, 1), err);
}

static int build_prelu(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    bool per_channel = false;
    LS_TRY(ls_layer_flag(&per_channel, layer, "per_channel", err));
    ls_parameter slope = {"weight", .shape = LS_DIMS(per_channel ? dims_of(builder).at[1] : 1),
                          .initial.size = 0.25};
    int x = ls_channels_first(builder), weight = ls_builder_parameter(builder, layer, slope);
    return ls_builder_pass_on(builder, layer, LS_EMIT(builder->graph, prelu, NULL, x, weight), err);
}

static int build_dropout(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    float p = 0;
    LS_TRY(ls_layer_require(layer, "p", "0.5", err));
    LS_TRY(ls_layer_number(&p, layer, "p", (ls_range){.most = 0.999}, err));
    return ls_builder_dropout(builder, layer, p, err);
}

#define CONV_OPTIONS "out", "kernel", "stride", "padding", "dilation", "groups", "bias", "init"

static const ls_layer_type types[] = {
    {"conv", build_conv, {CONV_OPTIONS, "name"}, &ls_op_conv},
    {"conv_transpose", build_conv, {CONV_OPTIONS, "output_padding", "name"}, &ls_op_conv_transpose},
    {"linear", build_linear, {"out", "bias", "init", "name"}, &ls_op_linear},
    {"batchnorm", build_norm, {"momentum", "eps", "name"}, &ls_op_batchnorm},
    {"groupnorm", build_norm, {"groups", "eps", "name"}, &ls_op_groupnorm},
    {"layernorm", build_norm, {"eps", "name"}, &ls_op_layernorm},
    {"instancenorm", build_norm, {"eps", "affine", "name"}, &ls_op_instancenorm},
    {"maxpool", build_pool, {"kernel", "stride", "padding", "name"}, &ls_op_maxpool},
    {"avgpool", build_pool, {"kernel", "stride", "padding", "name"}, &ls_op_avgpool},
    {"global_avgpool", build_global_avgpool, {"name"}, NULL},
    {"upsample", build_upsample, {"scale", "mode", "name"}, NULL},
    {"flatten", build_flatten, {"name"}, NULL},
    {"prelu", build_prelu, {"per_channel", "name"}, NULL},
    {"dropout", build_dropout, {"p", "name"}, NULL},
    {"residual", build_branches, {"layers", "shortcut", "name"}, &ls_op_add},
    {"concat", build_branches, {"layers", "shortcut", "name"}, &ls_op_concat},
    {"embedding", ls_build_embedding, {"vocabulary", "out", "name"}, NULL},
    {"lstm", ls_build_lstm, {"hidden", "layers", "dropout", "name"}, NULL},
    {"sequence_pool", ls_build_sequence_pool, {"mode", "name"}, NULL},
};

/* After those come the activations, from the table of ops. */
bool ls_layer_type_at(ls_layer_type *type, int index) {
    if (index < LS_COUNT(types)) {
        *type = types[index];
        return true;
    }
    const ls_op *op;
    for (int i = 0, left = index - LS_COUNT(types); (op = ls_op_at(i)); i++)
        if (op->is_layer && !left--) break;
    if (!op) return false;
    *type = (ls_layer_type){op->name, build_activation, .op = op};
    const char **option = type->options;
    for (const ls_attribute *each = op->attributes; each && each->name; each++)
        *option++ = each->name;
    *option = "name";
    return true;
}
