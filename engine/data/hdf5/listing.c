#include "data/hdf5/listing.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "data/hdf5/attribute.h"
#include "data/hdf5/names.h"
#include "data/quote.h"

enum { MOST_DATASETS = 1000, MOST_LISTED = 12 };

ls_entry_kind ls_describe_holder(ls_entry *entry, hid_t holder) {
    ls_array_facts *array = &entry->facts;
    ls_h5_scope scope = {0};
    hsize_t dims[H5S_MAX_RANK];
    bool attribute = H5Iget_type(holder) == H5I_ATTR;
    hid_t type = ls_h5_keep(&scope, attribute ? H5Aget_type(holder) : H5Dget_type(holder));
    hid_t space = ls_h5_keep(&scope, attribute ? H5Aget_space(holder) : H5Dget_space(holder));
    int rank = H5Sget_simple_extent_dims(space, dims, NULL);
    bool usable = ls_h5_element(&array->element, type) && rank >= 0 && rank <= LS_MOST_AXES &&
                  H5Sget_simple_extent_type(space) != H5S_NULL;
    array->rank = (int)ls_min(ls_max(rank, 0), LS_MOST_AXES);
    entry->bytes = (int64_t)H5Tget_size(type);
    entry->indirect =
        !usable && (H5Tget_class(type) == H5T_REFERENCE || H5Tdetect_class(type, H5T_VLEN) > 0);
    for (int axis = 0; axis < array->rank; axis++) {
        array->dims[axis] = dims[axis] < (hsize_t)LS_TOO_LARGE ? (int64_t)dims[axis] : LS_TOO_LARGE;
        entry->bytes = ls_times(entry->bytes, array->dims[axis]);
    }
    ls_h5_release(&scope);
    return entry->kind = !usable ? LS_ODD : rank ? LS_ARRAY : LS_SCALAR_DATASET;
}

/* Gives "" for a hard link. Returns false if there is no link of this name. */
static bool read_link(char *target, size_t size, hid_t file, const char *name) {
    H5L_info_t info;
    char value[1024] = "";
    const char *other_file, *object;
    *target = '\0';
    if (H5Lget_info(file, name, &info, H5P_DEFAULT) < 0) return false;
    if (info.type == H5L_TYPE_HARD) return true;
    if (H5Lget_val(file, name, value, sizeof value - 1, H5P_DEFAULT) < 0) *value = '\0';
    if (info.type == H5L_TYPE_EXTERNAL && info.u.val_size < sizeof value &&
        H5Lunpack_elink_val(value, info.u.val_size, NULL, &other_file, &object) >= 0)
        snprintf(target, size, "%s in the file %s", object, other_file);
    else
        snprintf(target, size, "%s", *value ? value : "something");
    return true;
}

static ls_entry_kind explain_unopened(const ls_listing *list, const char *name, ls_error *why) {
    ls_phrase reason = ls_h5_reason();
    char target[1100];
    if (!read_link(target, sizeof target, list->file, name)) return LS_ABSENT;
    if (*target && !ls_h5_is_too_new(reason.text))
        ls_error_set(why, LOCKSTEP_BAD_INPUT,
                     "%s: %s is a link to %s, which cannot be opened; put that back", list->path,
                     name, target);
    else
        (void)ls_h5_refuse_unopened(list->path, name, reason.text, why);
    return LS_UNREADABLE;
}

static bool is_scale(hid_t dataset) {
    char text[LS_NAME_BYTES];
    ls_h5_text(text, dataset, "CLASS");
    return !strcmp(text, "DIMENSION_SCALE");
}

ls_entry_kind ls_look_up(ls_entry *entry, const ls_listing *list, const char *name, ls_error *why) {
    char *whole_name = entry->facts.name;
    memset(entry, 0, sizeof *entry);
    if (snprintf(whole_name, LS_NAME_BYTES, "%s%s", *name == '/' ? "" : list->group, name) >=
        LS_NAME_BYTES) {
        ls_error_set(why, LOCKSTEP_BAD_INPUT, "%s: the name %s... is over %d bytes; shorten it",
                     list->path, whole_name, LS_NAME_BYTES - 1);
        return entry->kind = LS_UNREADABLE;
    }
    ls_h5_scope scope = {0};
    hid_t object = ls_h5_keep(&scope, H5Oopen(list->file, whole_name, H5P_DEFAULT));
    if (object < 0) return entry->kind = explain_unopened(list, whole_name, why);
    H5I_type_t type = H5Iget_type(object);
    entry->kind = type == H5I_GROUP ? LS_GROUP : LS_ABSENT;
    if (type == H5I_DATASET && ls_describe_holder(entry, object) == LS_ARRAY)
        entry->is_scale = is_scale(object);
    ls_h5_release(&scope);
    return entry->kind;
}

/* A frame's columns lie in blocks by type, beside its index, so none of its datasets is the inputs
 * or the labels. */
static void mind_pandas(ls_listing *list, const char *group) {
    if (list->obstacle.status ||
        H5Aexists_by_name(list->file, group, "pandas_type", H5P_DEFAULT) <= 0)
        return;
    char words[1024] = "";
    ls_append_for_shell(words, sizeof words, list->path);
    ls_append(words, sizeof words, " ");
    ls_append_for_shell(words, sizeof words, group);
    ls_error_set(&list->obstacle, LOCKSTEP_BAD_INPUT,
                 "%s: %s is a table that pandas wrote; convert it with: python3 -c 'import sys, "
                 "pandas; pandas.read_hdf(*sys.argv[1:]).to_csv(\"table.csv\", index=False)' %s",
                 list->path, group, words);
}

