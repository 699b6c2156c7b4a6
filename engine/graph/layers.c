/* layers.c: each layer's options, shape, parameters and forward kernels. */
#include <inttypes.h>
#include <math.h>

#include "graph/sequence.h"

/* ---- Windows ---- */

static int require_pixels(const ls_builder *builder, const ls_layer *layer, ls_error *err) {
    if (builder->flow.axes) return 0;
    return LS_REFUSE_LAYER(err, layer,
                           "needs an image or a signal, but gets the vector %s; move it before "
                           "flatten, or give data.shape if the samples are flat rows",
                           ls_flow_text(&builder->flow).text);
}

/* A signal's one axis is the width. */
static int read_pair(ls_pair *pair, const ls_layer *layer, const char *key, int axes, int64_t least,
                     ls_error *err) {
    const ls_value *value = ls_layer_option(layer, key);
    if (!value) return 0;
    bool listed = value->kind == LS_LIST;
    if (listed && value->count != axes)
        return ls_expected(value, key, axes == 2 ? "a number or a pair" : "one number on a signal",
                           err);
    ls_range range = {.least = (double)least, .most = 1 << 20};
    LS_TRY(ls_read_integer(&pair->w, listed ? value->entries[axes - 1].value : value, key, range,
                           err));
    if (axes == 1) return 0;
    return ls_read_integer(&pair->h, listed ? value->entries[0].value : value, key, range, err);
}

static int64_t slide(int64_t extent, int64_t size, int64_t stride, int64_t padding,
                     int64_t dilation) {
    int64_t room = extent + 2 * padding - dilation * (size - 1) - 1;
    return room < 0 ? 0 : room / stride + 1;
}

static int read_window(ls_kernel_desc *desc, const ls_builder *builder, const ls_layer *layer,
                       ls_error *err) {
    int axes = builder->flow.axes;
    ls_window *window = &desc->window;
    *window = (ls_window){.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};
    LS_TRY(require_pixels(builder, layer, err));
    LS_TRY(ls_layer_require(layer, "kernel", "3", err));
    LS_TRY(read_pair(&window->size, layer, "kernel", axes, 1, err));
    if (desc->kind != LS_CONV) window->stride = window->size;
    LS_TRY(read_pair(&window->stride, layer, "stride", axes, 1, err));
    LS_TRY(read_pair(&window->padding, layer, "padding", axes, 0, err));
    LS_TRY(read_pair(&window->dilation, layer, "dilation", axes, 1, err));
    desc->y.h =
        slide(desc->x.h, window->size.h, window->stride.h, window->padding.h, window->dilation.h);
    desc->y.w =
        slide(desc->x.w, window->size.w, window->stride.w, window->padding.w, window->dilation.w);
    if (desc->y.h && desc->y.w) return 0;
    return LS_REFUSE_LAYER(err, layer,
                           "has a kernel larger than its input, %s; use a smaller kernel, more "
                           "padding or fewer strides before it",
                           ls_flow_text(&builder->flow).text);
}

static int build_pool(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_node node = ls_builder_node(builder, layer, (ls_kernel_kind)layer->type->variant);
    LS_TRY(read_window(&node.desc, builder, layer, err));
    const ls_window *window = &node.desc.window;
    if (2 * window->padding.h > window->size.h || 2 * window->padding.w > window->size.w)
        return LS_REFUSE_LAYER(err, layer, "may have a padding of at most half its kernel");
    return ls_builder_emit(builder, layer, &node, err);
}

static int build_global_avgpool(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    LS_TRY(require_pixels(builder, layer, err));
    ls_node node = ls_builder_node(builder, layer, LS_AVGPOOL);
    ls_pair whole = {node.desc.x.h, node.desc.x.w};
    node.desc.window = (ls_window){.size = whole, .stride = whole, .dilation = {1, 1}};
    node.desc.y.h = node.desc.y.w = 1;
    builder->flow.axes = 0;
    return ls_builder_emit(builder, layer, &node, err);
}

/* ---- Convolutions and linear layers ---- */

static int read_out(int64_t *out, const ls_builder *builder, const ls_layer *layer, ls_error *err) {
    LS_TRY(ls_layer_require(layer, "out", "32", err));
    *out = builder->network->outputs;
    if (ls_value_is(ls_layer_option(layer, "out"), "classes")) return 0;
    return ls_layer_count(out, layer, "out", err);
}

/* PyTorch's default, and what torchvision gives its convolutions and MobileNet's classifier. */
enum { DEFAULT_INIT, KAIMING_INIT, SMALL_INIT };

