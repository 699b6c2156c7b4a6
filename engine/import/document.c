#include "import/document.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kernels/random.h"

/* The fields' numbers in onnx.proto. */
enum { MODEL_PRODUCER = 2, MODEL_PRODUCER_VERSION = 3, MODEL_GRAPH = 7, MODEL_OPSET = 8 };
enum { MODEL_METADATA = 14, OPSET_DOMAIN = 1, OPSET_VERSION = 2, TENSOR_NAME = 8 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { GRAPH_VALUE = 13, GRAPH_SPARSE_INITIALIZER = 15, GRAPH_METADATA = 16 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_TYPE = 4, NODE_ATTRIBUTE = 5 };
enum { NODE_DOMAIN = 7, NODE_METADATA = 9 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_FLOAT = 2, ATTRIBUTE_INT = 3, ATTRIBUTE_TEXT = 4 };
enum { ATTRIBUTE_TENSOR = 5, ATTRIBUTE_GRAPH = 6, ATTRIBUTE_FLOATS = 7, ATTRIBUTE_INTS = 8 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2, VALUE_METADATA = 4 };
enum { TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2, SHAPE_AXIS = 1, AXIS_SIZE = 1 };

enum { LONGEST_NAME = 640, MOST_NAMES = 1 << 20, MOST_ATTRIBUTES = 64, DEEPEST_BRANCH = 16 };
#define MOST_BYTES (256 * LS_MIB)

static void check_size(ls_document *document, int64_t more) {
    if (document->pool.taken + more > MOST_BYTES || document->lexicon.count > MOST_NAMES)
        ls_wire_refuse(&document->wire, "is too large to import: its weights aside, it has over "
                                        "2^20 names or takes over 256 MiB");
}

void *ls_document_take(ls_document *document, int64_t count, int64_t size) {
    check_size(document, ls_times(count, size));
    if (document->wire.status) return NULL;
    void *taken = ls_pool_take(&document->pool, count, size, document->wire.err);
    if (!taken) document->wire.status = LOCKSTEP_NO_FIT;
    return taken;
}

char *ls_document_text(ls_document *document, ls_span bytes) {
    int64_t size = bytes.end - bytes.first + 1;
    char *text;
    if (LS_TAKE(text, size, document)) ls_take_text(text, size, &document->wire, &bytes);
    return text;
}

/* ---- Names ---- */

typedef struct {
    char text[3 * LONGEST_NAME + 1];
} escaped;

static escaped escape(const char *raw, const char *allowed) {
    escaped name;
    char *end = name.text;
    for (const unsigned char *each = (const unsigned char *)raw;
         *each && end < name.text + sizeof name.text - 3; each++)
        if (isalnum(*each) || strchr(allowed, *each))
            *end++ = (char)*each;
        else
            end += snprintf(end, 4, ":%02X", *each);
    *end = 0;
    return name;
}

#define NAME_MARKS "_.:/-"

int ls_name_number(ls_document *document, const char *raw) {
    escaped name = escape(raw, NAME_MARKS);
    int64_t number = ls_lexicon_find(&document->lexicon, name.text);
    if (number >= 0) return (int)number;
    ls_wire *wire = &document->wire;
    check_size(document, 0);
    if (!wire->status)
        wire->status = LS_RESERVE(document->names, document->name_capacity,
                                  document->lexicon.count + 1, &document->pool, wire->err);
    if (!wire->status)
        wire->status = ls_lexicon_add(&document->lexicon, (ls_word){.text = name.text},
                                      &document->pool, wire->err);
    return wire->status ? 0 : (int)document->lexicon.count - 1;
}

static int read_name(ls_document *document, ls_span bytes) {
    char raw[LONGEST_NAME + 1];
    ls_take_text(raw, sizeof raw, &document->wire, &bytes);
    if (bytes.first < bytes.end)
        ls_wire_refuse(&document->wire, "has a name of over %d bytes, which is the limit",
                       LONGEST_NAME);
    return ls_name_number(document, raw);
}

/* Text that names no value, and so may be cut short. */
static const char *read_text(ls_document *document, ls_span bytes, const char *allowed) {
    char raw[LONGEST_NAME + 1], *kept;
    ls_take_text(raw, sizeof raw, &document->wire, &bytes);
    escaped text = escape(raw, allowed);
    size_t size = strlen(text.text) + 1;
    return LS_TAKE(kept, (int64_t)size, document) ? memcpy(kept, text.text, size) : "";
}

static bool text_is(ls_document *document, ls_span bytes, const char *wanted) {
    char text[64];
    ls_take_text(text, sizeof text, &document->wire, &bytes);
    return !strcmp(text, wanted);
}

static bool is_own_domain(ls_document *document, ls_span bytes) {
    return text_is(document, bytes, "") || text_is(document, bytes, "ai.onnx");
}

static void note_metadata(ls_span *value, ls_document *document, ls_span entry, const char *key) {
    if (text_is(document, ls_find_field(&document->wire, entry, LS_ENTRY_KEY).bytes, key))
        *value = ls_find_field(&document->wire, entry, LS_ENTRY_VALUE).bytes;
}

/* ---- The fingerprint ---- */

static void mix_in_bytes(ls_document *document, ls_span bytes) {
    char start[256] = "";
    if (bytes.end - bytes.first < LS_SIZEOF(start))
        ls_take_text(start, sizeof start, &document->wire, &(ls_span){bytes.first, bytes.end});
    for (int64_t i = 0; i < ls_min(bytes.end - bytes.first, LS_SIZEOF(start)); i++)
        document->fingerprints.architecture =
            ls_random(document->fingerprints.architecture, start[i]);
}

void ls_add_initializer(ls_document *document, int name, ls_file_tensor tensor) {
    if (document->wire.status) return;
    ls_file_tensor **kept = &document->names[name].tensor;
    tensor.stored.name = ls_name_text(document, name);
    if (*kept || !name)
        ls_wire_refuse(&document->wire, "is damaged: two tensors, or none, are called '%.100s'",
                       tensor.stored.name);
    if (LS_TAKE(*kept, 1, document)) **kept = tensor;
}

/* ---- Nodes ---- */

static void read_graph(ls_file_graph *graph, ls_document *document, ls_span message, int depth);

/* With no `numbers` it only counts them. */
static int64_t read_numbers(double *numbers, ls_wire *wire, ls_span attribute) {
    int64_t count = 0;
    LS_EACH_FIELD(field, wire, attribute) {
        bool real = field.number == ATTRIBUTE_FLOAT || field.number == ATTRIBUTE_FLOATS;
        bool whole = field.number == ATTRIBUTE_INT || field.number == ATTRIBUTE_INTS;
        for (; (real || whole) && field.bytes.first < field.bytes.end; count++) {
            double number = real ? ls_take_float(wire, &field.bytes)
                                 : (double)ls_take_varint(wire, &field.bytes);
            if (numbers) numbers[count] = number;
        }
    }
    return count;
}

static ls_file_attribute read_attribute(ls_document *document, ls_span message, int depth) {
    ls_wire *wire = &document->wire;
    ls_file_attribute attribute = {"", .count = read_numbers(NULL, wire, message)};
    double *numbers = NULL;
    if (attribute.count && LS_TAKE(numbers, attribute.count, document))
        read_numbers(numbers, wire, message);
    attribute.numbers = numbers;
    mix_in_bytes(document, message);
    LS_EACH_FIELD(field, wire, message) {
        if (field.number == ATTRIBUTE_NAME) attribute.name = read_text(document, field.bytes, "_");
        if (field.number == ATTRIBUTE_TEXT)
            attribute.text = read_text(document, field.bytes, "_.,-> ");
        if (field.number == ATTRIBUTE_TENSOR && LS_TAKE(attribute.tensor, 1, document))
            *attribute.tensor = ls_read_tensor(document, field.bytes, "a constant");
        if (field.number == ATTRIBUTE_GRAPH && LS_TAKE(attribute.graph, 1, document))
            read_graph(attribute.graph, document, field.bytes, depth + 1);
    }
    return attribute;
}

ls_file_attribute *ls_find_attribute(const ls_file_node *node, const char *name) {
    for (int i = 0; i < node->attribute_count; i++)
        if (!strcmp(node->attributes[i].name, name)) return &node->attributes[i];
    return NULL;
}

ls_call_text ls_source_of(ls_document *document, const ls_file_node *node) {
    ls_call_text call;
    ls_span bytes = node->source;
    ls_take_text(call.text, sizeof call.text, &document->wire, &bytes);
    return call;
}

static const char *read_type(ls_document *document, ls_span type, ls_span domain) {
    const char *own = read_text(document, type, NAME_MARKS), *whole = NULL;
    mix_in_bytes(document, type);
    if (is_own_domain(document, domain)) return own;
    const char *prefix = read_text(document, domain, NAME_MARKS);
    if (!document->wire.status)
        document->wire.status =
            LS_PRINT(whole, &document->pool, document->wire.err, "%s.%s", prefix, own);
    return whole ? whole : "";
}

static ls_file_node read_node(ls_document *document, ls_span message, int depth) {
    ls_wire *wire = &document->wire;
    ls_file_node node = {.name = ""};
    int64_t counts[NODE_ATTRIBUTE + 1] = {0};
    ls_span type = {0}, domain = {0};
    LS_EACH_FIELD(field, wire, message)
        if (field.number < LS_COUNT(counts)) counts[field.number]++;
    if (counts[NODE_ATTRIBUTE] > MOST_ATTRIBUTES)
        ls_wire_refuse(wire, "is damaged: a node has over %d attributes", MOST_ATTRIBUTES);
    LS_TAKE(node.inputs, counts[NODE_INPUT], document);
    LS_TAKE(node.outputs, counts[NODE_OUTPUT], document);
    LS_TAKE(node.attributes, counts[NODE_ATTRIBUTE], document);
    LS_EACH_FIELD(field, wire, message)
        switch (field.number) {
        case NODE_INPUT: node.inputs[node.input_count++] = read_name(document, field.bytes); break;
        case NODE_OUTPUT:
            node.outputs[node.output_count++] = read_name(document, field.bytes);
            break;
        case NODE_NAME: node.name = read_text(document, field.bytes, NAME_MARKS); break;
        case NODE_TYPE: type = field.bytes; break;
        case NODE_DOMAIN: domain = field.bytes; break;
        case NODE_ATTRIBUTE:
            node.attributes[node.attribute_count++] = read_attribute(document, field.bytes, depth);
            break;
        case NODE_METADATA:
            note_metadata(&node.source, document, field.bytes, "pkg.torch.onnx.fx_node");
            break;
        default: break;
        }
    node.type = read_type(document, type, domain);
    if (!*node.name && node.output_count) node.name = ls_name_text(document, node.outputs[0]);
    if (!*node.name) node.name = "unnamed";
    return node;
}

/* ---- Graphs ---- */

static ls_file_port read_port(ls_document *document, ls_span message) {
    ls_wire *wire = &document->wire;
    ls_span type =
        ls_find_field(wire, ls_find_field(wire, message, VALUE_TYPE).bytes, TYPE_TENSOR).bytes;
    int64_t element = ls_find_field(wire, type, TYPE_ELEMENT).value;
    ls_field shape = ls_find_field(wire, type, TYPE_SHAPE);
    ls_file_port port = {.dtype = ls_dtype_of_type(element), .kind = ls_kind_of_type(element)};
    port.name = read_name(document, ls_find_field(wire, message, VALUE_NAME).bytes);
    LS_EACH_FIELD(axis, wire, shape.bytes)
        if (axis.number == SHAPE_AXIS && port.axes++ < LS_MOST_AXES)
            port.shape[port.axes - 1] = ls_max(ls_find_field(wire, axis.bytes, AXIS_SIZE).value, 0);
    if (!shape.number || port.axes > LS_MOST_AXES) port.axes = -1;
    return port;
}

static void read_initializer(ls_document *document, ls_span message) {
    ls_span text = ls_find_field(&document->wire, message, TENSOR_NAME).bytes;
    int name = read_name(document, text);
    ls_file_tensor tensor = ls_read_tensor(document, message, ls_name_text(document, name));
    ls_add_initializer(document, name, tensor);
    mix_in_bytes(document, text);
    document->fingerprints.architecture =
        ls_random(document->fingerprints.architecture, tensor.stored.count);
}

static void read_value_notes(ls_document *document, ls_span message) {
    ls_span origins = {0};
    LS_EACH_FIELD(field, &document->wire, message)
        if (field.number == VALUE_METADATA)
            note_metadata(&origins, document, field.bytes, "pkg.onnxscript.optimizer.folded_from");
    if (!origins.end) return;
    int name = read_name(document, ls_find_field(&document->wire, message, VALUE_NAME).bytes);
    document->names[name].folded_from = origins;
}

static void read_graph(ls_file_graph *graph, ls_document *document, ls_span message, int depth) {
    ls_wire *wire = &document->wire;
    int64_t counts[GRAPH_METADATA + 1] = {0};
    LS_EACH_FIELD(field, wire, message)
        if (field.number < LS_COUNT(counts)) counts[field.number]++;
    if (document->node_count + counts[GRAPH_NODE] > LS_MOST_FILE_NODES)
        ls_wire_refuse(wire, "has over %d nodes, which is the limit", LS_MOST_FILE_NODES);
    if (depth > DEEPEST_BRANCH)
        ls_wire_refuse(wire, "nests graphs over %d deep, which is the limit", DEEPEST_BRANCH);
    if (counts[GRAPH_SPARSE_INITIALIZER])
        ls_wire_refuse(wire, "has sparse tensors; save them as dense ones");
    document->node_count += (int)counts[GRAPH_NODE];
    LS_TAKE(graph->nodes, counts[GRAPH_NODE], document);
    LS_TAKE(graph->inputs, counts[GRAPH_INPUT], document);
    LS_TAKE(graph->outputs, counts[GRAPH_OUTPUT], document);
    LS_EACH_FIELD(field, wire, message)
        switch (field.number) {
        case GRAPH_NODE:
            graph->nodes[graph->node_count++] = read_node(document, field.bytes, depth);
            break;
        case GRAPH_INPUT:
            graph->inputs[graph->input_count++] = read_port(document, field.bytes);
            break;
        case GRAPH_OUTPUT:
            graph->outputs[graph->output_count++] = read_port(document, field.bytes);
            break;
        case GRAPH_INITIALIZER: read_initializer(document, field.bytes); break;
        case GRAPH_VALUE: read_value_notes(document, field.bytes); break;
        case GRAPH_METADATA:
            note_metadata(&document->signature, document, field.bytes,
                          "pkg.torch.export.ExportedProgram.graph_signature");
            break;
        default: break;
        }
}

static void read_model(ls_document *document) {
    ls_wire *wire = &document->wire;
    ls_span graph = {0};
    LS_EACH_FIELD(field, wire, ((ls_span){0, document->file.size})) {
        if (field.number == MODEL_GRAPH) graph = field.bytes;
        if (field.number == MODEL_PRODUCER)
            document->producer = read_text(document, field.bytes, "_.- ");
        if (field.number == MODEL_PRODUCER_VERSION)
            document->producer_version = read_text(document, field.bytes, "_.-+");
        if (field.number == MODEL_METADATA)
            note_metadata(&document->buffers, document, field.bytes, "lockstep.buffers");
        if (field.number == MODEL_OPSET &&
            is_own_domain(document, ls_find_field(wire, field.bytes, OPSET_DOMAIN).bytes))
            document->opset = ls_find_field(wire, field.bytes, OPSET_VERSION).value;
    }
    read_graph(&document->graph, document, graph, 0);
    if (!document->opset || !document->graph.output_count)
        ls_wire_refuse(
            wire, "is cut off, or is not an ONNX model, as it has no %s; copy or export it again",
            document->graph.output_count ? "opset" : "output");
    /* Our own exports give the probabilities first, and then the scores. */
    ls_file_port *outputs = document->graph.outputs;
    if (!wire->status && !strcmp(document->producer, "lockstep") &&
        document->graph.output_count > 1 &&
        !strcmp(ls_name_text(document, outputs->name), "probabilities")) {
        ls_file_port probabilities = outputs[0];
        outputs[0] = outputs[1];
        outputs[1] = probabilities;
    }
    ls_check_side_files(document);
    for (int name = 1; !wire->status && name < document->lexicon.count; name++)
        if (document->names[name].tensor)
            document->fingerprints.weights +=
                ls_tensor_fingerprint(&document->file, &document->names[name].tensor->stored);
    int given = 0;
    for (int k = 0; !wire->status && k < document->graph.input_count; k++)
        if (!document->names[document->graph.inputs[k].name].tensor)
            document->graph.inputs[given++] = document->graph.inputs[k];
    document->graph.input_count = given;
}

/* What people have at hand in the place of an export. */
static void check_start(ls_document *document) {
    static const struct {
        const char *start, *cause;
    } others[] = {
        {"PK\3\4", "is a zip archive, such as torch.save writes; make an ONNX file of the model "
                   "with torch.onnx.export"},
        {"version https://git-lfs", "is a pointer to a file in Git LFS; run git lfs pull"},
    };
    char start[32] = "";
    ls_take_text(start, sizeof start, &document->wire, &(ls_span){0, document->file.size});
    for (int i = 0; i < LS_COUNT(others); i++)
        if (!strncmp(start, others[i].start, strlen(others[i].start)))
            ls_wire_refuse(&document->wire, "%s", others[i].cause);
    if (!memcmp(start + 4, "\0\0\0\0{\"", 6))
        ls_wire_refuse(&document->wire,
                       "is a safetensors file; give it as weights=, and not as onnx=");
}

int ls_document_open(ls_document *document, const char *path, ls_error *err) {
    *document = (ls_document){.producer = "", .producer_version = ""};
    document->wire = (ls_wire){&document->file, .err = err};
    LS_TRY(ls_tensor_file_open_bytes(&document->file, path, "model.onnx", err));
    ls_name_number(document, "");
    LS_TRY(document->wire.status);
    check_start(document);
    read_model(document);
    if (document->wire.status && ls_ends_with(path, ".data"))
        ls_append(err->message, sizeof err->message,
                  ". If it is a model's side file, name the .onnx file beside it");
    return document->wire.status;
}

void ls_document_close(ls_document *document) {
    ls_tensor_file_close(&document->file);
    ls_pool_free(&document->pool);
    *document = (ls_document){0};
}
