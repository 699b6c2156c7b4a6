/* elementwise.c: ops that make each value from the values at the same place in their inputs. */
#include <ctype.h>
#include <string.h>

#include "kernels/formula.h"
#include "ops/rule.h"

typedef struct {
    float k;
} constant;

/* ---- Shapes ---- */

static const ls_reading *moved_reading(const ls_node *node, int k) {
    const ls_formula_attributes *own = node->attributes;
    return node->op == &ls_op_formula && own->readings[k].moved ? &own->readings[k] : NULL;
}

/* As in NumPy, but the batch axis matches only itself and 1. */
static int broadcast_into(ls_dims *dims, ls_site at) {
    for (int k = 0; k < at.node->input_count; k++) {
        if (moved_reading(at.node, k)) continue;
        ls_dims x = ls_in_dims(at, k), so_far = *dims;
        int rank = (int)ls_max(x.rank, so_far.rank), batch_axes = 0;
        ls_dims own = ls_with_rank(x, rank);
        bool fits = true;
        *dims = ls_with_rank(so_far, rank);
        for (int axis = 0; axis < rank; axis++) {
            if (dims->at[axis] == 1) dims->at[axis] = own.at[axis];
            fits &= own.at[axis] == 1 || own.at[axis] == dims->at[axis];
            batch_axes += dims->at[axis] < 0;
        }
        if (!fits || batch_axes > 1)
            return ls_misfit(at, "cannot broadcast %s with %s", ls_dims_text(x).text,
                             ls_dims_text(so_far).text);
    }
    return 0;
}

int ls_broadcast_shape(ls_value *outputs, ls_site at) {
    return broadcast_into(&outputs->dims, at);
}

static int formula_shape(ls_value *outputs, ls_site at) {
    outputs->dims = ((const ls_formula_attributes *)at.node->attributes)->dims;
    return broadcast_into(&outputs->dims, at);
}

/* ---- Launches ---- */

ls_view ls_view_of(const ls_graph *graph, ls_dims dims) {
    ls_view view = {.dtype = ls_dtype_of(graph, dims)};
    for (int axis = 0; axis < dims.rank; axis++)
        view.strides[axis] =
            dims.at[axis] == 1 ? 0 : ls_extent_of(dims, axis + 1, dims.rank, graph->mode->samples);
    return view;
}

ls_reading ls_reading_by(ls_view view) {
    ls_reading reading = {true, .offset = view.offset};
    memcpy(reading.strides, view.strides, sizeof view.strides);
    return reading;
}

void ls_describe_views(ls_elementwise *work, ls_dims dims, int64_t samples) {
    int count = work->formula.input_count;
    ls_view *views[1 + LS_MOST_INPUTS] = {&work->output};
    for (int k = 0; k < count; k++)
        views[1 + k] = &work->inputs[k];
    int64_t last = -1;
    for (int axis = 0; axis < dims.rank; axis++) {
        int64_t size = ls_size_for(dims.at[axis], samples);
        if (size == 1) continue;
        bool joins = last >= 0;
        for (int k = 0; joins && k <= count; k++)
            joins = views[k]->strides[last] == ls_times(views[k]->strides[axis], size);
        if (!joins) work->sizes[++last] = 1;
        work->sizes[last] = ls_times(work->sizes[last], size);
        for (int k = 0; k <= count; k++)
            views[k]->strides[last] = views[k]->strides[axis];
    }
    for (int k = 0; k <= count; k++)
        for (int64_t axis = last + 1; axis < LS_MOST_DIMS; axis++)
            views[k]->strides[axis] = 0;
    if (last < 0) work->sizes[++last] = 1;
    work->rank = last + 1;
}

