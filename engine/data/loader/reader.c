#include "data/loader/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/buffer.h"
#include "data/image/resample.h"
#include "data/loader/retouching.h"
#include "kernels/random.h"

/* For its header, a larger file is mapped. */
#define SMALL_FILE (64 * LS_KIB)

/* The run of inputs, or of labels, that was fetched last. */
typedef struct {
    const ls_part *part;
    ls_array *array;
    const ls_array_facts *opened;
    ls_row_form form;
    ls_buffer buffer;
    const char *rows;
    int64_t first, row_bytes;
    bool mapped; /* `rows` is a file */
} run;

struct ls_reader {
    ls_dataset *dataset;
    ls_pool pool;
    run inputs, labels;
    ls_photo_decoder decoder;
    ls_resampler resampler;
    ls_framing framing;
    bool training;
    ls_buffer for_retouching; /* empty if there is none to do */
};

typedef struct {
    int64_t inputs, labels, library;
} demand;

static demand demand_of(const ls_dataset *dataset, ls_run_limits limits) {
    const ls_catalog *catalog = &dataset->catalog;
    demand most = {0};
    if (dataset->facts.named)
        return (demand){limits.inputs ? dataset->photo_needs.encoded : 0, 0, 0};
    for (const ls_part *part = catalog->parts; part < catalog->parts + catalog->count;
         part = ls_next_part(part)) {
        if (!part->contents) continue;
        const ls_array_facts *inputs = &part->contents->inputs, *labels = &part->contents->labels;
        int64_t library = 0;
        if (limits.inputs) {
            int64_t rows = ls_min(limits.inputs, part->block_rows);
            most.inputs = ls_max(most.inputs, ls_array_buffer_bytes(inputs, rows));
            /* HDF5 holds an encoded row in its heap, in a conversion buffer, and for us. */
            library += ls_array_library_bytes(inputs) + 3 * dataset->photo_needs.encoded;
        }
        if (limits.labels && *labels->name) {
            int64_t rows = ls_min(limits.labels, part->rows);
            most.labels = ls_max(most.labels, ls_array_buffer_bytes(labels, rows));
            library += ls_array_library_bytes(labels);
        }
        most.library = ls_max(most.library, library);
    }
    return most;
}

static bool resamples(const ls_dataset *dataset) {
    return dataset->facts.photos || dataset->settings->augment.resized_crop > 0 ||
           dataset->settings->train_size ||
           !ls_same_size(dataset->stored_shape, dataset->facts.form.shape);
}

static int64_t widest_source(const ls_dataset *dataset) {
    ls_shape stored = dataset->stored_shape;
    return ls_max(dataset->photo_needs.side, ls_max(stored.h, stored.w));
}

/* A smaller sample for training shows what the larger one would. */
static ls_framing framing_for(const ls_dataset *dataset, bool training) {
    ls_framing framing = dataset->framing;
    framing.least_area = dataset->settings->augment.resized_crop;
    int64_t side = dataset->settings->train_size;
    if (!training || !side) return framing;
    int64_t usual = ls_min(framing.shape.h, framing.shape.w);
    int64_t resize = dataset->facts.whole ? usual : ls_framing_resize(&framing);
    return (ls_framing){ls_delivered_form(dataset, true).shape, (resize * side + usual / 2) / usual,
                        .whole = framing.whole, .least_area = framing.least_area};
}

static int64_t retouching_bytes(const ls_dataset *dataset, ls_run_limits limits) {
    ls_sample_form form = ls_delivered_form(dataset, true);
    bool retouches = limits.training && ls_retouches(&dataset->settings->augment);
    return retouches && ls_can_be_retouched(&form) ? ls_retouching_bytes(&form) : 0;
}

