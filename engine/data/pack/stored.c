/* stored.c: the source for what train can read too, HDF5 and photos, taken as it is stored. */
#include <string.h>

#include "data/files.h"
#include "data/image/join.h"
#include "data/loader/reader.h"
#include "data/pack/source.h"
#include "data/table/record.h"

#define LONGEST_RUN (256 * LS_MIB)

typedef struct {
    ls_dataset *dataset;
    ls_reader *reader;
    ls_photo_decoder decoder;
    ls_array *array; /* for a file of labels alone, with what follows */
    ls_array_facts facts;
    ls_buffer rows;
    int64_t sample, most_rows;
    ls_span fetched;
} stored;

static ls_field label_field(const void *row, const ls_row_form *form) {
    bool text = form->element.kind == LS_STRING;
    return (ls_field){row, text ? (int64_t)strlen(row) + 1 : ls_row_bytes(form)};
}

static int fetch(stored *self, const ls_pack_source *source, ls_error *err) {
    const ls_part *part = ls_part_with_row(&self->dataset->catalog, self->sample);
    int64_t row = self->sample - part->first;
    int64_t count = ls_min(part->block_rows - row % part->block_rows, part->rows - row);
    count = ls_min(count, self->most_rows);
    self->fetched = (ls_span){self->sample, self->sample + count};
    LS_TRY(ls_fetch_inputs(self->reader, self->sample, count, err));
    if (source->has_labels) LS_TRY(ls_fetch_labels(self->reader, self->sample, count, err));
    /* HDF5 reads what has been cut off a file as zeros. */
    return part->stamps && row + count == part->rows ? ls_stamps_check(part->stamps, err) : 0;
}

static int next_sample(ls_record *record, ls_pack_source *source, ls_error *err) {
    stored *self = source->state;
    if (self->sample == self->fetched.end) LS_TRY(fetch(self, source, err));
    int64_t sample = self->sample++;
    record->input.bytes = ls_stored_input(&record->input.size, self->reader, sample);
    if (source->has_labels)
        record->label = label_field(ls_stored_label(self->reader, sample), &source->labels);
    bool checked = source->request.settings->bad_files == LS_BAD_FILES_SKIP;
    if (source->inputs.element.kind != LS_ENCODED || checked) return 0;
    ls_photo photo = {record->input.bytes, record->input.size};
    int status = ls_photo_check(&self->decoder, photo, err);
    if (status) ls_place_input(err, ls_part_with_row(&self->dataset->catalog, sample), sample);
    return status;
}

static int next_label(ls_record *record, ls_pack_source *source, ls_error *err) {
    stored *self = source->state;
    if (self->sample == self->fetched.end) {
        int64_t count = ls_min(self->most_rows, source->rows - self->sample);
        self->fetched = (ls_span){self->sample, self->sample + count};
        LS_TRY(ls_array_read(self->rows.bytes, self->array, self->sample, count, err));
    }
    int64_t offset = (self->sample++ - self->fetched.first) * ls_row_bytes(&source->labels);
    record->label = label_field(self->rows.bytes + offset, &source->labels);
    return 0;
}

static int open_labels(stored *self, ls_pack_source *source, ls_error *err) {
    const ls_source_request *request = &source->request;
    ls_location where;
    if (source->paths.count > 1)
        return LS_REFUSE(err, "%s: matches several HDF5 files of labels; pack one pair at a time",
                         request->names.items[0]);
    LS_TRY(ls_split_location(&where, source->paths.items[0], &source->pool, err));
    LS_TRY(ls_find_labels(&self->facts, &where, request->settings, request->samples, err));
    source->rows = request->samples;
    source->labels = ls_array_row_form(&self->facts);
    source->has_labels = true;
    source->next = next_label;
    self->most_rows = ls_array_block_rows(&self->facts);
    LS_TRY(
        ls_buffer_reserve(&self->rows, ls_array_buffer_bytes(&self->facts, self->most_rows), err));
    if (!(self->array = ls_array_new(&source->pool, err))) return LOCKSTEP_NO_FIT;
    return ls_array_open(self->array, where.path, &self->facts, err);
}

