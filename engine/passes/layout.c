/* layout.c: chooses the order of each tensor's axes in memory.
 *
 * Transposes and reshapes do nothing here but note how a value is to be read. It is moved only when
 * an op needs an order that it does not have, so those that undo each other cost nothing.
 */
#include <string.h>

#include "ops/ops.h"
#include "passes/passes.h"

/* The model's value is that of the new graph, with its axes put back, and then reshaped. */
typedef struct {
    int value;     /* 0 for a parameter that nothing has read yet */
    ls_dims order; /* of the axes before that reshaping */
} held_as;

typedef struct {
    ls_rewrite *rewrite;
    ls_graph *to;
    held_as *held;
    int *latest_moves; /* of each value: its last transpose, as the next reader may want the same */
} layout;

static ls_dims channels_last(int rank) {
    return ls_with_axis_last(ls_plain_order(rank), 1);
}

static ls_dims dims_before_reshaping(const layout *self, held_as held) {
    return ls_permuted(self->to->values[held.value].dims, ls_inverse_order(held.order));
}

/* Sets the order in which `wanted` lies in the same memory, if it has one. The two shapes fall into
 * groups of axes with equal products, and each of the old groups must lie there whole. */
static bool order_after_reshaping(ls_dims *order, ls_dims dims, ls_dims old_order, ls_dims wanted) {
    enum { PRIME = 8191 }; /* as the batch, so that no product of other sizes is taken for it */
    int place[LS_MOST_DIMS] = {0}, group_place[LS_MOST_DIMS] = {0};
    for (int i = 0, next = 0; i < dims.rank; i++)
        if (dims.at[old_order.at[i]] != 1) place[old_order.at[i]] = next++;
    for (int axis = 0, from = 0, first = 0, next = 0; axis < wanted.rank; axis++) {
        int64_t needed = ls_extent_of(wanted, 0, axis + 1, PRIME);
        bool starts = ls_extent_of(wanted, 0, axis, PRIME) == ls_extent_of(dims, 0, from, PRIME);
        for (; from < dims.rank && ls_extent_of(dims, 0, from, PRIME) < needed; from++) {
            if (dims.at[from] == 1) continue;
            if (starts) first = next = place[from];
            if (place[from] != next++) return false;
            starts = false;
        }
        if (needed >= LS_TOO_LARGE) return false;
        group_place[axis] = first;
    }
    order->rank = 0;
    for (int next = 0; next < LS_MOST_DIMS; next++)
        for (int axis = 0; axis < wanted.rank; axis++)
            if (group_place[axis] == next) order->at[order->rank++] = axis;
    return true;
}

static int move(layout *self, int id, held_as held, ls_dims order) {
    ls_dims turn = ls_permuted(ls_inverse_order(held.order), order);
    if (ls_same_dims(held.order, order)) return held.value;
    const ls_node *earlier = ls_writer_of(self->to, self->latest_moves[id]);
    if (earlier && earlier->inputs[0] == held.value &&
        ls_same_dims(((const ls_dims_attributes *)earlier->attributes)->dims, turn))
        return self->latest_moves[id];
    int moved = ls_transpose(self->to, held.value, turn);
    const ls_node *writer = ls_writer_of(self->to, moved);
    if (writer && writer->op == &ls_op_transpose) self->latest_moves[id] = moved;
    return moved;
}

/* A parameter whose first reader wants filters with their channels last is kept so. */
static void store_parameter(layout *self, int id, ls_dims dims, ls_dims order) {
    ls_value leaf = self->rewrite->from->values[id];
    ls_parameter *parameter = &self->to->held->parameters[leaf.parameter];
    bool filters = dims.rank > 2 && dims.at[0] == leaf.dims.at[0] &&
                   ls_same_dims(order, channels_last(dims.rank)) && parameter->kind == LS_WEIGHT;
    if (filters) {
        parameter->channels = dims.at[1];
        parameter->pixels = ls_extent_of(dims, 2, dims.rank, 1);
        leaf.dims = ls_permuted(dims, order);
    }
    self->held[id] =
        (held_as){ls_add_leaf(self->to, leaf), filters ? order : ls_plain_order(leaf.dims.rank)};
}

static held_as as_it_lies(layout *self, int id) {
    const ls_value *value = &self->rewrite->from->values[id];
    if (!self->held[id].value)
        self->held[id] =
            (held_as){ls_rewritten(self->rewrite, id), ls_plain_order(value->dims.rank)};
    return self->held[id];
}

