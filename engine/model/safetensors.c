#include "model/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/digest.h"
#include "kernels/convert.h"
#include "model/shards.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors is little-endian");

int64_t ls_element_bytes(const char *dtype) {
    static const struct {
        const char *name;
        int bytes;
    } dtypes[] = {{"F64", 8}, {"I64", 8}, {"U64", 8}, {"F32", 4}, {"I32", 4},
                  {"U32", 4}, {"I16", 2}, {"U16", 2}, {"F16", 2}, {"BF16", 2},
                  {"I8", 1},  {"U8", 1},  {"BOOL", 1}};
    for (int i = 0; i < LS_COUNT(dtypes); i++)
        if (!strcmp(dtype, dtypes[i].name)) return dtypes[i].bytes;
    return 0;
}

int ls_tensor_file_read(void *bytes, const ls_tensor_file *file, ls_span span, ls_error *err) {
    for (int64_t at = span.first, got; at < span.end; at += got) {
        got = pread(file->fd, (char *)bytes + (at - span.first), (size_t)(span.end - at), at);
        if (got < 0) return LS_REFUSE(err, "cannot read %s: %s", file->path, strerror(errno));
        if (!got) return LS_REFUSE(err, "%s is cut off; copy it again", file->path);
    }
    return 0;
}

uint64_t ls_tensor_fingerprint(const ls_tensor_file *file, const ls_stored_tensor *tensor) {
    char start[1024] = {0};
    ls_span span = tensor->bytes;
    span.end = ls_min(span.end, span.first + LS_SIZEOF(start));
    ls_error told_when_loaded;
    (void)ls_tensor_file_read(start, tensor->shard ? tensor->shard : file, span, &told_when_loaded);
    return ls_digest(ls_digest(0, tensor->name, (int64_t)strlen(tensor->name)), start,
                     sizeof start);
}

static int read_entry(ls_stored_tensor *tensor, const ls_tensor_file *file, json_t *entry,
                      int64_t data_start, ls_error *err) {
    json_t *shape;
    json_int_t first, end;
    bool valid = !json_unpack(entry, "{ss so s[II!]}", "dtype", &tensor->dtype, "shape", &shape,
                              "data_offsets", &first, &end) &&
                 json_is_array(shape) && json_array_size(shape) <= LS_MOST_AXES && first >= 0 &&
                 first <= end && end < LS_TOO_LARGE;
    tensor->count = 1;
    for (; valid && tensor->axes < (int)json_array_size(shape); tensor->axes++) {
        const json_t *extent = json_array_get(shape, (size_t)tensor->axes);
        tensor->shape[tensor->axes] = json_integer_value(extent);
        valid = json_is_integer(extent) && json_integer_value(extent) >= 0;
        if (valid) tensor->count = ls_times(tensor->count, json_integer_value(extent));
    }
    int64_t element = valid ? ls_element_bytes(tensor->dtype) : 0;
    if (!valid || (element && ls_times(tensor->count, element) != end - first))
        return LS_REFUSE(err, "%s is damaged: its header is wrong about '%.100s'; copy it again",
                         file->path, tensor->name);
    if (end > file->size - data_start)
        return LS_REFUSE(err, "%s is cut off in or before '%.100s'; copy it again", file->path,
                         tensor->name);
    tensor->bytes = (ls_span){data_start + first, data_start + end};
    return 0;
}

static int read_header(ls_tensor_file *file, int64_t *data_start, ls_error *err) {
    struct {
        uint64_t length;
        char first;
    } start = {0};
    if (file->size > 8) LS_TRY(ls_tensor_file_read(&start, file, (ls_span){0, 9}, err));
    if (start.first != '{' && ls_ends_with(file->path, ".onnx"))
        return LS_REFUSE(err,
                         "%s is an ONNX file; train it with onnx=%s, and use that run's "
                         "model.safetensors",
                         file->path, file->path);
    if (start.first != '{' || start.length >= (uint64_t)LS_TOO_LARGE)
        return LS_REFUSE(err,
                         "%s is not a safetensors file; give a run's model.safetensors, or convert "
                         "a PyTorch file with safetensors.torch.save_file",
                         file->path);
    if (start.length > (uint64_t)LS_LARGEST_HEADER)
        return LS_REFUSE(err, "%s has a header of over %s, which is the limit", file->path,
                         ls_bytes_text(LS_LARGEST_HEADER).text);
    *data_start = 8 + (int64_t)start.length;
    char *text;
    ls_pool pool = {0};
    json_error_t fault;
    LS_TRY(LS_NEW(text, *data_start, &pool, err));
    int status = ls_tensor_file_read(text, file, (ls_span){8, *data_start}, err);
    if (!status) file->header = json_loadb(text, start.length, JSON_REJECT_DUPLICATES, &fault);
    ls_pool_free(&pool);
    if (status || file->header) return status;
    return LS_REFUSE(err, "%s is damaged: its header has %s; copy it again", file->path,
                     fault.text);
}

