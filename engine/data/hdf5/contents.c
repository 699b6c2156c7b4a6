#include "data/hdf5/contents.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "data/digest.h"
#include "data/hdf5/attribute.h"
#include "data/hdf5/blanks.h"
#include "data/hdf5/choice.h"
#include "data/hdf5/samples.h"
#include "data/hdf5/storage.h"
#include "data/room.h"
#include "data/text/vocabulary.h"

static ls_wanted_name wanted_name(const ls_search *search, bool labels) {
    const char *guide = labels ? search->guide.labels : search->guide.inputs;
    if (guide) return (ls_wanted_name){guide, .insists = search->guide.insists};
    return (ls_wanted_name){labels ? search->settings->labels : search->settings->inputs,
                            .binds = true};
}

static int examine(ls_array_facts *array, const ls_listing *list, const ls_search *search,
                   bool labels) {
    if (!*array->name) return 0;
    if (array->apart) return ls_examine_samples(array, list, search, labels);
    return ls_examine_storage(array, list->file, list->path, search, labels, list->err);
}

static int find_labels(ls_array_facts *labels, const ls_listing *list, ls_wanted_name name,
                       const ls_array_facts *inputs, const ls_search *search, ls_label_need need) {
    LS_TRY(ls_choose_labels(labels, list, name, inputs, need));
    return search->labels == LS_LABELS_IGNORED ? 0 : examine(labels, list, search, true);
}

static int find_labels_apart(ls_array_facts *labels, const ls_location *where,
                             const ls_array_facts *inputs, const ls_search *search, ls_error *err) {
    ls_listing list;
    ls_array_facts nameless = *inputs; /* its name means nothing in another file */
    *nameless.name = '\0';
    ls_wanted_name name = wanted_name(search, true);
    int status = ls_listing_open(&list, where, err);
    if (*list.pointed) name = (ls_wanted_name){list.pointed, .binds = true};
    if (!status) status = find_labels(labels, &list, name, &nameless, search, LS_LABELS_REQUIRED);
    ls_listing_close(&list);
    return status;
}

/* Returns false if the labels have no axis of this length. */
static bool align_labels(ls_array_facts *labels, int64_t rows) {
    labels->samples_last =
        labels->dims[0] != rows && (labels->dims[0] == 1 || labels->matlab) && labels->rank > 1;
    return ls_array_rows(labels) == rows;
}

static int refuse_counts(const char *path, const char *inputs, int64_t samples,
                         const char *label_path, const ls_array_facts *labels, ls_error *err) {
    int64_t count = ls_array_long_axes(labels) == 1 ? ls_array_elements(labels) : labels->dims[0];
    return LS_REFUSE(err, "%s: %s has %s, but %s in %s has %s; give one label for each sample",
                     path, inputs, ls_counted(samples, "sample").text, labels->name, label_path,
                     ls_counted(count, "label").text);
}

/* MATLAB users keep samples along either end. The labels tell which, or else the longer does. */
static void align_inputs(ls_array_facts *inputs, ls_array_facts *labels, ls_layout layout) {
    if (!inputs->matlab || inputs->rank < 2) return;
    int64_t first = inputs->dims[0], last = inputs->dims[inputs->rank - 1];
    bool first_fits = *labels->name && align_labels(labels, first);
    bool last_fits = *labels->name && align_labels(labels, last);
    inputs->samples_last = first_fits == last_fits ? last > first : last_fits;
    inputs->reversed = inputs->rank > 2 && layout == LS_ANY_LAYOUT;
}

static int check_size(const ls_array_facts *array, const char *path, ls_error *err) {
    ls_row_form form = ls_array_row_form(array);
    int64_t row = ls_row_bytes(&form);
    if (row && row <= LS_LARGEST_ROW && ls_array_rows(array) < LS_TOO_LARGE / 16) return 0;
    return LS_REFUSE(err, "%s: %s claims the shape %s; a row must hold from 1 byte to %s", path,
                     array->name, ls_sizes_text(array->dims, array->rank).text,
                     ls_bytes_text(LS_LARGEST_ROW).text);
}