static int add_weights(ls_builder *builder, const ls_layer *layer, ls_node *node,
                       ls_parameter weight, ls_error *err) {
    static const char *const inits[] = {"default", "kaiming", "small", NULL};
    const ls_value *init_option = ls_layer_option(layer, "init");
    const ls_value *bias_option = ls_layer_option(layer, "bias");
    int init = DEFAULT_INIT;
    bool has_bias = true;
    if (init_option) LS_TRY(ls_read_choice(&init, init_option, "init", inits, err));
    if (bias_option) LS_TRY(ls_read_flag(&has_bias, bias_option, "bias", err));

    ls_pair size = node->desc.window.size;
    double fan_in = (double)weight.channels * (double)weight.pixels;
    double fan_out = (double)node->desc.y.c * (double)(size.h * size.w);
    ls_parameter bias = {.name = "bias", .axes = 1, .shape = {node->desc.y.c}};
    weight.name = "weight";
    if (init == DEFAULT_INIT)
        weight.initial = bias.initial = (ls_initializer){LS_UNIFORM, 1 / sqrt(fan_in)};
    else
        weight.initial = (ls_initializer){LS_NORMAL, init == SMALL_INIT ? 0.01 : sqrt(2 / fan_out)};
    LS_TRY(ls_builder_parameter(&node->arguments[LS_W], builder, layer, weight, err));
    if (has_bias) LS_TRY(ls_builder_parameter(&node->arguments[LS_B], builder, layer, bias, err));
    return ls_builder_emit(builder, layer, node, err);
}

static int build_conv(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_node node = ls_builder_node(builder, layer, LS_CONV);
    ls_kernel_desc *desc = &node.desc;
    int64_t groups = 1;
    LS_TRY(read_out(&desc->y.c, builder, layer, err));
    LS_TRY(read_window(desc, builder, layer, err));
    LS_TRY(ls_layer_count(&groups, layer, "groups", err));
    if (desc->x.c % groups || desc->y.c % groups)
        return LS_REFUSE_LAYER(err, layer,
                               "has %" PRId64 " groups, which must divide its %" PRId64
                               " input and %" PRId64 " output channels",
                               groups, desc->x.c, desc->y.c);
    desc->conv.groups = groups;
    desc->conv.channels = desc->x.c;
    ls_pair size = desc->window.size;
    bool image = builder->flow.axes == 2;
    ls_parameter weight = {
        .axes = 2 + builder->flow.axes,
        .shape = {desc->y.c, desc->x.c / groups, image ? size.h : size.w, size.w},
        .channels = desc->x.c / groups,
        .pixels = size.h * size.w};
    return add_weights(builder, layer, &node, weight, err);
}

static int build_linear(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_shape in = builder->flow.shape;
    bool each_step = builder->lengths && builder->flow.axes;
    if (each_step) in.w = 1;
    if (builder->flow.axes && in.h * in.w > 1)
        return LS_REFUSE_LAYER(
            err, layer, "needs a vector, but gets %s; put flatten or global_avgpool before it",
            ls_flow_text(&builder->flow).text);
    ls_node node = ls_builder_node(builder, layer, LS_CONV);
    ls_kernel_desc *desc = &node.desc;
    desc->x = desc->y = (ls_shape){1, 1, each_step ? desc->x.w : 1, ls_sample_elements(in)};
    desc->window = (ls_window){.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};
    desc->conv.groups = 1;
    desc->conv.channels = desc->x.c;
    LS_TRY(read_out(&desc->y.c, builder, layer, err));
    builder->flow.axes = each_step;
    ls_parameter weight = {
        .axes = 2, .shape = {desc->y.c, desc->x.c}, .channels = in.c, .pixels = in.h * in.w};
    return add_weights(builder, layer, &node, weight, err);
}

/* ---- Normalisation ---- */

static ls_parameter per_channel(const ls_node *node, const char *name, double value) {
    return (ls_parameter){
        .name = name, .axes = 1, .shape = {node->desc.x.c}, .initial = {LS_FILLED, value}};
}

static int start_norm(ls_node *node, ls_builder *builder, const ls_layer *layer,
                      ls_kernel_kind kind, ls_error *err) {
    LS_TRY(ls_builder_reorder(builder, layer, err));
    *node = ls_builder_node(builder, layer, kind);
    node->desc.norm.eps = 1e-5F;
    LS_TRY(ls_layer_number(&node->desc.norm.eps, layer, "eps",
                           (ls_range){.least = 1e-30, .most = 1}, err));
    LS_TRY(ls_builder_parameter(&node->arguments[LS_W], builder, layer,
                                per_channel(node, "weight", 1), err));
    return ls_builder_parameter(&node->arguments[LS_B], builder, layer,
                                per_channel(node, "bias", 0), err);
}

static int build_batchnorm(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_node node;
    LS_TRY(start_norm(&node, builder, layer, LS_NORM, err));
    node.desc.norm.momentum = 0.1F;
    LS_TRY(
        ls_layer_number(&node.desc.norm.momentum, layer, "momentum", (ls_range){.most = 1}, err));

    ls_parameter mean = per_channel(&node, "running_mean", 0);
    ls_parameter variance = per_channel(&node, "running_var", 1);
    mean.statistic = variance.statistic = variance.packed = true;
    int variance_tensor; /* kernels reach it through the means */
    LS_TRY(ls_builder_parameter(&node.arguments[LS_RUNNING], builder, layer, mean, err));
    LS_TRY(ls_builder_parameter(&variance_tensor, builder, layer, variance, err));

    ls_tensor tally = {.region = LS_IN_TALLIES}; /* placed once it is known what learns */
    LS_TRY(ls_graph_add_argument(builder->graph, &node, LS_TALLY, tally, err));
    return ls_builder_emit(builder, layer, &node, err);
}

