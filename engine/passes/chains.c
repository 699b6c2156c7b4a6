#include "passes/chains.h"

#include <string.h>

#include "ops/ops.h"

typedef struct {
    ls_formula_attributes attributes;
    int inputs[LS_MOST_INPUTS];
} chain;

static bool as_chain(chain *one, ls_graph *graph, const ls_node *node) {
    if (!node->op->output_count || node->input_count > LS_MOST_INPUTS) return false;
    *one = (chain){{.formula.input_count = 1, .dims = graph->values[node->output].dims}, {0}};
    memcpy(one->inputs, node->inputs, (size_t)node->input_count * sizeof *one->inputs);
    if (node->op == &ls_op_formula)
        one->attributes = *(const ls_formula_attributes *)node->attributes;
    if (ls_reading_of_move(one->attributes.readings, (ls_site){graph, node})) return true;
    bool keeps_mask = node->op->output_count > 1 && graph->values[node->output + 1].readers;
    return !keeps_mask && ls_formula_of(&one->attributes.formula, node);
}

static bool moves(const chain *one) {
    for (int k = 0; k < one->attributes.formula.input_count; k++)
        if (one->attributes.readings[k].moved) return true;
    return false;
}

/* ---- Reading through another node ---- */

static ls_reading reading_of(const ls_graph *graph, const chain *one, int k) {
    if (one->attributes.readings[k].moved) return one->attributes.readings[k];
    ls_dims dims = ls_with_rank(graph->values[one->inputs[k]].dims, one->attributes.dims.rank);
    return ls_reading_by(ls_view_of(graph, dims));
}

/* The axes of a tensor, innermost first, joined where a reading steps evenly across them. */
typedef struct {
    int count;
    int64_t sizes[LS_MOST_DIMS], dense[LS_MOST_DIMS], strides[LS_MOST_DIMS];
    int64_t reached[LS_MOST_DIMS]; /* the furthest index so far */
} joined_axes;

/* Any number of samples will do, as the batch is outermost. */
enum { SOME_SAMPLES = 2 };

static joined_axes join_axes(ls_dims dims, const ls_reading *reading) {
    joined_axes axes = {0};
    for (int64_t axis = dims.rank - 1, dense = 1; axis >= 0; axis--) {
        int64_t size = ls_size_for(dims.at[axis], SOME_SAMPLES), last = axes.count - 1;
        if (size == 1) continue;
        if (last >= 0 && reading->strides[axis] == ls_times(axes.strides[last], axes.sizes[last])) {
            axes.sizes[last] = ls_times(axes.sizes[last], size);
        } else {
            axes.sizes[axes.count] = size;
            axes.dense[axes.count] = dense;
            axes.strides[axes.count++] = reading->strides[axis];
        }
        dense = ls_times(dense, size);
    }
    return axes;
}

/* What a step of so many elements of the tensor is in its input, if it is taken `times`. */
static int64_t step_through(joined_axes *axes, int64_t step, int64_t times) {
    int64_t stride = 0;
    for (int i = axes->count - 1; i >= 0; step %= axes->dense[i--]) {
        axes->reached[i] += ls_times(step / axes->dense[i], times);
        stride += step / axes->dense[i] * axes->strides[i];
    }
    return stride;
}

/* Turns a reading of the source's output into one of its input `k`. That fails where an index would
 * carry from one axis to the next, and is refused where adjacent values would no longer be read. */
static bool read_through(ls_reading *reading, ls_dims dims, const ls_graph *graph,
                         const chain *source, int k) {
    ls_reading its = reading_of(graph, source, k);
    joined_axes axes = join_axes(source->attributes.dims, &its);
    reading->offset = its.offset + step_through(&axes, reading->offset, 1);
    int64_t innermost = 0;
    for (int axis = 0; axis < dims.rank; axis++) {
        int64_t size = ls_size_for(dims.at[axis], SOME_SAMPLES);
        reading->strides[axis] =
            size == 1 ? 0 : step_through(&axes, reading->strides[axis], size - 1);
        if (size > 1) innermost = reading->strides[axis];
    }
    for (int i = 0; i < axes.count; i++)
        if (axes.reached[i] >= axes.sizes[i]) return false;
    return innermost <= 1;
}

