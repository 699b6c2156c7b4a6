/* arrays.c: the source for files that are a header and then rows of one size. */
#include <inttypes.h>
#include <string.h>

#include "data/buffer.h"
#include "data/pack/header.h"
#include "data/pack/source.h"
#include "data/text/unicode.h"

#define RUN_BYTES (8 * LS_MIB) /* of rows that are gathered from a Fortran array at once */
enum { GZIP_BEST_RATIO = 1032 };

typedef struct {
    int next_file;
    ls_byte_stream stream;
    ls_array_header header;
    int64_t row;
    ls_buffer stored, run;
    ls_span in_run; /* rows */
    char text[LS_NAME_BYTES + 4];
} arrays;

static int64_t record_bytes(const ls_array_header *header) {
    return header->label_bytes + ls_row_bytes(&header->form);
}

static int check_size(const ls_array_header *header, const ls_byte_stream *stream, ls_error *err) {
    int64_t row = record_bytes(header), claimed = header->offset + ls_times(header->rows, row);
    ls_phrase form = ls_row_text(&header->form);
    if (!row || row > LS_LARGEST_ROW)
        return LS_REFUSE(err, "%s: claims rows of %s; a row must hold from 1 byte to %s",
                         stream->path, form.text, ls_bytes_text(LS_LARGEST_ROW).text);
    if (stream->zipped ? claimed <= ls_times(stream->size, GZIP_BEST_RATIO)
                       : claimed == stream->size)
        return 0;
    return LS_REFUSE(err,
                     "%s: the header claims %s of %s, which take %s%" PRId64
                     " bytes, but the file has %" PRId64 "; it is %s, so copy or download it again",
                     stream->path, ls_counted(header->rows, "row").text, form.text,
                     claimed >= LS_TOO_LARGE ? "over " : "", claimed, stream->size,
                     claimed > stream->size ? "cut off or damaged" : "damaged");
}

static int open_file(arrays *self, const ls_pack_source *source, const char *path, ls_error *err) {
    ls_byte_stream *stream = &self->stream;
    ls_array_header *header = &self->header;
    char start[8];
    int64_t size;
    LS_TRY(ls_stream_open(stream, path, err));
    LS_TRY(ls_stream_read(&size, start, sizeof start, stream, err));
    LS_TRY(ls_stream_seek(stream, 0, err));
    ls_header_parser *parse = ls_header_parser_for(path, start, size);
    if (!parse) return LS_REFUSE(err, "%s: changed while it was read; pack it again", path);
    LS_TRY(parse(header, stream, source->request.settings, err));
    /* Labels may lie in one row. */
    if (!source->request.wants_inputs && header->rows == 1 && header->form.rank == 1 &&
        header->form.dims[0] == source->request.samples) {
        header->rows = header->form.dims[0];
        header->form.rank = 0;
    }
    LS_TRY(check_size(header, stream, err));
    header->fortran &= ls_row_elements(&header->form) > 1;
    if (header->fortran && stream->zipped)
        return LS_REFUSE(err, "%s: an array in Fortran order cannot be read gzipped; gunzip it",
                         path);
    if (header->form.element.kind == LS_STRING &&
        (source->request.wants_inputs || ls_row_elements(&header->form) > 1))
        return LS_REFUSE(err,
                         "%s: holds text, which can only be labels, one to a row; give it after "
                         "--labels",
                         path);
    self->row = 0;
    self->in_run = (ls_span){0};
    return ls_stream_seek(stream, header->offset, err);
}

static int read_whole(void *bytes, int64_t size, arrays *self, ls_error *err) {
    int64_t got;
    LS_TRY(ls_stream_read(&got, bytes, size, &self->stream, err));
    if (got == size) return 0;
    return LS_REFUSE(err,
                     "%s: cut off at row %" PRId64 " of %" PRId64 "; copy or download it again",
                     self->stream.path, self->row, self->header.rows);
}

