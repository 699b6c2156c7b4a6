#include "data/table/csv.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "data/image/formats.h"

enum { ROWS_TRIED = 40 };

static int refuse_long_row(const ls_csv *self, ls_error *err) {
    return LS_REFUSE(err,
                     "%s, line %" PRId64 ": the row is over %s or %d cells long; look there for a "
                     "quote that is never closed",
                     self->stream.path, self->line, ls_bytes_text(LS_LONGEST_CSV_ROW).text,
                     LS_MOST_CSV_COLUMNS);
}

static int make_room(ls_buffer *buffer, int64_t size, ls_error *err) {
    return size <= buffer->capacity ? 0 : ls_buffer_reserve(buffer, 2 * size, err);
}

/* The bytes of padding at `text`: a space, a no-break space, or the NUL of a fixed-width field. */
static size_t padding(const char *text, size_t room) {
    if (room >= 1 && strchr(" \t\r\n", *text)) return 1;
    return room >= 2 && !memcmp(text, "\xc2\xa0", 2) ? 2 : 0;
}

static int add_cell(ls_csv *self, const char *text, size_t size) {
    for (size_t skip; (skip = padding(text, size)); size -= skip)
        text += skip;
    while (size && (padding(text + size - 1, 1) || (size > 1 && padding(text + size - 2, 2) == 2)))
        size -= padding(text + size - 1, 1) ? 1 : 2;
    if (!size && self->dialect.separator == ' ') return 0;
    if (self->cells == LS_MOST_CSV_COLUMNS) return refuse_long_row(self, self->err);
    if (size && memchr(text, 0, size))
        return LS_REFUSE(self->err,
                         "%s, line %" PRId64 ": a cell holds a NUL byte; save it as CSV in UTF-8",
                         self->stream.path, self->line);
    LS_TRY(make_room(&self->text, self->text_size + (int64_t)size + 1, self->err));
    LS_TRY(make_room(&self->starts, (self->cells + 1) * LS_SIZEOF(int32_t), self->err));
    ((int32_t *)self->starts.bytes)[self->cells++] = (int32_t)self->text_size;
    if (size) memcpy(self->text.bytes + self->text_size, text, size);
    self->text_size += (int64_t)size;
    self->text.bytes[self->text_size++] = '\0';
    if (size) self->count = self->cells;
    self->filled += size > 0;
    return 0;
}

static void on_cell(void *text, size_t size, void *context) {
    ls_csv *self = context;
    if (!self->status) self->status = add_cell(self, text, size);
}

static void on_row(int ending, void *context) {
    (void)ending;
    ((ls_csv *)context)->row_done = true;
}

void ls_csv_close(ls_csv *csv) {
    if (csv->stream.file) csv_free(&csv->parser);
    ls_stream_close(&csv->stream);
    ls_buffer_free(&csv->text);
    ls_buffer_free(&csv->starts);
    memset(csv, 0, sizeof *csv);
}

static int refill(ls_csv *self, ls_error *err) {
    self->pending_at = 0;
    return ls_stream_read(&self->pending_end, self->pending, sizeof self->pending, &self->stream,
                          err);
}

