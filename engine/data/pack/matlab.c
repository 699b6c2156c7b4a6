/* matlab.c: the variables of a MATLAB 5 file, and the fields of its structs, through matio. */
#include <limits.h>
#include <matio.h>
#include <string.h>
#include <unistd.h>

#include "data/pack/container.h"
#include "data/pack/matlab_frames.h"
#include "data/text/unicode.h"

enum { DEEPEST_FIELD = 8 };

typedef struct {
    int fd;
    mat_t *file;
    matvar_t **variables;
    int count;
} matlab;

/* What a stream reads. */
typedef struct {
    const matlab *owner;
    matvar_t *variable;
} reading;

static int damaged(const char *path, ls_error *err) {
    return LS_REFUSE(err, "%s: the MATLAB file is damaged; copy or download it again", path);
}

static int64_t elements_of(const matvar_t *variable) {
    int64_t count = 1;
    for (int axis = 0; axis < variable->rank; axis++)
        count = ls_times(count, (int64_t)variable->dims[axis]);
    return count;
}

/* ---- Reading ---- */

static int read_numbers(int64_t *got, void *bytes, int64_t size, ls_byte_stream *stream,
                        ls_error *err) {
    const reading *self = stream->file;
    int64_t each = (int64_t)Mat_SizeOfClass(self->variable->class_type);
    *got = ls_min(size, stream->size - stream->at);
    if (*got < each) return 0;
    int failed = Mat_VarReadDataLinear(self->owner->file, self->variable, bytes,
                                       (int)(stream->at / each), 1, (int)(*got / each));
    return failed ? damaged(stream->path, err) : 0;
}

/* A row of a matrix of characters, without the spaces that fill it up. What is too long for a
 * label is left too long, to be refused as one. */
static void copy_text(char *text, const matvar_t *variable, int64_t row, int64_t rows) {
    int64_t unit = (int64_t)Mat_SizeOf(variable->data_type), length = 0;
    int64_t units = variable->data && unit ? (int64_t)variable->nbytes / unit : 0;
    char all[LS_NAME_BYTES + LS_LONGEST_LETTER];
    for (int64_t at = row; at < units && length < LS_NAME_BYTES; at += rows) {
        int32_t letter =
            (int32_t)ls_element_value((ls_element){LS_UNSIGNED, (int)unit}, variable->data, at);
        /* Beyond 16 bits, a letter takes two units. */
        if (letter >> 10 == 0xd800 >> 10 && at + rows < units)
            letter = 0x10000 + ((letter & 0x3ff) << 10) +
                     ((int32_t)ls_element_value((ls_element){LS_UNSIGNED, (int)unit},
                                                variable->data, at += rows) &
                      0x3ff);
        all[length] = (char)letter;
        length += variable->data_type == MAT_T_UTF8 ? 1 : ls_put_letter(all + length, letter);
    }
    while (length && all[length - 1] == ' ')
        length--;
    memset(text, 0, LS_NAME_BYTES);
    memcpy(text, all, (size_t)ls_min(length, LS_NAME_BYTES));
}

static int read_texts(int64_t *got, void *bytes, int64_t size, ls_byte_stream *stream,
                      ls_error *err) {
    const reading *self = stream->file;
    int64_t rows = stream->size / LS_NAME_BYTES;
    for (*got = 0; *got + LS_NAME_BYTES <= ls_min(size, stream->size - stream->at);
         *got += LS_NAME_BYTES) {
        int64_t row = (stream->at + *got) / LS_NAME_BYTES;
        bool cells = self->variable->class_type == MAT_C_CELL;
        matvar_t *text = cells ? Mat_VarGetCell(self->variable, (int)row) : self->variable;
        if (!text->data && elements_of(text) && Mat_VarReadDataAll(self->owner->file, text))
            return damaged(stream->path, err);
        /* Letters of several bytes would put the rows out of step. */
        if (!cells && rows > 1 && text->data_type == MAT_T_UTF8 &&
            (int64_t)text->nbytes != elements_of(text))
            return LS_REFUSE(err, "%s: has letters beyond ASCII; save the labels as a cell array",
                             stream->path);
        copy_text((char *)bytes + *got, text, cells ? 0 : row, cells ? 1 : rows);
    }
    return 0;
}

static int open_member(ls_byte_stream *stream, ls_container *container, const ls_member *member,
                       ls_error *err) {
    reading *self;
    const char *path;
    ls_stream_close(stream);
    LS_TRY(LS_NEW(self, 1, &container->pool, err));
    LS_TRY(LS_PRINT(path, &container->pool, err, "%s:%s", container->path, member->name + 1));
    *self = (reading){container->state, member->handle};
    bool text = member->header.form.element.kind == LS_STRING;
    *stream = (ls_byte_stream){path, self, member->bytes, .read = text ? read_texts : read_numbers};
    return 0;
}

/* ---- Listing ---- */

