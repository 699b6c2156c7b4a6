#include "data/pack/header.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NPY_MAGIC "\x93NUMPY"
enum { LONGEST_NPY_HEADER = 10000, CIFAR_SIDE = 32, CIFAR_BYTES = 3 * CIFAR_SIDE * CIFAR_SIDE };

static int read_header_bytes(void *bytes, int64_t size, ls_byte_stream *stream, ls_error *err) {
    int64_t got;
    LS_TRY(ls_stream_read(&got, bytes, size, stream, err));
    if (got == size) return 0;
    return LS_REFUSE(err, "%s: the file is cut off in its header; copy or download it again",
                     stream->path);
}

static int add_axis(ls_array_header *header, int axis, uint64_t length, const char *path,
                    ls_error *err) {
    int64_t capped = length < (uint64_t)LS_TOO_LARGE ? (int64_t)length : LS_TOO_LARGE;
    if (axis >= LS_MOST_AXES)
        return LS_REFUSE(err, "%s: the array has over %d axes; check that it is the right file",
                         path, LS_MOST_AXES);
    if (axis)
        header->form.dims[header->form.rank++] = capped;
    else
        header->rows = capped;
    return 0;
}

/* ---- IDX ---- */

static bool idx_element(ls_element *element, int code) {
    static const ls_element elements[] = {
        [8] = {LS_UNSIGNED, 1}, [9] = {LS_SIGNED, 1}, [11] = {LS_SIGNED, 2},
        [12] = {LS_SIGNED, 4},  [13] = {LS_REAL, 4},  [14] = {LS_REAL, 8}};
    if (code >= LS_COUNT(elements)) return false;
    *element = elements[code];
    return element->bytes > 0;
}

static int parse_idx(ls_array_header *header, ls_byte_stream *stream,
                     const ls_data_settings *settings, ls_error *err) {
    (void)settings;
    uint8_t magic[4], bytes[4];
    LS_TRY(read_header_bytes(magic, sizeof magic, stream, err));
    *header = (ls_array_header){.offset = 4 + 4 * magic[3], .big_endian = true};
    if (!idx_element(&header->form.element, magic[2]))
        return LS_REFUSE(err, "%s: IDX has no type %d; download it again", stream->path, magic[2]);
    for (int axis = 0; axis < magic[3]; axis++) {
        LS_TRY(read_header_bytes(bytes, sizeof bytes, stream, err));
        uint64_t length = 0;
        for (int i = 0; i < 4; i++)
            length = length << 8 | bytes[i];
        LS_TRY(add_axis(header, axis, length, stream->path, err));
    }
    return 0;
}

/* ---- .npy: its header is a Python dict ---- */

static const char *after_spaces(const char *text) {
    return text + strspn(text, " \t\n");
}

/* Where the value of a key starts, or "". */
static const char *value_of(const char *dict, const char *key) {
    const char *at = strstr(dict, key);
    if (!at || (at[strlen(key)] != '\'' && at[strlen(key)] != '"')) return "";
    at = after_spaces(at + strlen(key) + 1);
    return *at == ':' ? after_spaces(at + 1) : "";
}

static bool parse_npy_type(ls_array_header *header, const char *text) {
    if (!*text || !strchr("'\"", *text++)) return false;
    header->big_endian = *text == '>';
    text += *text && strchr("<>|=", *text);
    if (!*text || !isdigit((unsigned char)text[1])) return false;
    char *end;
    unsigned long size = strtoul(text + 1, &end, 10);
    if ((*end != '\'' && *end != '"') || !size || size > 4096) return false;
    header->wide_text = *text == 'U';
    ls_element *element = &header->form.element;
    element->bytes = (int)size * (header->wide_text ? 4 : 1);
    bool machine_size = size <= 8 && !(size & (size - 1));
    switch (*text) {
    case 'b':
    case 'u': element->kind = LS_UNSIGNED; return machine_size;
    case 'i': element->kind = LS_SIGNED; return machine_size;
    case 'f': element->kind = LS_REAL; return machine_size && size > 1;
    case 'S':
    case 'U': element->kind = LS_STRING; return true;
    default: return false;
    }
}

