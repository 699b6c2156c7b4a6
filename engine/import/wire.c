#include "import/wire.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { VARINT = 0, EIGHT_BYTES = 1, WITH_LENGTH = 2, FOUR_BYTES = 5 };
enum { MOST_STEPS = 1 << 26 };

void ls_wire_refuse(ls_wire *wire, const char *format, ...) {
    char cause[sizeof wire->err->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (!wire->status) wire->status = LS_REFUSE(wire->err, "%s %s", wire->file->path, cause);
}

static void refuse_damage(ls_wire *wire) {
    ls_wire_refuse(wire, "is cut off or damaged, or is not an ONNX file; copy or export it again");
}

static unsigned char take_byte(ls_wire *wire, ls_span *bytes) {
    if (bytes->first >= bytes->end) refuse_damage(wire);
    int64_t at = bytes->first++;
    if (!wire->status && (at < wire->held.first || at >= wire->held.end)) {
        wire->held = (ls_span){at, ls_min(at + LS_SIZEOF(wire->buffer), wire->file->size)};
        wire->status = ls_tensor_file_read(wire->buffer, wire->file, wire->held, wire->err);
        wire->steps += 64;
    }
    if (!wire->status) return wire->buffer[at - wire->held.first];
    bytes->first = bytes->end;
    return 0;
}

static void count_steps(ls_wire *wire, int64_t steps) {
    if ((wire->steps += steps) > MOST_STEPS)
        ls_wire_refuse(wire, "is too large to import: its weights aside, it has over 2^26 fields");
}

int64_t ls_take_varint(ls_wire *wire, ls_span *bytes) {
    uint64_t value = 0;
    count_steps(wire, 1);
    for (int shift = 0; shift < 64; shift += 7) {
        unsigned char byte = take_byte(wire, bytes);
        value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return (int64_t)value;
    }
    refuse_damage(wire);
    return 0;
}

float ls_take_float(ls_wire *wire, ls_span *bytes) {
    unsigned char raw[sizeof(float)];
    float value;
    count_steps(wire, 1);
    for (int i = 0; i < LS_COUNT(raw); i++)
        raw[i] = take_byte(wire, bytes);
    memcpy(&value, raw, sizeof value);
    return value;
}

void ls_take_text(char *text, int64_t size, ls_wire *wire, ls_span *bytes) {
    int64_t length = 0;
    while (length < size - 1 && bytes->first < bytes->end)
        text[length++] = (char)take_byte(wire, bytes);
    text[length] = 0;
    count_steps(wire, length / 8);
}

bool ls_next_field(ls_wire *wire, ls_field *field) {
    ls_span *rest = &field->rest;
    if (wire->status || rest->first >= rest->end) return false;
    int64_t tag = ls_take_varint(wire, rest), type = tag & 7;
    int64_t length = type == WITH_LENGTH   ? ls_take_varint(wire, rest)
                     : type == EIGHT_BYTES ? 8
                     : type == FOUR_BYTES  ? 4
                     : type == VARINT      ? 0
                                           : -1;
    if (tag < 8 || length < 0 || length > rest->end - rest->first) refuse_damage(wire);
    if (wire->status) return false;
    field->number = tag >> 3;
    field->bytes.first = rest->first;
    field->value = type == VARINT ? ls_take_varint(wire, rest) : 0;
    field->bytes.end = rest->first += length;
    return !wire->status;
}

ls_field ls_find_field(ls_wire *wire, ls_span message, int number) {
    ls_field found = {0};
    LS_EACH_FIELD(field, wire, message)
        if (field.number == number) found = field;
    return found;
}
