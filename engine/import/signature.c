/* signature.c: sorts the tensors of an export by PyTorch's newer exporter.
 *
 * Its signature has a line for each, such as "p_fc_bias: PARAMETER target='fc.bias'", and each node
 * has the call that it came from, such as "linear(%x, %p_fc_weight, %p_fc_bias)". Where a call
 * names a parameter that the file lacks, the exporter's optimizer has been at work.
 */
#include "import/exporters.h"

enum { MOST_MENTIONS = 16 };

typedef struct {
    ls_findings *findings;
    ls_document *document;
    ls_lexicon arguments; /* each word's `first` is the number of its tensor's name */
} sorter;

static ls_file_name *entry_of(const sorter *self, int name) {
    return &self->document->names[name];
}

static void read_line(sorter *self, char *line) {
    ls_document *document = self->document;
    char *kind = strstr(line, ": "), *target = strstr(line, " target='");
    char *end = target ? strchr(target += strlen(" target='"), '\'') : NULL;
    if (!kind || !end || kind > target) return;
    bool is_weight = !strncmp(kind, ": PARAMETER ", 12), is_buffer = !strncmp(kind, ": BUFFER ", 9);
    bool is_update = !strncmp(kind, ": BUFFER_MUTATION ", 18);
    if (!is_weight && !is_update && !(is_buffer && strstr(end, "persistent=True"))) return;
    *kind = *end = 0;
    int name = ls_ends_with(target, "num_batches_tracked") ? 0 : ls_name_number(document, target);
    if (name && is_update) entry_of(self, name)->updated = true;
    if (!name || is_update || document->wire.status) return;
    entry_of(self, name)->declared = is_weight ? LS_AS_WEIGHT : LS_AS_BUFFER;
    document->wire.status = ls_lexicon_add(&self->arguments, (ls_word){line, .first = name},
                                           &document->pool, document->wire.err);
}

typedef struct {
    int names[MOST_MENTIONS], count;
} mentions;

static mentions mentions_of(const sorter *self, const ls_file_node *node) {
    ls_call_text call = ls_source_of(self->document, node);
    mentions found = {0};
    for (char *word = call.text; (word = strchr(word, '%')) && found.count < MOST_MENTIONS;) {
        char *end = word + strcspn(word, ",)]} "), after = *end;
        *end = 0;
        int64_t argument = ls_lexicon_find(&self->arguments, word + 1);
        if (argument >= 0) found.names[found.count++] = (int)self->arguments.words[argument].first;
        *(word = end) = after;
    }
    return found;
}

static bool is_among(const mentions *named, int name) {
    for (int i = 0; i < named->count; i++)
        if (named->names[i] == name) return true;
    return false;
}

/* The optimizer makes one of initializers that are equal, as fresh ones often are. Since it keeps
 * their order, the node's inputs that are initializers are its call's parameters in turn. */
static void untie(sorter *self, ls_file_node *node, const mentions *named) {
    bool adds_bias = ls_is_of_type(node, "Add") && named->count == 2;
    for (int k = 0, next = adds_bias; k < node->input_count && next < named->count; k++) {
        const ls_file_tensor *tensor = ls_input_tensor(self->document, node, k);
        if (!tensor || !entry_of(self, node->inputs[k])->declared) continue;
        int own = named->names[next++];
        if (is_among(named, node->inputs[k])) continue;
        if (!entry_of(self, own)->tensor) ls_add_initializer(self->document, own, *tensor);
        node->inputs[k] = own;
    }
}

/* It also drops a bias that is all zeros. */
static void restore_bias(sorter *self, ls_file_node *node, const mentions *named) {
    const ls_file_tensor *weight = ls_input_tensor(self->document, node, 1);
    int *inputs;
    if (!(ls_is_of_type(node, "Conv") || ls_is_of_type(node, "Gemm")) || node->input_count != 2 ||
        !weight || named->count != 2 || named->names[0] != node->inputs[1] ||
        !LS_TAKE(inputs, 3, self->document))
        return;
    int64_t outputs = weight->stored.shape[0];
    if (!entry_of(self, named->names[1])->tensor)
        ls_add_initializer(self->document, named->names[1],
                           (ls_file_tensor){.stored = {.dtype = "F32", 1, {outputs}, outputs}});
    memcpy(inputs, node->inputs, 2 * sizeof *inputs);
    inputs[node->input_count++] = named->names[1];
    node->inputs = inputs;
}