static int check_alike(const ls_part *part, const ls_part *first, const char *what,
                       const ls_row_form *its, const ls_row_form *firsts, ls_error *err) {
    if (ls_same_row_form(its, firsts)) return 0;
    return LS_REFUSE(err, "%s: its %s are %s, but those of %s are %s; pack them apart",
                     part->location.path, what, ls_row_text(its).text, first->location.path,
                     ls_row_text(firsts).text);
}

static int settle_forms(ls_pack_source *source, const ls_catalog *catalog, ls_error *err) {
    const ls_part *first = catalog->parts;
    bool wanted = source->request.wants_labels || catalog->has_class_names;
    source->has_labels = wanted && ls_part_has_labels(first);
    source->layout = first->contents ? first->contents->inputs.layout : LS_ANY_LAYOUT;
    for (const ls_part *part = first; part < first + catalog->count; part = ls_next_part(part)) {
        ls_row_form inputs = {.element = {LS_ENCODED, 1}};
        ls_row_form labels = {.element = {LS_STRING, LS_NAME_BYTES}};
        if (source->request.wants_labels && ls_part_has_labels(part) != source->has_labels)
            return LS_REFUSE(err, "only one of %s and %s has labels; pack them apart",
                             first->location.path, part->location.path);
        if (!ls_part_is_encoded(part)) inputs = ls_array_row_form(&part->contents->inputs);
        if (source->has_labels) labels = ls_part_label_form(catalog, part);
        if (part == first) source->inputs = inputs;
        if (part == first) source->labels = labels;
        LS_TRY(check_alike(part, first, "samples", &inputs, &source->inputs, err));
        LS_TRY(check_alike(part, first, "labels", &labels, &source->labels, err));
    }
    return 0;
}

static int open_samples(stored *self, ls_pack_source *source, ls_error *err) {
    const ls_source_request *request = &source->request;
    ls_catalog_request wish = {request->names, .settings = request->settings, .as_listed = true,
                               .labels =
                                   request->wants_labels ? LS_LABELS_OPTIONAL : LS_LABELS_IGNORED};
    LS_TRY(ls_dataset_list(&self->dataset, request->job, &wish, err));
    ls_catalog *catalog = &self->dataset->catalog;
    wish.label_files = request->label_files;
    wish.labels = LS_LABELS_REQUIRED;
    if (wish.label_files.count && !catalog->parts->contents)
        LS_TRY(ls_join_labels(catalog, request->job, &wish, &self->dataset->pool, err));
    LS_TRY(settle_forms(source, catalog, err));
    if (source->inputs.element.kind == LS_ENCODED)
        LS_TRY(ls_survey_photos_to_pack(&source->photo_extremes, self->dataset, err));
    if (catalog->parts->contents && catalog->parts->contents->has_vocabulary) {
        LS_TRY(ls_survey_tokens(self->dataset, NULL, (lockstep_strings){0}, err));
        source->vocabulary = self->dataset->facts.vocabulary;
    }
    LS_TRY(ls_settle_columns(self->dataset, NULL, err));
    source->columns = self->dataset->facts.columns;
    const char **paths;
    LS_TRY(LS_NEW(paths, catalog->count, &source->pool, err));
    for (int64_t i = 0; i < catalog->count; i++)
        paths[i] = ls_part_at(catalog, i)->location.path;
    source->paths = (lockstep_strings){paths, (int)catalog->count};
    source->rows = catalog->rows;
    source->next = next_sample;
    /* A huge block is read in pieces, at the cost of unpacking its chunks once for each. */
    self->most_rows =
        ls_min(catalog->block_rows, ls_ceil_div(LONGEST_RUN, ls_row_bytes(&source->inputs)));
    ls_run_limits limits = {.inputs = self->most_rows, source->has_labels ? self->most_rows : 0};
    return ls_reader_open(&self->reader, self->dataset, limits, err);
}

static void close_stored(ls_pack_source *source) {
    stored *self = source->state;
    ls_array_close(self->array);
    ls_reader_close(self->reader);
    ls_dataset_close(self->dataset);
    ls_buffer_free(&self->rows);
    ls_buffer_free(&self->decoder.pixels);
}

int ls_open_stored(ls_pack_source *source, ls_error *err) {
    stored *self;
    LS_TRY(LS_NEW(self, 1, &source->pool, err));
    source->state = self;
    source->close = close_stored;
    return (source->request.wants_inputs ? open_samples : open_labels)(self, source, err);
}
