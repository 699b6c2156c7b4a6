/* guessing.c: sorts the tensors of a file that does not say which are parameters.
 *
 * PyTorch's older exporter makes an initializer of each tensor of the state_dict that is used, and
 * of nothing else unless it folds constants. Other programs make one of any constant.
 */
#include "import/exporters.h"

static bool ends_in_word(const char *name, const char *const *words) {
    const char *last = name + strlen(name);
    while (last > name && !strchr("._/", last[-1]))
        last--;
    for (; *words; words++)
        if (!strcasecmp(last, *words)) return true;
    return false;
}

#define ENDS_IN(name, ...) ends_in_word(name, (const char *const[]){__VA_ARGS__, NULL})

static bool sounds_learned(const char *name) {
    static const char *const parts[] = {"weight", "bias", "token", "embed", "gamma", "layer_scale"};
    const char *dot = strrchr(name, '.');
    for (int i = 0; i < LS_COUNT(parts); i++)
        if (strstr(dot ? dot : name, parts[i])) return true;
    return false;
}

static bool is_made_up(const char *name) {
    return !strncmp(name, "onnx::", 6) || !name[strspn(name, "0123456789")];
}

/* Outside training it makes one of initializers that are equal, and starts with nodes that give
 * the others their names back. */
static void untie(ls_findings *findings, ls_document *document) {
    for (int i = 0; i < document->graph.node_count; i++) {
        ls_file_node *node = &document->graph.nodes[i];
        const ls_file_tensor *tensor = ls_input_tensor(document, node, 0);
        if (!ls_is_of_type(node, "Identity") || !tensor || node->output_count != 1) return;
        if (*ls_name_text(document, node->outputs[0]) == '/') return;
        ls_add_initializer(document, node->outputs[0], *tensor);
        node->live = false;
        findings->in_evaluation = true;
    }
}

static bool is_layers_own(const ls_file_node *node, int k) {
    return k > 0 && (strstr(node->type, "Conv") || strstr(node->type, "Normalization") ||
                     ls_is_of_type(node, "Gemm") || ls_is_of_type(node, "MatMul") ||
                     ls_is_of_type(node, "PRelu"));
}

static void sort_made_up(ls_findings *findings, ls_file_tensor *tensor, const ls_file_node *node) {
    if (tensor->kind != LS_REALS || tensor->use == LS_AS_WEIGHT) return;
    findings->lost_norms |= ls_is_of_type(node, "Conv");
    tensor->use = LS_AS_WEIGHT;
    ls_list_name(ls_may_stand_for_weight(tensor, node) ? &findings->renamed : &findings->lost,
                 tensor->stored.name, "");
}

/* Such as torchvision's FrozenBatchNorm2d, which is written out as arithmetic. */
static bool is_of_frozen_norm(const ls_document *document, const ls_file_node *node,
                              const char *name) {
    const char *dot = strrchr(name, '.');
    char sibling[4096] = "";
    ls_append(sibling, sizeof sibling, "%.*s.running_var", dot ? (int)(dot - name) : 0, name);
    return !strstr(node->type, "Normalization") && ls_lexicon_find(&document->lexicon, sibling) > 0;
}

static void sort_input(ls_findings *findings, ls_document *document, const ls_file_node *node,
                       int k, bool scales_input) {
    ls_file_tensor *tensor = ls_input_tensor(document, node, k);
    if (!tensor || tensor->use != LS_AS_CONSTANT) return;
    const char *name = tensor->stored.name;
    bool from_pytorch = !strcmp(document->producer, "pytorch"),
         plain = ENDS_IN(name, "weight", "bias");
    if (from_pytorch && is_made_up(name)) {
        sort_made_up(findings, tensor, node);
        return;
    }
    if (*name == '/' || !strncmp(name, "val_", 4) || ls_ends_with(name, "num_batches_tracked"))
        return;
    if (!from_pytorch && !is_layers_own(node, k) &&
        (tensor->kind != LS_REALS || (tensor->stored.count == 1 && !plain)))
        return;
    bool listed = document->names[node->inputs[k]].declared == LS_AS_BUFFER;
    bool certain = listed || tensor->kind != LS_REALS ||
                   (ls_is_of_type(node, "BatchNormalization") && k > 2) ||
                   is_of_frozen_norm(document, node, name);
    bool likely = (scales_input && !plain) || ls_ends_with(name, "coords_table") ||
                  ENDS_IN(name, "mean", "std", "var", "variance", "eps", "mask", "grid", "coords",
                          "filt", "freq", "freqs", "pe");
    bool guesses = !certain && !document->buffers.end;
    tensor->use = certain || (guesses && likely) ? LS_AS_BUFFER : LS_AS_WEIGHT;
    tensor->in_state_dict = from_pytorch && !tensor->in_varints;
    if (guesses && (likely || (from_pytorch && !sounds_learned(name))))
        ls_list_name(likely ? &findings->taken_for_buffers : &findings->taken_for_weights, name,
                     "");
}

static void sort_graph(ls_findings *findings, ls_document *document, const ls_file_graph *graph) {
    int scaled = document->graph.input_count ? document->graph.inputs->name : 0;
    for (int i = 0; i < graph->node_count; i++) {
        const ls_file_node *node = &graph->nodes[i];
        bool scales_input = (ls_is_of_type(node, "Sub") || ls_is_of_type(node, "Div")) &&
                            node->output_count && ls_node_input(node, 0) == scaled;
        if (scales_input) scaled = node->outputs[0];
        for (int k = 0; k < node->input_count; k++)
            sort_input(findings, document, node, k, scales_input);
        for (int k = 0; k < node->attribute_count; k++)
            if (node->attributes[k].graph)
                sort_graph(findings, document, node->attributes[k].graph);
    }
}

static void declare_buffers(ls_document *document) {
    char *text = ls_document_text(document, document->buffers);
    for (const char *line; (line = strsep(&text, "\n"));) {
        int name = ls_name_number(document, line);
        if (name) document->names[name].declared = LS_AS_BUFFER;
    }
}

void ls_sort_by_names(ls_findings *findings, ls_document *document) {
    declare_buffers(document);
    if (!strcmp(document->producer, "pytorch")) untie(findings, document);
    sort_graph(findings, document, &document->graph);
}