int64_t ls_reader_bytes(const ls_dataset *dataset, ls_run_limits limits) {
    demand most = demand_of(dataset, limits);
    int64_t bytes = most.inputs + most.labels + most.library + retouching_bytes(dataset, limits);
    if (!limits.inputs || !resamples(dataset)) return bytes;
    return bytes + dataset->photo_needs.pixels + dataset->photo_needs.library +
           ls_resampler_bytes(widest_source(dataset), dataset->facts.form.shape);
}

int ls_reader_open(ls_reader **reader, ls_dataset *dataset, ls_run_limits limits, ls_error *err) {
    ls_reader *self = *reader = calloc(1, sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to read the data");
    self->dataset = dataset;
    self->training = limits.training;
    self->framing = framing_for(dataset, limits.training);
    demand most = demand_of(dataset, limits);
    if (!(self->inputs.array = ls_array_new(&self->pool, err)) ||
        !(self->labels.array = ls_array_new(&self->pool, err)))
        return LOCKSTEP_NO_FIT;
    LS_TRY(ls_buffer_reserve(&self->inputs.buffer, most.inputs, err));
    LS_TRY(ls_buffer_reserve(&self->labels.buffer, most.labels, err));
    int64_t for_retouching = retouching_bytes(dataset, limits);
    if (for_retouching) LS_TRY(ls_buffer_reserve(&self->for_retouching, for_retouching, err));
    if (!limits.inputs || !resamples(dataset)) return 0;
    LS_TRY(ls_buffer_reserve(&self->decoder.pixels, dataset->photo_needs.pixels, err));
    return ls_resampler_reserve(&self->resampler, widest_source(dataset), dataset->facts.form.shape,
                                err);
}

static void unmap(run *self) {
    if (self->mapped) munmap((void *)self->rows, (size_t)self->row_bytes);
    self->mapped = false;
}

void ls_reader_close(ls_reader *reader) {
    if (!reader) return;
    unmap(&reader->inputs);
    ls_array_close(reader->inputs.array);
    ls_array_close(reader->labels.array);
    ls_buffer_free(&reader->inputs.buffer);
    ls_buffer_free(&reader->labels.buffer);
    ls_buffer_free(&reader->decoder.pixels);
    ls_buffer_free(&reader->resampler.scratch);
    ls_buffer_free(&reader->for_retouching);
    ls_pool_free(&reader->pool);
    free(reader);
}

const ls_dataset *ls_reader_dataset(const ls_reader *reader) {
    return reader->dataset;
}

static int fetch_rows(run *self, const char *path, const ls_array_facts *facts, int64_t count,
                      ls_error *err) {
    if (self->opened != facts) {
        self->opened = NULL;
        LS_TRY(ls_array_open(self->array, ls_part_file(self->part, path), facts, err));
        self->opened = facts;
        self->form = ls_array_row_form(facts);
    }
    int64_t row = ls_row_of(self->part, self->first);
    if (ls_is_ragged(facts->element))
        return ls_array_read_encoded((const void **)&self->rows, &self->row_bytes, self->array, row,
                                     err);
    self->rows = self->buffer.bytes;
    self->row_bytes = ls_row_bytes(&self->form);
    return ls_array_read(self->buffer.bytes, self->array, row, count, err);
}

/* Some file systems cannot. */
static bool map(run *self, int fd, int64_t size) {
    void *start = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (start == MAP_FAILED) return false;
    (void)madvise(start, (size_t)size, MADV_RANDOM); /* so that it reads no further ahead */
    self->rows = start;
    self->row_bytes = size;
    return self->mapped = true;
}

static int read_open_file(run *self, int fd, const char *path, bool whole, ls_error *err) {
    struct stat info;
    ssize_t got = fd < 0 || fstat(fd, &info) ? -1 : 1;
    if (got > 0 && self->part->stamp && self->part->stamp != ls_stamp_of(&info))
        return LS_REFUSE(err, "%s: " LS_CHANGED_TEXT, path);
    if (got > 0 && info.st_size > LS_LARGEST_ROW)
        return LS_REFUSE(err, "%s: larger than the limit of %s for a photo; shrink it", path,
                         ls_bytes_text(LS_LARGEST_ROW).text);
    if (got > 0 && !whole && info.st_size > SMALL_FILE && map(self, fd, info.st_size)) return 0;
    if (got > 0) LS_TRY(ls_buffer_reserve(&self->buffer, info.st_size, err));
    self->rows = self->buffer.bytes;
    for (self->row_bytes = 0; got > 0 && self->row_bytes < info.st_size; self->row_bytes += got)
        got = read(fd, self->buffer.bytes + self->row_bytes,
                   (size_t)(info.st_size - self->row_bytes));
    if (got >= 0) return 0;
    return LS_REFUSE(err, "%s: cannot read: %s; restore it, or set bad_files=skip", path,
                     strerror(errno));
}

static int fetch_file(run *self, const char *path, bool whole, ls_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int status = read_open_file(self, fd, path, whole, err);
    if (fd >= 0) close(fd);
    return status;
}

static int fetch_inputs(ls_reader *reader, int64_t first, int64_t count, bool whole,
                        ls_error *err) {
    run *inputs = &reader->inputs;
    unmap(inputs);
    const ls_part *part = inputs->part = ls_part_with_row(&reader->dataset->catalog, first);
    inputs->first = first;
    ls_spill_jump(); /* to its path */
    LS_TRY(part->contents
               ? fetch_rows(inputs, part->location.path, &part->contents->inputs, count, err)
               : fetch_file(inputs, part->location.path, whole, err));
    if (!inputs->mapped) reader->dataset->bytes_read += count * inputs->row_bytes;
    return 0;
}

int ls_fetch_inputs(ls_reader *reader, int64_t first, int64_t count, ls_error *err) {
    return fetch_inputs(reader, first, count, true, err);
}

int ls_fetch_header(ls_reader *reader, int64_t sample, ls_error *err) {
    return fetch_inputs(reader, sample, 1, false, err);
}

int ls_fetch_rest(ls_reader *reader, ls_error *err) {
    return reader->inputs.mapped ? ls_fetch_inputs(reader, reader->inputs.first, 1, err) : 0;
}

int ls_fetch_labels(ls_reader *reader, int64_t first, int64_t count, ls_error *err) {
    run *labels = &reader->labels;
    const ls_part *part = labels->part = ls_part_with_row(&reader->dataset->catalog, first);
    labels->first = first;
    if (part->contents) {
        LS_TRY(fetch_rows(labels, part->labels, &part->contents->labels, count, err));
        if (ls_is_number(labels->form.element))
            reader->dataset->bytes_read += count * labels->row_bytes;
    } else {
        labels->form = ls_part_label_form(&reader->dataset->catalog, part);
        labels->rows = part->values ? part->values : part->labels;
    }
    return 0;
}

static const char *row_of(const run *self, int64_t sample) {
    return self->rows + (sample - self->first) * self->row_bytes;
}

const void *ls_stored_input(int64_t *size, const ls_reader *reader, int64_t sample) {
    *size = reader->inputs.row_bytes;
    return row_of(&reader->inputs, sample);
}

const void *ls_stored_label(const ls_reader *reader, int64_t sample) {
    return row_of(&reader->labels, sample);
}

static int refuse_value(double value, int64_t at, const char *what, ls_error *err) {
    return LS_REFUSE(err, "value %" PRId64 " of the %s is %s; replace it or take the sample out",
                     at, what,
                     isnan(value)   ? "NaN"
                     : isinf(value) ? "infinite"
                                    : "too large for a 32-bit float");
}

static int take_floats(float *floats, const ls_reader *reader, int64_t sample, ls_error *err) {
    const ls_row_form *stored = &reader->inputs.form;
    const ls_sample_form *form = &reader->dataset->facts.form;
    const char *row = row_of(&reader->inputs, sample);
    ls_numbers fill = reader->dataset->fill;
    int64_t count = ls_row_elements(stored), places = count / form->shape.c;
    if (ls_elements_to_floats(floats, stored->element, row, count)) return 0;
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(floats[i])) continue;
        if (!stored->gaps || !isnan(floats[i]))
            return refuse_value(ls_element_value(stored->element, row, i), i, "input", err);
        int64_t channel = form->planar ? i / places : i % form->shape.c;
        if (fill.count) floats[i] = (float)fill.items[channel % fill.count];
    }
    return 0;
}

