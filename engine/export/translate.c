#include "export/translate.h"

#include <math.h>

/* The graph has no node for flatten, so a value keeps its pixels until a vector is needed. */
typedef struct {
    const char *name;
    int axes; /* besides the batch and the channels */
} value;

typedef struct {
    ls_onnx *onnx;
    const ls_network *network;
    const ls_data_settings *data;
    ls_numbers fill;
    ls_pool *pool;
    value *values; /* for each tensor of the graph */
} translator;

/* An operator with inputs and no attributes. */
#define APPLY(t, type_, ...) \
    ls_onnx_apply((t)->onnx, (ls_onnx_operator){.type = (type_), .inputs = {__VA_ARGS__}})

static ls_onnx_attribute integer(const char *name, int64_t number) {
    return (ls_onnx_attribute){name, LS_ONNX_INT, .integer = number};
}

static ls_onnx_attribute epsilon(const ls_node *node) {
    return (ls_onnx_attribute){"epsilon", LS_ONNX_FLOAT, .real = node->desc.norm.eps};
}

/* A signal's one axis is the width. Padding is given twice: for the starts, and for the ends. */
static ls_onnx_attribute per_axis(const char *name, ls_pair pair, int axes, int times) {
    ls_onnx_attribute attribute = {name, .type = LS_ONNX_INTS, .ints.count = axes * times};
    for (int i = 0; i < axes * times; i++)
        attribute.ints.items[i] = axes == 2 && i % 2 == 0 ? pair.h : pair.w;
    return attribute;
}

/* The shape that makes one number for each channel apply to all its pixels. */
static ls_onnx_ints per_channel(int64_t channels, int axes) {
    return (ls_onnx_ints){1 + axes, {channels, 1, 1}};
}

static const ls_parameter *parameter_of(const translator *t, const ls_node *node, ls_role role) {
    return &t->network->parameters[t->network->graph.tensors[node->arguments[role]].parameter];
}

static const char *weights(const translator *t, const ls_node *node, ls_role role) {
    return node->arguments[role] ? parameter_of(t, node, role)->name : NULL;
}

static value flattened(translator *t, value x) {
    return x.axes ? (value){APPLY(t, "Flatten", x.name), 0} : x;
}

/* A constant whose first axis repeats `numbers`, and whose others are 1. */
static int add_numbers(const char **name, translator *t, ls_numbers numbers, ls_onnx_ints shape,
                       ls_error *err) {
    float *floats;
    LS_TRY(LS_NEW(floats, shape.items[0], t->pool, err));
    for (int64_t i = 0; i < shape.items[0]; i++)
        floats[i] = (float)numbers.items[i % numbers.count];
    *name = ls_onnx_floats(t->onnx, NULL, floats, shape);
    return 0;
}

/* ---- One function for each kind of node. `x` is its input, and becomes its output. ---- */

static int input(value *x, translator *t, const ls_node *node, ls_error *err) {
    ls_shape shape = node->desc.x;
    int axes = t->network->input.axes;
    ls_onnx_input(t->onnx, "input",
                  (ls_onnx_ints){1 + axes, {shape.c, axes == 2 ? shape.h : shape.w, shape.w}},
                  "Samples with channels first, before mean and std: pixels lie in 0...1.");
    const char *mean, *deviation;
    LS_TRY(add_numbers(&mean, t, t->data->mean, per_channel(shape.c, axes), err));
    LS_TRY(add_numbers(&deviation, t, t->data->std, per_channel(shape.c, axes), err));
    const char *input = "input", *fill;
    if (t->fill.count) {
        LS_TRY(add_numbers(&fill, t, t->fill, per_channel(shape.c, axes), err));
        input = APPLY(t, "Where", APPLY(t, "IsNaN", input), fill, input);
    }
    *x = (value){APPLY(t, "Div", APPLY(t, "Sub", input, mean), deviation), axes};
    return 0;
}