void ls_describe_formula(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    ls_elementwise *work = &desc->elementwise;
    ls_dims y = ls_out_dims(at);
    ls_formula_of(&work->formula, at.node);
    work->output = ls_view_of(at.graph, y);
    for (int k = 0; k < at.node->input_count; k++) {
        const ls_reading *reading = moved_reading(at.node, k);
        ls_dims x = ls_in_dims(at, k);
        work->inputs[k] = ls_view_of(at.graph, reading ? x : ls_with_rank(x, y.rank));
        if (!reading) continue;
        work->inputs[k].offset = reading->offset;
        memcpy(work->inputs[k].strides, reading->strides, sizeof reading->strides);
    }
    ls_describe_views(work, y, ls_samples(at));
}

static ls_phrase name_steps(const ls_node *node) {
#define CURVE_NAMES(name, value, slope) #name, #name "_GRAD",
#define OPERATOR_NAME(name, value) #name,
    static const char *const names[] = {LS_CURVES(CURVE_NAMES, ) LS_OPERATORS(OPERATOR_NAME, )};
    const ls_formula *formula = &((const ls_formula_attributes *)node->attributes)->formula;
    ls_phrase steps = {""};
    for (int k = 0; k < formula->input_count; k++)
        if (moved_reading(node, k)) steps = ls_phrase_of("move");
    for (int i = 0; i < formula->step_count; i++)
        ls_append(steps.text, sizeof steps.text, "%s%s", *steps.text ? ", " : "",
                  names[formula->steps[i].function]);
    for (char *letter = steps.text; *letter; letter++)
        *letter = (char)tolower(*letter);
    return steps;
}

const ls_op ls_op_formula = {
    "formula",
    ARITY(1, LS_MOST_INPUTS, 1),
    .attribute_bytes = sizeof(ls_formula_attributes),
    .shape = formula_shape,
    .remark = name_steps,
    FORMULA_KERNEL,
};

static ls_formula one_step(int function, float k, int inputs) {
    return (ls_formula){inputs, 1, {{(uint16_t)function, 0, (uint8_t)(inputs - 1), k}}};
}

int ls_emit_function(ls_graph *graph, int function, float k, ls_dims dims, int a, int b) {
    ls_formula_attributes attributes = {one_step(function, k, b ? 2 : 1), .dims = dims};
    return LS_EMIT(graph, formula, &attributes, a, b);
}

/* ---- Functions of one value ---- */

static float constant_of(const ls_node *node) {
    return node->op->attribute_bytes ? ((const constant *)node->attributes)->k : 0;
}

static void curve_gradient(ls_tape *tape, ls_site at) {
    int function = at.node->op->variant, x = at.node->inputs[0], dy = ls_dy(tape, at);
    float k = constant_of(at.node);
    ls_dims dims = ls_out_dims(at);
    ls_contribute(tape, at, 0,
                  function == LS_FN_SCALE
                      ? ls_emit_function(at.graph, function, k, dims, dy, 0) /* needs no x */
                      : ls_emit_function(at.graph, function + 1, k, dims, x, dy));
}

static const char *relu6_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    (void)at;
    const char *least = ls_onnx_scalar(onnx, 0);
    return LS_ONNX(onnx, "Clip", *x, least, ls_onnx_scalar(onnx, 6));
}

static const char *leaky_relu_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    return ls_onnx_apply(
        onnx, (ls_onnx_operator){
                  "LeakyRelu", {*x}, .attributes = {ls_onnx_float("alpha", constant_of(at.node))}});
}

static const char *gelu_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    (void)at;
    const char *y = LS_ONNX(onnx, "Erf", LS_ONNX(onnx, "Div", *x, ls_onnx_scalar(onnx, M_SQRT2)));
    y = LS_ONNX(onnx, "Mul", *x, LS_ONNX(onnx, "Add", y, ls_onnx_scalar(onnx, 1)));
    return LS_ONNX(onnx, "Mul", y, ls_onnx_scalar(onnx, 0.5F));
}

static const char *silu_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    (void)at;
    return LS_ONNX(onnx, "Mul", *x, LS_ONNX(onnx, "Sigmoid", *x));
}

static const char *hardsigmoid_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    (void)at;
    return ls_onnx_apply(
        onnx,
        (ls_onnx_operator){"HardSigmoid", {*x}, .attributes = {ls_onnx_float("alpha", 1.0F / 6)}});
}