/* An initializer that was computed from one parameter takes its place, if it can. */
static void follow_folding(sorter *self, const ls_file_node *node, int name) {
    char origins[sizeof(ls_call_text)], *rest = origins;
    ls_span text = entry_of(self, name)->folded_from;
    ls_file_tensor *tensor = entry_of(self, name)->tensor;
    if (!tensor || tensor->use == LS_AS_WEIGHT) return;
    ls_take_text(origins, sizeof origins, &self->document->wire, &text);
    int parameter = 0, count = 0;
    for (const char *word; (word = strsep(&rest, "'"));) {
        int64_t origin = ls_lexicon_find(&self->document->lexicon, word);
        if (origin > 0 && entry_of(self, (int)origin)->declared == LS_AS_WEIGHT)
            parameter = (int)origin, count++;
    }
    if (!count) return;
    ls_file_name *origin = entry_of(self, parameter);
    if (count > 1 || origin->tensor || origin->replaced || !ls_may_stand_for_weight(tensor, node)) {
        ls_list_name(&self->findings->lost, ls_name_text(self->document, parameter), "");
    } else {
        tensor->use = LS_AS_WEIGHT;
        ls_list_name(&self->findings->renamed, tensor->stored.name, "");
    }
    origin->replaced = true;
}

static void mend(sorter *self, ls_file_node *node) {
    mentions named = mentions_of(self, node);
    if (strstr(node->type, "Norm") || ls_is_of_type(node, "Conv") ||
        ls_is_of_type(node, "ConvTranspose") || ls_is_of_type(node, "Gemm") ||
        ls_is_of_type(node, "Add") || ls_is_of_type(node, "Mul"))
        untie(self, node, &named);
    restore_bias(self, node, &named);
    for (int k = 0; k < node->input_count; k++)
        follow_folding(self, node, node->inputs[k]);
}

static void find_lost(sorter *self, const ls_file_node *node) {
    mentions named = mentions_of(self, node);
    for (int i = 0; i < named.count; i++) {
        ls_file_name *entry = entry_of(self, named.names[i]);
        const char *name = ls_name_text(self->document, named.names[i]);
        /* A folded norm's statistics may live on in one that could not be folded. */
        bool is_statistic = ls_ends_with(name, "running_var");
        bool folded = is_statistic && (ls_is_of_type(node, "Conv") || ls_is_of_type(node, "Gemm") ||
                                       ls_is_of_type(node, "ConvTranspose"));
        self->findings->lost_norms |= folded;
        if (entry->replaced || !(folded || (!entry->tensor && entry->declared == LS_AS_WEIGHT)))
            continue;
        ls_list_name(&self->findings->lost, name, "");
        entry->replaced = true;
    }
}

static void refuse_updates(const sorter *self, const ls_file_node *node) {
    if (ls_is_of_type(node, "InstanceNormalization") &&
        ls_came_from(self->document, node, "running_var"))
        ls_wire_refuse(&self->document->wire,
                       "lacks the running statistics of its instance norm %.200s; give that "
                       "track_running_stats=False",
                       node->name);
    for (int k = 0; k < node->input_count && !ls_is_of_type(node, "BatchNormalization"); k++)
        if (entry_of(self, node->inputs[k])->updated)
            ls_wire_refuse(&self->document->wire,
                           "reads its buffer %.200s and changes it in training, as only a batch "
                           "norm may; take that update, or the spectral norm, out of the model",
                           ls_name_text(self->document, node->inputs[k]));
}

bool ls_sort_by_signature(ls_findings *findings, ls_document *document) {
    sorter self = {findings, document, {0}};
    char *text = ls_document_text(document, document->signature);
    if (!text) return true;
    for (char *line; (line = strsep(&text, "\n"));)
        read_line(&self, line);
    if (!self.arguments.count) return false;

    ls_file_graph *graph = &document->graph;
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].live) mend(&self, &graph->nodes[i]);
    for (int i = 0; i < graph->node_count; i++) {
        if (graph->nodes[i].live) find_lost(&self, &graph->nodes[i]);
        if (graph->nodes[i].live) refuse_updates(&self, &graph->nodes[i]);
    }
    for (int name = 1; name < document->lexicon.count; name++) {
        ls_file_name *entry = entry_of(&self, name);
        if (!entry->declared) continue;
        if (entry->tensor) entry->tensor->use = entry->declared;
        if (entry->tensor) entry->tensor->in_state_dict = true;
        if (!entry->tensor && !entry->replaced)
            ls_list_name(&findings->missing, ls_name_text(document, name), "");
    }
    return true;
}
