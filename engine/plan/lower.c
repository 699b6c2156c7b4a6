#include "plan/lower.h"

#include "ir/rewrite.h"
#include "ops/ops.h"
#include "plan/shards.h"

/* A form of some weights that a kernel reads. */
typedef struct reordering {
    const ls_cached_kernel *kernel;
    int recurrent, buffer;
    const struct reordering *next;
} reordering;

/* Of a value that owns its memory. */
typedef struct {
    int buffer;
    int last_reader;
    bool from_weights;
    bool read_late; /* by a small kernel, whose launch may be put off */
    const reordering *forms;
} lowered;

typedef struct {
    ls_program_writer *writer;
    ls_graph *graph;
    const ls_plan *plan;
    lowered *values;
} lowering;

static lowered *lowered_of(const lowering *self, int id) {
    return &self->values[ls_root_of(self->graph, id)];
}

static int buffer_of(int *buffer, lowering *self, int id, ls_error *err) {
    lowered *own = lowered_of(self, id);
    const ls_value *value = &self->graph->values[ls_root_of(self->graph, id)];
    ls_buffer place = {value->region, .offset = value->offset};
    if (value->region == LS_IN_WEIGHTS)
        place.offset = ls_holding_of(self->plan, LS_IN_WEIGHTS,
                                     ls_flat_span(self->graph, ls_root_of(self->graph, id)))
                           .offset;
    if (id && !own->buffer) LS_TRY(ls_add_buffer(&own->buffer, self->writer, place, err));
    *buffer = own->buffer;
    return 0;
}

static bool follows_from_weights(const lowering *self, int id) {
    ls_region region = self->graph->values[ls_root_of(self->graph, id)].region;
    return !id || region == LS_IN_WEIGHTS || region == LS_IN_CONSTANTS ||
           lowered_of(self, id)->from_weights;
}

/* ---- Weights in the form that a kernel reads ---- */

static ls_kernel_desc reordering_for(ls_kernel_desc desc, bool one_reordering) {
    bool recurrent = desc.kind == LS_LSTM || desc.kind == LS_LSTM_GRAD;
    bool for_grad = (desc.kind == LS_CONV_GRAD || desc.kind == LS_LSTM_GRAD) && !one_reordering;
    ls_kernel_kind kinds[2][2] = {{LS_REORDER_FOR_CONV, LS_REORDER_FOR_CONV_GRAD},
                                  {LS_REORDER_FOR_LSTM, LS_REORDER_FOR_LSTM_GRAD}};
    return (ls_kernel_desc){kinds[recurrent][for_grad],
                            desc.precision,
                            LS_ROLE_BIT(LS_W) | LS_ROLE_BIT(LS_REORDERED) |
                                (recurrent ? LS_ROLE_BIT(LS_U) : 0),
                            desc.x,
                            desc.y,
                            desc.window,
                            .conv = desc.conv};
}

/* Sets LS_REORDERED, or leaves it 0 if the back end reads the weights as they are. */
static int reorder(ls_arguments *arguments, lowering *self, const ls_kernel_desc *reader,
                   lowered *weights, bool shares, ls_error *err) {
    ls_program_writer writer = *self->writer;
    ls_kernel_desc desc = reordering_for(*reader, writer.kernels->facts->one_reordering);
    int *buffers = arguments->buffers;
    reordering *made;
    const ls_cached_kernel *kernel;
    int status = ls_kernel_cache_get(&kernel, writer.kernels, &desc, writer.workspace_limit, err);
    if (status) ls_error_place(err, "layer %s", writer.next.layer);
    if (status || !kernel->needs.reordered) return status;
    for (const reordering *form = weights->forms; shares && form; form = form->next)
        if (form->kernel == kernel && form->recurrent == buffers[LS_U])
            buffers[LS_REORDERED] = form->buffer;
    if (buffers[LS_REORDERED]) return 0;

    LS_TRY(ls_add_buffer(&buffers[LS_REORDERED], &writer, (ls_buffer){0}, err));
    LS_TRY(LS_NEW(made, 1, writer.pool, err));
    *made = (reordering){kernel, buffers[LS_U], buffers[LS_REORDERED], weights->forms};
    weights->forms = made;
    writer.next.from_weights = true;
    return ls_add_kernel(&writer, desc,
                         (ls_arguments){{[LS_W] = buffers[LS_W],
                                         [LS_U] = buffers[LS_U],
                                         [LS_REORDERED] = buffers[LS_REORDERED]}},
                         err);
}

