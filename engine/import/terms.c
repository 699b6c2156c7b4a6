/* terms.c: makes terms, and turns them into the graph's values. */
#include <stdarg.h>
#include <stdio.h>

#include "import/importer.h"

enum { MOST_KNOWN_IN_ALL = 1 << 25, MOST_CONSTANTS = 1 << 21, LARGE_CONSTANT = 256 };
#define LARGEST_CONSTANT 3e38 /* which stands in for a mask's infinity */

ls_term ls_decline(ls_importer *self, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    ls_graph *graph = self->graph;
    if (!graph->status)
        graph->status = self->node ? LS_REFUSE(graph->err, "node %.200s (%.64s) %s",
                                               self->node->name, self->node->type, cause)
                                   : LS_REFUSE(graph->err, "its output %s", cause);
    return (ls_term){0};
}

ls_term ls_decline_mixing(ls_importer *self) {
    return ls_decline(self, "would mix samples, so that the result would depend on how the batch "
                            "is cut; of such ops, only batch norm can be trained");
}

bool ls_afford(ls_importer *self, int64_t count, int64_t size) {
    int64_t numbers = ls_times(count, size) / LS_SIZEOF(double);
    if (count > LS_MOST_KNOWN || (self->known_count += numbers) > MOST_KNOWN_IN_ALL)
        ls_decline(self, "computes too much from constants: the limits are 2^22 numbers for a "
                         "tensor, and 2^25 in all; register such tensors as buffers");
    return !ls_failed(self);
}

void *ls_scratch(ls_importer *self, int64_t count, int64_t size) {
    if (!ls_afford(self, count, size)) return NULL;
    void *taken = ls_pool_take(&self->pool, count, size, self->graph->err);
    if (!taken) self->graph->status = LOCKSTEP_NO_FIT;
    return taken;
}

/* ---- Known terms ---- */

int ls_new_known(ls_term *made, double *lanes[LS_LANES], ls_importer *self, ls_number_kind type,
                 ls_dims dims, bool follows_batch) {
    int64_t count = ls_element_count(dims, 1);
    lanes[1] = LS_SCRATCH(lanes[0], count, self);
    if (follows_batch) LS_SCRATCH(lanes[1], count, self);
    *made = ls_failed(self) ? (ls_term){0}
                            : (ls_term){LS_KNOWN, type, dims, .lanes = {lanes[0], lanes[1]}};
    return ls_failed(self) ? 0 : 1 + follows_batch;
}

ls_term ls_settled(ls_term x) {
    if (x.kind != LS_KNOWN || x.uniform) return x;
    size_t count = (size_t)ls_count_of(x), bytes = count * sizeof(double);
    if (ls_follows_batch(&x) && !memcmp(x.lanes[0], x.lanes[1], bytes)) x.lanes[1] = x.lanes[0];
    x.uniform = count > 0;
    for (int lane = 0; lane < LS_LANES; lane++)
        for (size_t i = 1; x.uniform && i < count; i++)
            x.uniform = x.lanes[lane][i] == x.lanes[lane][0];
    return x;
}

ls_term ls_filled(ls_importer *self, ls_number_kind type, ls_dims dims, double number) {
    double *kept;
    if (!LS_SCRATCH(kept, 1, self)) return (ls_term){0};
    *kept = number;
    return (ls_term){LS_KNOWN, type, dims, {kept, kept}, .uniform = true};
}

ls_term ls_scalar(ls_importer *self, double number) {
    return ls_filled(self, LS_REALS, (ls_dims){0}, number);
}

ls_term ls_sizes_as_term(ls_importer *self, ls_dims sizes) {
    ls_term made;
    double *lanes[LS_LANES];
    for (int lane = ls_new_known(&made, lanes, self, LS_WHOLES, LS_DIMS(sizes.rank), true); lane--;)
        for (int i = 0; i < sizes.rank; i++)
            lanes[lane][i] = (double)sizes.at[i] * (sizes.at[i] < 0 ? -ls_lane_batches[lane] : 1);
    return ls_settled(made);
}

bool ls_is_filled_with(double *number, ls_term x) {
    bool filled = x.kind == LS_KNOWN && x.uniform && !ls_follows_batch(&x);
    if (filled) *number = x.lanes[0][0];
    return filled;
}

ls_term ls_term_of_tensor(ls_importer *self, ls_file_tensor *tensor) {
    const ls_stored_tensor *stored = &tensor->stored;
    if (tensor->kind == LS_OTHER_THAN_NUMBERS)
        return ls_decline(self,
                          "reads %.100s, which holds text, or numbers that are complex or "
                          "quantized; export the model in float32",
                          stored->name);
    ls_dims dims = {0};
    for (int axis = 0; axis < stored->axes; axis++)
        dims = ls_with_size(self, dims, stored->shape[axis]);
    ls_term x = {LS_STORED, tensor->kind, dims, .tensor = tensor};
    bool stays = tensor->use != LS_AS_CONSTANT && tensor->kind == LS_REALS && stored->count;
    return ls_failed(self) ? (ls_term){0} : stays ? x : ls_known(self, x, "a constant");
}