static const char *hardswish_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    return LS_ONNX(onnx, "Mul", *x, hardsigmoid_onnx(onnx, at, x));
}

static const char *mish_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    (void)at;
    return LS_ONNX(onnx, "Mul", *x, LS_ONNX(onnx, "Tanh", LS_ONNX(onnx, "Softplus", *x)));
}

static const char *gelu_tanh_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    (void)at;
    const char *y = LS_ONNX(onnx, "Mul", *x, *x);
    y = LS_ONNX(onnx, "Mul", y, ls_onnx_scalar(onnx, 0.044715F * 1.5957691F));
    y = LS_ONNX(onnx, "Mul", *x, LS_ONNX(onnx, "Add", y, ls_onnx_scalar(onnx, 1.5957691F)));
    return LS_ONNX(onnx, "Mul", *x, LS_ONNX(onnx, "Sigmoid", y));
}

static const char *elu_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    return ls_onnx_apply(
        onnx, (ls_onnx_operator){
                  "Elu", {*x}, .attributes = {ls_onnx_float("alpha", constant_of(at.node))}});
}

static const char *scale_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    return LS_ONNX(onnx, "Mul", *x, ls_onnx_scalar(onnx, constant_of(at.node)));
}

// clang-format off
#define CURVE_ROW(name, function, ...)                                                       \
    {name, ARITY(1, 1, 1), .variant = LS_FN_##function, .shape = ls_keeps_dims,              \
     .portable = true, .order = LS_VALUE_BY_VALUE, .gradient = curve_gradient,               \
     FORMULA_KERNEL, __VA_ARGS__}
// clang-format on
#define CURVE(...) &(const ls_op)CURVE_ROW(__VA_ARGS__)
#define ACTIVATION(...) CURVE(__VA_ARGS__, .is_layer = true)
#define CONSTANT(name, ...) \
    ATTRIBUTES(constant, {FIELD(name, NUMBER, constant, k), WITHIN(-1e38, 1e38), __VA_ARGS__})

const ls_op ls_op_scale =
    CURVE_ROW("scale", SCALE, CONSTANT("factor", .required = true), .onnx = scale_onnx);

/* ---- Functions of two ---- */

void ls_contribute_summed(ls_tape *tape, ls_site at, int k, int part) {
    if (ls_wants(at, k))
        ls_contribute(tape, at, k, ls_sum_down_to(at.graph, part, ls_in_dims(at, k)));
}

static int apply(ls_site at, ls_function function, int a, int b) {
    return ls_emit_function(at.graph, function, -1, ls_out_dims(at), a, b);
}

static void add_gradient(ls_tape *tape, ls_site at) {
    ls_contribute_summed(tape, at, 1, ls_dy(tape, at));
    ls_contribute_summed(tape, at, 0, ls_dy(tape, at));
}

static void sub_gradient(ls_tape *tape, ls_site at) {
    ls_contribute_summed(tape, at, 1, apply(at, LS_FN_SCALE, ls_dy(tape, at), 0));
    ls_contribute_summed(tape, at, 0, ls_dy(tape, at));
}

static void mul_gradient(ls_tape *tape, ls_site at) {
    for (int k = 1; k >= 0; k--)
        ls_contribute_summed(tape, at, k,
                             apply(at, LS_FN_MUL, ls_dy(tape, at), at.node->inputs[!k]));
}

static void div_gradient(ls_tape *tape, ls_site at) {
    int dx = apply(at, LS_FN_DIV, ls_dy(tape, at), at.node->inputs[1]);
    ls_contribute_summed(tape, at, 1,
                         apply(at, LS_FN_SCALE, apply(at, LS_FN_MUL, dx, at.node->output), 0));
    ls_contribute_summed(tape, at, 0, dx);
}