/* A shard that got no samples. Anything that cannot be read may be samples. */
static bool is_empty(const ls_listing *list) {
    bool empty = !list->obstacle.status;
    for (const ls_entry *entry = list->entries; entry < list->entries + list->count; entry++)
        empty &= !entry->bytes || !entry->facts.rank;
    return empty && (list->count > 0 || !H5Lexists(list->file, "inputs", H5P_DEFAULT));
}

static void read_photo_extremes(ls_contents *contents, hid_t file) {
    char text[LS_NAME_BYTES], *at = text;
    ls_h5_text(text, file, LS_PHOTOS_ATTRIBUTE);
    for (int i = 0; i < LS_PHOTO_EXTREMES; i++) {
        int64_t number = strtoll(at, &at, 10);
        contents->photo_extremes[i] = ls_min(ls_max(number, 0), LS_TOO_LARGE);
    }
}

static int find_inputs(ls_contents *contents, ls_listing *list, const ls_search *search,
                       bool labels_apart) {
    ls_wanted_name name = wanted_name(search, false);
    if (*list->pointed) name = (ls_wanted_name){list->pointed, .binds = true};
    ls_entry entry;
    ls_error unused;
    list->inputs_are_named =
        ls_look_up(&entry, list, name.text ? name.text : "inputs", &unused) == LS_ARRAY;
    contents->packed = ls_h5_integer(list->file, LS_FORMAT_ATTRIBUTE) > 0;
    contents->columns = ls_h5_integer(list->file, LS_COLUMNS_ATTRIBUTE);
    if (contents->packed) read_photo_extremes(contents, list->file);
    contents->has_vocabulary = H5Lexists(list->file, LS_VOCABULARY_NAME, H5P_DEFAULT) > 0;
    const char *labels = wanted_name(search, true).text;
    if (!contents->packed && !list->narrowed && !(labels_apart && list->inputs_are_named))
        LS_TRY(ls_gather_samples(list, labels, search->guide.elements));
    LS_TRY(ls_choose_inputs(&contents->inputs, list, name));
    if (ls_array_elements(&contents->inputs) == LS_TOO_LARGE)
        LS_TRY(check_size(&contents->inputs, list->path, list->err));
    ls_read_axis_names(&contents->axes, list->file, &contents->inputs);
    return examine(&contents->inputs, list, search, false);
}

static int find_in_listing(ls_contents *contents, ls_listing *list, const ls_location *apart,
                           const ls_search *search, ls_error *err) {
    ls_array_facts *inputs = &contents->inputs, *labels = &contents->labels;
    const ls_data_settings *settings = search->settings;
    ls_label_need need = search->labels;
    if (is_empty(list)) return 0;
    LS_TRY(find_inputs(contents, list, search, apart));
    int status = apart ? find_labels_apart(labels, apart, inputs, search, err)
                       : find_labels(labels, list, wanted_name(search, true), inputs, search, need);
    if (status && need != LS_LABELS_IGNORED) return status;
    if (status) memset(labels, 0, sizeof *labels);
    align_inputs(inputs, labels, settings->layout);
    if (need == LS_LABELS_IGNORED) memset(labels, 0, sizeof *labels);

    int64_t rows = ls_array_rows(inputs);
    const char *label_path = apart ? apart->path : list->path;
    if (*labels->name && !align_labels(labels, rows))
        return refuse_counts(list->path, inputs->name, rows, apart ? label_path : "the same file",
                             labels, err);
    if (!rows) return 0;
    LS_TRY(check_size(inputs, list->path, err));
    return *labels->name ? check_size(labels, label_path, err) : 0;
}

/* Row numbers, times and places rise or fall from each row to the next. */
static int check_not_an_index(ls_array *array, const char *path, const ls_array_facts *labels,
                              ls_error *err) {
    enum { FEWEST_ROWS = 8, MOST_ROWS = 256 };
    ls_row_form form = ls_array_row_form(labels);
    int64_t rows = ls_min(ls_array_rows(labels), MOST_ROWS), rises = 0, falls = 0;
    if (!ls_is_number(form.element) || ls_row_elements(&form) > 1 || rows < FEWEST_ROWS) return 0;
    double values[MOST_ROWS];
    LS_TRY(ls_array_read(values, array, 0, rows, err));
    for (int64_t i = 1; i < rows; i++) {
        double step = ls_element_value(form.element, values, i) -
                      ls_element_value(form.element, values, i - 1);
        rises += step > 0;
        falls += step < 0;
    }
    if (ls_max(rises, falls) < rows - 1) return 0;
    return LS_REFUSE(err,
                     "%s: found no labels but %s, which %s from row to row as an index or a "
                     "coordinate does; name the labels with labels=NAME, or their file with "
                     "train_labels=FILE",
                     path, labels->name, rises ? "rises" : "falls");
}

