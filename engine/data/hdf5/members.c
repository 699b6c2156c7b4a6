#include "data/hdf5/members.h"

#include <stdio.h>
#include <string.h>

#include "base/sort.h"
#include "data/hdf5/attribute.h"
#include "data/stamps.h"

typedef struct {
    ls_members *members;
    hid_t file;
    H5O_type_t type; /* or H5O_TYPE_UNKNOWN for any */
    ls_error *err;
    int status;
} collector;

/* A group may keep all its names in one heap, which is in the cache while they are listed. */
static bool measure_heap(ls_members *members, hid_t file) {
    size_t cached;
    if (H5Fget_mdc_size(file, NULL, NULL, &cached, NULL) < 0) return false;
    members->heap_bytes = (int64_t)cached;
    return true;
}

/* What cannot be looked at counts, so that it is reported and not passed over. */
static herr_t add_member(hid_t group, const char *name, const H5L_info_t *link, void *context) {
    (void)link;
    collector *self = context;
    ls_members *members = self->members;
    if (!members->heap_bytes && !measure_heap(members, self->file)) return -1;
    if (*name == '#') return 0;
    if (self->type != H5O_TYPE_UNKNOWN) {
        ls_h5_scope scope = {0};
        hid_t object = ls_h5_keep(&scope, H5Oopen(group, name, H5P_DEFAULT));
        bool other = object >= 0 && H5Iget_type(object) !=
                                        (self->type == H5O_TYPE_GROUP ? H5I_GROUP : H5I_DATASET);
        ls_h5_release(&scope);
        if (other) return 0;
    }
    if ((self->status = LS_GROW(members->names, members->count, &members->pool, self->err)) ||
        (self->status =
             LS_PRINT(members->names[members->count], &members->pool, self->err, "%s", name)))
        return -1;
    members->count++;
    ls_spill_step();
    return 0;
}

static int by_name(const void *a, const void *b) {
    ls_spill_jump();
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* That heap is read again for each name unless it is cached. */
static bool cache_names(hid_t file, const ls_members *members) {
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    if (H5Fget_mdc_config(file, &cache) < 0) return false;
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = cache.max_size =
        (size_t)ls_min(LS_H5_CACHE_BYTES + members->heap_bytes, 128 * LS_MIB);
    return H5Fset_mdc_config(file, &cache) >= 0;
}

int64_t ls_members_bytes(const ls_members *members) {
    /* The heap is read and then copied. The rest of the cache is counted as it is stored, and is
     * larger once it is decoded. */
    enum { DECODED = 10 };
    int64_t rest = LS_H5_CACHE_BYTES + ls_min(members->heap_bytes, LS_H5_CACHE_BYTES);
    int64_t list = members->pool.taken + members->count * LS_SIZEOF(*members->names);
    return list + 2 * members->heap_bytes + DECODED * rest;
}

int ls_members_list(ls_members *members, hid_t file, const char *parent, H5O_type_t type,
                    int64_t expected, const char *path, ls_error *err) {
    H5G_info_t info;
    collector self = {members, file, type, .err = err};
    members->pool.spills = true;
    bool found = H5Gget_info_by_name(file, parent, &info, H5P_DEFAULT) >= 0;
    if (found && (int64_t)info.nlinks == expected) self.type = H5O_TYPE_UNKNOWN;
    if (!found ||
        H5Literate_by_name(file, parent, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, add_member, &self,
                           H5P_DEFAULT) < 0 ||
        !cache_names(file, members))
        return self.status ? self.status
                           : ls_h5_refuse_unopened(path, parent, ls_h5_reason().text, err);
    return ls_sort(members->names, members->count, sizeof *members->names, by_name, err);
}

int ls_members_open(ls_members *members, hid_t file, const ls_array_facts *facts, const char *path,
                    ls_error *err) {
    if (facts->apart == LS_FILE_EACH) return 0;
    char parent[LS_NAME_BYTES];
    snprintf(parent, sizeof parent, "%.*s", facts->member_at, facts->name);
    LS_TRY(ls_members_list(members, file, parent,
                           facts->apart == LS_GROUP_EACH ? H5O_TYPE_GROUP : H5O_TYPE_DATASET,
                           facts->dims[0], path, err));
    return members->count == facts->dims[0] ? 0 : LS_REFUSE(err, "%s: " LS_CHANGED_TEXT, path);
}

void ls_members_close(ls_members *members) {
    ls_pool_free(&members->pool);
    *members = (ls_members){0};
}

hid_t ls_member_open(char name[2 * LS_NAME_BYTES], ls_h5_scope *scope, hid_t file,
                     const ls_members *members, const ls_array_facts *facts, int64_t row) {
    size_t size = (size_t)2 * LS_NAME_BYTES;
    int end = facts->attribute_at ? facts->attribute_at : (int)strlen(facts->name);
    int star = facts->member_at;
    ls_spill_jump();
    if (facts->apart == LS_FILE_EACH)
        snprintf(name, size, "%.*s", end, facts->name);
    else
        snprintf(name, size, "%.*s%s%.*s", star, facts->name, members->names[row], end - star - 1,
                 facts->name + star + 1);
    if (!facts->attribute_at) return ls_h5_keep(scope, H5Dopen2(file, name, H5P_DEFAULT));
    const char *attribute = facts->name + end + 1;
    hid_t opened = H5Aopen_by_name(file, name, attribute, H5P_DEFAULT, H5P_DEFAULT);
    ls_append(name, size, "@%s", attribute);
    return ls_h5_keep(scope, opened);
}

/* A file that has changed must not overrun the buffer. */
static bool holds_one_row(ls_h5_scope *scope, hid_t holder, const ls_array_facts *facts) {
    hid_t space = facts->attribute_at ? H5Aget_space(holder) : H5Dget_space(holder);
    ls_row_form form = ls_array_row_form(facts);
    return H5Sget_simple_extent_npoints(ls_h5_keep(scope, space)) == ls_row_elements(&form);
}

int ls_member_read(void *buffer, hid_t file, const ls_members *members, const ls_array_facts *facts,
                   int64_t row, const char *path, ls_error *err) {
    char name[2 * LS_NAME_BYTES];
    ls_h5_scope scope = {0};
    hid_t holder = ls_member_open(name, &scope, file, members, facts, row);
    bool read = holder >= 0 && holds_one_row(&scope, holder, facts) &&
                (facts->element.kind == LS_STRING
                     ? ls_h5_read_text(buffer, holder)
                     : ls_h5_read_all(buffer, holder, ls_h5_memory_type(&scope, facts->element)));
    int status = read ? 0
                      : LS_REFUSE(err, "%s: cannot read %s: %s; check that the file is whole", path,
                                  name, ls_h5_reason().text);
    ls_h5_release(&scope);
    return status;
}