static void pow_gradient(ls_tape *tape, ls_site at) {
    const int *in = at.node->inputs;
    for (int k = 1; k >= 0; k--) {
        int slope = apply(at, k ? LS_FN_POW_BY_EXPONENT : LS_FN_POW_BY_BASE, in[0], in[1]);
        ls_contribute_summed(tape, at, k, apply(at, LS_FN_MUL, ls_dy(tape, at), slope));
    }
}

#define ARITHMETIC(name, function, onnx)                                      \
    {                                                                         \
        OPERATOR(#name, function), .portable = true, .onnx_operator = (onnx), \
                                   .gradient = name##_gradient                \
    }

const ls_op ls_op_add = ARITHMETIC(add, ADD, "Add");
const ls_op ls_op_mul = ARITHMETIC(mul, MUL, "Mul");
static const ls_op sub = ARITHMETIC(sub, SUB, "Sub");
static const ls_op divide = ARITHMETIC(div, DIV, "Div");
static const ls_op power = ARITHMETIC(pow, POW, "Pow");

/* ---- Copies: broadcast, or cut off from the gradient ---- */

static int expand_shape(ls_value *outputs, ls_site at) {
    ls_dims wanted = outputs->dims = ((const ls_dims_attributes *)at.node->attributes)->dims;
    LS_TRY(broadcast_into(&outputs->dims, at));
    if (ls_same_dims(outputs->dims, wanted)) return 0;
    return ls_misfit(at, "cannot make %s of %s", ls_dims_text(wanted).text,
                     ls_dims_text(ls_in_dims(at, 0)).text);
}

static void expand_gradient(ls_tape *tape, ls_site at) {
    ls_contribute_summed(tape, at, 0, ls_dy(tape, at));
}

static const char *expand_onnx(ls_onnx *onnx, ls_site at, const char *const *x) {
    return LS_ONNX(onnx, "Expand", *x, ls_onnx_shape(onnx, ls_out_dims(at)));
}

static const ls_op expand = {
    "expand",
    ARITY(1, 1, 1),
    ATTRIBUTES(ls_dims_attributes,
               {FIELD("shape", SHAPE, ls_dims_attributes, dims), .required = true}),
    .shape = expand_shape,
    .portable = true,
    .order = LS_ANY_ORDER,
    .onnx = expand_onnx,
    .expand = ls_skip_if_same_dims,
    .gradient = expand_gradient,
    FORMULA_KERNEL,
};

int ls_broadcast(ls_graph *graph, int x, ls_dims dims) {
    return ls_emit(graph, &expand, &(ls_dims_attributes){dims}, &x, 1);
}

static const ls_op detach = {
    "detach",
    ARITY(1, 1, 1),
    .shape = ls_keeps_dims,
    .portable = true,
    .order = LS_VALUE_BY_VALUE,
    .onnx_operator = "Identity",
    FORMULA_KERNEL,
    .is_flat = true,
};

/* ---- The tuned kernel for a sum and an activation, whose gradient may need only a bit ---- */

const char *const ls_activation_names[] = {"identity", "relu", "relu6", "gelu", "silu", NULL};
static const ls_function fused_functions[] = {
    [LS_RELU] = LS_FN_RELU, LS_FN_RELU6, LS_FN_GELU, LS_FN_SILU};

ls_activation ls_fused_activation(const ls_op *op) {
    for (int activation = LS_RELU; op->is_layer && activation < LS_COUNT(fused_functions);
         activation++)
        if (op->variant == (int)fused_functions[activation]) return (ls_activation)activation;
    return LS_IDENTITY;
}

static ls_activation activation_of(const ls_node *node) {
    return (ls_activation)((const ls_activate_attributes *)node->attributes)->activation;
}

static int activate_shape(ls_value *outputs, ls_site at) {
    outputs[1] = ls_notes(LS_NOTES, true);
    return ls_check_dims(at, 1, "a residual", outputs->dims);
}

static void describe_activate(ls_kernel_desc *desc, ls_site at, int part) {
    (void)part;
    desc->x = desc->y = ls_as_images(ls_out_dims(at), ls_samples(at));
    desc->activation = activation_of(at.node);
}

#define ACTIVATE_ATTRIBUTES                                                      \
    ATTRIBUTES(ls_activate_attributes,                                           \
               {FIELD("activation", CHOICE, ls_activate_attributes, activation), \
                .words = ls_activation_names})

/* dy, and x for a smooth activation, or else the mask */
static const ls_op activate_grad = {
    "activate_grad",
    ARITY(1, 3, 1),
    ACTIVATE_ATTRIBUTES,
    .shape = ls_keeps_dims,
    .kernel = {LS_ACTIVATION_GRAD, describe_activate, .inputs = {LS_DY, LS_X, LS_MASK},
               .outputs = {LS_DX}},
};

static void activate_gradient(ls_tape *tape, ls_site at) {
    int gradient = ls_dy(tape, at);
    bool smooth = ls_is_smooth(activation_of(at.node));
    int inputs[] = {gradient, smooth ? at.node->inputs[0] : 0, smooth ? 0 : at.node->output + 1};
    if (activation_of(at.node) != LS_IDENTITY)
        gradient = ls_emit(at.graph, &activate_grad, at.node->attributes, inputs, LS_COUNT(inputs));
    ls_contribute(tape, at, 1, gradient);
    ls_contribute(tape, at, 0, gradient);
}

const ls_op ls_op_activate = {
    "activate",
    ARITY(1, 2, 2),
    ACTIVATE_ATTRIBUTES,
    .shape = activate_shape,
    .gradient = activate_gradient,
    .kernel = {LS_ACTIVATION, describe_activate, .inputs = {LS_X, LS_RESIDUAL},
               .outputs = {LS_Y, LS_MASK}, .optional = {0, 1}},
};

/* ---- A leaky relu that learns its slope: one for each channel, or one for all ---- */

static int prelu_shape(ls_value *outputs, ls_site at) {
    (void)outputs;
    LS_TRY(ls_check_samples(at, 0, 3));
    if (ls_same_dims(ls_in_dims(at, 1), LS_DIMS(1))) return 0;
    return ls_check_dims(at, 1, "a weight", LS_DIMS(ls_in_channels(at)));
}

/* What `function` passes of the input `whole`, plus the rest of that times the weight. */
static ls_formula leaking(ls_function function, uint8_t whole) {
    enum { X, WEIGHT, PASSED = LS_MOST_INPUTS, REST, LEAKED };
    return (ls_formula){whole ? 3 : 2,
                        4,
                        {{function, X, whole, 0},
                         {LS_FN_SUB, whole, PASSED, 0},
                         {LS_FN_MUL, REST, WEIGHT, 0},
                         {LS_FN_ADD, LEAKED, PASSED, 0}}};
}

static void leak_gradient(ls_tape *tape, ls_site at) {
    ls_graph *graph = at.graph;
    int x = at.node->inputs[0], dy = ls_dy(tape, at);
    ls_dims dims = ls_out_dims(at);
    int above = ls_emit_function(graph, LS_FN_RELU, 0, dims, x, 0);
    int below = ls_emit_function(graph, LS_FN_SUB, 0, dims, x, above);
    int each = ls_emit_function(graph, LS_FN_MUL, 0, dims, below, dy);
    ls_contribute(tape, at, 1, ls_sum_down_to(graph, each, ls_in_dims(at, 1)));
    ls_formula_attributes dx = {leaking(LS_FN_RELU_GRAD, 2), .dims = dims};
    ls_contribute(tape, at, 0, LS_EMIT(graph, formula, &dx, x, at.node->inputs[1], dy));
}

/* The same once channels are last, where the weight is broadcast as in any formula. */
static const ls_op leak = {
    "leak", ARITY(2, 2, 1), .shape = ls_broadcast_shape, .gradient = leak_gradient, FORMULA_KERNEL,
};

static int prelu_expand(ls_site at, ls_dims y) {
    (void)y;
    return ls_emit(at.graph, &leak, NULL, at.node->inputs, 2);
}

static const char *prelu_onnx(ls_onnx *onnx, ls_site at, const char *const *inputs) {
    ls_dims per_channel = ls_repeated(ls_out_dims(at).rank - 1, 1);
    per_channel.at[0] = -1;
    return LS_ONNX(onnx, "PRelu", inputs[0],
                   LS_ONNX(onnx, "Reshape", inputs[1], ls_onnx_list(onnx, per_channel)));
}

const ls_op ls_op_prelu = {
    "prelu",
    ARITY(2, 2, 1),
    .shape = prelu_shape,
    .portable = true,
    .order = LS_CHANNELS_LAST,
    .onnx = prelu_onnx,
    .expand = prelu_expand,
};

/* ---- All of them ---- */

bool ls_formula_of(ls_formula *formula, const ls_node *node) {
    const ls_op *op = node->op;
    int inputs = node->input_count;
    *formula = (ls_formula){.input_count = inputs};
    if (op == &ls_op_formula) {
        *formula = ((const ls_formula_attributes *)node->attributes)->formula;
    } else if (op == &leak) {
        *formula = leaking(LS_FN_RELU, 0);
    } else if (op == &ls_op_activate) {
        if (inputs == 2) *formula = one_step(LS_FN_ADD, 0, 2);
        uint8_t sum = (uint8_t)ls_result_register(formula);
        if (activation_of(node) != LS_IDENTITY)
            formula->steps[formula->step_count++] =
                (ls_formula_step){(uint16_t)fused_functions[activation_of(node)], sum, sum, 0};
    } else if (op == &activate_grad && ls_is_smooth(activation_of(node))) {
        *formula =
            (ls_formula){2, 1, {{(uint16_t)(fused_functions[activation_of(node)] + 1), 1, 0, 0}}};
    } else if (op->kernel.describe != ls_describe_formula) {
        return false;
    } else if (op != &expand && op != &detach) {
        *formula = one_step(op->variant, constant_of(node), inputs);
    }
    return true;
}

const ls_op *const ls_elementwise_ops[] = {
    ACTIVATION("relu", RELU, .onnx_operator = "Relu"),
    ACTIVATION("relu6", RELU6, .onnx = relu6_onnx),
    ACTIVATION("leaky_relu", LEAKY_RELU, CONSTANT("slope", .fallback = 0.01),
               .onnx = leaky_relu_onnx),
    ACTIVATION("gelu", GELU, .onnx = gelu_onnx),
    ACTIVATION("silu", SILU, .onnx = silu_onnx),
    ACTIVATION("sigmoid", SIGMOID, .onnx_operator = "Sigmoid"),
    ACTIVATION("tanh", TANH, .onnx_operator = "Tanh"),
    ACTIVATION("hardsigmoid", HARDSIGMOID, .onnx = hardsigmoid_onnx),
    ACTIVATION("hardswish", HARDSWISH, .onnx = hardswish_onnx),
    ACTIVATION("mish", MISH, .onnx = mish_onnx),
    ACTIVATION("gelu_tanh", GELU_TANH, .onnx = gelu_tanh_onnx),
    ACTIVATION("elu", ELU, CONSTANT("alpha", .fallback = 1), .onnx = elu_onnx),
    ACTIVATION("softplus", SOFTPLUS, .onnx_operator = "Softplus"),
    CURVE("abs", ABS, .onnx_operator = "Abs"),
    CURVE("erf", ERF, .onnx_operator = "Erf"),
    CURVE("exp", EXP, .onnx_operator = "Exp"),
    CURVE("log", LOG, .onnx_operator = "Log"),
    CURVE("sqrt", SQRT, .onnx_operator = "Sqrt"),
    &ls_op_scale,
    &ls_op_prelu,
    &leak,
    &ls_op_add,
    &sub,
    &ls_op_mul,
    &divide,
    &power,
    &expand,
    &detach,
    &ls_op_formula,
    &ls_op_activate,
    &activate_grad,
    NULL,
};
