/* patterns.c: puts ops together again that an exporter wrote in pieces.
 *
 * A pattern is an op with its inputs in brackets. A letter is any value, but the same each time,
 * and `a=...` names what a part matches. A number is a constant, or before the input of `scale`,
 * its factor. The two inputs of `add` and `mul` may come in either order.
 */
#include <ctype.h>
#include <stdlib.h>

#include "import/importer.h"

typedef struct {
    int of['z' - 'a' + 1];
} bindings;

#define BOUND(letter) (found->of[(letter) - 'a'])

static bool is_near(double found, double wanted) {
    return fabs(found - wanted) <= 2e-6 * fabs(wanted);
}

static bool is_number(float *number, const ls_graph *graph, int id) {
    const ls_value *value = &graph->values[id];
    bool is = id && value->region == LS_IN_CONSTANTS && value->type == LS_REAL &&
              ls_element_count(value->dims, 1) == 1;
    if (is) memcpy(number, graph->held->constants + value->offset / 4, sizeof *number);
    return is;
}

/* Each gives where its part of the pattern ends, or NULL if that does not match. */
static const char *match(bindings *found, const ls_graph *graph, const char *pattern, int value);

static const char *match_inputs(bindings *found, const ls_graph *graph, const char *pattern,
                                const ls_node *node, bool swapped) {
    bindings tried = *found;
    for (int k = 0; pattern && k < node->input_count; k++) {
        if (*pattern == ')') return NULL;
        pattern = match(&tried, graph, pattern + (*pattern == ' '), node->inputs[k ^ swapped]);
    }
    if (!pattern || *pattern != ')') return NULL;
    *found = tried;
    return pattern + 1;
}

static const char *match(bindings *found, const ls_graph *graph, const char *pattern, int value) {
    char *end;
    float number;
    if (isdigit(*pattern))
        return is_number(&number, graph, value) && is_near(number, strtod(pattern, &end)) ? end
                                                                                          : NULL;
    size_t length = strcspn(pattern, "=( )");
    if (pattern[length] != '(') {
        if (BOUND(*pattern) && BOUND(*pattern) != value) return NULL;
        BOUND(*pattern) = value;
        return pattern[1] == '=' ? match(found, graph, pattern + 2, value) : pattern + 1;
    }
    const ls_node *node = ls_writer_of(graph, value);
    if (!node || strncmp(node->op->name, pattern, length) != 0 || node->op->name[length])
        return NULL;
    pattern += length + 1;
    if (node->op == &ls_op_scale && isdigit(*pattern)) {
        if (!is_near(*(const float *)node->attributes, strtod(pattern, &end))) return NULL;
        pattern = end;
    }
    const char *rest = match_inputs(found, graph, pattern, node, false);
    bool commutes = node->op == &ls_op_add || node->op == &ls_op_mul;
    return rest || !commutes ? rest : match_inputs(found, graph, pattern, node, true);
}

/* ---- What takes their place. Each gives 0 if it cannot. ---- */

static ls_dims dims_of(const ls_importer *self, int value) {
    return self->graph->values[value].dims;
}

static const void *attributes_of(const ls_importer *self, int value) {
    return ls_writer_of(self->graph, value)->attributes;
}

static int as_linear(ls_importer *self, const bindings *found) {
    ls_dims weight = dims_of(self, BOUND('w'));
    if (weight.rank != 2 || ls_is_batched(weight)) return 0;
    return LS_EMIT(self->graph, linear, NULL, BOUND('x'), BOUND('w'));
}

static int as_layernorm(ls_importer *self, const bindings *found) {
    const ls_reduce_attributes *mean = attributes_of(self, BOUND('m')),
                               *variance = attributes_of(self, BOUND('v'));
    ls_norm_attributes norm = {.axis = mean->axes.at[0]};
    if (mean->axes.rank != 1 || !ls_same_dims(mean->axes, variance->axes) || !mean->keep ||
        !variance->keep || !is_number(&norm.eps, self->graph, BOUND('e')) || norm.eps < 1e-30F ||
        norm.eps > 1 || dims_of(self, BOUND('x')).at[norm.axis] == 1)
        return 0;
    return LS_EMIT(self->graph, layernorm, &norm, BOUND('x'));
}

static int as_groupnorm(ls_importer *self, const bindings *found) {
    ls_dims x = dims_of(self, BOUND('x')), groups = dims_of(self, BOUND('n'));
    ls_norm_attributes norm = *(const ls_norm_attributes *)attributes_of(self, BOUND('n'));
    if (x.rank < 2 || x.rank > 5 || x.at[0] != groups.at[0] || x.at[1] % groups.at[1]) return 0;
    return LS_EMIT(self->graph, groupnorm, &norm, BOUND('x'));
}