/* The value, reshaped to `dims`, in whatever order costs least. */
static held_as shaped(layout *self, int id, ls_dims dims) {
    held_as held = as_it_lies(self, id);
    if (self->to->status) return (held_as){0, ls_plain_order(dims.rank)};
    ls_dims before = dims_before_reshaping(self, held), order;
    if (ls_same_dims(before, dims)) return held;
    if (!order_after_reshaping(&order, before, held.order, dims)) {
        held.value = move(self, id, held, ls_plain_order(before.rank));
        order = ls_plain_order(dims.rank);
    }
    return (held_as){ls_reshape(self->to, held.value, ls_permuted(dims, order)), order};
}

/* The same, in this order. */
static int arranged(layout *self, int id, ls_dims dims, ls_dims order) {
    if (!id) return 0;
    if (!self->held[id].value && self->rewrite->from->values[id].region == LS_IN_WEIGHTS)
        store_parameter(self, id, dims, order);
    return move(self, id, shaped(self, id, dims), order);
}

static ls_dims dims_of(const layout *self, int id) {
    return self->rewrite->from->values[id].dims;
}

static int plain(layout *self, int id) {
    return arranged(self, id, dims_of(self, id), ls_plain_order(dims_of(self, id).rank));
}

/* ---- Nodes ---- */

static void reorder_attributes(void *attributes, const ls_op *op, ls_dims order) {
    ls_dims places = ls_inverse_order(order);
    for (const ls_attribute *each = op->attributes; each && each->name; each++) {
        void *field = (char *)attributes + each->offset;
        ls_dims *list = field;
        if (each->type == LS_AXIS_ATTRIBUTE) *(int64_t *)field = places.at[*(int64_t *)field];
        if (each->type == LS_SHAPE_ATTRIBUTE) *list = ls_permuted(*list, order);
        for (int i = 0; each->type == LS_AXES_ATTRIBUTE && i < list->rank; i++)
            list->at[i] = places.at[list->at[i]];
    }
}

/* The others follow the largest input. */
static ls_dims common_order(layout *self, const ls_node *node) {
    int lead = node->inputs[0], rank = dims_of(self, node->output).rank;
    for (int k = 0; k < node->input_count; k++) {
        ls_dims dims = dims_of(self, node->inputs[k]);
        if (self->rewrite->from->values[node->inputs[k]].type != LS_REAL) continue;
        rank = (int)ls_max(rank, dims.rank);
        if (ls_element_count(dims, 1024) > ls_element_count(dims_of(self, lead), 1024))
            lead = node->inputs[k];
    }
    return shaped(self, lead, ls_with_rank(dims_of(self, lead), rank)).order;
}

static ls_dims wanted_order(layout *self, const ls_node *node) {
    const ls_op *op = node->op;
    ls_dims x = dims_of(self, node->inputs[0]);
    switch (op->order) {
    case LS_ANY_ORDER: return common_order(self, node);
    case LS_AXIS_LAST:
        return ls_with_axis_last(
            common_order(self, node),
            *(const int64_t *)((const char *)node->attributes + op->attributes->offset));
    case LS_CHANNELS_LAST:
    case LS_FILTER_TOO: return channels_last(x.rank);
    case LS_SAMPLE_BY_SAMPLE: return ls_batch_first_order(x);
    default: return ls_plain_order(x.rank);
    }
}

static int lay_out_in_order(layout *self, const ls_node *node, ls_pool *pool) {
    const ls_op *op = node->op;
    ls_dims order = wanted_order(self, node);
    int *inputs;
    char *attributes;
    LS_TRY(LS_NEW(inputs, node->input_count, pool, self->to->err));
    LS_TRY(LS_NEW(attributes, (int64_t)op->attribute_bytes, pool, self->to->err));
    for (int k = 0; k < node->input_count; k++) {
        int id = node->inputs[k];
        bool follows =
            !k || (op->order == LS_FILTER_TOO && k == 1) ||
            (op->order == LS_ANY_ORDER && self->rewrite->from->values[id].type == LS_REAL);
        inputs[k] = follows ? arranged(self, id, ls_with_rank(dims_of(self, id), order.rank), order)
                            : plain(self, id);
    }
    memcpy(attributes, node->attributes, op->attribute_bytes);
    reorder_attributes(attributes, op, order);
    int made = ls_emit(self->to, op, attributes, inputs, node->input_count);
    if (op->order == LS_PLAIN_ORDER) order = ls_plain_order(dims_of(self, node->output).rank);
    self->held[node->output] = (held_as){made, order};
    return 0;
}

