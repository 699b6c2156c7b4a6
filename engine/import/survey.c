/* survey.c: what can be said of an ONNX graph before its shapes are known. */
#include "import/import.h"
#include "import/operators.h"

enum { DEFINED = 1, NEEDED = 2, FROM_SAMPLES = 4 };
enum { MOST_TYPES_LISTED = 24, MOST_NODES_LISTED = 3 };

static void refuse_undefined(ls_document *document, const char *reader, int name) {
    ls_wire_refuse(&document->wire,
                   "is damaged: %.200s reads %.200s, which nothing before it makes, so the graph "
                   "has a cycle or is out of order; export it again",
                   reader, ls_name_text(document, name));
}

static bool mentions(ls_document *document, const ls_file_node *node, const char *prefix,
                     int name) {
    ls_call_text call = ls_source_of(document, node);
    char word[sizeof call.text] = "";
    ls_append(word, sizeof word, "%%%s%s", prefix, ls_name_text(document, name));
    for (const char *at = call.text; (at = strstr(at, word)); at++)
        if (strchr(",)] ", at[strlen(word)])) return true;
    return false;
}

/* PyTorch's newer exporter may give a result the name of a buffer, such as "mean". The call that a
 * node came from says which of the two it reads. */
static void separate_namesakes(ls_document *document) {
    int *results;
    if (!document->signature.end || !LS_TAKE(results, document->lexicon.count, document)) return;
    for (int i = 0; i < document->graph.node_count; i++) {
        ls_file_node *node = &document->graph.nodes[i];
        for (int *name = node->inputs; name < node->inputs + node->input_count; name++) {
            if (!results[*name]) continue;
            if (!mentions(document, node, "b_", *name) && !mentions(document, node, "p_", *name))
                *name = results[*name];
            else if (mentions(document, node, "", *name))
                ls_wire_refuse(&document->wire,
                               "has two values called %.100s; rename the model's tensor",
                               ls_name_text(document, *name));
        }
        for (int *name = node->outputs; name < node->outputs + node->output_count; name++) {
            if (!document->names[*name].tensor) continue;
            int own = ls_name_number(
                document, ls_phrase_of("%.64s/%d", ls_name_text(document, *name), i).text);
            results[*name] = own;
            *name = own;
        }
    }
    int *output = &document->graph.outputs->name;
    if (results[*output]) *output = results[*output];
}

/* The two branches of a node may use the same names. */
static void check_order(ls_document *document, const ls_file_graph *graph, unsigned char *marks) {
    for (int k = 0; k < graph->input_count; k++)
        marks[graph->inputs[k].name] = DEFINED;
    for (int i = 0; i < graph->node_count && !document->wire.status; i++) {
        const ls_file_node *node = &graph->nodes[i];
        for (int k = 0; k < node->input_count; k++)
            if (node->inputs[k] && !marks[node->inputs[k]] &&
                !document->names[node->inputs[k]].tensor)
                refuse_undefined(document, node->name, node->inputs[k]);
        for (int k = 0; k < node->attribute_count; k++)
            if (node->attributes[k].graph) check_order(document, node->attributes[k].graph, marks);
        for (int k = 0; k < node->output_count; k++) {
            int name = node->outputs[k];
            if (name && graph == &document->graph && (marks[name] || document->names[name].tensor))
                ls_wire_refuse(&document->wire,
                               "is damaged: two values are called %.200s; export it again",
                               ls_name_text(document, name));
            marks[name] = DEFINED;
        }
    }
    for (int k = 0; k < graph->output_count; k++) {
        int name = graph->outputs[k].name;
        if (!name || (!marks[name] && !document->names[name].tensor))
            refuse_undefined(document, "its output", name);
    }
}

static void mark_live(ls_file_graph *graph, int outputs, unsigned char *marks) {
    for (int k = 0; k < outputs; k++)
        marks[graph->outputs[k].name] |= NEEDED;
    for (int i = graph->node_count - 1; i >= 0; i--) {
        ls_file_node *node = &graph->nodes[i];
        for (int k = 0; k < node->output_count; k++)
            node->live |= node->outputs[k] && marks[node->outputs[k]] & NEEDED;
        for (int k = 0; node->live && k < node->input_count; k++)
            marks[node->inputs[k]] |= NEEDED;
        for (int k = 0; node->live && k < node->attribute_count; k++) {
            ls_file_graph *branch = node->attributes[k].graph;
            if (branch) mark_live(branch, branch->output_count, marks);
        }
    }
}