int ls_tensor_file_open_bytes(ls_tensor_file *file, const char *path, const char *example,
                              ls_error *err) {
    /* Without the last flag, a pipe would be waited for. */
    *file = (ls_tensor_file){.path = path, .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat facts;
    if (file->fd < 0 || fstat(file->fd, &facts))
        return LS_REFUSE(err, "cannot open %s: %s; check the path", path, strerror(errno));
    if (S_ISDIR(facts.st_mode))
        return LS_REFUSE(err, "%s is a folder; name a file, such as %s/%s", path, path, example);
    if (!S_ISREG(facts.st_mode))
        return LS_REFUSE(err, "%s is a pipe or a device; save it as a file first", path);
    file->size = facts.st_size;
    return LS_PRINT(file->path, &file->pool, err, "%s", path);
}

int ls_tensor_file_open(ls_tensor_file *file, const char *path, ls_error *err) {
    LS_TRY(ls_tensor_file_open_bytes(file, path, "model.safetensors", err));
    if (ls_ends_with(path, ".json")) return ls_open_shards(file, err);
    int64_t data_start;
    LS_TRY(read_header(file, &data_start, err));

    LS_TRY(LS_NEW(file->tensors, (int64_t)json_object_size(file->header), &file->pool, err));
    const char *name;
    json_t *entry;
    json_object_foreach(file->header, name, entry) {
        if (!strcmp(name, "__metadata__")) continue;
        ls_stored_tensor *tensor = &file->tensors[file->tensor_count++];
        tensor->name = name;
        LS_TRY(read_entry(tensor, file, entry, data_start, err));
    }
    return 0;
}

void ls_tensor_file_close(ls_tensor_file *file) {
    if (file->path && file->fd >= 0) close(file->fd);
    for (int i = 0; i < file->shard_count; i++)
        ls_tensor_file_close(&file->shards[i]);
    json_decref(file->header);
    ls_pool_free(&file->pool);
    *file = (ls_tensor_file){0};
}

const char *ls_tensor_file_metadata(const ls_tensor_file *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, "__metadata__"), key));
}

ls_stored_tensor *ls_tensor_file_find(const ls_tensor_file *file, const char *name) {
    for (int i = 0; i < file->tensor_count; i++)
        if (!strcmp(file->tensors[i].name, name)) return &file->tensors[i];
    return NULL;
}

enum { PIECE = 4096 };

static double number_in(const char *raw, const char *dtype, int64_t size) {
    union {
        uint64_t bits;
        double wide;
        float real;
        uint16_t half;
    } as = {0};
    memcpy(&as, raw, (size_t)size);
    int64_t unused_bits = 64 - 8 * size;
    if (*dtype == 'I') return (double)((int64_t)(as.bits << unused_bits) >> unused_bits);
    if (*dtype == 'U' || size == 1) return (double)as.bits;
    if (size == 2) return ls_load(&as.half, 0, *dtype == 'B' ? LS_BF16 : LS_F16);
    return size == 8 ? as.wide : as.real;
}

int ls_tensor_file_read_doubles(double *values, const ls_tensor_file *file,
                                const ls_stored_tensor *tensor, ls_span span, ls_error *err) {
    if (tensor->shard) file = tensor->shard;
    int64_t size = ls_element_bytes(tensor->dtype);
    if (!size)
        return LS_REFUSE(err, "%s: '%.100s' is %.16s; save it as F32, F16 or BF16", file->path,
                         tensor->name, tensor->dtype);
    char raw[8 * PIECE];
    bool zeros = tensor->bytes.first == tensor->bytes.end;
    for (int64_t first = span.first; first < span.end; first += PIECE) {
        int64_t count = ls_min(PIECE, span.end - first), start = tensor->bytes.first + first * size;
        if (!zeros)
            LS_TRY(ls_tensor_file_read(raw, file, (ls_span){start, start + count * size}, err));
        for (int64_t i = 0; i < count; i++)
            *values++ = zeros ? 0 : number_in(raw + i * size, tensor->dtype, size);
    }
    return 0;
}