static bool is_list_of_texts(matvar_t *variable) {
    int64_t count = elements_of(variable);
    if (variable->rank != 2 || !count) return false;
    if (variable->class_type != MAT_C_CELL) return variable->class_type == MAT_C_CHAR;
    bool texts = variable->data && (variable->dims[0] == 1 || variable->dims[1] == 1);
    for (int i = 0; texts && i < count; i++) {
        const matvar_t *cell = Mat_VarGetCell(variable, i);
        texts = cell && cell->class_type == MAT_C_CHAR && cell->rank == 2 && cell->dims[0] <= 1;
    }
    return texts;
}

static ls_element element_of(enum matio_classes type) {
    int bytes = (int)Mat_SizeOfClass(type);
    if (type == MAT_C_DOUBLE || type == MAT_C_SINGLE) return (ls_element){LS_REAL, bytes};
    bool is_signed =
        type == MAT_C_INT8 || type == MAT_C_INT16 || type == MAT_C_INT32 || type == MAT_C_INT64;
    return (ls_element){is_signed ? LS_SIGNED : LS_UNSIGNED, bytes};
}

static ls_member member_of(matvar_t *variable, const char *name) {
    ls_member member = {name, .header.fortran = true, .handle = variable};
    ls_row_form *form = &member.header.form;
    int64_t count = elements_of(variable);
    member.header.rows = variable->rank ? (int64_t)variable->dims[0] : 0;
    for (int axis = 1; axis < ls_min(variable->rank, LS_MOST_AXES); axis++)
        form->dims[form->rank++] = (int64_t)variable->dims[axis];
    if (count <= INT_MAX && is_list_of_texts(variable)) {
        if (variable->class_type == MAT_C_CELL) member.header.rows = count;
        *form = (ls_row_form){.element = {LS_STRING, LS_NAME_BYTES}};
    } else if (variable->class_type < MAT_C_DOUBLE || variable->class_type > MAT_C_UINT64 ||
               variable->isComplex || variable->rank < 2 || variable->rank > LS_MOST_AXES ||
               count > INT_MAX) {
        member.fault = "is sparse, complex, an object such as a table or categorical, or cells of "
                       "other things than text; save it "
                       "as a plain array";
        form->element = (ls_element){LS_REAL, sizeof(double)};
    } else {
        form->element = element_of(variable->class_type);
    }
    member.bytes = ls_times(member.header.rows, ls_row_bytes(form));
    /* Cells do not say how much they hold, and may well be the samples. */
    if (member.fault && variable->class_type != MAT_C_SPARSE && !variable->isComplex)
        member.bytes = LS_TOO_LARGE;
    return member;
}

static int add_variable(ls_container *container, matvar_t *variable, const char *name, int depth,
                        ls_error *err) {
    char *const *fields =
        variable->class_type == MAT_C_STRUCT ? Mat_VarGetStructFieldnames(variable) : NULL;
    if (!fields || !variable->data || elements_of(variable) != 1 || depth == DEEPEST_FIELD)
        return ls_add_member(container, member_of(variable, name), err);
    for (unsigned i = 0; i < Mat_VarGetNumberOfFields(variable); i++) {
        matvar_t *field = Mat_VarGetStructFieldByIndex(variable, i, 0);
        const char *inner;
        if (!field || !fields[i]) return damaged(container->path, err);
        LS_TRY(LS_PRINT(inner, &container->pool, err, "%s/%s", name, fields[i]));
        LS_TRY(add_variable(container, field, inner, depth + 1, err));
    }
    return 0;
}

static void close_matlab(ls_container *container) {
    matlab *self = container->state;
    while (self->count)
        Mat_VarFree(self->variables[--self->count]);
    if (self->file) Mat_Close(self->file);
    if (self->fd >= 0) close(self->fd);
}

int ls_open_matlab(ls_container *container, lockstep_job *job, ls_error *err) {
    matlab *self;
    ls_path plain;
    int64_t variables;
    LS_TRY(LS_NEW(self, 1, &container->pool, err));
    container->state = self;
    container->matlab = true;
    container->open_member = open_member;
    container->close = close_matlab;
    LS_TRY(ls_open_scratch(&self->fd, &plain, container->path, err));
    LS_TRY(ls_inflate_matlab(&variables, self->fd, container->path, job, err));
    if (!(self->file = Mat_Open(plain.text, MAT_ACC_RDONLY)) ||
        Mat_GetVersion(self->file) != MAT_FT_MAT5)
        return damaged(container->path, err);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): it is an array of pointers
    LS_TRY(LS_NEW(self->variables, variables, &container->pool, err));
    while (self->count < variables) {
        matvar_t *variable = Mat_VarReadNextInfo(self->file);
        if (!variable) return damaged(container->path, err);
        self->variables[self->count++] = variable;
        /* MATLAB keeps the insides of its objects in a last variable without a name. */
        if (variable->name && *variable->name)
            LS_TRY(add_variable(container, variable, variable->name, 0, err));
    }
    return 0;
}