static int gather_row(arrays *self, ls_error *err) {
    const ls_array_header *header = &self->header;
    int64_t size = header->form.element.bytes, row_bytes = ls_row_bytes(&header->form);
    if (self->row == self->in_run.end) {
        int64_t count = ls_min(ls_ceil_div(RUN_BYTES, row_bytes), header->rows - self->row);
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

static int take_text(ls_field *field, arrays *self, ls_error *err) {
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

/* Reading on to the end is also what makes zlib test its checksum. */
static int check_end(arrays *self, ls_error *err) {
    char byte;
    int64_t got;
    LS_TRY(ls_stream_read(&got, &byte, 1, &self->stream, err));
    if (!got) return 0;
    return LS_REFUSE(err, "%s: holds more than the %s that its header claims; download it again",
                     self->stream.path, ls_counted(self->header.rows, "row").text);
}

static ls_row_form form_in_memory(const ls_array_header *header) {
    if (header->form.element.kind != LS_STRING) return header->form;
    return (ls_row_form){.element = {LS_STRING, LS_NAME_BYTES}};
}

static int check_alike(const arrays *self, const ls_pack_source *source, ls_error *err) {
    ls_row_form its = form_in_memory(&self->header);
    const ls_row_form *firsts = source->request.wants_inputs ? &source->inputs : &source->labels;
    if (ls_same_row_form(&its, firsts) && (self->header.label_bytes > 0) == !!source->layout)
        return 0;
    return LS_REFUSE(
        err,
        "%s: its rows are %s, but those of %s are %s; pack them apart, or put --labels "
        "before the file of labels",
        self->stream.path, ls_row_text(&its).text, source->paths.items[0],
        ls_row_text(firsts).text);
}

static int next(ls_record *record, ls_pack_source *source, ls_error *err) {
    arrays *self = source->state;
    const ls_array_header *header = &self->header;
    while (self->row == header->rows) {
        if (self->next_file == source->paths.count)
            return LS_REFUSE(err, "%s: changed while it was read; pack it again",
                             self->stream.path);
        LS_TRY(open_file(self, source, source->paths.items[self->next_file++], err));
        LS_TRY(check_alike(self, source, err));
    }
    LS_TRY(ls_buffer_reserve(&self->stored, record_bytes(header), err));
    LS_TRY(header->fortran ? gather_row(self, err)
                           : read_whole(self->stored.bytes, record_bytes(header), self, err));
    ls_element element = header->form.element;
    ls_field row = {self->stored.bytes + header->label_bytes, ls_row_bytes(&header->form)};
    if (header->big_endian && (ls_is_number(element) || header->wide_text))
        swap_bytes(self->stored.bytes, row.size, header->wide_text ? 4 : element.bytes);
    if (element.kind == LS_STRING) LS_TRY(take_text(&row, self, err));
    *record = (ls_record){row, {self->stored.bytes + header->label_index, 1}};
    if (!source->request.wants_inputs) record->label = row;
    return ++self->row == header->rows && self->stream.zipped ? check_end(self, err) : 0;
}

static void close_arrays(ls_pack_source *source) {
    arrays *self = source->state;
    ls_stream_close(&self->stream);
    ls_buffer_free(&self->stored);
    ls_buffer_free(&self->run);
}

int ls_open_arrays(ls_pack_source *source, ls_error *err) {
    arrays *self;
    LS_TRY(LS_NEW(self, 1, &source->pool, err));
    source->state = self;
    source->next = next;
    source->close = close_arrays;
    for (int i = 0; i < source->paths.count; i++) {
        LS_TRY(open_file(self, source, source->paths.items[i], err));
        bool cifar = self->header.label_bytes > 0, labels_only = !source->request.wants_inputs;
        if (!i) {
            source->inputs = form_in_memory(&self->header);
            source->labels =
                labels_only ? source->inputs : (ls_row_form){.element = {LS_UNSIGNED, 1}};
            source->has_labels = source->request.wants_labels && (cifar || labels_only);
            source->layout = cifar ? LS_NCHW : LS_ANY_LAYOUT;
        }
        LS_TRY(check_alike(self, source, err));
        source->rows = ls_min(source->rows + self->header.rows, LS_TOO_LARGE);
    }
    self->row = self->header.rows;
    return 0;
}
