#include "import/import.h"

#include "import/operators.h"
#include "ir/rewrite.h"
#include "ir/serialize.h"
#include "model/last_layer.h"

int ls_import_open(ls_document *document, const char *path, const ls_log *log, ls_error *err) {
    LS_TRY(ls_document_open(document, path, err));
    LS_TRY(ls_import_survey(document));
    LS_TRY(ls_import_check_support(document));
    return ls_import_sort_tensors(document, log);
}

static ls_dims dims_of(const ls_file_port *port) {
    ls_dims dims = {(int)ls_min(port->axes, LS_MOST_DIMS), {LS_BATCH}};
    for (int axis = 1; axis < dims.rank; axis++)
        dims.at[axis] = ls_min(port->shape[axis], INT32_MAX);
    return dims;
}

ls_dims ls_import_input(const ls_document *document) {
    return dims_of(document->graph.inputs);
}

ls_dims ls_import_output(const ls_document *document) {
    return dims_of(document->graph.outputs);
}

/* [N] and [N, classes, 1, 1] are scores too. */
static ls_term as_scores(ls_importer *self, ls_term y) {
    if (y.kind != LS_COMPUTED || !ls_is_batched(y.dims))
        return ls_decline(self, "does not depend on its input");
    int64_t count = ls_count_of(y);
    bool is_list = y.dims.at[0] == LS_BATCH && (count == 1 || ls_lists(y.dims, count));
    return is_list ? ls_reshaped(self, y, LS_DIMS(LS_BATCH, count)) : y;
}

/* So that the trained file has all that the state_dict had. */
static void add_unused_tensors(ls_importer *self) {
    for (int name = 1; name < self->document->lexicon.count; name++) {
        ls_file_tensor *tensor = self->document->names[name].tensor;
        if (!tensor || !tensor->in_state_dict || tensor->kind == LS_OTHER_THAN_NUMBERS ||
            !tensor->stored.count || tensor->stored.axes > LS_MOST_DIMS)
            continue;
        bool is_weight = tensor->use == LS_AS_WEIGHT && tensor->kind == LS_REALS;
        ls_add_stored(self, tensor, is_weight ? LS_WEIGHT : LS_BUFFER);
    }
}

/* PyTorch's default, for a last layer that starts fresh. */
static void set_initializers(const ls_graph *graph) {
    LS_EACH_LIVE_NODE(node, graph) {
        bool is_layer = node->op == &ls_op_linear || node->op == &ls_op_conv;
        if (!is_layer && strcmp(node->op->name, "matmul") != 0) continue;
        ls_dims weight = graph->values[node->inputs[1]].dims;
        int64_t inputs =
            is_layer ? ls_extent_of(weight, 1, weight.rank, 1) : weight.at[weight.rank - 2];
        for (int k = 1; k < node->input_count; k++) {
            const ls_value *value = &graph->values[ls_root_of(graph, node->inputs[k])];
            if (value->region == LS_IN_WEIGHTS)
                graph->held->parameters[value->parameter].initial =
                    (ls_initializer){LS_UNIFORM, .size = 1 / sqrt((double)inputs)};
        }
    }
}

/* What the patterns replaced is left behind. */
static int write_live_part(ls_imported *imported, ls_graph *graph, ls_pool *pool) {
    ls_graph live;
    ls_rewrite rewrite;
    LS_TRY(ls_rewrite_begin(&rewrite, &live, graph, graph->pool, graph->err));
    set_initializers(graph);
    LS_TRY(ls_copy_rest(&rewrite));
    if (ls_max(live.node_count, live.held->parameter_count) > LS_MOST_NODES)
        return LS_REFUSE(graph->err, "a model may have at most %d ops, and as many parameters",
                         LS_MOST_NODES);
    imported->gives_probabilities = ls_final_squashing(&live);
    imported->scores = live.values[live.outputs->value].dims;
    return ls_graph_to_json(&imported->graph, &live, pool, graph->err);
}

static int import_graph(ls_imported *imported, ls_importer *self, ls_dims input, ls_pool *pool) {
    ls_document *document = self->document;
    const ls_file_graph *written = &document->graph;
    ls_graph *graph = self->graph;
    ls_error *err = document->wire.err;
    LS_TRY(ls_graph_begin(graph, &self->pool, err));
    LS_TRY(LS_NEW(self->terms, document->lexicon.count, &self->pool, err));
    LS_TRY(LS_NEW(self->large_constants, LS_MOST_LARGE_CONSTANTS, &self->pool, err));
    int name = written->inputs->name;
    self->terms[name] =
        ls_term_of_value(self, ls_add_input(graph, ls_name_text(document, name), LS_REAL, input));
    ls_import_nodes(self, written);
    self->node = NULL;
    LS_TRY(graph->status);
    graph->layer = "scores";
    ls_add_output(graph, "scores",
                  ls_value_of(self, as_scores(self, ls_term_called(self, written->outputs->name))));
    add_unused_tensors(self);
    LS_TRY(graph->status);
    return write_live_part(imported, graph, pool);
}

int ls_import_graph(ls_imported *imported, ls_document *document, ls_dims input, ls_pool *pool) {
    ls_graph graph;
    ls_importer self = {document, &graph,
                        .fixed_batch = ls_min(document->graph.inputs->shape[0], INT32_MAX)};
    int status = import_graph(imported, &self, input, pool);
    ls_error *err = document->wire.err;
    if (status) ls_error_place(err, "%s", document->file.path);
    if (status && self.fixed_batch && strstr(err->message, "cannot "))
        ls_append(err->message, sizeof err->message,
                  ". If %" PRId64 " is its fixed batch there, export it with a dynamic one",
                  self.fixed_batch);
    ls_pool_free(&self.pool);
    return status;
}

int ls_import_weights(ls_tensor_file *weights, ls_document *document) {
    ls_tensor_file *file = &document->file;
    ls_error *err = document->wire.err;
    for (int name = 1; name < document->lexicon.count; name++) {
        const ls_file_tensor *tensor = document->names[name].tensor;
        if (!tensor || !tensor->value) continue;
        LS_TRY(LS_GROW(file->tensors, file->tensor_count, &file->pool, err));
        ls_stored_tensor *stored = &file->tensors[file->tensor_count++];
        *stored = tensor->stored;
        LS_TRY(LS_PRINT(stored->name, &file->pool, err, "%s", tensor->stored.name));
    }
    *weights = *file;
    *file = (ls_tensor_file){0};
    return 0;
}