ls_term ls_term_of_value(const ls_importer *self, int value) {
    if (ls_failed(self) || !value) return (ls_term){0};
    return (ls_term){LS_COMPUTED, LS_REALS, self->graph->values[value].dims, .value = value};
}

/* ---- Values ---- */

int ls_add_stored(ls_importer *self, ls_file_tensor *tensor, ls_parameter_kind kind) {
    const ls_stored_tensor *stored = &tensor->stored;
    if (tensor->in_varints)
        ls_decline(self, "has %.100s as a list of 16-bit numbers; export the model in float32",
                   stored->name);
    if (tensor->value || ls_failed(self)) return tensor->value;
    ls_parameter parameter = {stored->name, stored->name, {.rank = stored->axes}, .kind = kind};
    memcpy(parameter.shape.at, stored->shape, (size_t)stored->axes * sizeof *stored->shape);
    return tensor->value = ls_add_parameter(self->graph, parameter);
}

static float as_constant(double number) {
    return (float)fmax(fmin(number, LARGEST_CONSTANT), -LARGEST_CONSTANT);
}

static bool holds_the_same(const ls_graph *graph, int value, const ls_term *x, ls_dims dims) {
    const float *held = (const float *)(graph->held->constants + graph->values[value].offset / 4);
    bool same = ls_same_dims(graph->values[value].dims, dims);
    for (int64_t i = 0, count = ls_element_count(dims, 1); same && i < count; i++)
        same = held[i] == as_constant(ls_number_at(x, 0, i));
    return same;
}

/* Blocks often share a mask or a table, and the model's file should hold it once. */
static int add_constant(ls_importer *self, const ls_term *x, ls_dims dims) {
    ls_graph *graph = self->graph;
    int64_t count = ls_element_count(dims, 1);
    if (!ls_afford(self, count, 1)) return 0;
    for (int i = 0; count >= LARGE_CONSTANT && i < self->large_constant_count; i++)
        if (holds_the_same(graph, self->large_constants[i], x, dims))
            return self->large_constants[i];
    if (graph->held->constant_count + count > MOST_CONSTANTS)
        ls_decline(self, "makes the model's constants over 2^21 numbers, which is the limit; "
                         "register them as buffers");
    void *words;
    int value = ls_add_constant(&words, graph, LS_REAL, dims);
    for (int64_t i = 0; words && i < count; i++) {
        if (isnan(ls_number_at(x, 0, i))) ls_decline(self, "has a constant that is NaN");
        ((float *)words)[i] = as_constant(ls_number_at(x, 0, i));
    }
    if (count >= LARGE_CONSTANT && self->large_constant_count < LS_MOST_LARGE_CONSTANTS)
        self->large_constants[self->large_constant_count++] = value;
    return value;
}

static int value_of_known(ls_importer *self, ls_term x) {
    if (ls_follows_batch(&x)) return ls_decline_mixing(self).value;
    if (!ls_count_of(x)) return ls_decline(self, "computes with an empty tensor").value;
    int batch = ls_batch_axis(x.dims);
    ls_dims one = x.uniform ? ls_repeated(x.dims.rank, 1) : x.dims, all = x.dims;
    if (batch >= 0 && !x.uniform) {
        all = ls_with_size(self, ls_with_sizes(self, (ls_dims){0}, x.dims, 0, batch), LS_BATCH);
        if (x.dims.at[batch] != LS_BATCH) all = ls_with_size(self, all, -x.dims.at[batch]);
        one = all = ls_with_sizes(self, all, x.dims, batch + 1, x.dims.rank);
        one.at[batch] = 1;
    }
    int value = ls_failed(self) ? 0 : add_constant(self, &x, one);
    if (!ls_same_dims(one, all)) value = ls_broadcast(self->graph, value, all);
    return ls_same_dims(all, x.dims) ? value : ls_reshape(self->graph, value, x.dims);
}

int ls_value_of(ls_importer *self, ls_term x) {
    switch (x.kind) {
    case LS_ABSENT: return 0;
    case LS_KNOWN: return value_of_known(self, x);
    case LS_STORED:
        return ls_add_stored(self, x.tensor, x.tensor->use == LS_AS_WEIGHT ? LS_WEIGHT : LS_BUFFER);
    case LS_COMPUTED: return x.interleaved ? ls_decline_mixing(self).value : x.value;
    case LS_SEQUENCE: return ls_decline(self, "needs a tensor, but gets a sequence").value;
    case LS_NOISE:
    case LS_RANDOM_MASK: break;
    }
    return ls_decline_random(self).value;
}