int ls_take_tokens(int32_t *tokens, int64_t room, ls_sequence_facts *facts, ls_reader *reader,
                   int64_t sample, ls_error *err) {
    const run *inputs = &reader->inputs;
    ls_element element = inputs->form.element;
    if (element.kind == LS_TOKENS) element.kind = LS_SIGNED;
    int64_t count = inputs->row_bytes / element.bytes;
    *facts = (ls_sequence_facts){0};
    for (int64_t i = 0; i < ls_max(count, room); i++) {
        double token = i < count ? ls_element_value(element, row_of(inputs, sample), i) : 0;
        /* HDF5 gives INT32_MAX for anything larger. */
        if (!(token >= 0 && token < INT32_MAX && token == floor(token))) {
            ls_error_set(err, LOCKSTEP_BAD_INPUT,
                         "%.10g is not a token; tokens are whole numbers from 1, and 0 pads",
                         token);
            ls_place_input(err, inputs->part, sample);
            return LOCKSTEP_BAD_INPUT;
        }
        if (i < room) tokens[i] = (int32_t)token;
        if (token > 0) facts->length = i + 1;
        facts->greatest = ls_max(facts->greatest, (int64_t)token);
    }
    return 0;
}

static int take_framed(uint8_t *input, ls_reader *reader, int64_t sample, const uint64_t *key,
                       ls_error *err) {
    const ls_dataset *dataset = reader->dataset;
    const ls_sample_form *form = &dataset->facts.form;
    ls_shape stored = dataset->stored_shape, shape = reader->framing.shape;
    ls_frame frame = ls_frame_for(&reader->framing, stored.h, stored.w, key);
    int64_t planes = form->planar ? shape.c : 1, channels = shape.c / planes;
    for (int64_t plane = 0; plane < planes; plane++) {
        const char *pixels = row_of(&reader->inputs, sample) + plane * stored.h * stored.w;
        ls_image source = {(const uint8_t *)pixels, stored.h,     stored.w, channels,
                           stored.w * channels,     .deep = false};
        LS_TRY(ls_resample(input + plane * shape.h * shape.w, &reader->resampler, &source, &frame,
                           err));
    }
    return 0;
}

