#include "data/hdf5/contents.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "data/digest.h"
#include "data/hdf5/storage.h"
#include "data/text/vocabulary.h"

enum { MOST_DATASETS = 1000, MOST_LISTED = 12 };

/* The datasets in one place of an open file. */
typedef struct {
    const char *path;
    hid_t file;
    char group[LS_NAME_BYTES];   /* with a slash at each end */
    char pointed[LS_NAME_BYTES]; /* the dataset that the location named, if it named one */
    ls_array_facts *arrays;
    int count;
    ls_h5_scope scope;
    ls_pool pool;
    ls_error *err;
} listing;

static const char *base_name(const ls_array_facts *array) {
    return strrchr(array->name, '/') + 1;
}

static int64_t elements(const ls_array_facts *array) {
    int64_t product = 1;
    for (int axis = 0; axis < array->rank; axis++)
        product = ls_times(product, array->dims[axis]);
    return product;
}

static int long_axes(const ls_array_facts *array) {
    int count = 0;
    for (int axis = 0; axis < array->rank; axis++)
        count += array->dims[axis] != 1;
    return count;
}

/* Returns false unless the name is that of a dataset that could hold samples or labels. */
static bool describe(ls_array_facts *array, hid_t file, const char *group, const char *name) {
    memset(array, 0, sizeof *array);
    if (snprintf(array->name, LS_NAME_BYTES, "%s%s", *name == '/' ? "" : group, name) >=
        LS_NAME_BYTES)
        return false;
    ls_h5_scope scope = {0};
    hsize_t dims[H5S_MAX_RANK];
    hid_t dataset = ls_h5_keep(&scope, H5Dopen2(file, array->name, H5P_DEFAULT));
    bool usable =
        dataset >= 0 && ls_h5_element(&array->element, ls_h5_keep(&scope, H5Dget_type(dataset))) &&
        (array->rank = H5Sget_simple_extent_dims(ls_h5_keep(&scope, H5Dget_space(dataset)), dims,
                                                 NULL)) > 0 &&
        array->rank <= LS_MOST_AXES;
    for (int axis = 0; usable && axis < array->rank; axis++)
        array->dims[axis] = dims[axis] < (hsize_t)LS_TOO_LARGE ? (int64_t)dims[axis] : LS_TOO_LARGE;
    ls_h5_release(&scope);
    return usable;
}

static herr_t add_link(hid_t group, const char *name, const H5L_info_t *info, void *context) {
    (void)group, (void)info;
    listing *list = context;
    ls_array_facts array;
    /* MATLAB keeps the insides of its cells under #refs#. */
    if (*name == '#' || !describe(&array, list->file, list->group, name)) return 0;
    if (LS_GROW(list->arrays, list->count, &list->pool, list->err)) return -1;
    list->arrays[list->count++] = array;
    return list->count == MOST_DATASETS;
}

static int refuse_with_list(const listing *list, const char *cause, const char *remedy) {
    char text[1400] = "";
    for (int i = 0; i < list->count && i < MOST_LISTED; i++) {
        const ls_array_facts *array = &list->arrays[i];
        ls_append(text, sizeof text, "%s%s %s %s", i ? ", " : "", array->name,
                  ls_element_text(array->element).text,
                  ls_dims_text(array->dims, array->rank).text);
    }
    return LS_REFUSE(list->err, "%s: %s; it holds %s%s; %s", list->path, cause,
                     list->count ? text : "no arrays of numbers, text or encoded images",
                     list->count > MOST_LISTED ? " and more" : "", remedy);
}

static int list_group(listing *list) {
    if (H5Lvisit_by_name(list->file, list->group, H5_INDEX_NAME, H5_ITER_INC, add_link, list,
                         H5P_DEFAULT) >= 0)
        return 0;
    return LS_REFUSE(list->err, "%s: cannot list %s: %s; check that the file is whole", list->path,
                     list->group, ls_h5_reason().text);
}

/* Returns 0 if the file has no such attribute. */
static int64_t number_noted(hid_t file, const char *name) {
    if (H5Aexists(file, name) <= 0) return 0;
    ls_h5_scope scope = {0};
    hid_t attribute = ls_h5_keep(&scope, H5Aopen(file, name, H5P_DEFAULT));
    int64_t number;
    if (H5Sget_simple_extent_npoints(ls_h5_keep(&scope, H5Aget_space(attribute))) != 1 ||
        H5Aread(attribute, H5T_NATIVE_INT64, &number) < 0)
        number = 0;
    ls_h5_release(&scope);
    return number;
}

static int check_format(const listing *list) {
    int64_t format = number_noted(list->file, LS_FORMAT_ATTRIBUTE);
    if (format <= LS_PACKED_FORMAT) return 0;
    return LS_REFUSE(list->err,
                     "%s: is packed in format %" PRId64
                     ", and this Lockstep reads up to %d; update Lockstep",
                     list->path, format, LS_PACKED_FORMAT);
}