/* Gives the layer `y` the vector `v` as its input `k`, if that lies along its channels. */
static int with_vector(ls_importer *self, const bindings *found, int k) {
    ls_graph *graph = self->graph;
    const ls_node *writer = ls_writer_of(graph, BOUND('y'));
    if (!writer || writer->input_count > k) return 0;
    ls_node layer = *writer;
    const ls_op *op = layer.op;
    ls_dims y = dims_of(self, BOUND('y')), along = ls_repeated(y.rank, 1),
            v = dims_of(self, BOUND('v'));
    bool by_channel = op == &ls_op_groupnorm || op == &ls_op_instancenorm || op == &ls_op_conv;
    if (!(by_channel || op == &ls_op_linear || op == &ls_op_layernorm) || v.rank > y.rank) return 0;
    int64_t axis = by_channel            ? 1
                   : op == &ls_op_linear ? y.rank - 1
                                         : ((const ls_norm_attributes *)layer.attributes)->axis;
    along.at[axis] = y.at[axis];
    if (!ls_same_dims(ls_with_rank(v, y.rank), along)) return 0;
    int inputs[] = {layer.inputs[0], ls_input_of(&layer, 1), 0};
    inputs[k] = ls_reshaped(self, ls_term_of_value(self, BOUND('v')), LS_DIMS(y.at[axis])).value;
    graph->layer = layer.layer;
    return ls_emit(graph, op, layer.attributes, inputs, LS_COUNT(inputs));
}

static int with_weight(ls_importer *self, const bindings *found) {
    return with_vector(self, found, 1);
}

static int with_bias(ls_importer *self, const bindings *found) {
    return with_vector(self, found, 2);
}

/* The division that makes up for a mask must be off in evaluation, as the mask is. */
static int as_scaled_dropout(ls_importer *self, const bindings *found) {
    ls_dropout_attributes own = *(const ls_dropout_attributes *)attributes_of(self, BOUND('d'));
    double factor = *(const float *)attributes_of(self, BOUND('s'));
    if (!own.unscaled || fabs(factor * (1 - own.p) - 1) > 1e-4) return 0;
    own.unscaled = false;
    return ls_recognize(self, LS_EMIT(self->graph, shared_dropout, &own, BOUND('x')));
}

static int as_plain_dropout(ls_importer *self, const bindings *found) {
    const ls_dropout_attributes *own = attributes_of(self, BOUND('d'));
    return own->unscaled || own->axes.rank ? 0 : LS_EMIT(self->graph, dropout, own, BOUND('x'));
}

#define ERF_GATE "add(erf(scale(0.70710678 x)) 1)"
#define TANH_GATE "add(tanh(scale(0.79788456 add(scale(0.044715 mul(mul(x x) x)) x))) 1)"
// clang-format off
#define HALF_OF_X_TIMES(gate, op)                                            \
    {"scale(0.5 mul(" gate " x))", op, NULL}, {"mul(scale(0.5 " gate ") x)", op, NULL}, \
    {"mul(" gate " scale(0.5 x))", op, NULL}
// clang-format on

static const struct {
    const char *pattern;
    const char *curve; /* of x; or else */
    int (*replace)(ls_importer *self, const bindings *found);
} patterns[] = {
    {"mul(sigmoid(x) x)", .curve = "silu"},
    {"relu6(relu(x))", .curve = "relu6"},
    {"minimum(relu(x) 6)", .curve = "relu6"},
    {"mul(hardsigmoid(x) x)", .curve = "hardswish"},
    {"scale(0.16666667 relu6(add(x 3)))", .curve = "hardsigmoid"},
    {"scale(0.16666667 mul(relu6(add(x 3)) x))", .curve = "hardswish"},
    {"mul(tanh(softplus(x)) x)", .curve = "mish"},
    HALF_OF_X_TIMES(ERF_GATE, "gelu"),
    HALF_OF_X_TIMES(TANH_GATE, "gelu_tanh"),
    {"matmul(x transpose(w))", .replace = as_linear},
    {"div(sub(x m=mean(x)) sqrt(add(v=mean(mul(sub(x m) sub(x m))) e)))", .replace = as_layernorm},
    {"reshape(n=instancenorm(reshape(x)))", .replace = as_groupnorm},
    {"mul(y v)", .replace = with_weight},
    {"mul(v y)", .replace = with_weight},
    {"add(y v)", .replace = with_bias},
    {"add(v y)", .replace = with_bias},
    {"s=scale(d=shared_dropout(x))", .replace = as_scaled_dropout},
    {"d=shared_dropout(s=scale(x))", .replace = as_scaled_dropout},
    {"d=shared_dropout(x)", .replace = as_plain_dropout},
};

int ls_recognize(ls_importer *self, int value) {
    for (int i = 0; value && i < LS_COUNT(patterns); i++) {
        bindings all = {0}, *found = &all;
        if (!match(found, self->graph, patterns[i].pattern, value)) continue;
        int whole = patterns[i].curve ? ls_emit_op(self, patterns[i].curve, NULL, &BOUND('x'), 1)
                                      : patterns[i].replace(self, found);
        if (whole && ls_same_dims(dims_of(self, whole), dims_of(self, value))) return whole;
    }
    return value;
}