int ls_csv_open(ls_csv *csv, const char *path, ls_dialect dialect, ls_error *err) {
    ls_csv_close(csv);
    LS_TRY(ls_stream_open(&csv->stream, path, err));
    csv->dialect = dialect;
    csv_init(&csv->parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_blk_size(&csv->parser, 64 * LS_KIB);
    csv_set_delim(&csv->parser, (unsigned char)dialect.separator);
    if (!dialect.quoting) csv_set_quote(&csv->parser, 0xff); /* which UTF-8 never holds */
    LS_TRY(refill(csv, err));
    if (csv->pending_end >= 3 && !memcmp(csv->pending, "\xef\xbb\xbf", 3)) csv->pending_at = 3;
    return 0;
}

static int refuse_syntax(ls_csv *self, ls_error *err) {
    if (csv_error(&self->parser) != CSV_EPARSE)
        return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to read %s", self->stream.path);
    self->stray_quote = true;
    return LS_REFUSE(err,
                     "%s, line %" PRId64 ": a quote (\") is out of place or never closed; put the "
                     "whole cell in quotes, and double those inside it",
                     self->stream.path, self->line);
}

/* Gives libcsv no more than one line, so that it ends no more than one row. */
static int feed_line(ls_csv *self, ls_error *err) {
    if (self->pending_at == self->pending_end) LS_TRY(refill(self, err));
    self->ended = !self->pending_end;
    if (self->ended)
        return csv_fini(&self->parser, on_cell, on_row, self) ? refuse_syntax(self, err) : 0;
    const char *start = self->pending + self->pending_at, *end = start;
    while (end < self->pending + self->pending_end - 1 && *end != '\n' && *end != '\r')
        end++;
    size_t size = (size_t)(end - start) + 1;
    bool bare_ending = size == 1 && (*end == '\r' || *end == '\n');
    if (!self->row_bytes) self->line = self->lines + 1;
    if (self->row_bytes || !bare_ending) self->row_bytes += (int64_t)size;
    self->lines += *end == '\r' || (*end == '\n' && !(bare_ending && self->after_return));
    self->after_return = *end == '\r';
    self->pending_at += (int64_t)size;
    if (self->row_bytes > LS_LONGEST_CSV_ROW) return refuse_long_row(self, err);
    if (csv_parse(&self->parser, start, size, on_cell, on_row, self) < size)
        return refuse_syntax(self, err);
    return self->status;
}

int ls_csv_next(ls_csv *csv, ls_error *err) {
    csv->err = err;
    do {
        csv->count = csv->cells = csv->filled = csv->text_size = csv->row_bytes = 0;
        csv->row_done = false;
        while (!csv->row_done && !csv->ended)
            LS_TRY(feed_line(csv, err));
    } while (!csv->count && !csv->ended);
    return csv->status;
}

const char *ls_csv_cell(const ls_csv *csv, int64_t column) {
    return column < csv->count ? csv->text.bytes + ((const int32_t *)csv->starts.bytes)[column]
                               : "";
}

bool ls_csv_row_is(const ls_csv *csv, const char *const *cells) {
    int64_t same = 0;
    while (same < csv->dialect.width && !strcmp(ls_csv_cell(csv, same), cells[same]))
        same++;
    return same == csv->dialect.width;
}

/* Sets the width, and counts the first rows that agree on how many cells there are. Faults are
 * left for the real reading to report. */
static int try_dialect(int *agreeing, ls_dialect *dialect, ls_csv *csv, const char *path,
                       ls_error *err) {
    int64_t cells[ROWS_TRIED], counts[ROWS_TRIED];
    int rows = 0;
    LS_TRY(ls_csv_open(csv, path, *dialect, err));
    for (; rows < ROWS_TRIED && !ls_csv_next(csv, err) && csv->count; rows++) {
        cells[rows] = csv->cells;
        counts[rows] = csv->count;
    }
    *agreeing = 0;
    dialect->width = 1;
    for (int i = 0; i < rows; i++) {
        int same = 0;
        int64_t width = 0;
        for (int j = 0; j < rows; j++) {
            same += cells[j] == cells[i];
            if (cells[j] == cells[i]) width = ls_max(width, counts[j]);
        }
        if (cells[i] < 2 || 3 * same <= rows || same < *agreeing) continue;
        *agreeing = same;
        dialect->width = width;
    }
    return 0;
}

/* Files with tabs often use no quoting at all, and have quotes in their text. */
static int has_stray_quotes(bool *found, ls_csv *csv, const char *path, ls_error *err) {
    LS_TRY(ls_csv_open(csv, path, (ls_dialect){'\t', .quoting = true}, err));
    while (!ls_csv_next(csv, err) && csv->count) {
    }
    *found = csv->stray_quote;
    return 0;
}

static bool starts_with_numbers_only(const ls_csv *csv) {
    for (int64_t i = 0; i < csv->pending_end; i++)
        if (!strchr("0123456789+-.eE \r\n", csv->pending[i])) return false;
    return true;
}

/* As in the lists that Caffe made usual: "cats/1.jpg 0". */
static bool starts_with_photo_and_space(const ls_csv *csv) {
    char word[PATH_MAX];
    int64_t length = 0;
    for (const char *at = csv->pending + csv->pending_at;
         at < csv->pending + csv->pending_end && length < PATH_MAX; at++) {
        word[length] = '\0';
        if (strchr(" ,;|\t\r\n", *at)) return *at == ' ' && ls_is_photo_name(word);
        word[length++] = *at;
    }
    return false;
}

int ls_csv_find_dialect(ls_dialect *dialect, ls_csv *csv, const char *path, ls_error *err) {
    /* The comma comes late, so that it loses a tie: it may be a decimal one. */
    static const ls_dialect dialects[] = {{'\t', true, 0}, {'\t', false, 0}, {';', true, 0},
                                          {'|', true, 0},  {',', true, 0},   {' ', true, 0}};
    int best = 0;
    *dialect = (ls_dialect){',', .quoting = true, .width = 1};
    LS_TRY(ls_csv_open(csv, path, *dialect, err));
    bool spaced = starts_with_numbers_only(csv) || starts_with_photo_and_space(csv);
    for (int i = 0; i < LS_COUNT(dialects); i++) {
        ls_dialect tried = dialects[i];
        int agreeing;
        if (tried.separator == ' ' && !spaced) continue;
        LS_TRY(try_dialect(&agreeing, &tried, csv, path, err));
        if (agreeing > best) *dialect = tried;
        best = (int)ls_max(best, agreeing);
    }
    bool stray = false;
    if (dialect->separator == '\t') LS_TRY(has_stray_quotes(&stray, csv, path, err));
    dialect->quoting = !stray;
    return 0;
}