static int give_weights(ls_arguments *arguments, lowering *self, const ls_node *node,
                        const ls_kernel_desc *desc, ls_error *err) {
    int *buffers = arguments->buffers;
    if (buffers[LS_U]) /* every segment of time shares one */
        return reorder(arguments, self, desc, lowered_of(self, node->inputs[2]), true, err);
    if (desc->kind != LS_CONV && desc->kind != LS_CONV_GRAD) return 0;
    LS_TRY(reorder(arguments, self, desc, lowered_of(self, node->inputs[1]),
                   self->plan->choices.hoist, err));
    if (!buffers[LS_REORDERED]) buffers[LS_REORDERED] = buffers[LS_W];
    buffers[LS_W] = 0;
    return 0;
}

/* ---- Outputs ---- */

static bool is_left_out(const ls_graph *graph, const ls_node *node, int k) {
    const int *optional = node->op->kernel.optional;
    bool read = !optional[k];
    for (int other = 0; other < node->op->output_count; other++)
        read |= optional[other] == optional[k] && graph->values[node->output + other].readers;
    return !read;
}

/* An output that a kernel adds to takes over its addend's buffer, or else starts as a copy. */
static int start_as(int *buffer, lowering *self, const ls_node *node, int addend, ls_error *err) {
    const ls_graph *graph = self->graph;
    const lowered *own = lowered_of(self, addend);
    int mentions = 0, from = own->buffer;
    for (int k = 0; k < node->input_count; k++)
        mentions += lowered_of(self, node->inputs[k]) == own;
    *buffer = from;
    if (mentions == 1 && own->last_reader == node - graph->nodes && !own->read_late &&
        !own->from_weights)
        return 0;
    ls_dims dims = graph->values[addend].dims;
    ls_view dense = {.strides = {1}, .dtype = ls_dtype_of(graph, dims)};
    ls_kernel_desc copy = {
        LS_COPY, graph->mode->precision,
        .elementwise = {
            1, {ls_element_count(dims, graph->mode->samples)}, {dense}, dense, {.input_count = 1}}};
    LS_TRY(ls_add_buffer(buffer, self->writer, (ls_buffer){0}, err));
    return ls_add_kernel(self->writer, copy, (ls_arguments){{[LS_X] = from, [LS_Y] = *buffer}},
                         err);
}

static int give_outputs(ls_arguments *arguments, lowering *self, const ls_node *node,
                        ls_error *err) {
    const ls_op *op = node->op;
    for (int k = 0; k < op->output_count; k++) {
        lowered *made = &self->values[node->output + k];
        int input = op->most_inputs - op->output_count + k;
        int addend = op->kernel.first_addend && input >= op->kernel.first_addend
                         ? ls_input_of(node, input)
                         : 0;
        if (is_left_out(self->graph, node, k)) continue;
        made->from_weights = self->writer->next.from_weights;
        if (addend) LS_TRY(start_as(&made->buffer, self, node, addend, err));
        LS_TRY(buffer_of(&arguments->buffers[op->kernel.outputs[k]], self, node->output + k, err));
    }
    if (!op->kernel.starts_as_zeros) return 0;
    ls_kernel_desc clear = {LS_CLEAR, .count = ls_output_bytes((ls_site){self->graph, node}, 0)};
    return ls_add_kernel(self->writer, clear,
                         (ls_arguments){{[LS_SUMS] = self->values[node->output].buffer}}, err);
}