int ls_import_survey(ls_document *document) {
    unsigned char *marks;
    separate_namesakes(document);
    if (!LS_TAKE(marks, document->lexicon.count, document)) return document->wire.status;
    check_order(document, &document->graph, marks);
    mark_live(&document->graph, 1, marks);
    return document->wire.status;
}

/* ---- Operators that cannot be trained ---- */

typedef struct {
    struct {
        const char *type, *first[MOST_NODES_LISTED];
        int count;
    } types[MOST_TYPES_LISTED];
    int count;
    bool overflows;
} unsupported;

static void note(unsupported *found, const ls_file_node *node) {
    int i = 0;
    while (i < found->count && strcmp(found->types[i].type, node->type) != 0)
        i++;
    found->overflows |= i == MOST_TYPES_LISTED;
    if (i == MOST_TYPES_LISTED) return;
    if (i == found->count) found->types[found->count++].type = node->type;
    if (found->types[i].count < MOST_NODES_LISTED)
        found->types[i].first[found->types[i].count] = node->name;
    found->types[i].count++;
}

static void find_unsupported(unsupported *found, const ls_file_graph *graph, unsigned char *marks) {
    for (int i = 0; i < graph->node_count; i++) {
        ls_file_node *node = &graph->nodes[i];
        if (!node->live) continue;
        const ls_operator *row = ls_operator_called(node->type);
        int from_samples = 0;
        for (int k = 0; k < node->input_count - (row && row->only_shape); k++)
            from_samples |= node->inputs[k] ? marks[node->inputs[k]] : 0;
        node->unsupported = !row || (row->only_known && from_samples);
        if (node->unsupported) note(found, node);
        for (int k = 0; k < node->attribute_count; k++) {
            const ls_file_graph *branch = node->attributes[k].graph;
            if (branch) find_unsupported(found, branch, marks);
            for (int output = 0; branch && output < branch->output_count; output++)
                from_samples |= marks[branch->outputs[output].name];
        }
        for (int k = 0; k < node->output_count; k++)
            marks[node->outputs[k]] = (unsigned char)from_samples;
    }
}

static void refuse_operators(ls_document *document, const unsupported *found) {
    char list[3072] = "";
    /* All the operators come before any more of their nodes. */
    int listed = found->count > MOST_TYPES_LISTED / MOST_NODES_LISTED ? 1 : MOST_NODES_LISTED;
    for (int i = 0; i < found->count; i++) {
        int count = found->types[i].count;
        ls_append(list, sizeof list, "\n  %.40s, in ", found->types[i].type);
        for (int k = 0; k < ls_min(count, listed); k++) {
            const char *name = found->types[i].first[k];
            size_t cut = (size_t)ls_max((int64_t)strlen(name) - 64, 0);
            ls_append(list, sizeof list, "%s%s%s", k ? ", " : "", cut ? "..." : "", name + cut);
        }
        if (count > listed) ls_append(list, sizeof list, " and %d more", count - listed);
    }
    ls_wire_refuse(&document->wire,
                   "has operators that cannot be trained:%s%s\nWrite those parts of the model with "
                   "others, which the manual's onnx.md lists",
                   list, found->overflows ? "\n  and others, which 'lockstep inspect' lists" : "");
}

static void check_input(ls_document *document) {
    const ls_file_graph *graph = &document->graph;
    const ls_file_port *input = graph->inputs;
    if (graph->input_count != 1)
        ls_wire_refuse(&document->wire,
                       "has %s, and the data gives one; export a module that takes one tensor, "
                       "with its weights (export_params=True)",
                       ls_counted(graph->input_count, "input").text);
    else if (input->kind != LS_REALS)
        ls_wire_refuse(&document->wire,
                       "takes numbers of the type %s; export it with an example of floats. Text "
                       "models are written as layers",
                       input->dtype);
    else if (input->axes < 2 || input->axes > 5)
        ls_wire_refuse(&document->wire, "must take a batch of vectors, or of channels with 1 to 3 "
                                        "more axes; export it with such an example");
}

int ls_import_check_support(ls_document *document) {
    unsupported found = {0};
    unsigned char *marks;
    if (!LS_TAKE(marks, document->lexicon.count, document)) return document->wire.status;
    for (int k = 0; k < document->graph.input_count; k++)
        marks[document->graph.inputs[k].name] = FROM_SAMPLES;
    find_unsupported(&found, &document->graph, marks);
    if (document->opset < LS_OLDEST_OPSET)
        ls_wire_refuse(&document->wire,
                       "is of opset %" PRId64
                       ", and %d is the oldest that is read; export it again with opset_version=17",
                       document->opset, LS_OLDEST_OPSET);
    if (found.count) refuse_operators(document, &found);
    check_input(document);
    return document->wire.status;
}
