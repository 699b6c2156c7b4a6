/* describe_onnx.c: what inspect says of an ONNX file. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/answer.h"
#include "commands/describe.h"
#include "import/import.h"

static json_t *describe_ports(FILE *out, const char *title, const ls_document *document,
                              const ls_file_port *ports, int count) {
    json_t *list = json_array();
    for (const ls_file_port *port = ports; port < ports + count; port++) {
        const char *name = ls_name_text(document, port->name);
        json_t *shape = port->axes < 0 ? json_null() : json_array();
        (void)fprintf(out, "%-10s %s, %s [%s", title, name, port->dtype,
                      port->axes < 0 ? "..." : "");
        for (int axis = 0; axis < port->axes; axis++) {
            int64_t size = port->shape[axis];
            (void)fprintf(out, "%s%s", axis ? ", " : "",
                          size   ? ls_phrase_of("%" PRId64, size).text
                          : axis ? "any"
                                 : "N");
            json_array_append_new(shape, size ? json_integer(size) : json_null());
        }
        (void)fputs("]\n", out);
        json_array_append_new(
            list, json_pack("{ss ss so}", "name", name, "dtype", port->dtype, "shape", shape));
    }
    return list;
}

static void count_operators(json_t *counts, json_t *unsupported, const ls_file_graph *graph) {
    for (const ls_file_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        json_int_t so_far = json_integer_value(json_object_get(counts, node->type));
        json_object_set_new(counts, node->type, json_integer(so_far + 1));
        if (node->unsupported && !json_object_get(unsupported, node->type))
            json_object_set_new(unsupported, node->type, json_array());
        if (node->unsupported)
            json_array_append_new(json_object_get(unsupported, node->type),
                                  json_string(node->name));
        for (int k = 0; k < node->attribute_count; k++)
            if (node->attributes[k].graph)
                count_operators(counts, unsupported, node->attributes[k].graph);
    }
}

static void describe_operators(ls_reply *reply, const ls_document *document) {
    json_t *counts = json_object(), *unsupported = json_object(), *count;
    const char *type;
    count_operators(counts, unsupported, &document->graph);
    (void)fprintf(reply->text, "%-10s %s\n", "operators",
                  ls_counted(document->node_count, "node").text);
    json_object_foreach(counts, type, count)
        (void)fprintf(reply->text, "  %-28s %6lld%s\n", type, json_integer_value(count),
                      json_object_get(unsupported, type) ? "  cannot be trained" : "");
    json_object_set_new(reply->json, "operators", counts);
    json_object_set_new(reply->json, "unsupported", unsupported);
}

static void describe_tensors(ls_reply *reply, const ls_document *document) {
    json_t *tensors = json_object(), *entry;
    int64_t totals[LS_AS_BUFFER + 1] = {0};
    for (int name = 1; name < document->lexicon.count; name++) {
        const ls_file_tensor *tensor = document->names[name].tensor;
        if (!tensor || tensor->use == LS_AS_CONSTANT) continue;
        totals[tensor->use] += tensor->stored.count;
        entry = ls_tensor_json(&tensor->stored);
        json_object_set_new(entry, "trained", json_boolean(tensor->use == LS_AS_WEIGHT));
        json_object_set_new(tensors, tensor->stored.name, entry);
    }
    (void)fprintf(reply->text, "%-10s %" PRId64 ", and %" PRId64 " values in buffers\n",
                  "parameters", totals[LS_AS_WEIGHT], totals[LS_AS_BUFFER]);
    const char *name;
    json_object_foreach(tensors, name, entry) {
        const ls_file_tensor *tensor =
            document->names[ls_lexicon_find(&document->lexicon, name)].tensor;
        ls_describe_tensor(reply->text, &tensor->stored,
                           tensor->use == LS_AS_BUFFER ? "  buffer" : "");
    }
    json_object_set_new(reply->json, "parameters", json_integer(totals[LS_AS_WEIGHT]));
    json_object_set_new(reply->json, "tensors", tensors);
}

/* Gives whether the graph could be tried, which takes its input's sizes. `verdict` gets the first
 * thing that keeps it from training. */
static bool try_importing(ls_error *verdict, ls_document *document, const ls_log *log) {
    ls_error second = {0};
    document->wire.err = verdict;
    int status = ls_import_check_support(document);
    document->wire.status = 0;
    document->wire.err = status ? &second : verdict;
    if (ls_import_sort_tensors(document, status ? NULL : log) || status) return true;
    ls_dims input = ls_import_input(document), output;
    if (ls_import_find_output(&output, document, false, log)) return true;
    if (!ls_element_count(input, 1)) return false;
    ls_imported imported;
    if (ls_import_graph(&imported, document, input, &document->pool)) return true;
    if (imported.gives_probabilities)
        ls_say(log, LOCKSTEP_WARNING,
               "it ends in a softmax or a sigmoid, which cross_entropy and bce refuse, as they "
               "apply their own");
    if (imported.scores.rank != 2 && !ls_same_but_for_channels(imported.scores, input))
        ls_error_set(verdict, LOCKSTEP_BAD_INPUT,
                     "its first output is %s, and training needs [N, classes], or those for each "
                     "pixel of its input",
                     ls_dims_text(imported.scores).text);
    return true;
}

static void describe(ls_reply *reply, ls_document *document, const ls_log *log) {
    const ls_file_graph *graph = &document->graph;
    ls_error verdict = {0};
    bool tried = try_importing(&verdict, document, log);
    (void)fprintf(reply->text, "%s: an ONNX model of opset %" PRId64 "%s%s %s\n",
                  document->file.path, document->opset, *document->producer ? ", from " : "",
                  document->producer, document->producer_version);
    json_object_update_new(reply->json,
                           json_pack("{ss sI ss}", "kind", "onnx", "opset",
                                     (json_int_t)document->opset, "producer", document->producer));
    json_object_set_new(
        reply->json, "inputs",
        describe_ports(reply->text, "input", document, graph->inputs, graph->input_count));
    json_object_set_new(
        reply->json, "outputs",
        describe_ports(reply->text, "output", document, graph->outputs, graph->output_count));
    describe_tensors(reply, document);
    describe_operators(reply, document);
    static const char *const shapes[] = {" shape=[C]", " shape=[C,L]", " shape=[C,H,W]",
                                         " shape=[C,D,H,W]"};
    if (verdict.status)
        (void)fprintf(reply->text, "It cannot be trained: %s\n", verdict.message);
    else
        (void)fprintf(reply->text, "%s onnx=%s%s\n",
                      tried ? "It can be trained, with"
                            : "Its operators can be trained. To try a size: lockstep plan",
                      document->file.path, tried ? "" : shapes[graph->inputs->axes - 2]);
    json_object_set_new(reply->json, "trainable",
                        tried ? json_boolean(!verdict.status) : json_null());
    json_t *reason = verdict.status ? json_string(verdict.message) : NULL;
    json_object_set_new(reply->json, "reason", reason ? reason : json_null());
    document->wire.err = NULL;
}

int ls_describe_onnx(lockstep_answer *answer, const char *path, const ls_log *log, ls_error *err) {
    ls_document document = {0};
    ls_reply reply;
    int status = ls_reply_open(&reply, answer, err);
    if (!status) status = ls_document_open(&document, path, err);
    if (!status) status = ls_import_survey(&document);
    if (!status) describe(&reply, &document, log);
    ls_document_close(&document);
    return ls_reply_close(&reply, status, err);
}
