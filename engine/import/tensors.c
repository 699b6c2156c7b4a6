/* tensors.c: finds a tensor's bytes, in the model's file or in one beside it. */
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "import/document.h"
#include "kernels/convert.h"

/* The fields' numbers in onnx.proto. */
enum { AXIS = 1, DATA_TYPE = 2, FLOATS = 4, INT32S = 5, INT64S = 7, RAW = 9, DOUBLES = 10 };
enum { UINT64S = 11, EXTERNAL_ENTRY = 13, LOCATION = 14 };

/* In the order of ONNX's data types, with the names that safetensors has for them. */
static const char *const dtypes[] = {NULL,   "F32", "U8",  "I8",  "U16", "I16", "I32", "I64", NULL,
                                     "BOOL", "F16", "F64", "U32", "U64", NULL,  NULL,  "BF16"};

const char *ls_dtype_of_type(int64_t type) {
    return type > 0 && type < LS_COUNT(dtypes) && dtypes[type] ? dtypes[type] : "other";
}

ls_number_kind ls_kind_of_type(int64_t type) {
    const char *dtype = ls_dtype_of_type(type);
    return !ls_element_bytes(dtype) ? LS_OTHER_THAN_NUMBERS
           : strchr(dtype, 'F')     ? LS_REALS
           : *dtype == 'B'          ? LS_TRUTHS
                                    : LS_WHOLES;
}

/* ---- Side files ---- */

static bool lies_beside(const char *real, const char *model) {
    ls_path path = {""}, folder;
    ls_append(path.text, sizeof path.text, "%s", model);
    if (!realpath(dirname(path.text), folder.text)) return false;
    size_t length = strlen(folder.text);
    return !strncmp(real, folder.text, length) && (real[length] == '/' || length == 1);
}

/* A model from elsewhere must not copy the user's other files into the weights that it leaves. In
 * Hugging Face's cache, both files are links into one other folder. */
static bool is_in_models_folder(const char *real, const char *model) {
    ls_path real_model;
    return lies_beside(real, model) ||
           (realpath(model, real_model.text) && lies_beside(real, real_model.text));
}

static const ls_tensor_file *open_side_file(ls_document *document, const char *location) {
    ls_tensor_file *model = &document->file;
    ls_wire *wire = &document->wire;
    ls_path path = {""}, real;
    const char *slash = strrchr(model->path, '/');
    ls_append(path.text, sizeof path.text, "%.*s%s", slash ? (int)(slash + 1 - model->path) : 0,
              model->path, location);
    for (int i = 0; i < model->shard_count; i++)
        if (!strcmp(model->shards[i].path, path.text)) return &model->shards[i];
    bool leaves = *location == '/' || !strncmp(location, "../", 3) || strstr(location, "/../");
    if (!leaves && !realpath(path.text, real.text))
        ls_wire_refuse(wire,
                       "keeps its weights in %.200s, which cannot be opened (%s); copy that file "
                       "along with it",
                       path.text, strerror(errno));
    else if (leaves || !is_in_models_folder(real.text, model->path))
        ls_wire_refuse(wire,
                       "keeps its weights in %.200s, which is outside its own folder; put them "
                       "beside it, or export it again",
                       location);
    if (model->shard_count == LS_MOST_SHARDS)
        ls_wire_refuse(wire, "has over %d side files, which is the limit; save its weights in one",
                       LS_MOST_SHARDS);
    if (!wire->status && !model->shards)
        wire->status = LS_NEW(model->shards, LS_MOST_SHARDS, &model->pool, wire->err);
    if (wire->status) return NULL;
    ls_tensor_file *side = &model->shards[model->shard_count++];
    wire->status = ls_tensor_file_open_bytes(side, path.text, "model.onnx.data", wire->err);
    return side;
}

static int64_t size_in(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return !digits || digits > 12 || text[digits] ? LS_TOO_LARGE : strtoll(text, NULL, 10);
}

