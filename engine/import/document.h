/* document.h: what an ONNX file says, with its tensors left where they lie.
 *
 * Values go by the numbers of their names, and 0 is one that is left out. A name is kept in the
 * characters that a graph allows, and any other byte becomes ":" and two hex digits.
 */
#ifndef LS_IMPORT_DOCUMENT_H
#define LS_IMPORT_DOCUMENT_H

#include <string.h>

#include "data/text/lexicon.h"
#include "import/wire.h"
#include "ir/dims.h"
#include "model/shards.h"

enum { LS_OLDEST_OPSET = 13, LS_MOST_FILE_NODES = 1 << 18 };

typedef enum { LS_REALS, LS_WHOLES, LS_TRUTHS, LS_OTHER_THAN_NUMBERS } ls_number_kind;
typedef enum { LS_AS_CONSTANT, LS_AS_WEIGHT, LS_AS_BUFFER } ls_tensor_use;

typedef struct {
    ls_stored_tensor stored;
    ls_number_kind kind;
    bool in_varints;
    ls_tensor_use use;
    bool in_state_dict; /* so that the trained file has it, used or not */
    int value;          /* in the graph, once it is a parameter there */
} ls_file_tensor;

typedef struct ls_file_graph ls_file_graph;

typedef struct {
    const char *name, *text;
    const double *numbers;
    int64_t count;
    ls_file_tensor *tensor;
    ls_file_graph *graph;
    bool was_read;
} ls_file_attribute;

typedef struct {
    const char *name, *type; /* the second starts with its domain, if that is not ONNX's own */
    int *inputs, *outputs;
    ls_file_attribute *attributes;
    int input_count, output_count, attribute_count;
    ls_span source; /* the text of the call that PyTorch made it from */
    bool live;      /* the first output depends on it */
    bool unsupported;
    bool keeps_statistics; /* a batch norm that the model has frozen */
} ls_file_node;

typedef struct {
    int name;
    const char *dtype;
    ls_number_kind kind;
    int axes;                    /* -1 if the file does not say */
    int64_t shape[LS_MOST_AXES]; /* with 0 for any size */
} ls_file_port;

struct ls_file_graph {
    ls_file_node *nodes;
    ls_file_port *inputs, *outputs;
    int node_count, input_count, output_count;
};

typedef struct {
    ls_file_tensor *tensor; /* if it is an initializer's */
    ls_span folded_from;    /* the text that lists what PyTorch's optimizer computed it from */
    ls_tensor_use declared; /* by the signature, or the list of buffers */
    bool replaced;          /* a parameter that the optimizer made something else of */
    bool updated;           /* a buffer that the model changes in training */
} ls_file_name;

typedef struct {
    uint64_t architecture, weights;
} ls_fingerprints;

/* A zeroed one is closed. */
typedef struct {
    ls_tensor_file file;               /* side files are its shards */
    int64_t side_ends[LS_MOST_SHARDS]; /* of the last tensor in each */
    ls_wire wire;
    ls_pool pool;
    ls_lexicon lexicon;
    ls_file_name *names;
    int64_t name_capacity;

    ls_file_graph graph; /* whose inputs leave out the initializers */
    int node_count;      /* with those in branches */
    int64_t opset;
    const char *producer, *producer_version;
    ls_span signature;     /* the text in which PyTorch's newer exporter lists the state_dict */
    ls_span buffers;       /* their names, from an export that was made for training */
    bool moved_statistics; /* by the example that it was traced with */
    ls_fingerprints fingerprints;
} ls_document;

/* ---- document.c ---- */

/* Close it even if this fails. Later failures are told in `err` too. */
int ls_document_open(ls_document *document, const char *path, ls_error *err);
void ls_document_close(ls_document *document);

/* Zeroed memory that lasts as long as the document, or NULL once that has failed. */
void *ls_document_take(ls_document *document, int64_t count, int64_t size);
#define LS_TAKE(pointer, count, document) \
    ((pointer) = ls_document_take(document, count, LS_SIZEOF(*(pointer))))

/* A copy of these bytes of the file, with a terminator, or likewise NULL. */
char *ls_document_text(ls_document *document, ls_span bytes);

/* The number of a name, which is added if it is new. */
int ls_name_number(ls_document *document, const char *raw);
/* Makes a copy of `tensor` the initializer of that name. */
void ls_add_initializer(ls_document *document, int name, ls_file_tensor tensor);

static inline const char *ls_name_text(const ls_document *document, int name) {
    return document->lexicon.words[name].text;
}

static inline int ls_node_input(const ls_file_node *node, int k) {
    return k < node->input_count ? node->inputs[k] : 0;
}

/* The text of a node's source, which is empty unless PyTorch's newer exporter wrote it. */
typedef struct {
    char text[8192];
} ls_call_text;
ls_call_text ls_source_of(ls_document *document, const ls_file_node *node);

static inline bool ls_came_from(ls_document *document, const ls_file_node *node, const char *part) {
    return strstr(ls_source_of(document, node).text, part);
}

/* NULL if it has none of that name. */
ls_file_attribute *ls_find_attribute(const ls_file_node *node, const char *name);

/* ---- tensors.c ---- */

ls_number_kind ls_kind_of_type(int64_t data_type);
const char *ls_dtype_of_type(int64_t data_type);
/* Reads a TensorProto, and checks that its bytes are all there. `name` is for messages. */
ls_file_tensor ls_read_tensor(ls_document *document, ls_span message, const char *name);
/* Refuses one that goes on long after its last tensor, as it is then another export's. */
void ls_check_side_files(ls_document *document);
int ls_read_tensor_numbers(double *numbers, ls_document *document, const ls_file_tensor *tensor);

#endif
