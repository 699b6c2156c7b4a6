#include "data/pack/matlab_check.h"

#include <byteswap.h>
#include <matio.h>
#include <unistd.h>

enum { TAG = 8, MOST_AXES = 32, LONGEST_NAME = 256, DEEPEST = 32 };

typedef struct {
    int fd;
    bool swapped, failed;
    ls_span rest;
} cursor;

typedef struct {
    int64_t type;
    ls_span data;
} element;

static uint32_t in_order(const cursor *self, uint32_t word) {
    return self->swapped ? bswap_32(word) : word;
}

static int64_t word_at(cursor *self, int64_t at) {
    uint32_t word = 0;
    self->failed |= pread(self->fd, &word, sizeof word, at) != sizeof word;
    return in_order(self, word);
}

static int64_t size_of(element its) {
    return its.data.end - its.data.first;
}

/* Up to four bytes share a tag with their size and type. */
static element take(cursor *self) {
    int64_t at = self->rest.first, word = word_at(self, at);
    bool small = word >> 16;
    int64_t first = at + (small ? 4 : TAG), size = small ? word >> 16 : word_at(self, at + 4);
    self->rest.first = at + ls_round_up(first + size - at, TAG);
    self->failed |= first + size > self->rest.end || (small && size > 4);
    return self->failed ? (element){0} : (element){word & 0xffff, {first, first + size}};
}

static int64_t take_count(cursor *self) {
    element dims = take(self);
    int64_t count = 1, size = size_of(dims);
    self->failed |= dims.type != MAT_T_INT32 || size < 8 || size % 4 || size / 4 > MOST_AXES;
    for (int64_t at = dims.data.first; !self->failed && at < dims.data.end; at += 4)
        count = ls_times(count, word_at(self, at));
    return count;
}

static void take_name(cursor *self) {
    element name = take(self);
    self->failed |= name.type != MAT_T_INT8 || size_of(name) > LONGEST_NAME;
}

static int64_t take_fields(cursor *self) {
    element width = take(self), names = take(self);
    int64_t each = size_of(width) == 4 ? word_at(self, width.data.first) : 0;
    self->failed |= width.type != MAT_T_INT32 || names.data.first > width.data.end + TAG ||
                    names.type != MAT_T_INT8 || !each || each > LONGEST_NAME ||
                    size_of(names) % each;
    return self->failed ? 0 : size_of(names) / each;
}

static void take_values(cursor *self, int64_t count, bool text) {
    if (!count) return;
    element values = take(self);
    int64_t each = (int64_t)Mat_SizeOf((enum matio_types)values.type), size = size_of(values);
    if (text && !size && count <= LONGEST_NAME) return; /* old versions leave out blanks */
    bool unicode = values.type >= MAT_T_UTF8 && values.type <= MAT_T_UTF32;
    bool typed =
        text ? unicode || values.type == MAT_T_UINT8 || values.type == MAT_T_UINT16 : !unicode;
    self->failed |=
        !each || !typed || (unicode ? size < count * each || size % each : size != count * each);
}

/* An object has its name where an array has its axes, and after that more than they take. */
static void give_axes(cursor *self) {
    uint32_t axes[] = {MAT_T_INT32, 8, 1, 1};
    char name[TAG + LONGEST_NAME];
    int64_t at = self->rest.first;
    take_name(self);
    int64_t size = self->rest.first - at;
    for (int i = 0; i < LS_COUNT(axes); i++)
        axes[i] = in_order(self, axes[i]);
    self->failed = self->failed || self->rest.first + LS_SIZEOF(axes) > self->rest.end ||
                   pread(self->fd, name, (size_t)size, at) != size ||
                   pwrite(self->fd, axes, sizeof axes, at) != sizeof axes ||
                   pwrite(self->fd, name, (size_t)size, at + LS_SIZEOF(axes)) != size;
    self->rest.first = at;
}

static bool is_sound(cursor self, int depth) {
    int64_t start = self.rest.first;
    element flags = take(&self);
    if (flags.type != MAT_T_UINT32 || size_of(flags) != 8 || depth > DEEPEST) return false;
    int64_t kind = word_at(&self, flags.data.first) & 0xff;
    if (kind == MAT_C_OPAQUE) give_axes(&self);
    int64_t count = take_count(&self);
    take_name(&self);
    if (kind == MAT_C_CHAR || (kind >= MAT_C_DOUBLE && kind <= MAT_C_UINT64)) {
        take_values(&self, count, kind == MAT_C_CHAR);
    } else if (kind == MAT_C_CELL || kind == MAT_C_STRUCT) {
        if (kind == MAT_C_STRUCT) count = ls_times(count, take_fields(&self));
        for (; count && !self.failed; count--) {
            element inner = take(&self);
            self.failed |=
                inner.type != MAT_T_MATRIX || size_of(inner) % TAG ||
                (size_of(inner) &&
                 !is_sound((cursor){self.fd, self.swapped, false, inner.data}, depth + 1));
        }
    } else {
        uint32_t sparse = in_order(&self, MAT_C_SPARSE);
        self.failed |= pwrite(self.fd, &sparse, sizeof sparse, start + TAG) != sizeof sparse;
    }
    return !self.failed;
}

bool ls_matlab_variable_is_sound(int fd, ls_span bytes, bool swapped) {
    return is_sound((cursor){fd, swapped, false, bytes}, 0);
}
