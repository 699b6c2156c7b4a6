/* buffer.h: memory for one thing at a time, of a size that varies. */
#ifndef LS_DATA_BUFFER_H
#define LS_DATA_BUFFER_H

#include "base/arithmetic.h"
#include "base/error.h"

/* A zeroed one is empty. */
typedef struct {
    char *bytes;
    int64_t capacity;
} ls_buffer;

/* Keeps what it holds. What it adds is zero, and has been touched. */
int ls_buffer_reserve(ls_buffer *buffer, int64_t size, ls_error *err);
void ls_buffer_free(ls_buffer *buffer);

#endif