static int convert_input(void *input, ls_reader *reader, int64_t sample, const uint64_t *key,
                         ls_error *err) {
    const ls_dataset *dataset = reader->dataset;
    const ls_sample_form *form = &dataset->facts.form;
    const run *inputs = &reader->inputs;
    if (dataset->facts.photos) {
        ls_photo photo = {(const uint8_t *)inputs->rows, inputs->row_bytes};
        return ls_photo_decode(input, form->stored == LS_U16, &reader->decoder, &reader->resampler,
                               photo, &reader->framing, key, err);
    }
    if (form->stored == LS_F32) return take_floats(input, reader, sample, err);
    if (key || !ls_same_size(dataset->stored_shape, reader->framing.shape))
        return take_framed(input, reader, sample, key, err);
    memcpy(input, row_of(inputs, sample), (size_t)inputs->row_bytes);
    return 0;
}

int ls_take_input(void *input, ls_reader *reader, int64_t sample, uint64_t key, ls_error *err) {
    const ls_augment_settings *augment = &reader->dataset->settings->augment;
    ls_sample_form form = ls_delivered_form(reader->dataset, reader->training);
    if (form.stored == LS_I32)
        return ls_take_tokens(input, form.shape.w, &(ls_sequence_facts){0}, reader, sample, err);
    uint64_t crop_key = ls_key(key, LS_FOR_RESIZED_CROP, sample);
    bool crops = reader->training && augment->resized_crop > 0;
    int status = convert_input(input, reader, sample, crops ? &crop_key : NULL, err);
    if (status) ls_place_input(err, reader->inputs.part, sample);
    if (!status && reader->for_retouching.bytes)
        ls_retouch_sample(input, (uint8_t *)reader->for_retouching.bytes, &form, augment, key,
                          sample);
    return status;
}

