#include "data/table/record.h"

#include <jansson.h>
#include <stdlib.h>

#include "data/hdf5/h5.h"
#include "data/internals.h"
#include "data/serialize.h"
#include "kernels/random.h"

/* ---- As text ---- */

static int damaged(ls_error *err) {
    return LS_REFUSE(err, "the record of a table's columns is damaged; copy the model or the "
                          "packed file again");
}

static int read_list(ls_column_list *list, json_t *array, int64_t width, ls_pool *pool,
                     ls_error *err) {
    list->count = (int64_t)json_array_size(array);
    LS_TRY(LS_NEW(list->items, list->count, pool, err));
    for (int64_t i = 0; i < list->count; i++) {
        json_t *item = json_array_get(array, (size_t)i);
        list->items[i] = json_is_integer(item) ? json_integer_value(item) : -1;
        if (list->items[i] < 0 || list->items[i] >= width) return damaged(err);
    }
    return 0;
}

static int copy_text(const char **copy, json_t *text, ls_pool *pool, ls_error *err) {
    return json_is_string(text) ? LS_PRINT(*copy, pool, err, "%s", json_string_value(text)) : 0;
}

static int unpack(ls_table_record *record, json_t *all, ls_pool *pool, ls_error *err) {
    json_int_t digest = json_integer_value(all), width = 0;
    int pixels = -1;
    if (!json_is_integer(all) &&
        json_unpack(all, "{sI s?b sI}", "digest", &digest, "pixels", &pixels, "width", &width))
        return damaged(err);
    *record = (ls_table_record){digest,
                                pixels < 0 ? LS_AUTO
                                : pixels   ? LS_ON
                                           : LS_OFF,
                                .width = width};
    record->label_names = json_integer_value(json_object_get(all, "label_names"));
    if (!width) return 0;
    LS_TRY(read_list(&record->inputs, json_object_get(all, "inputs"), width, pool, err));
    LS_TRY(read_list(&record->labels, json_object_get(all, "labels"), width, pool, err));
    LS_TRY(copy_text(&record->inputs_setting, json_object_get(all, "inputs_setting"), pool, err));
    LS_TRY(copy_text(&record->labels_setting, json_object_get(all, "labels_setting"), pool, err));
    record->classes_at_end =
        record->labels.count && json_is_true(json_object_get(all, "classes_at_end"));
    json_t *names = json_object_get(all, "names");
    if (!record->inputs.count || (names && (json_int_t)json_array_size(names) != width))
        return damaged(err);
    if (names) LS_TRY(LS_NEW(record->names, width, pool, err));
    for (size_t i = 0; i < json_array_size(names); i++) {
        LS_TRY(copy_text(&record->names[i], json_array_get(names, i), pool, err));
        if (!record->names[i]) return damaged(err);
    }
    return 0;
}

int ls_table_record_read(ls_table_record *record, const char *text, ls_pool *pool, ls_error *err) {
    *record = (ls_table_record){0};
    if (!text) return 0;
    json_t *all = json_loads(text, JSON_DECODE_ANY, NULL);
    int status = unpack(record, all, pool, err);
    json_decref(all);
    return status;
}

/* Jansson's calls take the NULL of an earlier failure, and fail in turn. */
static json_t *with_item(json_t *array, json_t *item) {
    if (!json_array_append_new(array, item)) return array;
    json_decref(array);
    return NULL;
}

static json_t *list_json(ls_column_list list) {
    json_t *array = json_array();
    for (int64_t i = 0; i < list.count; i++)
        array = with_item(array, json_integer(list.items[i]));
    return array;
}