/* ---- Nodes ---- */

static int lower_collective(lowering *self, const ls_node *node, ls_error *err) {
    ls_span span = *(const ls_span *)node->attributes;
    int *buffer = &self->values[node->input_count ? node->inputs[0] : node->output].buffer;
    if (!*buffer)
        LS_TRY(ls_add_buffer(buffer, self->writer, (ls_buffer){.bytes = 4 * ls_length(span)}, err));
    self->writer->next.layer = node->layer;
    return ls_add_collective(self->writer, node->op->collective, span, *buffer, err);
}

static int lower_part(lowering *self, const ls_node *node, ls_error *err) {
    const ls_part_attributes *part = node->attributes;
    ls_buffer place = {LS_IN_SCRATCH, self->values[node->inputs[0]].buffer, 4 * part->offset,
                       4 * ls_element_count(part->dims, 1)};
    return ls_add_buffer(&self->values[node->output].buffer, self->writer, place, err);
}

static int lower_node(lowering *self, const ls_node *node, ls_error *err) {
    if (node->op->collective) return lower_collective(self, node, err);
    if (node->op == &ls_op_part) return lower_part(self, node, err);
    const ls_op_kernel *kernel = &node->op->kernel;
    ls_site at = {self->graph, node};
    if (!kernel->describe)
        return LS_FAIL(err, "layer %s: the op %s lacks a kernel, which is a fault in Lockstep",
                       node->layer, node->op->name);
    ls_launch *next = &self->writer->next;
    *next = (ls_launch){.layer = node->layer,
                        .repeated = node->repeated,
                        .from_weights = !node->op->has_effect && !ls_is_batched(ls_out_dims(at))};
    for (int k = 0; k < node->input_count; k++) {
        next->from_weights &= follows_from_weights(self, node->inputs[k]);
        lowered_of(self, node->inputs[k])->read_late |= ls_kernel_table[kernel->kind].small;
    }
    ls_arguments arguments = {0};
    LS_TRY(give_outputs(&arguments, self, node, err));
    for (int k = 0; kernel->launch_for_each_input && k < node->input_count; k++) {
        LS_TRY(buffer_of(&arguments.buffers[kernel->inputs[0]], self, node->inputs[k], err));
        LS_TRY(ls_add_kernel(self->writer, ls_describe(at, k), arguments, err));
    }
    if (kernel->launch_for_each_input) return 0;

    for (int k = 0; k < node->input_count && (!kernel->first_addend || k < kernel->first_addend);
         k++)
        if (kernel->inputs[k] != LS_NO_ROLE)
            LS_TRY(buffer_of(&arguments.buffers[kernel->inputs[k]], self, node->inputs[k], err));
    ls_kernel_desc desc = ls_describe(at, 0);
    LS_TRY(give_weights(&arguments, self, node, &desc, err));
    return ls_add_kernel(self->writer, desc, arguments, err);
}

int ls_lower(ls_program_writer *writer, ls_graph *graph, const ls_plan *plan, ls_error *err) {
    lowering self = {writer, graph, plan, NULL};
    LS_TRY(LS_NEW(self.values, graph->value_count, writer->pool, err));
    ls_program *program = writer->program;
    LS_TRY(LS_RESERVE(program->launches, program->launch_capacity, graph->node_count * 5L / 4,
                      writer->pool, err));
    LS_TRY(LS_RESERVE(program->buffers, program->buffer_capacity, graph->value_count, writer->pool,
                      err));
    ls_count_readers(graph);
    LS_EACH_LIVE_NODE(node, graph)
        for (int k = 0; k < node->input_count; k++)
            lowered_of(&self, node->inputs[k])->last_reader = (int)(node - graph->nodes);
    LS_EACH_LIVE_NODE(node, graph)
        if (!node->op->is_view) LS_TRY(lower_node(&self, node, err));
    program->samples = graph->mode->samples;
    return graph->output_count ? buffer_of(&program->output, &self, graph->outputs->value, err) : 0;
}