static int look_into(ls_contents *contents, ls_array *array, const char *path,
                     const ls_array_facts *facts, const ls_search *search, ls_error *err) {
    if (!*facts->name || !ls_array_rows(facts)) return 0;
    uint64_t *digest = &contents->digest;
    *digest = ls_digest(*digest, facts->dims, sizeof facts->dims);
    *digest = ls_digest(*digest, facts->chunk, sizeof facts->chunk);
    *digest = ls_digest(*digest, &facts->element, sizeof facts->element);
    int64_t rows = facts == &contents->inputs ? 1 : ls_array_block_rows(facts);
    if (!ls_room_for(ls_array_library_bytes(facts) + ls_array_buffer_bytes(facts, rows))) return 0;
    LS_TRY(ls_array_open(array, path, facts, err));
    LS_TRY(ls_array_digest(digest, array, err));
    if (facts->guessed) LS_TRY(check_not_an_index(array, path, facts, err));
    bool trusted = contents->packed || search->settings->unwritten == LS_UNWRITTEN_FILL;
    if (trusted || facts->apart) return 0;
    if (facts == &contents->inputs) return ls_check_for_blanks(array, path, facts, err);
    return ls_check_for_blank_labels(array, path, facts, search->settings, err);
}

static int look_into_both(ls_contents *contents, const char *path, const char *label_path,
                          const ls_search *search, ls_error *err) {
    ls_pool pool = {0};
    ls_array *array = ls_array_new(&pool, err);
    int status =
        array ? look_into(contents, array, path, &contents->inputs, search, err) : err->status;
    if (!status) status = look_into(contents, array, label_path, &contents->labels, search, err);
    ls_array_close(array);
    ls_pool_free(&pool);
    return status;
}

int ls_find_contents(ls_contents *contents, const ls_location *inputs, const ls_location *labels,
                     const ls_search *search, ls_error *err) {
    ls_listing list;
    memset(contents, 0, sizeof *contents);
    LS_TRY(ls_stamps_add(search->stamps, inputs->path, err));
    ls_h5_enter();
    int status = ls_listing_open(&list, inputs, err);
    if (!status) status = find_in_listing(contents, &list, labels, search, err);
    ls_listing_close(&list);
    ls_h5_leave();
    LS_TRY(status);
    return look_into_both(contents, inputs->path, (labels ? labels : inputs)->path, search, err);
}

int ls_find_labels(ls_array_facts *labels, const ls_location *where,
                   const ls_data_settings *settings, int64_t samples, ls_error *err) {
    ls_array_facts inputs = {.rank = 1, .dims = {samples}};
    ls_search search = {settings, .labels = LS_LABELS_REQUIRED};
    ls_h5_enter();
    int status = find_labels_apart(labels, where, &inputs, &search, err);
    ls_h5_leave();
    LS_TRY(status);
    if (!align_labels(labels, samples))
        return refuse_counts(where->path, "the data", samples, "this file", labels, err);
    return check_size(labels, where->path, err);
}

int ls_find_array(ls_array_facts *facts, const char *path, const char *name, ls_error *err) {
    ls_listing list = {.path = path, .group = "/"};
    ls_entry entry;
    memset(facts, 0, sizeof *facts);
    ls_h5_enter();
    int status = ls_h5_open(&list.file, &list.scope, path, err);
    ls_entry_kind kind = status ? LS_ABSENT : ls_look_up(&entry, &list, name, err);
    if (kind == LS_ARRAY) *facts = entry.facts;
    ls_listing_close(&list);
    ls_h5_leave();
    return kind == LS_UNREADABLE ? LOCKSTEP_BAD_INPUT : status;
}
