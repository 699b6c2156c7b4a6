#include "data/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

int ls_buffer_reserve(ls_buffer *buffer, int64_t size, ls_error *err) {
    size = ls_max(size, 1);
    if (size <= buffer->capacity) return 0;
    char *larger = size < LS_TOO_LARGE ? realloc(buffer->bytes, (size_t)size) : NULL;
    if (!larger)
        return LS_ERROR(err, LOCKSTEP_NO_FIT,
                        "the system refused %s of memory for reading the data; set memory.host to "
                        "what a rank may use",
                        ls_bytes_text(size).text);
    memset(larger + buffer->capacity, 0, (size_t)(size - buffer->capacity));
    *buffer = (ls_buffer){larger, size};
    return 0;
}

void ls_buffer_free(ls_buffer *buffer) {
    free(buffer->bytes);
    *buffer = (ls_buffer){0};
}