static int build_groupnorm(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_node node;
    LS_TRY(start_norm(&node, builder, layer, LS_GROUPNORM, err));
    node.desc.count = 1;
    LS_TRY(ls_layer_require(layer, "groups", "8", err));
    LS_TRY(ls_layer_count(&node.desc.count, layer, "groups", err));
    if (node.desc.x.c % node.desc.count)
        return LS_REFUSE_LAYER(err, layer,
                               "has %" PRId64 " groups, which must divide its %" PRId64 " channels",
                               node.desc.count, node.desc.x.c);
    LS_TRY(ls_graph_add_output(builder->graph, &node, LS_STATS, err));
    return ls_builder_emit(builder, layer, &node, err);
}

/* ---- The rest ---- */

static int build_activation(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_node node = ls_builder_node(builder, layer, LS_ACTIVATION);
    node.desc.activation = (ls_activation)layer->type->variant;
    return ls_builder_emit(builder, layer, &node, err);
}

static int build_flatten(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    (void)layer, (void)err;
    builder->flow.axes = 0;
    return 0;
}

static int build_dropout(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    float p = 0;
    LS_TRY(ls_layer_require(layer, "p", "0.5", err));
    LS_TRY(ls_layer_number(&p, layer, "p", (ls_range){.most = 0.999}, err));
    return ls_builder_dropout(builder, layer, p, err);
}

static int build_branch(ls_flow *end, ls_builder *builder, const ls_layer *layer, const char *key,
                        ls_flow start, ls_error *err) {
    const ls_value *layers = ls_layer_option(layer, key);
    builder->flow = start;
    if (layers && !ls_value_is(layers, "none"))
        LS_TRY(ls_build_layers(builder, layers, layer->name, key, err));
    LS_TRY(ls_builder_reorder(builder, layer, err));
    *end = builder->flow;
    return 0;
}

static int build_residual(ls_builder *builder, const ls_layer *layer, ls_error *err) {
    ls_flow start = builder->flow, body, shortcut;
    LS_TRY(ls_layer_require(layer, "layers", "[...]", err));
    LS_TRY(build_branch(&body, builder, layer, "layers", start, err));
    LS_TRY(build_branch(&shortcut, builder, layer, "shortcut", start, err));
    if (body.axes != shortcut.axes || body.shape.h != shortcut.shape.h ||
        body.shape.w != shortcut.shape.w || body.shape.c != shortcut.shape.c)
        return LS_REFUSE_LAYER(err, layer,
                               "cannot add its layers' %s to its shortcut's %s; give it a "
                               "shortcut that makes the same shape",
                               ls_flow_text(&body).text, ls_flow_text(&shortcut).text);
    builder->flow = body;
    ls_node sum = ls_builder_node(builder, layer, LS_ACTIVATION);
    sum.arguments[LS_RESIDUAL] = shortcut.tensor;
    return ls_builder_emit(builder, layer, &sum, err);
}

#define OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

const ls_layer_type ls_layer_types[] = {
    {"conv", build_conv,
     OPTIONS("out", "kernel", "stride", "padding", "dilation", "groups", "bias", "init", "name"),
     0},
    {"linear", build_linear, OPTIONS("out", "bias", "init", "name"), 0},
    {"batchnorm", build_batchnorm, OPTIONS("momentum", "eps", "name"), 0},
    {"groupnorm", build_groupnorm, OPTIONS("groups", "eps", "name"), 0},
    {"relu", build_activation, OPTIONS("name"), LS_RELU},
    {"relu6", build_activation, OPTIONS("name"), LS_RELU6},
    {"gelu", build_activation, OPTIONS("name"), LS_GELU},
    {"silu", build_activation, OPTIONS("name"), LS_SILU},
    {"maxpool", build_pool, OPTIONS("kernel", "stride", "padding", "name"), LS_MAXPOOL},
    {"avgpool", build_pool, OPTIONS("kernel", "stride", "padding", "name"), LS_AVGPOOL},
    {"global_avgpool", build_global_avgpool, OPTIONS("name"), 0},
    {"flatten", build_flatten, OPTIONS("name"), 0},
    {"dropout", build_dropout, OPTIONS("p", "name"), 0},
    {"residual", build_residual, OPTIONS("layers", "shortcut", "name"), 0},
    {"embedding", ls_build_embedding, OPTIONS("vocabulary", "out", "name"), 0},
    {"lstm", ls_build_lstm, OPTIONS("hidden", "layers", "dropout", "name"), 0},
    {"sequence_pool", ls_build_sequence_pool, OPTIONS("mode", "name"), 0},
};

const int ls_layer_type_count = LS_COUNT(ls_layer_types);