static ls_onnx_operator windowed(const char *type, value x, const ls_window *window) {
    return (ls_onnx_operator){type, .inputs = {x.name},
                              .attributes = {per_axis("kernel_shape", window->size, x.axes, 1),
                                             per_axis("strides", window->stride, x.axes, 1),
                                             per_axis("pads", window->padding, x.axes, 2)}};
}

enum { AFTER_WINDOW = 3 }; /* the first attribute that `windowed` leaves free */

static int convolution(value *x, translator *t, const ls_node *node, ls_error *err) {
    (void)err;
    ls_onnx_operator operation;
    if (parameter_of(t, node, LS_W)->axes == 2) {
        *x = flattened(t, *x);
        operation =
            (ls_onnx_operator){"Gemm", .inputs = {x->name}, .attributes = {integer("transB", 1)}};
    } else {
        operation = windowed("Conv", *x, &node->desc.window);
        operation.attributes[AFTER_WINDOW] = integer("group", node->desc.conv.groups);
        operation.attributes[AFTER_WINDOW + 1] =
            per_axis("dilations", node->desc.window.dilation, x->axes, 1);
    }
    operation.inputs[1] = weights(t, node, LS_W);
    operation.inputs[2] = weights(t, node, LS_B);
    x->name = ls_onnx_apply(t->onnx, operation);
    return 0;
}

static int pooling(value *x, translator *t, const ls_node *node, ls_error *err) {
    (void)err;
    const ls_window *window = &node->desc.window;
    bool averages = node->desc.kind == LS_AVGPOOL;
    bool whole = window->size.h == node->desc.x.h && window->size.w == node->desc.x.w &&
                 !window->padding.h && !window->padding.w;
    ls_onnx_operator operation = windowed(averages ? "AveragePool" : "MaxPool", *x, window);
    if (averages) operation.attributes[AFTER_WINDOW] = integer("count_include_pad", 1);
    x->name = averages && whole ? APPLY(t, "GlobalAveragePool", x->name)
                                : ls_onnx_apply(t->onnx, operation);
    return 0;
}

static int batchnorm(value *x, translator *t, const ls_node *node, ls_error *err) {
    (void)err;
    const ls_parameter *mean = parameter_of(t, node, LS_RUNNING), *variance = mean + 1;
    x->name = ls_onnx_apply(
        t->onnx, (ls_onnx_operator){"BatchNormalization",
                                    .inputs = {x->name, weights(t, node, LS_W),
                                               weights(t, node, LS_B), mean->name, variance->name},
                                    .attributes = {epsilon(node)}});
    return 0;
}

/* This opset has no group norm: it is an instance norm of each group as one channel. */
static int groupnorm(value *x, translator *t, const ls_node *node, ls_error *err) {
    static const double one = 1, zero = 0;
    int64_t groups = node->desc.count;
    const char *ones, *zeros;
    LS_TRY(add_numbers(&ones, t, (ls_numbers){&one, 1}, per_channel(groups, 0), err));
    LS_TRY(add_numbers(&zeros, t, (ls_numbers){&zero, 1}, per_channel(groups, 0), err));
    ls_onnx_ints by_group = {3, {0, groups, ls_sample_elements(node->desc.x) / groups}};
    const char *y = APPLY(t, "Reshape", x->name, ls_onnx_list(t->onnx, by_group));
    y = ls_onnx_apply(t->onnx,
                      (ls_onnx_operator){"InstanceNormalization", .inputs = {y, ones, zeros},
                                         .attributes = {epsilon(node)}});
    y = APPLY(t, "Reshape", y, APPLY(t, "Shape", x->name));
    const char *shape = ls_onnx_list(t->onnx, per_channel(node->desc.x.c, x->axes));
    y = APPLY(t, "Mul", y, APPLY(t, "Reshape", weights(t, node, LS_W), shape));
    x->name = APPLY(t, "Add", y, APPLY(t, "Reshape", weights(t, node, LS_B), shape));
    return 0;
}

