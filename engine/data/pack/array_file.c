#include "data/pack/array_file.h"

#include <inttypes.h>

#include "data/files.h"
#include "data/pack/formats.h"

enum { FEWEST_FOR_AN_INDEX = 8 };

static const ls_row_form cifar_label = {.element = {LS_UNSIGNED, 1}};

static int open_plain(ls_rows *rows, const char *path, const ls_data_settings *settings,
                      ls_error *err) {
    char start[8];
    int64_t size;
    LS_TRY(ls_stream_open(&rows->stream, path, err));
    LS_TRY(ls_stream_read(&size, start, sizeof start, &rows->stream, err));
    LS_TRY(ls_stream_seek(&rows->stream, 0, err));
    ls_header_parser *parse = ls_header_parser_for(path, start, size);
    if (!parse)
        return LS_REFUSE(err, "%s: is not an array, as the files beside it are; take it out", path);
    LS_TRY(parse(&rows->header, &rows->stream, settings, err));
    return rows->header.odd ? LS_REFUSE(err, "%s: " LS_ODD_NPY, path) : 0;
}

static int open_member(ls_rows *rows, ls_container *container, const ls_member *member,
                       ls_error *err) {
    if (!member) return 0;
    rows->header = member->header;
    return container->open_member(&rows->stream, container, member, err);
}

static int64_t last_axis(const ls_array_header *header) {
    return header->form.rank ? header->form.dims[header->form.rank - 1] : header->rows;
}

static bool has_axis(const ls_member *labels, int64_t length) {
    return labels && (labels->header.rows == length || last_axis(&labels->header) == length);
}

/* MATLAB users keep samples along either end. The labels tell which, or else the size of a sample,
 * or else the shape: images are square, and samples are many. */
static int find_samples(ls_rows *inputs, const ls_member *labels, int64_t values, ls_error *err) {
    const ls_array_header *header = &inputs->header;
    int64_t first = header->rows, last = last_axis(header),
            all = ls_times(first, ls_row_elements(&header->form));
    if (first == last && first > 1)
        return LS_REFUSE(err,
                         "%s: has %" PRId64
                         " along both its first and its last axis, so either may be the "
                         "samples; save it as .npy or HDF5 with the samples first",
                         inputs->stream.path, first);
    int lead = has_axis(labels, last) - has_axis(labels, first);
    if (!lead) lead = (ls_times(last, values) == all) - (ls_times(first, values) == all);
    if (!lead && header->form.rank > 1)
        lead = (first == header->form.dims[0]) - (last == header->form.dims[header->form.rank - 2]);
    if (lead ? lead > 0 : last > first) ls_rows_along_last(inputs);
    return 0;
}

static int open_container(ls_array_file *self, const ls_location *where, ls_format format,
                          const ls_source_request *request, bool one_sample, ls_error *err) {
    ls_container *container = &self->container;
    ls_members chosen;
    container->path = where->path;
    LS_TRY(format == LS_NPZ ? ls_open_npz(container, err)
                            : ls_open_matlab(container, request->job, err));
    LS_TRY(ls_choose_members(&chosen, container, where->inside, request, one_sample, err));
    LS_TRY(open_member(&self->inputs, container, chosen.inputs, err));
    /* In a file that is one sample, anything else would have the shape of a label. */
    if (request->wants_labels && !(one_sample && chosen.guessed))
        LS_TRY(open_member(&self->labels, container, chosen.labels, err));
    if (chosen.inputs && !*where->inside) self->names[0] = chosen.inputs->name + 1;
    if (self->labels.stream.file && !*where->inside) self->names[1] = chosen.labels->name + 1;
    self->guessed = chosen.guessed && !one_sample;
    if (!container->matlab || !chosen.inputs || one_sample) return 0;
    return find_samples(&self->inputs, chosen.labels, ls_sample_values(request), err);
}

/* Labels may lie in one row, and MATLAB's along their last axis. */
static void align_labels(ls_rows *labels, int64_t samples, bool matlab) {
    const ls_array_header *header = &labels->header;
    bool one_row = header->rows == 1 && header->form.rank == 1;
    if (header->rows != samples && header->form.rank &&
        (last_axis(header) == samples ? one_row || matlab : one_row && matlab))
        ls_rows_along_last(labels);
}

static int check_array(const ls_rows *rows, bool labels, ls_error *err) {
    const ls_array_header *header = &rows->header;
    if (header->scalar)
        return LS_REFUSE(err,
                         "%s: the header gives no shape with an axis of samples; save it again",
                         rows->stream.path);
    if (header->form.element.kind != LS_STRING || (labels && ls_row_elements(&header->form) == 1))
        return 0;
    return LS_REFUSE(
        err, "%s: holds text, which can only be labels, one to a row; give it after --labels",
        rows->stream.path);
}