static bool may_move(const ls_graph *graph, const chain *one) {
    for (int k = 0; k < one->attributes.formula.input_count; k++) {
        ls_dims dims = graph->values[one->inputs[k]].dims;
        if (ls_is_batched(dims) && !ls_has_batch_outermost(dims)) return false;
    }
    return ls_has_batch_outermost(one->attributes.dims);
}

/* Gives the source the reader's dims, as the reader's input `fed` sees it. */
static bool move_source(chain *source, const ls_graph *graph, const chain *reader, int fed) {
    chain moved = *source;
    moved.attributes.dims = reader->attributes.dims;
    for (int k = 0; k < source->attributes.formula.input_count; k++) {
        ls_reading *reading = &moved.attributes.readings[k];
        *reading = reading_of(graph, reader, fed);
        if (!read_through(reading, moved.attributes.dims, graph, source, k)) return false;
    }
    *source = moved;
    return true;
}

/* ---- Joining ---- */

/* Its register, or -1 if there is no room. */
static int add_input(chain *joined, const chain *from, int k) {
    int32_t *count = &joined->attributes.formula.input_count;
    const ls_reading *reading = &from->attributes.readings[k];
    for (int i = 0; i < *count; i++)
        if (joined->inputs[i] == from->inputs[k] &&
            !memcmp(&joined->attributes.readings[i], reading, sizeof *reading))
            return i;
    if (*count == LS_MOST_INPUTS) return -1;
    joined->inputs[*count] = from->inputs[k];
    joined->attributes.readings[*count] = *reading;
    return (*count)++;
}

/* Adds a chain's steps, and returns the register of their result, or -1. Its input `fed` is what
 * lies in the register `feed`. */
static int add_steps(chain *joined, const chain *from, int fed, int feed) {
    const ls_formula *own = &from->attributes.formula;
    ls_formula *all = &joined->attributes.formula;
    int registers[LS_MOST_INPUTS + LS_MOST_STEPS] = {0};
    if (all->step_count + own->step_count > LS_MOST_STEPS) return -1;
    for (int k = 0; k < own->input_count; k++)
        if ((registers[k] = k == fed ? feed : add_input(joined, from, k)) < 0) return -1;
    for (int i = 0; i < own->step_count; i++) {
        ls_formula_step step = own->steps[i];
        step.a = (uint8_t)registers[step.a];
        step.b = (uint8_t)registers[step.b];
        registers[LS_MOST_INPUTS + i] = LS_MOST_INPUTS + all->step_count;
        all->steps[all->step_count++] = step;
    }
    return registers[ls_result_register(own)];
}

/* In the source's dims. */
static int emit_joined(ls_graph *graph, const chain *source, const chain *reader, int fed) {
    chain joined = {.attributes.dims = source->attributes.dims};
    int feed = add_steps(&joined, source, -1, 0);
    if (feed < 0 || add_steps(&joined, reader, fed, feed) < 0) return 0;
    return ls_emit(graph, &ls_op_formula, &joined.attributes, joined.inputs,
                   joined.attributes.formula.input_count);
}

int ls_join_chain(const ls_match *match) {
    ls_graph *graph = match->graph;
    int root = ls_root_of(graph, match->node.inputs[match->input]);
    const ls_node *writer = ls_writer_of(graph, root);
    chain source, reader;
    if (!writer || graph->values[root].readers != 1 || !as_chain(&source, graph, writer) ||
        !as_chain(&reader, graph, &match->node))
        return 0;
    ls_dims own = source.attributes.dims, dims = reader.attributes.dims;
    bool straight = !reader.attributes.readings[match->input].moved;
    /* The backward pass would keep all of a tensor alive, for the sake of a slice. */
    if (moves(&source) && graph->values[root].writer < graph->forward_count) return 0;
    if (straight && !match->source.op->is_view && ls_same_dims(own, dims))
        return emit_joined(graph, &source, &reader, match->input);

    /* What is broadcast stays apart, as it would be worked out again for each place. */
    if (!may_move(graph, &source) || !may_move(graph, &reader) ||
        ls_element_count(dims, 1) > ls_element_count(own, 1))
        return 0;
    if (move_source(&source, graph, &reader, match->input))
        return emit_joined(graph, &source, &reader, match->input);
    int joined =
        straight && match->node.input_count == 1 ? emit_joined(graph, &source, &reader, 0) : 0;
    if (!joined) return 0;
    graph->values[joined].readers = ls_value_of(match, match->node.output)->readers;
    return ls_reshape(graph, joined, dims);
}