int ls_tensor_file_read_floats(float *values, const ls_tensor_file *file,
                               const ls_stored_tensor *tensor, ls_span span, ls_error *err) {
    ls_span bytes = {tensor->bytes.first + 4 * span.first, tensor->bytes.first + 4 * span.end};
    if (!strcmp(tensor->dtype, "F32") && bytes.end <= tensor->bytes.end)
        return ls_tensor_file_read(values, tensor->shard ? tensor->shard : file, bytes, err);
    double wide[PIECE];
    for (int64_t first = span.first; first < span.end; first += PIECE) {
        int64_t count = ls_min(PIECE, span.end - first);
        LS_TRY(
            ls_tensor_file_read_doubles(wide, file, tensor, (ls_span){first, first + count}, err));
        for (int64_t i = 0; i < count; i++)
            *values++ = (float)wide[i];
    }
    return 0;
}

ls_phrase ls_shape_text(const int64_t *shape, int axes) {
    ls_phrase phrase = {"["};
    for (int axis = 0; axis < axes; axis++)
        ls_append(phrase.text, sizeof phrase.text, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    ls_append(phrase.text, sizeof phrase.text, "]");
    return phrase;
}

ls_header ls_header_begin(json_t *metadata) {
    return (ls_header){.metadata = metadata};
}

static void add_text(ls_header *header, const char *text) {
    int64_t length = text ? (int64_t)strlen(text) : 0, end = header->entry_bytes + length;
    if (end > header->capacity) {
        char *larger = realloc(header->entries, (size_t)(2 * end));
        if (larger) header->entries = larger, header->capacity = 2 * end;
    }
    header->failed |= !text || end > header->capacity;
    if (header->failed) return;
    memcpy(header->entries + header->entry_bytes, text, (size_t)length);
    header->entry_bytes = end;
}

void ls_header_add(ls_header *header, const char *name, const char *dtype, const int64_t *shape,
                   int axes) {
    json_t *extents = json_array();
    int64_t bytes = ls_element_bytes(dtype), first = header->data_bytes;
    for (int axis = 0; axis < axes; axis++) {
        header->failed |= json_array_append_new(extents, json_integer(shape[axis]));
        bytes *= shape[axis];
    }
    header->data_bytes += bytes;
    json_t *entry = json_pack("{s{ss so s[II]}}", name, "dtype", dtype, "shape", extents,
                              "data_offsets", (json_int_t)first, (json_int_t)header->data_bytes);
    char *text = json_dumps(entry, JSON_COMPACT | JSON_EMBED);
    add_text(header, ",");
    add_text(header, text);
    free(text);
    json_decref(entry);
}

int ls_header_finish(char **bytes, int64_t *size, ls_header *header, ls_pool *pool, ls_error *err) {
    json_t *start = json_pack("{so}", "__metadata__", header->metadata);
    add_text(header, "}");
    size_t start_bytes = header->failed ? 0 : json_dumpb(start, NULL, 0, JSON_COMPACT);
    /* The entries take the place of its closing brace. */
    size_t length = start_bytes ? start_bytes - 1 + (size_t)header->entry_bytes : 0;
    int64_t padded = ls_round_up((int64_t)length, 8);
    *size = 8 + padded;
    int status =
        !length ? LS_REFUSE(err, "the config holds text that is not UTF-8, perhaps a path")
        : padded > LS_LARGEST_HEADER
            ? LS_REFUSE(err, "the graph, config and class names take over %s, which is the limit",
                        ls_bytes_text(LS_LARGEST_HEADER).text)
            : LS_NEW(*bytes, *size, pool, err);
    if (!status) {
        memcpy(*bytes, &padded, 8);
        memset(*bytes + 8, ' ', (size_t)padded);
        json_dumpb(start, *bytes + 8, start_bytes, JSON_COMPACT);
        memcpy(*bytes + 8 + start_bytes - 1, header->entries, (size_t)header->entry_bytes);
    }
    json_decref(start);
    free(header->entries);
    return status;
}