static int open_listing(listing *list, const ls_location *where, ls_error *err) {
    *list = (listing){.path = where->path, .group = "/", .err = err};
    LS_TRY(ls_h5_open(&list->file, &list->scope, where->path, err));
    LS_TRY(check_format(list));
    const char *inside = where->inside + strspn(where->inside, "/");
    ls_array_facts array;
    if (!*inside) return list_group(list);
    if (describe(&array, list->file, "/", inside)) {
        memcpy(list->pointed, array.name, LS_NAME_BYTES);
        memcpy(list->group, array.name, (size_t)(base_name(&array) - array.name));
    } else if (ls_h5_keep(&list->scope, H5Gopen2(list->file, inside, H5P_DEFAULT)) >= 0) {
        ls_append(list->group, LS_NAME_BYTES, "%s%s", inside, ls_ends_with(inside, "/") ? "" : "/");
    } else {
        LS_TRY(list_group(list));
        return refuse_with_list(list, ls_phrase_of("no group named '%s'", inside).text,
                                "correct the name after the colon");
    }
    return list_group(list);
}

static void close_listing(listing *list) {
    ls_h5_release(&list->scope);
    ls_pool_free(&list->pool);
}

static int take_named(ls_array_facts *array, const listing *list, const char *name,
                      const char *key) {
    if (describe(array, list->file, list->group, name)) return 0;
    return refuse_with_list(list, ls_phrase_of("no usable dataset named '%s'", name).text,
                            ls_phrase_of("set %s to one of them", key).text);
}

static bool is_named_like_labels(const ls_array_facts *array) {
    static const char *const words[] = {"y", "label", "labels", "target", "targets", "class"};
    for (const char *word = base_name(array); *word; word += strspn(word, "_- .")) {
        size_t length = strcspn(word, "_- .");
        for (int i = 0; i < LS_COUNT(words); i++)
            if (length == strlen(words[i]) && !strncasecmp(word, words[i], length)) return true;
        word += length;
    }
    return false;
}

/* Scores say how likely a dataset is to be the one, and are 0 if it cannot be. */
typedef int scorer(const ls_array_facts *array, const ls_array_facts *inputs);

static int score_as_inputs(const ls_array_facts *array, const ls_array_facts *unused) {
    (void)unused;
    if (ls_is_ragged(array->element)) return 4;
    if (!ls_is_number(array->element) || array->rank < 2) return 0;
    if (is_named_like_labels(array) || long_axes(array) < 2) return 1 + (long_axes(array) > 1);
    return array->rank > 2 ? 4 : 3;
}

static bool has_rows(const ls_array_facts *array, int64_t rows) {
    return array->dims[0] == rows || array->dims[array->rank - 1] == rows;
}

static int score_as_labels(const ls_array_facts *array, const ls_array_facts *inputs) {
    if (!strcmp(array->name, inputs->name) || !strcmp(array->name, LS_VOCABULARY_NAME) ||
        ls_is_ragged(array->element) || long_axes(array) > 2)
        return 0;
    bool fits = has_rows(array, inputs->dims[0]) ||
                (inputs->matlab && has_rows(array, inputs->dims[inputs->rank - 1]));
    return 1 + 2 * fits + is_named_like_labels(array);
}

/* Returns how many datasets share the best score, and gives one of them. */
static int take_best(ls_array_facts *array, const listing *list, scorer *score_of,
                     const ls_array_facts *inputs) {
    int best = 1, ties = 0;
    for (int i = 0; i < list->count; i++) {
        int score = score_of(&list->arrays[i], inputs);
        if (score < best) continue;
        ties = score == best ? ties + 1 : 1;
        best = score;
        *array = list->arrays[i];
    }
    return ties;
}

static int find_inputs(ls_array_facts *inputs, const listing *list, const char *name) {
    if (*list->pointed) name = list->pointed;
    if (name) {
        LS_TRY(take_named(inputs, list, name, "data.inputs"));
    } else if (!describe(inputs, list->file, list->group, "inputs")) {
        int ties = take_best(inputs, list, score_as_inputs, NULL);
        if (ties != 1)
            return refuse_with_list(
                list, ties ? "cannot tell which dataset holds the inputs" : "found no inputs",
                "name one with inputs=NAME, or a group with FILE:GROUP");
    }
    if (inputs->element.kind == LS_STRING ||
        (ls_is_ragged(inputs->element) && elements(inputs) != inputs->dims[0]))
        return refuse_with_list(
            list, "the inputs must be numbers, or one encoded image or sequence a row",
            "name them with inputs=NAME");
    return ls_examine_storage(inputs, list->file, list->path, list->err);
}