int ls_table_record_write(const char **text, const ls_table_record *record, ls_pool *pool,
                          ls_error *err) {
    json_t *names = record->names ? json_array() : NULL;
    for (int64_t i = 0; record->names && i < record->width; i++)
        names = with_item(names, json_string(record->names[i]));
    bool named = names;
    json_t *pixels = record->pixels ? json_boolean(record->pixels == LS_ON) : NULL;
    json_t *all = json_pack(
        "{sI so* sI so* so so ss* ss* sb sI}", "digest", (json_int_t)record->digest, "pixels",
        pixels, "width", (json_int_t)record->width, "names", names, "inputs",
        list_json(record->inputs), "labels", list_json(record->labels), "inputs_setting",
        record->inputs_setting, "labels_setting", record->labels_setting, "classes_at_end",
        record->classes_at_end, "label_names", (json_int_t)record->label_names);
    char *dumped = named == !!record->names ? json_dumps(all, JSON_COMPACT) : NULL;
    int status = dumped ? LS_PRINT(*text, pool, err, "%s", dumped)
                        : LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left for a table's columns");
    free(dumped);
    json_decref(all);
    return status;
}

int ls_record_label_names(const char **text, int64_t label_names, ls_pool *pool, ls_error *err) {
    if (!label_names) return 0;
    ls_table_record record;
    LS_TRY(ls_table_record_read(&record, *text, pool, err));
    if (!record.digest) record.digest = LS_NAMELESS_COLUMNS;
    record.label_names = label_names;
    return ls_table_record_write(text, &record, pool, err);
}

/* ---- Comparing ---- */

int64_t ls_digest_of_names(const char *const *names, ls_column_list list) {
    uint64_t set = 0, order = 0;
    for (int64_t i = 0; i < list.count; i++) {
        uint64_t name = 0;
        for (const char *letter = names[list.items[i]]; *letter; letter++)
            name = ls_random(name, *letter >= 'A' && *letter <= 'Z' ? *letter - 'A' + 'a'
                                                                    : (uint8_t)*letter);
        set += name;
        order = ls_random(order ^ name, i);
    }
    return (int64_t)((set >> 33 | 1) << 32 | order >> 32);
}

int ls_compare_names(int64_t digest, int64_t wanted, const char *path, const char *other,
                     ls_error *err) {
    if (!(digest >> 32) || !(wanted >> 32) || digest == wanted) return 0;
    if (digest >> 32 == wanted >> 32)
        return LS_REFUSE(err,
                         "%s: has the columns of %s in another order; name them in that order "
                         "with inputs=A,B,C when the CSV is read or packed",
                         path, other);
    return LS_REFUSE(err,
                     "%s: its input columns have other names than those of %s; rename them, or "
                     "give the CSV itself, and the columns that stand for those as inputs=A,B,C",
                     path, other);
}

static int compare_labels(int64_t names, int64_t wanted, const char *path, const char *other,
                          ls_error *err) {
    if (names == wanted || names >> 32 != wanted >> 32) return 0;
    return LS_REFUSE(err,
                     "%s: its columns of labels are those of %s in another order; name them in "
                     "that order with labels=A,B,C when the CSV is read or packed",
                     path, other);
}

/* ---- In packed files ---- */

static int read_attribute(const char **text, const char *path, ls_h5_scope *scope, ls_pool *pool,
                          ls_error *err) {
    hid_t file;
    LS_TRY(ls_h5_open(&file, scope, path, err));
    if (!H5Aexists(file, LS_TABLE_ATTRIBUTE)) return 0;
    hid_t attribute = ls_h5_keep(scope, H5Aopen(file, LS_TABLE_ATTRIBUTE, H5P_DEFAULT));
    hid_t type = ls_h5_memory_type(scope, (ls_element){LS_STRING, LS_NAME_BYTES});
    char *stored = NULL;
    if (H5Sget_simple_extent_npoints(ls_h5_keep(scope, H5Aget_space(attribute))) != 1 ||
        H5Aread(attribute, type, &stored) < 0 || !stored)
        return damaged(err);
    int status = LS_PRINT(*text, pool, err, "%s", stored);
    H5free_memory(stored);
    return status;
}

