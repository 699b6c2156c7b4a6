#include "data/pack/rows.h"

#include <inttypes.h>
#include <string.h>

#include "data/room.h"
#include "data/text/unicode.h"

#define RUN_BYTES (8 * LS_MIB) /* of rows that are gathered from a Fortran array at once */

static int64_t record_bytes(const ls_array_header *header) {
    return header->label_bytes + ls_row_bytes(&header->form);
}

static int check_size(const ls_array_header *header, const ls_byte_stream *stream, ls_error *err) {
    int64_t row = record_bytes(header), claimed = header->offset + ls_times(header->rows, row);
    ls_phrase form = ls_row_text(&header->form);
    if (!row || row > LS_LARGEST_ROW)
        return LS_REFUSE(err, "%s: claims rows of %s; a row must hold from 1 byte to %s",
                         stream->path, form.text, ls_bytes_text(LS_LARGEST_ROW).text);
    if (stream->zipped ? claimed <= ls_times(stream->size, LS_DEFLATE_BEST_RATIO)
                       : claimed == stream->size)
        return 0;
    return LS_REFUSE(err,
                     "%s: the header claims %s of %s, which take %s%" PRId64
                     " bytes, but the file has %" PRId64 "; it is %s, so copy or download it again",
                     stream->path, ls_counted(header->rows, "row").text, form.text,
                     claimed >= LS_TOO_LARGE ? "over " : "", claimed, stream->size,
                     claimed > stream->size ? "cut off or damaged" : "damaged");
}

static int read_whole(void *bytes, int64_t size, ls_rows *self, ls_error *err) {
    int64_t got;
    LS_TRY(ls_stream_read(&got, bytes, size, &self->stream, err));
    if (got == size) return 0;
    return LS_REFUSE(err,
                     "%s: cut off at row %" PRId64 " of %" PRId64 "; copy or download it again",
                     self->stream.path, self->row, self->header.rows);
}

static int gather_row(ls_rows *self, ls_error *err) {
    const ls_array_header *header = &self->header;
    int64_t size = header->form.element.bytes, row_bytes = ls_row_bytes(&header->form);
    if (self->row == self->in_run.end) {
        int64_t room = ls_min(RUN_BYTES, ls_room_share());
        int64_t count = ls_min(ls_ceil_div(room, row_bytes), header->rows - self->row);
        LS_TRY(ls_buffer_reserve(&self->run, count * row_bytes, err));
        for (int64_t i = 0; i < row_bytes / size; i++) {
            int64_t offset = header->offset + (i * header->rows + self->row) * size;
            LS_TRY(ls_stream_seek(&self->stream, offset, err));
            LS_TRY(read_whole(self->run.bytes + i * count * size, count * size, self, err));
        }
        self->in_run = (ls_span){self->row, self->row + count};
    }
    ls_row_gather(self->stored.bytes, self->run.bytes + (self->row - self->in_run.first) * size,
                  &header->form, self->in_run.end - self->in_run.first, true);
    return 0;
}

static void swap_bytes(char *bytes, int64_t total, int size) {
    for (char *value = bytes; size > 1 && value < bytes + total; value += size)
        for (int i = 0; i < size / 2; i++) {
            char first = value[i];
            value[i] = value[size - 1 - i];
            value[size - 1 - i] = first;
        }
}

static int take_text(ls_field *field, ls_rows *self, ls_error *err) {
    int step = self->header.wide_text ? 4 : 1;
    int64_t length = 0;
    for (int at = 0; at < self->header.form.element.bytes; at += step) {
        int32_t letter = (uint8_t)self->stored.bytes[at];
        if (step == 4) memcpy(&letter, self->stored.bytes + at, sizeof letter);
        if (!letter) break;
        self->text[length] = (char)letter;
        int size = step == 1 ? 1 : ls_put_letter(self->text + length, letter);
        if (!size || (length += size) >= LS_NAME_BYTES - 1)
            return LS_REFUSE(err,
                             "%s, row %" PRId64 ": the label is not text of under %d bytes; "
                             "check that these are the labels",
                             self->stream.path, self->row, LS_NAME_BYTES - 1);
    }
    self->text[length] = '\0';
    *field = (ls_field){self->text, length + 1};
    return 0;
}