/* A missing label has become NaN. It is ignored beside whichever label is. */
static bool is_ignored_number(const ls_reader *reader, double value) {
    const ls_dataset *dataset = reader->dataset;
    if (isnan(value)) return dataset->settings->ignore_label;
    return dataset->ignores_number &&
           (value == dataset->ignored_number || value == (float)dataset->ignored_number);
}

static int convert_label(ls_label label, const ls_reader *reader, int64_t sample, ls_error *err) {
    const ls_row_form *form = &reader->labels.form;
    const char *row = row_of(&reader->labels, sample),
               *ignored = reader->dataset->settings->ignore_label;
    *label = '\0';
    if (!ignored) return ls_label_of_row(label, form, row, err);
    if (form->element.kind == LS_STRING
            ? !strcmp(row, ignored) || !*row
            : ls_row_elements(form) == 1 &&
                  is_ignored_number(reader, ls_element_value(form->element, row, 0)))
        return 0;
    LS_TRY(ls_label_of_row(label, form, row, err));
    if (!strcmp(label, ignored)) *label = '\0';
    return 0;
}

int ls_take_label(ls_label label, ls_reader *reader, int64_t sample, ls_error *err) {
    int status = convert_label(label, reader, sample, err);
    if (status) ls_place_label(err, reader->labels.part, sample);
    return status;
}

int64_t ls_class_of(const ls_dataset *dataset, const char *label) {
    int64_t index;
    if (dataset->class_names.count) return ls_lexicon_find(&dataset->class_names, label);
    return ls_label_number(&index, label) && index >= 0 && index < dataset->class_count ? index
                                                                                        : -1;
}

static int take_values(float *values, const ls_reader *reader, int64_t sample, ls_error *err) {
    const ls_row_form *form = &reader->labels.form;
    const char *row = row_of(&reader->labels, sample);
    int64_t count = ls_row_elements(form);
    if (ls_elements_to_floats(values, form->element, row, count) &&
        !reader->dataset->ignores_number)
        return 0;
    for (int64_t i = 0; i < count; i++) {
        double value = ls_element_value(form->element, row, i);
        if (is_ignored_number(reader, value)) {
            values[i] = NAN;
        } else if (!isfinite(values[i])) {
            int status = refuse_value(value, i, "target", err);
            if (isnan(value))
                ls_append(err->message, sizeof err->message, ", or set ignore_label=nan");
            return status;
        }
    }
    return 0;
}

static int convert_target(void *target, ls_reader *reader, int64_t sample, ls_error *err) {
    if (reader->dataset->targets == LS_VALUE_TARGETS)
        return take_values(target, reader, sample, err);
    ls_label label;
    LS_TRY(convert_label(label, reader, sample, err));
    int32_t index = *label ? (int32_t)ls_class_of(reader->dataset, label) : 0;
    if (index < 0) return LS_REFUSE(err, "the label has changed since the job began; start again");
    memcpy(target, &index, sizeof index);
    return 0;
}

int ls_take_target(void *target, ls_reader *reader, int64_t sample, ls_error *err) {
    int status = convert_target(target, reader, sample, err);
    if (status) ls_place_label(err, reader->labels.part, sample);
    return status;
}