static void find_in_side_file(ls_stored_tensor *stored, ls_document *document, ls_span message) {
    ls_wire *wire = &document->wire;
    ls_path location = {""};
    int64_t offset = 0, length = ls_times(stored->count, ls_element_bytes(stored->dtype));
    LS_EACH_FIELD(entry, wire, message) {
        if (entry.number != EXTERNAL_ENTRY) continue;
        char key[16], number[32];
        ls_span name = ls_find_field(wire, entry.bytes, LS_ENTRY_KEY).bytes,
                value = ls_find_field(wire, entry.bytes, LS_ENTRY_VALUE).bytes;
        ls_take_text(key, sizeof key, wire, &name);
        if (!strcmp(key, "location")) ls_take_text(location.text, PATH_MAX / 4, wire, &value);
        ls_take_text(number, sizeof number, wire, &value);
        if (!strcmp(key, "offset")) offset = size_in(number);
        if (!strcmp(key, "length")) length = size_in(number);
    }
    for (char *each = location.text; *each; each++)
        if ((unsigned char)*each < ' ') *each = '?'; /* it goes into messages */
    stored->bytes = (ls_span){offset, offset + length};
    stored->shard = open_side_file(document, location.text);
    if (wire->status) return;
    int64_t *end = &document->side_ends[stored->shard - document->file.shards];
    *end = ls_max(*end, stored->bytes.end);
    if (*end > stored->shard->size)
        ls_wire_refuse(
            wire,
            "has %.100s past the end of %s, which is cut off or another export's; copy both again",
            stored->name, stored->shard->path);
}

void ls_check_side_files(ls_document *document) {
    for (int i = 0; i < document->file.shard_count; i++) {
        const ls_tensor_file *side = &document->file.shards[i];
        if (side->size - document->side_ends[i] > 64 * LS_KIB) /* which alignment may add */
            ls_wire_refuse(
                &document->wire,
                "uses only %s of the %s in %s, which is another export's; copy both again",
                ls_bytes_text(document->side_ends[i]).text, ls_bytes_text(side->size).text,
                side->path);
    }
}

/* ---- Tensors ---- */

static void read_axes(ls_stored_tensor *stored, ls_wire *wire, ls_span sizes) {
    while (sizes.first < sizes.end) {
        int64_t size = ls_take_varint(wire, &sizes);
        if (size < 0 || size > INT32_MAX || stored->axes == LS_MOST_AXES) {
            ls_wire_refuse(wire, "is damaged: %.100s has an impossible shape", stored->name);
            return;
        }
        stored->shape[stored->axes++] = size;
        stored->count = ls_times(stored->count, size);
    }
}

ls_file_tensor ls_read_tensor(ls_document *document, ls_span message, const char *name) {
    ls_wire *wire = &document->wire;
    ls_file_tensor tensor = {.stored = {name, .count = 1}};
    ls_stored_tensor *stored = &tensor.stored;
    int64_t type = 0, parts = 0;
    bool external = false;
    LS_EACH_FIELD(field, wire, message) {
        int64_t number = field.number;
        bool varints = number == INT32S || number == INT64S || number == UINT64S;
        if (number == AXIS) read_axes(stored, wire, field.bytes);
        if (number == DATA_TYPE) type = field.value;
        if (number == LOCATION) external = field.value;
        if (!(varints || number == RAW || number == FLOATS || number == DOUBLES)) continue;
        if (field.bytes.first == field.bytes.end) continue;
        stored->bytes = field.bytes;
        tensor.in_varints = varints;
        parts++;
    }
    stored->dtype = ls_dtype_of_type(type);
    tensor.kind = ls_kind_of_type(type);
    if (external) find_in_side_file(stored, document, message);
    if (tensor.kind == LS_OTHER_THAN_NUMBERS) return tensor; /* which is refused if it is read */
    int64_t length = stored->bytes.end - stored->bytes.first;
    bool whole = tensor.in_varints
                     ? length >= stored->count
                     : length == ls_times(stored->count, ls_element_bytes(stored->dtype));
    if (!whole || parts + external > 1)
        ls_wire_refuse(
            wire, "is damaged: %.100s has %" PRId64 " bytes for %s of %s; export it again", name,
            length, ls_shape_text(stored->shape, stored->axes).text, stored->dtype);
    return tensor;
}

int ls_read_tensor_numbers(double *numbers, ls_document *document, const ls_file_tensor *tensor) {
    const ls_stored_tensor *stored = &tensor->stored;
    if (!tensor->in_varints)
        return ls_tensor_file_read_doubles(numbers, &document->file, stored,
                                           (ls_span){0, stored->count}, document->wire.err);
    ls_span bytes = stored->bytes;
    for (int64_t i = 0; i < stored->count; i++) {
        int64_t bits = ls_take_varint(&document->wire, &bytes);
        numbers[i] = tensor->kind != LS_REALS ? (double)bits
                                              : ls_load(&(uint16_t){(uint16_t)bits}, 0,
                                                        *stored->dtype == 'B' ? LS_BF16 : LS_F16);
    }
    return document->wire.status;
}