/* Leaves `labels` zeroed if there are none and none are required. */
static int find_labels(ls_array_facts *labels, const listing *list, const char *name,
                       const ls_array_facts *inputs, ls_label_need need) {
    if (name) {
        LS_TRY(take_named(labels, list, name, "data.labels"));
    } else if (!describe(labels, list->file, list->group, "labels")) {
        memset(labels, 0, sizeof *labels);
        int ties = take_best(labels, list, score_as_labels, inputs);
        if (need != LS_LABELS_REQUIRED && (!ties || score_as_labels(labels, inputs) == 1)) {
            memset(labels, 0, sizeof *labels);
            return 0;
        }
        if (ties != 1)
            return refuse_with_list(
                list, ties ? "cannot tell which dataset holds the labels" : "found no labels",
                "name them with labels=NAME, or their file with train_labels=FILE or "
                "validation_labels=FILE");
    }
    if (ls_is_ragged(labels->element) ||
        (labels->element.kind == LS_STRING && long_axes(labels) > 1))
        return refuse_with_list(list, "the labels must be numbers, or one string a row",
                                "name them with labels=NAME");
    return ls_examine_storage(labels, list->file, list->path, list->err);
}

static int find_labels_apart(ls_array_facts *labels, const ls_location *where, const char *name,
                             const ls_array_facts *inputs, ls_error *err) {
    listing list;
    ls_array_facts nameless = *inputs; /* its name means nothing in another file */
    *nameless.name = '\0';
    int status = open_listing(&list, where, err);
    if (!status)
        status = find_labels(labels, &list, *list.pointed ? list.pointed : name, &nameless,
                             LS_LABELS_REQUIRED);
    close_listing(&list);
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
    int64_t count = long_axes(labels) == 1 ? elements(labels) : labels->dims[0];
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
                     array->name, ls_dims_text(array->dims, array->rank).text,
                     ls_bytes_text(LS_LARGEST_ROW).text);
}

static int find_in_listing(ls_contents *contents, const listing *list, const ls_location *apart,
                           const ls_data_settings *settings, ls_label_need need, ls_error *err) {
    ls_array_facts *inputs = &contents->inputs, *labels = &contents->labels;
    bool empty = list->count > 0 || !H5Lexists(list->file, "inputs", H5P_DEFAULT);
    for (int i = 0; i < list->count; i++)
        empty &= !elements(&list->arrays[i]);
    if (empty) return 0;

    LS_TRY(find_inputs(inputs, list, settings->inputs));
    contents->columns = number_noted(list->file, LS_COLUMNS_ATTRIBUTE);
    contents->has_vocabulary = H5Lexists(list->file, LS_VOCABULARY_NAME, H5P_DEFAULT) > 0;
    int status = apart ? find_labels_apart(labels, apart, settings->labels, inputs, err)
                       : find_labels(labels, list, settings->labels, inputs, need);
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

static int digest_array(uint64_t *digest, const char *path, const ls_array_facts *facts,
                        ls_error *err) {
    if (!*facts->name || !ls_array_rows(facts)) return 0;
    *digest = ls_digest(*digest, facts->dims, sizeof facts->dims);
    *digest = ls_digest(*digest, facts->chunk, sizeof facts->chunk);
    *digest = ls_digest(*digest, &facts->element, sizeof facts->element);
    ls_pool pool = {0};
    ls_array *array = ls_array_new(&pool, err);
    int status = array ? ls_array_open(array, path, facts, err) : err->status;
    if (!status) status = ls_array_digest(digest, array, err);
    ls_array_close(array);
    ls_pool_free(&pool);
    return status;
}

int ls_find_contents(ls_contents *contents, const ls_location *inputs, const ls_location *labels,
                     const ls_data_settings *settings, ls_label_need need, ls_error *err) {
    listing list;
    memset(contents, 0, sizeof *contents);
    ls_h5_enter();
    int status = open_listing(&list, inputs, err);
    if (!status) status = find_in_listing(contents, &list, labels, settings, need, err);
    close_listing(&list);
    ls_h5_leave();
    LS_TRY(status);
    LS_TRY(digest_array(&contents->digest, inputs->path, &contents->inputs, err));
    return digest_array(&contents->digest, (labels ? labels : inputs)->path, &contents->labels,
                        err);
}

int ls_find_labels(ls_array_facts *labels, const ls_location *where, const char *name,
                   int64_t samples, ls_error *err) {
    ls_array_facts inputs = {.rank = 1, .dims = {samples}};
    ls_h5_enter();
    int status = find_labels_apart(labels, where, name, &inputs, err);
    ls_h5_leave();
    LS_TRY(status);
    if (!align_labels(labels, samples))
        return refuse_counts(where->path, "the data", samples, "this file", labels, err);
    return check_size(labels, where->path, err);
}

int ls_find_array(ls_array_facts *facts, const char *path, const char *name, ls_error *err) {
    ls_h5_scope scope = {0};
    hid_t file;
    ls_h5_enter();
    int status = ls_h5_open(&file, &scope, path, err);
    if (!status && !describe(facts, file, "/", name)) memset(facts, 0, sizeof *facts);
    ls_h5_release(&scope);
    ls_h5_leave();
    return status;
}
