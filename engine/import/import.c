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

static bool has_pixels_of(ls_dims y, ls_dims x) {
    return ls_same_but_for_channels(y, x) && ls_extent_of(x, 2, x.rank, 1) > 1;
}

/* [N] and [N, classes, 1, 1] are scores too. */
static ls_term as_scores(ls_importer *self, ls_term y) {
    if (y.kind != LS_COMPUTED || !ls_is_batched(y.dims))
        return ls_decline(self, "does not depend on its input");
    if (has_pixels_of(y.dims, self->graph->values[self->graph->inputs->value].dims)) return y;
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
        bool is_layer = node->op == &ls_op_linear || node->op == &ls_op_conv ||
                        node->op == &ls_op_conv_transpose;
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

/* The node that makes a value, before any that only resize it; or NULL. */
static const ls_file_node *layer_behind(const ls_file_graph *graph, int name) {
    for (const ls_file_node *node = graph->nodes + graph->node_count; node-- > graph->nodes;) {
        if (!node->output_count || node->outputs[0] != name) continue;
        if (strcmp(node->type, "Resize") != 0 && strcmp(node->type, "Identity") != 0) return node;
        name = ls_node_input(node, 0);
    }
    return NULL;
}

/* The last layer of a further output is not trained, but with a start it can follow `classes`. */
static void set_spare_initializers(const ls_importer *self) {
    enum { MOST_HEADS = 64 };
    const ls_file_graph *written = &self->document->graph;
    for (int i = 1; i < ls_min(written->output_count, MOST_HEADS); i++) {
        const ls_file_node *node = layer_behind(written, written->outputs[i].name);
        if (!node || node->live ||
            (strcmp(node->type, "Conv") != 0 && strcmp(node->type, "Gemm") != 0))
            continue;
        int64_t inputs = 1;
        for (int k = 1; k < node->input_count; k++) {
            const ls_file_tensor *tensor = self->document->names[node->inputs[k]].tensor;
            if (!tensor || !tensor->value) break;
            const ls_value *value = &self->graph->values[tensor->value];
            if (k == 1) inputs = ls_extent_of(value->dims, 1, value->dims.rank, 1);
            self->graph->held->parameters[value->parameter].initial =
                (ls_initializer){LS_UNIFORM, .size = 1 / sqrt((double)inputs)};
        }
    }
}

static int keep_live_part(ls_importer *self) {
    ls_graph *graph = self->graph;
    ls_rewrite rewrite;
    LS_TRY(ls_rewrite_begin(&rewrite, &self->live, graph, graph->pool, graph->err));
    set_initializers(graph);
    set_spare_initializers(self);
    LS_TRY(ls_copy_rest(&rewrite));
    if (ls_max(self->live.node_count, graph->held->parameter_count) <= LS_MOST_NODES) return 0;
    return LS_REFUSE(graph->err, "a model may have at most %d ops, and as many parameters",
                     LS_MOST_NODES);
}

static int add_input(ls_importer *self, const char *name, ls_dims dims) {
    int input = ls_add_input(self->graph, name, LS_REAL, dims);
    self->graph->layer = "size";
    return self->pinned ? LS_EMIT(self->graph, reshape, &(ls_dims_attributes){dims}, input) : input;
}

int ls_run_importer(ls_importer *self, ls_dims input, ls_error *err) {
    ls_document *document = self->document;
    const ls_file_graph *written = &document->graph;
    ls_graph *graph = self->graph = &self->made;
    self->fixed_batch = ls_min(written->inputs->shape[0], INT32_MAX);
    for (int name = 1; name < document->lexicon.count; name++) /* of an earlier import */
        if (document->names[name].tensor) document->names[name].tensor->value = 0;
    LS_TRY(ls_graph_begin(graph, &self->pool, err));
    LS_TRY(LS_NEW(self->terms, document->lexicon.count, &self->pool, err));
    LS_TRY(LS_NEW(self->large_constants, LS_MOST_LARGE_CONSTANTS, &self->pool, err));
    int name = written->inputs->name;
    self->terms[name] =
        ls_term_of_value(self, add_input(self, ls_name_text(document, name), input));
    int64_t steps = document->wire.steps;
    ls_import_nodes(self, written);
    document->wire.steps = steps; /* the limit is on the file, however often it is imported */
    self->node = NULL;
    LS_TRY(graph->status);
    graph->layer = "scores";
    ls_add_output(graph, "scores",
                  ls_value_of(self, as_scores(self, ls_term_called(self, written->outputs->name))));
    add_unused_tensors(self);
    LS_TRY(graph->status);
    return keep_live_part(self);
}

static ls_dims scores_of(const ls_importer *self) {
    return self->live.values[self->live.outputs->value].dims;
}

static int import_graph(ls_imported *imported, ls_importer *self, ls_dims input, ls_pool *pool) {
    ls_error *err = self->document->wire.err;
    int status = ls_run_importer(self, input, err);
    if (!status) {
        imported->gives_probabilities = ls_final_squashing(&self->live);
        imported->scores = scores_of(self);
        status = ls_graph_to_json(&imported->graph, &self->live, pool, err);
    }
    if (status) ls_error_place(err, "%s", self->document->file.path);
    if (self->shapes_differ && self->fixed_batch)
        ls_append(err->message, sizeof err->message,
                  ". If %" PRId64 " is its fixed batch there, export it with a dynamic one",
                  self->fixed_batch);
    ls_pool_free(&self->pool);
    return status;
}

int ls_import_graph(ls_imported *imported, ls_document *document, ls_dims input, ls_pool *pool) {
    return import_graph(imported, &(ls_importer){.document = document}, input, pool);
}

/* The freest graph that is right, or else one for this size alone. */
int ls_import_for_tiles(ls_imported *imported, ls_document *document, ls_dims input,
                        ls_pool *pool) {
    ls_importer self = {document, .pinned = true};
    ls_error unused;
    for (int pads = 1; pads >= 0 && self.pinned; pads--) {
        const ls_importer wishes = {document, .for_tiles = true, .guesses_pads = pads};
        ls_importer trial = wishes;
        if (!ls_run_importer(&trial, input, &unused) && ls_holds_at_other_sizes(&trial))
            self = wishes;
        ls_pool_free(&trial.pool);
    }
    return import_graph(imported, &self, input, pool);
}

bool ls_import_scores(ls_dims *scores, ls_document *document, ls_dims input) {
    ls_importer trial = {.document = document};
    ls_error unused;
    bool imports = !ls_run_importer(&trial, input, &unused);
    if (imports) *scores = scores_of(&trial);
    ls_pool_free(&trial.pool);
    return imports;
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