/* After a flatten, a linear layer's weights take the order of the pixels, which then stay put. */
static bool lay_out_flattened(layout *self, const ls_node *node) {
    held_as x = as_it_lies(self, node->inputs[0]);
    ls_dims rows = dims_of(self, node->inputs[0]), weight = dims_of(self, node->inputs[1]),
            filters = dims_before_reshaping(self, x);
    if (rows.rank != 2 || filters.rank < 3 || filters.at[0] != rows.at[0] ||
        !ls_same_dims(x.order, channels_last(filters.rank)))
        return false;
    filters.at[0] = weight.at[0];
    int inputs[] = {ls_reshape(self->to, x.value, rows), 0, 0};
    inputs[1] = ls_reshape(self->to, arranged(self, node->inputs[1], filters, x.order), weight);
    inputs[2] = plain(self, ls_input_of(node, 2));
    self->held[node->output] =
        (held_as){ls_emit(self->to, node->op, NULL, inputs, LS_COUNT(inputs)), ls_plain_order(2)};
    return true;
}

static int lay_out_node(layout *self, const ls_node *node, ls_pool *pool) {
    const ls_op *op = node->op;
    held_as *made = &self->held[node->output];
    if (op == &ls_op_transpose) {
        *made = shaped(self, node->inputs[0], dims_of(self, node->inputs[0]));
        made->order = ls_permuted(
            ls_inverse_order(((const ls_dims_attributes *)node->attributes)->dims), made->order);
        return 0;
    }
    if (op == &ls_op_linear && lay_out_flattened(self, node)) return 0;
    if (op->order != LS_ONLY_MOVES && op->order != LS_VALUE_BY_VALUE &&
        op->order != LS_SAMPLE_BY_SAMPLE)
        return lay_out_in_order(self, node, pool);

    *made = as_it_lies(self, node->inputs[0]);
    ls_dims lying = self->to->values[made->value].dims;
    if (op->order == LS_SAMPLE_BY_SAMPLE && ls_extent_of(lying, 0, ls_batch_axis(lying), 1) > 1)
        return lay_out_in_order(self, node, pool);
    if (op->order != LS_ONLY_MOVES)
        made->value = ls_emit(self->to, op, node->attributes, &made->value, 1);
    return 0;
}

int ls_lay_out(ls_rewrite *rewrite) {
    const ls_graph *from = rewrite->from;
    ls_graph *to = rewrite->to;
    layout self = {.rewrite = rewrite, .to = to};
    LS_TRY(LS_NEW(self.held, from->value_count, to->pool, to->err));
    LS_TRY(LS_NEW(self.latest_moves, from->value_count, to->pool, to->err));
    int dropouts = 0;
    to->laid_out = true;
    for (const ls_port *port = from->inputs; port < from->inputs + from->input_count; port++) {
        const ls_value *input = &from->values[port->value];
        ls_dims order = input->type == LS_REAL ? channels_last(input->dims.rank)
                                               : ls_plain_order(input->dims.rank);
        self.held[port->value] = (held_as){
            ls_add_input(to, port->name, input->type, ls_permuted(input->dims, order)), order};
    }
    LS_EACH_LIVE_NODE(node, from) {
        ls_pool passing = {0};
        ls_node own = *node;
        ls_dropout_attributes dropout;
        if (node->op == &ls_op_dropout || node->op == &ls_op_shared_dropout) {
            dropout = *(const ls_dropout_attributes *)node->attributes;
            dropout.stream = dropouts++;
            own.attributes = &dropout;
        }
        to->layer = node->layer;
        int status = to->status ? to->status : lay_out_node(&self, &own, &passing);
        ls_pool_free(&passing);
        LS_TRY(status);
    }
    ls_dims scores = dims_of(&self, from->outputs->value);
    ls_add_output(to, from->outputs->name,
                  scores.rank > 2
                      ? arranged(&self, from->outputs->value, scores, channels_last(scores.rank))
                      : plain(&self, from->outputs->value));
    return to->status;
}