static const char *activated(translator *t, const char *x, ls_activation activation) {
    switch (activation) {
    case LS_IDENTITY: break;
    case LS_RELU: return APPLY(t, "Relu", x);
    case LS_SILU: return APPLY(t, "Mul", x, APPLY(t, "Sigmoid", x));
    case LS_RELU6: {
        const char *least = ls_onnx_scalar(t->onnx, 0);
        return APPLY(t, "Clip", x, least, ls_onnx_scalar(t->onnx, 6));
    }
    case LS_GELU: {
        const char *y = APPLY(t, "Erf", APPLY(t, "Div", x, ls_onnx_scalar(t->onnx, M_SQRT2)));
        y = APPLY(t, "Mul", x, APPLY(t, "Add", y, ls_onnx_scalar(t->onnx, 1)));
        return APPLY(t, "Mul", y, ls_onnx_scalar(t->onnx, 0.5F));
    }
    }
    return x;
}

static int activation(value *x, translator *t, const ls_node *node, ls_error *err) {
    (void)err;
    if (node->arguments[LS_RESIDUAL]) {
        value other = t->values[node->arguments[LS_RESIDUAL]];
        if (other.axes != x->axes) {
            other = flattened(t, other);
            *x = flattened(t, *x);
        }
        x->name = APPLY(t, "Add", x->name, other.name);
    }
    x->name = activated(t, x->name, node->desc.activation);
    return 0;
}

static int flatten(value *x, translator *t, const ls_node *node, ls_error *err) {
    (void)node, (void)err;
    *x = flattened(t, *x);
    return 0;
}

static int only_in_training(value *x, translator *t, const ls_node *node, ls_error *err) {
    (void)x, (void)t, (void)node, (void)err;
    return 0;
}

static int (*const translations[LS_KERNEL_KINDS])(value *, translator *, const ls_node *,
                                                  ls_error *) = {
    [LS_INPUT] = input,           [LS_CONV] = convolution,  [LS_MAXPOOL] = pooling,
    [LS_AVGPOOL] = pooling,       [LS_NORM] = batchnorm,    [LS_GROUPNORM] = groupnorm,
    [LS_ACTIVATION] = activation, [LS_TRANSPOSE] = flatten, [LS_DROPOUT] = only_in_training,
};

static void add_outputs(translator *t, value x, ls_loss_kind loss) {
    ls_onnx_ints shape = {1, {t->network->outputs}};
    const char *scores = loss == LS_MSE ? "values" : "scores";
    ls_onnx_enter(t->onnx, "output");
    ls_onnx_apply(t->onnx, (ls_onnx_operator){x.axes ? "Flatten" : "Identity", .inputs = {x.name},
                                              .output = scores});
    if (loss != LS_MSE) {
        ls_onnx_apply(t->onnx, (ls_onnx_operator){loss == LS_BCE ? "Sigmoid" : "Softmax",
                                                  .inputs = {scores}, .output = "probabilities"});
        ls_onnx_output(t->onnx, "probabilities", shape, "What 'lockstep predict' gives.");
    }
    ls_onnx_output(t->onnx, scores, shape, "What the last layer gives.");
}

int ls_translate(ls_onnx *onnx, const ls_network *network, const ls_settings *settings,
                 ls_numbers fill, ls_pool *pool, ls_error *err) {
    const ls_graph *graph = &network->graph;
    translator t = {onnx, network, &settings->data, fill, .pool = pool};
    LS_TRY(LS_NEW(t.values, graph->tensor_count, pool, err));
    for (const ls_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->desc.kind == LS_FIND_LENGTHS) continue; /* the embedding is the one to name */
        if (!translations[node->desc.kind])
            return LS_REFUSE(err,
                             "layer %s (%s) cannot be exported to ONNX; use 'lockstep predict', or "
                             "load the model's tensors into PyTorch",
                             node->layer, ls_kernel_table[node->desc.kind].name);
        value x = t.values[node->arguments[LS_X]];
        ls_onnx_enter(onnx, node->layer);
        LS_TRY(translations[node->desc.kind](&x, &t, node, err));
        t.values[node->arguments[LS_Y]] = x;
    }
    add_outputs(&t, t.values[graph->output], settings->training.loss);
    return 0;
}
