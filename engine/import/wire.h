/* wire.h: walks the fields of a protocol buffer where they lie in a file.
 *
 * protobuf-c would unpack the whole message, and a model's weights with it.
 */
#ifndef LS_IMPORT_WIRE_H
#define LS_IMPORT_WIRE_H

#include "model/safetensors.h"

/* It keeps its first failure, after which every walk ends at once. */
typedef struct {
    const ls_tensor_file *file;
    int status;
    ls_error *err;
    int64_t steps; /* numbers read so far */
    ls_span held;
    unsigned char buffer[4096];
} ls_wire;

typedef struct {
    ls_span rest; /* of its message */
    int64_t number;
    ls_span bytes; /* a single number looks here like a packed list of one */
    int64_t value; /* of a varint */
} ls_field;

bool ls_next_field(ls_wire *wire, ls_field *field);
// NOLINTBEGIN(bugprone-macro-parentheses): a variable's name takes none
#define LS_EACH_FIELD(field, wire, message) \
    for (ls_field field = {.rest = (message)}; ls_next_field(wire, &field);)
// NOLINTEND(bugprone-macro-parentheses)

/* The last with that number, or a zeroed one. */
ls_field ls_find_field(ls_wire *wire, ls_span message, int number);

enum { LS_ENTRY_KEY = 1, LS_ENTRY_VALUE = 2 }; /* the fields of a map's entry */

/* Each takes from the start of `bytes`. */
int64_t ls_take_varint(ls_wire *wire, ls_span *bytes);
float ls_take_float(ls_wire *wire, ls_span *bytes);
/* As much as fits, with a terminator. */
void ls_take_text(char *text, int64_t size, ls_wire *wire, ls_span *bytes);

/* Fails with the file's name, and then this. */
void ls_wire_refuse(ls_wire *wire, const char *format, ...) LS_PRINTF(2);

#endif