/* Reading on to the end is also what makes zlib and libzip test their checksums. */
static int check_end(ls_rows *self, ls_error *err) {
    char byte;
    int64_t got;
    LS_TRY(ls_stream_read(&got, &byte, 1, &self->stream, err));
    if (!got) return 0;
    return LS_REFUSE(err, "%s: holds more than the %s that its header claims; download it again",
                     self->stream.path, ls_counted(self->header.rows, "row").text);
}

/* Puts the axis of rows before the others. */
static void shift_axes(ls_array_header *header) {
    memmove(header->form.dims + 1, header->form.dims, (size_t)header->form.rank * sizeof(int64_t));
    header->form.dims[0] = header->rows;
    header->reversed = header->fortran;
    header->fortran = false;
}

int ls_rows_as_one(ls_rows *rows, ls_error *err) {
    ls_array_header *header = &rows->header;
    ls_row_form *form = &header->form;
    if (form->rank + 1 >= LS_MOST_AXES)
        return LS_REFUSE(err, "%s: a sample has over %d axes; check that it is the right file",
                         rows->stream.path, LS_MOST_AXES - 1);
    shift_axes(header);
    form->rank += !header->scalar;
    header->rows = 1;
    header->scalar = false;
    /* MATLAB gives even a vector two axes. */
    if (header->reversed && form->rank == 2 && ls_min(form->dims[0], form->dims[1]) == 1)
        *form = (ls_row_form){form->element, 1, .dims = {ls_row_elements(form)}};
    return 0;
}

void ls_rows_along_last(ls_rows *rows) {
    ls_array_header *header = &rows->header;
    int64_t last = header->form.dims[header->form.rank - 1];
    shift_axes(header);
    header->rows = last;
}

int ls_rows_start(ls_rows *rows, ls_error *err) {
    ls_array_header *header = &rows->header;
    LS_TRY(check_size(header, &rows->stream, err));
    header->fortran &= ls_row_elements(&header->form) > 1 && header->rows > 0;
    header->reversed &= header->form.rank > 1;
    LS_TRY(ls_stream_seek(&rows->stream, header->offset, err));
    if (!header->fortran || !rows->stream.one_way) return 0;
    LS_TRY(
        ls_stream_spool(&rows->stream, header->offset + header->rows * record_bytes(header), err));
    return check_size(header, &rows->stream, err);
}

ls_row_form ls_rows_form(const ls_rows *rows) {
    ls_row_form form = rows->header.form;
    if (form.element.kind == LS_STRING) return (ls_row_form){.element = {LS_STRING, LS_NAME_BYTES}};
    return form;
}

static int read_row(ls_rows *self, ls_error *err) {
    const ls_array_header *header = &self->header;
    int64_t size = record_bytes(header);
    LS_TRY(ls_buffer_reserve(&self->stored, size, err));
    if (header->fortran) return gather_row(self, err);
    if (!header->reversed) return read_whole(self->stored.bytes, size, self, err);
    LS_TRY(ls_buffer_reserve(&self->run, size, err));
    LS_TRY(read_whole(self->run.bytes, size, self, err));
    ls_row_gather(self->stored.bytes, self->run.bytes, &header->form, 1, true);
    return 0;
}

int ls_rows_next(ls_record *record, ls_rows *rows, ls_error *err) {
    const ls_array_header *header = &rows->header;
    ls_element element = header->form.element;
    LS_TRY(read_row(rows, err));
    *record = (ls_record){
        .input = {rows->stored.bytes + header->label_bytes, ls_row_bytes(&header->form)}};
    if (header->big_endian && (ls_is_number(element) || header->wide_text))
        swap_bytes(rows->stored.bytes, record->input.size, header->wide_text ? 4 : element.bytes);
    if (element.kind == LS_STRING) LS_TRY(take_text(&record->input, rows, err));
    if (header->label_bytes)
        record->label = (ls_field){rows->stored.bytes + header->label_index, 1};
    return ++rows->row == header->rows && rows->stream.one_way ? check_end(rows, err) : 0;
}

void ls_rows_close(ls_rows *rows) {
    ls_stream_close(&rows->stream);
    ls_buffer_free(&rows->stored);
    ls_buffer_free(&rows->run);
}
