/* slice.c: runs a large layer as several small ones, each with some rows of its weights.
 *
 * Where the rows are the layer's outputs, the slices' results are joined. Where they are its
 * inputs, as in a transposed convolution, those are added. An embedding's slices each fill in their
 * own words. The later passes see ordinary layers, so a slice's weights, copies and gradient all
 * live no longer than its own kernels.
 */
#include "ops/ops.h"
#include "passes/passes.h"

enum { MOST_SLICES = 1024 }; /* of a layer */

typedef struct {
    ls_rewrite *rewrite;
    int64_t bytes;
    bool *needed_whole; /* of each value */
    int *first_slices;  /* of each parameter, once they are made; the others follow */
} slicer;

/* How a layer reads a parameter. */
typedef struct {
    int leaf; /* 0 if the node cannot be sliced */
    ls_dims dims;
    bool transposed; /* after it was reshaped to those */
} reading;

/* The input whose rows could be cut, or 0. */
static int weight_input(const ls_node *node) {
    if (node->op == &ls_op_embedding)
        return ((const ls_sequence_attributes *)node->attributes)->first ? 0 : 2;
    return (node->op == &ls_op_conv || node->op == &ls_op_conv_grad) &&
           ((const ls_window_attributes *)node->attributes)->groups <= 1;
}

static reading reading_of(const ls_graph *graph, const ls_node *node) {
    if (!weight_input(node)) return (reading){0};
    int weight = node->inputs[weight_input(node)];
    const ls_node *writer = ls_writer_of(graph, weight);
    bool transposed = node->op != &ls_op_embedding && writer && writer->op == &ls_op_transpose &&
                      graph->values[weight].dims.rank == 2;
    if (transposed) weight = writer->inputs[0];
    reading found = {ls_root_of(graph, weight), graph->values[weight].dims, transposed};
    const ls_value *leaf = &graph->values[found.leaf];
    bool keeps_rows = leaf->region == LS_IN_WEIGHTS && leaf->dims.at[0] == found.dims.at[0] &&
                      graph->held->parameters[leaf->parameter].grid.rows == found.dims.at[0];
    return keeps_rows ? found : (reading){0};
}

/* A gradient is rounded once, so one reader that cannot take slices keeps them from all. */
static void find_whole(slicer *self) {
    const ls_graph *graph = self->rewrite->from;
    for (const ls_node *node = graph->nodes + graph->node_count; node-- > graph->nodes;) {
        bool only_moves = node->op->is_view || node->op == &ls_op_transpose;
        for (int k = 0; ls_is_live(graph, node) && k < node->input_count; k++)
            self->needed_whole[node->inputs[k]] |=
                only_moves ? self->needed_whole[node->output]
                           : k != weight_input(node) || !reading_of(graph, node).leaf;
    }
}

/* Slices are about equal, start on 16 bytes, and where they can be are whole vectors of rows. */
static int64_t rows_of_slice(ls_grid grid, int64_t bytes) {
    if (4 * grid.rows * grid.width <= bytes) return grid.rows;
    int64_t most = bytes / 4 / grid.width, unit = most >= 64 ? 16 : grid.width % 4 ? 4 : 1;
    int64_t slices = ls_min(ls_ceil_div(grid.rows, ls_max(most / unit * unit, unit)), MOST_SLICES);
    return ls_round_up(ls_ceil_div(grid.rows, slices), unit);
}

static int add_leaves(slicer *self, int leaf, ls_grid grid, int64_t rows) {
    ls_graph *to = self->rewrite->to;
    ls_value slice = self->rewrite->from->values[leaf];
    int first = to->value_count;
    for (int64_t row = 0; row < grid.rows; row += rows) {
        slice.dims.at[0] = ls_min(rows, grid.rows - row);
        slice.offset = 4 * row * grid.width;
        ls_add_leaf(to, slice);
    }
    return first;
}

static bool joins_outputs(const ls_node *node, reading read) {
    return node->op == &ls_op_conv && !read.transposed;
}

static int add_slice(slicer *self, const ls_node *node, reading read, int leaf, ls_span rows) {
    ls_graph *to = self->rewrite->to;
    int x = ls_rewritten(self->rewrite, node->inputs[0]),
        bias = ls_rewritten(self->rewrite, ls_input_of(node, 2));
    read.dims.at[0] = ls_length(rows);
    int weight = ls_reshape(to, leaf, read.dims);
    if (read.transposed) weight = ls_transpose(to, weight, LS_DIMS(1, 0));
    if (joins_outputs(node, read)) {
        bias = bias ? ls_slice(to, bias, 0, rows) : 0;
    } else {
        x = ls_slice(to, x, to->values[x].dims.rank - 1, rows);
        bias = rows.first ? 0 : bias;
    }
    return ls_emit(to, node->op, node->attributes, (int[]){x, weight, bias}, 3);
}

static int add_lookup(slicer *self, const ls_node *node, int leaf, ls_span rows, int so_far) {
    ls_sequence_attributes own = *(const ls_sequence_attributes *)node->attributes;
    own.rows = rows;
    return LS_EMIT(self->rewrite->to, embedding_slice, &own,
                   ls_rewritten(self->rewrite, node->inputs[0]),
                   ls_rewritten(self->rewrite, node->inputs[1]), leaf, so_far);
}

static void add_node(slicer *self, const ls_node *node) {
    const ls_graph *from = self->rewrite->from;
    ls_graph *to = self->rewrite->to;
    reading read = reading_of(from, node);
    int parameter = from->values[read.leaf].parameter, results[MOST_SLICES], count = 0;
    ls_grid grid = from->held->parameters[parameter].grid;
    int64_t rows = rows_of_slice(grid, self->bytes);
    if (!read.leaf || self->needed_whole[read.leaf] || rows >= grid.rows) {
        ls_copy_node(self->rewrite, node);
        return;
    }
    int *leaves = &self->first_slices[parameter];
    if (!*leaves) *leaves = add_leaves(self, read.leaf, grid, rows);
    to->layer = node->layer;
    for (int64_t row = 0; !to->status && row < grid.rows; row += rows) {
        int leaf = *leaves + (int)(row / rows);
        ls_span own = {row, ls_min(row + rows, grid.rows)};
        int so_far = count && !joins_outputs(node, read) ? results[--count] : 0;
        if (node->op == &ls_op_embedding) {
            results[count++] = add_lookup(self, node, leaf, own, so_far);
        } else {
            int y = add_slice(self, node, read, leaf, own);
            results[count++] = so_far ? LS_EMIT(to, add, NULL, y, so_far) : y;
        }
    }
    ls_axis_attributes channels = {from->values[node->output].dims.rank - 1};
    ls_stand_for(self->rewrite, node,
                 count ? ls_emit(to, &ls_op_concat, &channels, results, count) : 0);
}

int ls_slice_layers(ls_rewrite *rewrite, int64_t bytes) {
    const ls_graph *from = rewrite->from;
    ls_graph *to = rewrite->to;
    slicer self = {rewrite, .bytes = bytes};
    LS_TRY(LS_NEW(self.needed_whole, from->value_count, to->pool, to->err));
    LS_TRY(LS_NEW(self.first_slices, from->held->parameter_count, to->pool, to->err));
    find_whole(&self);
    LS_EACH_LIVE_NODE(node, from)
        add_node(&self, node);
    return ls_rewrite_end(rewrite);
}