static int settle(ls_array_file *self, const ls_source_request *request, bool one_sample,
                  ls_error *err) {
    ls_rows *inputs = &self->inputs, *labels = &self->labels;
    if (inputs->stream.file) {
        if (one_sample) LS_TRY(ls_rows_as_one(inputs, err));
        LS_TRY(check_array(inputs, false, err));
        self->rows = inputs->header.rows;
        self->input_form = ls_rows_form(inputs);
        self->label_form = cifar_label;
    }
    self->has_labels = request->wants_labels && (labels->stream.file || inputs->header.label_bytes);
    if (!labels->stream.file) return 0;
    if (one_sample) LS_TRY(ls_rows_as_one(labels, err));
    align_labels(labels, inputs->stream.file ? self->rows : request->samples,
                 self->container.matlab);
    LS_TRY(check_array(labels, true, err));
    self->label_form = labels->header.label_bytes ? cifar_label : ls_rows_form(labels);
    if (ls_row_elements(&self->label_form) == 1) self->label_form.rank = 0;
    if (!inputs->stream.file) self->rows = labels->header.rows;
    if (labels->header.rows == self->rows) return 0;
    return LS_REFUSE(err,
                     "%s has %s, but %s has %s; give one label for each sample, or if each file is "
                     "one sample, set shape",
                     inputs->stream.path, ls_counted(self->rows, "sample").text,
                     labels->stream.path, ls_counted(labels->header.rows, "label").text);
}

int ls_array_file_open(ls_array_file *file, const char *name, const ls_source_request *request,
                       bool one_sample, ls_error *err) {
    ls_location where;
    ls_format format;
    ls_array_file_close(file);
    LS_TRY(ls_split_location(&where, name, &file->container.pool, err));
    LS_TRY(ls_find_format(&format, where.path, err));
    if (format == LS_NPZ || format == LS_MATLAB_5)
        LS_TRY(open_container(file, &where, format, request, one_sample, err));
    else if (*where.inside)
        return LS_REFUSE(err, "%s: holds one array, which has no name; leave out ':%s'", where.path,
                         where.inside);
    else
        LS_TRY(open_plain(request->wants_inputs ? &file->inputs : &file->labels, where.path,
                          request->settings, err));
    LS_TRY(settle(file, request, one_sample, err));
    file->watches[0] = ls_watch_for_blanks(&file->input_form, file->rows, false, request->settings);
    file->watches[1] = ls_watch_for_blanks(&file->label_form, file->rows, true, request->settings);
    return 0;
}

int ls_array_file_start(ls_array_file *file, ls_error *err) {
    if (file->inputs.stream.file) LS_TRY(ls_rows_start(&file->inputs, err));
    return file->labels.stream.file ? ls_rows_start(&file->labels, err) : 0;
}

/* Row numbers, times and places rise or fall from each row to the next. */
static int check_not_an_index(ls_array_file *self, const void *label, ls_error *err) {
    if (!ls_is_number(self->label_form.element) || ls_row_elements(&self->label_form) > 1) return 0;
    double value = ls_element_value(self->label_form.element, label, 0);
    if (self->labels.row > 1) self->rises += value > self->last_label;
    if (self->labels.row > 1) self->falls += value < self->last_label;
    self->last_label = value;
    if (self->rows < FEWEST_FOR_AN_INDEX || ls_max(self->rises, self->falls) < self->rows - 1)
        return 0;
    return LS_REFUSE(err,
                     "%s: only rises or falls, so it may be an index or a coordinate; name the "
                     "labels with labels=NAME, or their file with train_labels=FILE",
                     self->labels.stream.path);
}

static int watch(ls_blank_watch *blanks, const ls_rows *rows, ls_field row, ls_error *err) {
    int status = ls_watch_row(blanks, row.bytes, err);
    if (status) ls_error_place(err, "%s", rows->stream.path);
    return status;
}

int ls_array_file_next(ls_record *record, ls_array_file *file, ls_error *err) {
    ls_record apart;
    *record = (ls_record){0};
    if (file->inputs.stream.file) {
        LS_TRY(ls_rows_next(record, &file->inputs, err));
        LS_TRY(watch(&file->watches[0], &file->inputs, record->input, err));
    }
    if (!file->labels.stream.file) return 0;
    LS_TRY(ls_rows_next(&apart, &file->labels, err));
    record->label = apart.label.bytes ? apart.label : apart.input;
    LS_TRY(watch(&file->watches[1], &file->labels, record->label, err));
    return file->guessed ? check_not_an_index(file, record->label.bytes, err) : 0;
}

void ls_array_file_close(ls_array_file *file) {
    ls_rows_close(&file->inputs);
    ls_rows_close(&file->labels);
    ls_container_close(&file->container);
    *file = (ls_array_file){0};
}

int ls_adopt_forms(ls_pack_source *source, const ls_array_file *file, const char *name, bool first,
                   ls_error *err) {
    ls_layout layout = file->inputs.header.label_bytes ? LS_NCHW : LS_ANY_LAYOUT;
    if (first) {
        source->inputs = file->input_form;
        source->labels = file->label_form;
        source->has_labels = file->has_labels;
        source->layout = layout;
    }
    bool inputs = ls_same_row_form(&file->input_form, &source->inputs) && layout == source->layout;
    if (inputs && file->has_labels != source->has_labels)
        return LS_REFUSE(err, "only one of %s and %s has labels; pack them apart",
                         source->paths.items[0], name);
    if (inputs && (!file->has_labels || ls_same_row_form(&file->label_form, &source->labels)))
        return 0;
    return LS_REFUSE(err,
                     "%s: its %s are %s, but those of %s are %s; make them alike or pack them "
                     "apart, or put --labels "
                     "before the file of labels",
                     name, inputs ? "labels" : "rows",
                     ls_row_text(inputs ? &file->label_form : &file->input_form).text,
                     source->paths.items[0],
                     ls_row_text(inputs ? &source->labels : &source->inputs).text);
}