/* A file that the first release packed has only the digest, and its type tells the scale. */
static int text_of_part(const char **text, const ls_part *part, ls_pool *pool, ls_error *err) {
    ls_h5_scope scope = {0};
    *text = NULL;
    ls_h5_enter();
    int status = read_attribute(text, ls_part_file(part, part->location.path), &scope, pool, err);
    ls_h5_release(&scope);
    ls_h5_leave();
    if (status || *text) return status;
    bool bytes = part->contents->inputs.element.kind == LS_UNSIGNED;
    ls_table_record record = {part->contents->columns, .pixels = bytes ? LS_ON : LS_OFF};
    return ls_table_record_write(text, &record, pool, err);
}

static int check_part(const ls_part *part, const ls_table_record *wanted, bool tokens,
                      const char *other, ls_pool *pool, ls_error *err) {
    const char *path = part->location.path, *text;
    ls_table_record its;
    LS_TRY(text_of_part(&text, part, pool, err));
    LS_TRY(ls_table_record_read(&its, text, pool, err));
    LS_TRY(compare_labels(its.label_names, wanted->label_names, part->labels, other, err));
    /* Inputs that were converted just now were read by the record, and tokens are never scaled. */
    if (part->stand_in || tokens) return 0;
    LS_TRY(ls_compare_names(part->contents->columns, wanted->digest, path, other, err));
    if (!wanted->pixels || !its.pixels || its.pixels == wanted->pixels) return 0;
    bool divided = wanted->pixels == LS_ON;
    return LS_REFUSE(err,
                     "%s: its table was%s divided by 255, and that of %s was%s; pack it again "
                     "with pixels=%s",
                     path, divided ? " not" : "", other, divided ? "" : " not",
                     divided ? "true" : "false");
}

static bool is_from_table(const ls_part *part) {
    return part->contents && part->contents->columns;
}

static int check_own_parts(ls_dataset *dataset, const char *trained, ls_error *err) {
    const ls_catalog *catalog = &dataset->catalog;
    const char *other = trained ? "the training data" : catalog->parts->location.path;
    ls_table_record wanted;
    LS_TRY(
        ls_record_label_names(&dataset->facts.columns, catalog->label_names, &dataset->pool, err));
    LS_TRY(ls_table_record_read(&wanted, trained ? trained : dataset->facts.columns, &dataset->pool,
                                err));
    LS_TRY(compare_labels(catalog->label_names, wanted.label_names, dataset->files.items[0], other,
                          err));
    for (int64_t i = 0; i < catalog->count; i++) {
        const ls_part *part = ls_part_at(catalog, i);
        if (!is_from_table(part) ||
            ls_reader_of(catalog, part, i) != ls_comm_rank(dataset->job->comm))
            continue;
        ls_pool passing = {0};
        int status =
            check_part(part, &wanted, dataset->facts.form.stored == LS_I32, other, &passing, err);
        ls_pool_free(&passing);
        LS_TRY(status);
        ls_comm_pulse(dataset->job->comm);
    }
    return 0;
}

static int share_first(ls_dataset *dataset, ls_error *err) {
    ls_comm *comm = dataset->job->comm;
    const ls_part *first = dataset->catalog.parts;
    int reader = ls_reader_of(&dataset->catalog, first, 0), status = 0;
    ls_pool passing = {0};
    ls_serialized mine = {0}, shared;
    if (reader == ls_comm_rank(comm)) {
        const char *text;
        status = text_of_part(&text, first, &passing, err);
        if (!status) status = ls_serialize_text(&mine, text, &passing, err);
    }
    status = ls_comm_agree(comm, status, err);
    if (!status) status = ls_serialized_share(&shared, &mine, reader, comm, &dataset->pool, err);
    ls_pool_free(&passing);
    if (!status) dataset->facts.columns = ls_deserialize_text(&shared);
    return status;
}

int ls_settle_columns(ls_dataset *dataset, const char *trained, ls_error *err) {
    if (is_from_table(dataset->catalog.parts)) LS_TRY(share_first(dataset, err));
    return ls_comm_agree(dataset->job->comm, check_own_parts(dataset, trained, err), err);
}