static int parse_npy_shape(ls_array_header *header, const char *text, const char *path,
                           ls_error *err) {
    int axis = 0;
    header->rows = header->scalar = !strncmp(text, "()", 2);
    if (header->scalar) return 0;
    if (*text == '(') {
        for (text = after_spaces(text + 1); isdigit((unsigned char)*text); axis++) {
            char *end;
            LS_TRY(add_axis(header, axis, strtoull(text, &end, 10), path, err));
            text = after_spaces(end + (*end == 'L')); /* as Python 2 wrote them */
            if (*text != ',') continue;
            text = after_spaces(text + 1);
        }
    }
    if (axis && *text == ')') return 0;
    return LS_REFUSE(err, "%s: the header gives no shape; save it again", path);
}

int ls_parse_npy(ls_array_header *header, ls_byte_stream *stream, const ls_data_settings *settings,
                 ls_error *err) {
    (void)settings;
    const char *path = stream->path;
    uint8_t magic[8], bytes[4] = {0};
    LS_TRY(read_header_bytes(magic, sizeof magic, stream, err));
    if (memcmp(magic, NPY_MAGIC, 6) != 0)
        return LS_REFUSE(err, "%s: the header is damaged; save it again", path);
    if (magic[6] < 1 || magic[6] > 3)
        return LS_REFUSE(err, "%s: .npy version %d is not read; save it as HDF5", path, magic[6]);
    int length_bytes = magic[6] == 1 ? 2 : 4;
    LS_TRY(read_header_bytes(bytes, length_bytes, stream, err));
    int64_t length = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (int64_t)bytes[3] << 24;
    if (length > LONGEST_NPY_HEADER)
        return LS_REFUSE(err, "%s: claims a header of %s; save it again as a plain array", path,
                         ls_bytes_text(length).text);
    char dict[LONGEST_NPY_HEADER + 1] = "";
    LS_TRY(read_header_bytes(dict, length, stream, err));
    const char *order = value_of(dict, "fortran_order");
    *header = (ls_array_header){.offset = LS_SIZEOF(magic) + length_bytes + length,
                                .fortran = !strncmp(order, "True", 4)};
    if (!header->fortran && strncmp(order, "False", 5) != 0)
        return LS_REFUSE(err, "%s: the header is damaged; save it again", path);
    header->odd = !parse_npy_type(header, value_of(dict, "descr"));
    return parse_npy_shape(header, value_of(dict, "shape"), path, err);
}

/* ---- CIFAR: no header, so the file's length tells one label from two ---- */

static int unzipped_size(int64_t *size, ls_byte_stream *stream, ls_error *err) {
    char bytes[16 * LS_KIB];
    *size = stream->zipped ? 0 : stream->size;
    for (int64_t got = stream->zipped; got; *size += got)
        LS_TRY(ls_stream_read(&got, bytes, sizeof bytes, stream, err));
    return 0;
}

static int parse_cifar(ls_array_header *header, ls_byte_stream *stream,
                       const ls_data_settings *settings, ls_error *err) {
    const char *wanted = settings->labels;
    bool coarse = wanted && !strcasecmp(wanted, "coarse");
    bool fine = wanted && !strcasecmp(wanted, "fine");
    int64_t size;
    LS_TRY(unzipped_size(&size, stream, err));
    int labels = coarse || fine || size % (CIFAR_BYTES + 1) ? 2 : 1;
    *header = (ls_array_header){.rows = size / (CIFAR_BYTES + labels),
                                .form = {{LS_UNSIGNED, 1}, 3, .dims = {3, CIFAR_SIDE, CIFAR_SIDE}},
                                .label_bytes = labels,
                                .label_index = coarse ? 0 : labels - 1};
    if (wanted && !coarse && !fine)
        return LS_REFUSE(err, "%s: CIFAR has no labels named '%s'; set labels to fine or coarse",
                         stream->path, wanted);
    if (size % (CIFAR_BYTES + labels) == 0) return 0;
    return LS_REFUSE(err,
                     "%s: its %" PRId64
                     " bytes are not a whole number of %s; it is cut off, or not "
                     "CIFAR, so download it again",
                     stream->path, size,
                     wanted ? "CIFAR-100 rows (3074 bytes)"
                            : "CIFAR-10 rows (3073 bytes) or CIFAR-100 rows (3074)");
}

ls_header_parser *ls_header_parser_for(const char *path, const char *start, int64_t size) {
    ls_element element;
    if (size >= 6 && !memcmp(start, NPY_MAGIC, 6)) return ls_parse_npy;
    if (ls_ends_with(path, ".bin") || ls_ends_with(path, ".bin.gz")) return parse_cifar;
    bool idx = size >= 4 && !start[0] && !start[1] && idx_element(&element, (uint8_t)start[2]);
    return idx && start[3] ? parse_idx : NULL;
}