/* It is a group of three plain datasets, none of which looks like inputs. */
static bool is_sparse(const ls_listing *list, const char *group) {
    return H5Aexists_by_name(list->file, group, "MATLAB_sparse", H5P_DEFAULT) > 0;
}

static herr_t add_link(hid_t group, const char *name, const H5L_info_t *info, void *context) {
    (void)group;
    ls_listing *list = context;
    ls_entry entry;
    ls_error why;
    if (*name == '#') return 0; /* MATLAB keeps the insides of its cells under #refs# */
    ls_entry_kind kind = ls_look_up(&entry, list, name, &why);
    if (kind == LS_GROUP) mind_pandas(list, entry.facts.name);
    bool unseen = kind == LS_GROUP && info->type == H5L_TYPE_EXTERNAL;
    if (unseen)
        ls_error_set(&why, LOCKSTEP_BAD_INPUT,
                     "%s: %s is a group of another file; to look in it, name it as FILE:GROUP",
                     list->path, entry.facts.name);
    if (kind == LS_GROUP && is_sparse(list, entry.facts.name)) {
        unseen = true;
        ls_error_set(&why, LOCKSTEP_BAD_INPUT, "%s: %s is a sparse array; save full() of it",
                     list->path, entry.facts.name);
    }
    if ((kind == LS_UNREADABLE || unseen) && !list->obstacle.status) {
        list->obstacle = why;
        ls_append(list->obstacle.message, sizeof why.message,
                  ". If it is not needed, name the datasets with inputs=NAME labels=NAME");
    }
    if (kind < LS_ODD) return 0;
    if (LS_GROW(list->entries, list->count, &list->pool, list->err)) return -1;
    list->entries[list->count++] = entry;
    if (list->count == MOST_DATASETS && !list->obstacle.status)
        ls_error_set(&list->obstacle, LOCKSTEP_BAD_INPUT,
                     "%s: has too many datasets to choose from; name them with inputs=NAME "
                     "labels=NAME, or a group with FILE:GROUP",
                     list->path);
    return list->count == MOST_DATASETS;
}

int ls_refuse_with_list(const ls_listing *list, const char *cause, const char *remedy) {
    char text[1400] = "";
    for (int i = 0; i < list->count && i < MOST_LISTED; i++) {
        const ls_entry *entry = &list->entries[i];
        const ls_array_facts *array = &entry->facts;
        ls_append(text, sizeof text, "%s%s %s %s%s", i ? ", " : "", array->name,
                  entry->kind == LS_ODD ? "of a type that is not read"
                                        : ls_element_text(array->element).text,
                  ls_sizes_text(array->dims, array->rank).text,
                  entry->is_scale ? " (a coordinate)" : "");
    }
    return LS_REFUSE(list->err, "%s: %s; it holds %s%s; %s", list->path, cause,
                     list->count ? text : "no arrays of numbers, text or encoded images",
                     list->count > MOST_LISTED ? " and more" : "", remedy);
}

static int list_group(ls_listing *list) {
    mind_pandas(list, list->group);
    if (H5Lvisit_by_name(list->file, list->group, H5_INDEX_NAME, H5_ITER_INC, add_link, list,
                         H5P_DEFAULT) >= 0)
        return 0;
    return ls_h5_refuse_unopened(list->path, list->group, ls_h5_reason().text, list->err);
}

int ls_listing_enter(ls_listing *list, const char *group) {
    snprintf(list->group, LS_NAME_BYTES, "%.*s%s", LS_NAME_BYTES - 2, group,
             ls_ends_with(group, "/") ? "" : "/");
    list->entries = NULL;
    list->count = list->obstacle.status = 0;
    return list_group(list);
}

static int check_format(const ls_listing *list) {
    int64_t format = ls_h5_integer(list->file, LS_FORMAT_ATTRIBUTE);
    if (format <= LS_PACKED_FORMAT) return 0;
    return LS_REFUSE(list->err,
                     "%s: is packed in format %" PRId64
                     ", and this Lockstep reads up to %d; update Lockstep",
                     list->path, format, LS_PACKED_FORMAT);
}

static int narrow(ls_listing *list, const char *part) {
    int kept = 0;
    LS_TRY(list_group(list));
    for (int i = 0; i < list->count; i++)
        if (ls_name_belongs_to(list->entries[i].facts.name, part))
            list->entries[kept++] = list->entries[i];
    if (!kept)
        return ls_refuse_with_list(list, ls_phrase_of("no group named '%s'", part).text,
                                   "correct the name after the colon");
    list->count = kept;
    list->narrowed = true;
    return 0;
}

int ls_listing_open(ls_listing *list, const ls_location *where, ls_error *err) {
    *list = (ls_listing){.path = where->path, .group = "/", .err = err};
    LS_TRY(ls_h5_open(&list->file, &list->scope, where->path, err));
    LS_TRY(check_format(list));
    const char *inside = where->inside + strspn(where->inside, "/");
    if (!*inside) return list_group(list);
    ls_entry entry;
    char *name = entry.facts.name;
    ls_entry_kind kind = ls_look_up(&entry, list, inside, err);
    if (kind == LS_UNREADABLE) return LOCKSTEP_BAD_INPUT;
    if (kind == LS_ABSENT) return narrow(list, inside);
    if (kind != LS_GROUP) {
        memcpy(list->pointed, name, LS_NAME_BYTES);
        strrchr(name, '/')[1] = '\0';
    }
    return ls_listing_enter(list, name);
}

void ls_listing_close(ls_listing *list) {
    ls_h5_release(&list->scope);
    ls_pool_free(&list->pool);
}
