/* nodes.c: imports a graph's nodes in turn, each by its operator's row. */
#include "import/operators.h"

enum { MOST_OPTIONAL_INPUTS = 8 };

static const ls_operator *const families[] = {
    ls_arithmetic_operators, ls_shaping_operators, ls_slicing_operators, ls_indexing_operators,
    ls_reducing_operators,   ls_product_operators, ls_window_operators,  ls_norm_operators,
    ls_resizing_operators,   ls_random_operators,  ls_control_operators, NULL};

const ls_operator *ls_operator_at(int index) {
    for (int family = 0; families[family]; family++)
        for (const ls_operator *row = families[family]; row->type; row++)
            if (!index--) return row;
    return NULL;
}

const ls_operator *ls_operator_called(const char *type) {
    for (int family = 0; families[family]; family++)
        for (const ls_operator *row = families[family]; row->type; row++)
            if (!strcmp(row->type, type)) return row;
    return NULL;
}

ls_term ls_term_called(ls_importer *self, int name) {
    ls_term *term = &self->terms[name];
    ls_file_tensor *tensor = self->document->names[name].tensor;
    if (!term->kind && tensor) *term = ls_term_of_tensor(self, tensor);
    if (term->kind) return *term;
    return ls_decline(self,
                      "reads %.200s, which is one of a node's further outputs, such as a pool's "
                      "indices or a norm's statistics; those cannot be trained through",
                      ls_name_text(self->document, name));
}

/* One that was passed over in silence might have changed what the node means. */
static void check_attributes(ls_importer *self) {
    static const char *const harmless[] = {"stash_type", "saturate",      "round_mode",
                                           "seed",       "storage_order", "softmax_precision"};
    for (int i = 0; i < LS_COUNT(harmless); i++)
        ls_attribute_called(self, harmless[i]);
    const ls_file_node *node = self->node;
    for (int i = 0; i < node->attribute_count; i++)
        if (!node->attributes[i].was_read)
            ls_decline(self,
                       "has the attribute %.64s, which is not supported; export for an older "
                       "opset, or upgrade Lockstep",
                       node->attributes[i].name);
}

/* As in a preset, a layer goes by the name of its weights. */
static const char *layer_of(ls_importer *self, ls_operands of) {
    const char *layer = self->node->name;
    const ls_term *weight = &of.in[1];
    const char *name = weight->kind == LS_STORED ? weight->tensor->stored.name : "";
    if (!ls_ends_with(name, ".weight") || *name == '.' || ls_failed(self)) return layer;
    self->graph->status = LS_PRINT(layer, &self->pool, self->graph->err, "%.*s",
                                   (int)(strrchr(name, '.') - name), name);
    return layer ? layer : "";
}

static ls_term read_node(ls_importer *self, const ls_operator *row, ls_term *in) {
    const ls_file_node *node = self->node;
    if (node->input_count < row->least_inputs || node->input_count > row->most_inputs)
        return ls_decline(self, "cannot take %s", ls_counted(node->input_count, "input").text);
    for (int k = 0; k < node->input_count; k++) {
        if (node->inputs[k])
            in[k] = ls_term_called(self, node->inputs[k]);
        else if (k < row->least_inputs || row->most_inputs == LS_ANY_NUMBER)
            ls_decline(self, "lacks its input %d", k + 1);
        if (in[k].kind == LS_SEQUENCE && strcmp(row->type, "SequenceAt") != 0)
            ls_decline(self, "needs a tensor, but gets a sequence");
    }
    ls_operands of = {in, node->input_count, row};
    self->graph->layer = layer_of(self, of);
    return ls_failed(self) ? (ls_term){0} : row->read(self, of);
}

static void import_node(ls_importer *self, ls_file_node *node) {
    const ls_operator *row = ls_operator_called(node->type);
    ls_graph *graph = self->graph;
    ls_pool passing = {0};
    ls_term *in;
    graph->status =
        LS_NEW(in, ls_max(node->input_count, MOST_OPTIONAL_INPUTS), &passing, graph->err);
    self->node = node;
    ls_term made = ls_failed(self) ? (ls_term){0} : read_node(self, row, in);
    ls_pool_free(&passing);
    self->node = node;
    check_attributes(self);
    if (row->spreads && made.dims.at[0] != node->output_count)
        ls_decline(self, "has %s for %" PRId64 " results",
                   ls_counted(node->output_count, "output").text, made.dims.at[0]);
    const ls_term *results = row->spreads ? made.items : &made;
    for (int k = 0; results && k < (row->spreads ? node->output_count : 1) && !ls_failed(self); k++)
        if (node->outputs[k]) self->terms[node->outputs[k]] = results[k];
}

void ls_import_nodes(ls_importer *self, const ls_file_graph *graph) {
    for (int i = 0; i < graph->node_count && !ls_failed(self); i++)
        if (graph->nodes[i].live) import_node(self, &graph->nodes[i]);
}

/* ---- Branches, which exporters write where a step depends on a shape ---- */

static ls_term branch(ls_importer *self, ls_operands of) {
    const ls_file_attribute *yes = ls_attribute_called(self, "then_branch"),
                            *no = ls_attribute_called(self, "else_branch");
    const ls_file_attribute *taken =
        ls_number_of(self, of.in[0], "its condition", 0) != 0 ? yes : no;
    if (!taken || !taken->graph) return ls_decline(self, "lacks a branch");
    const ls_file_graph *graph = taken->graph;
    ls_term *results;
    ls_import_nodes(self, graph);
    if (!LS_SCRATCH(results, graph->output_count, self)) return (ls_term){0};
    for (int k = 0; k < graph->output_count; k++)
        results[k] = ls_term_called(self, graph->outputs[k].name);
    return (ls_term){LS_SEQUENCE, .dims = LS_DIMS(graph->output_count), .items = results};
}

const ls_operator ls_control_operators[] = {
    {LS_OPERATOR("If", branch, 1, 1), .only_known = true, .spreads = true},
    {0},
};
