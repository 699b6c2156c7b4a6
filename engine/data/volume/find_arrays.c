/* find_arrays.c: which datasets of an HDF5 file are images, and which are their masks. */
#include <limits.h>
#include <stdio.h>

#include "data/hdf5/listing.h"
#include "data/hdf5/names.h"
#include "data/hdf5/storage.h"
#include "data/sides.h"
#include "data/volume/finds.h"

typedef struct {
    const char *name;
    ls_role_found found;
} candidate;

typedef struct {
    ls_finder *finder;
    ls_find file;
    ls_listing list; /* which has only the first thousand datasets, for messages */
    const char *narrowed_to;
    candidate *candidates;
    int64_t count, with_role[LS_MASK_ROLE + 1];
    ls_pool pool;
} search;

static const char *given_name(const search *self, ls_name_role role) {
    const ls_data_settings *settings = self->finder->request->settings;
    const char *name = role == LS_MASK_ROLE ? settings->labels : settings->inputs;
    return name ? name + strspn(name, "/") : NULL;
}

/* Where whole parts of `name` are `given`. */
static ls_span find_given(const char *name, const char *given) {
    int64_t length = (int64_t)strlen(given);
    for (const char *at = name; length && (at = strstr(at + 1, given));)
        if (at[-1] == '/' && (!at[length] || at[length] == '/'))
            return (ls_span){at - name, at - name + length};
    return (ls_span){0};
}

static ls_role_found role_of(const search *self, const char *name) {
    for (ls_name_role role = LS_MASK_ROLE; role >= LS_IMAGE_ROLE; role--) {
        ls_span part =
            given_name(self, role) ? find_given(name, given_name(self, role)) : (ls_span){0};
        if (part.end) return (ls_role_found){role, part};
    }
    ls_role_found found = ls_role_of_dataset(name);
    return found.role && given_name(self, found.role) ? (ls_role_found){0} : found;
}

static herr_t add_link(hid_t group, const char *name, const H5L_info_t *info, void *context) {
    (void)group, (void)info;
    search *self = context;
    ls_error *err = self->list.err;
    ls_entry entry;
    ls_entry_kind kind = *name == '#' ? LS_ABSENT : ls_look_up(&entry, &self->list, name, err);
    if (kind == LS_UNREADABLE && role_of(self, entry.facts.name).role) return 1;
    if (kind != LS_ARRAY || entry.is_scale || !ls_is_number(entry.facts.element) ||
        !ls_name_belongs_to(entry.facts.name, self->narrowed_to))
        return 0;
    candidate next = {.found = role_of(self, entry.facts.name)};
    if (!next.found.role && entry.facts.rank < 2 &&
        strcmp(entry.facts.name, self->list.pointed) != 0)
        return 0;
    if (LS_PRINT(next.name, &self->pool, err, "%s", entry.facts.name) ||
        LS_GROW(self->candidates, self->count, &self->pool, err))
        return 1;
    self->candidates[self->count++] = next;
    self->with_role[next.found.role]++;
    ls_comm_pulse(self->finder->comm);
    return 0;
}

static int describe(ls_raster *raster, search *self, const char *name, bool is_mask) {
    ls_finder *finder = self->finder;
    ls_entry entry;
    ls_array_facts *facts;
    if (ls_look_up(&entry, &self->list, name, finder->err) != LS_ARRAY)
        return LS_REFUSE(finder->err, "%s: " LS_CHANGED_TEXT, raster->path);
    int64_t elements = ls_array_elements(&entry.facts);
    if (entry.facts.rank > LS_RASTER_AXES || !elements || elements >= LS_TOO_LARGE)
        return LS_REFUSE(finder->err,
                         "%s: %s has the shape %s, and images need 1 to 5 axes and 1 to 2^42 "
                         "values; name others with inputs=NAME labels=NAME",
                         raster->path, name,
                         ls_sizes_text(entry.facts.dims, entry.facts.rank).text);
    LS_TRY(LS_NEW(facts, 1, finder->pool, finder->err));
    *facts = entry.facts;
    ls_search storage = {finder->request->settings, .stamps = &raster->stamps,
                         .comm = finder->comm};
    LS_TRY(ls_stamps_add(&raster->stamps, raster->path, finder->err));
    LS_TRY(
        ls_examine_storage(facts, self->list.file, raster->path, &storage, is_mask, finder->err));
    ls_describe_array(raster, facts);
    return 0;
}

/* Its key and its inner name leave out the group that was named, and what tells its role. */
static int add_array(search *self, const candidate *array, ls_name_role role) {
    ls_finder *finder = self->finder;
    const char *name = array->name;
    int64_t length = (int64_t)strlen(name), own = basename(name) - name;
    ls_span part = array->found.part;
    if (!array->found.role)
        part = self->with_role[LS_MASK_ROLE] || *self->list.pointed ? (ls_span){own, length}
                                                                    : (ls_span){length, length};
    int64_t start = ls_min((int64_t)strlen(self->list.group), part.first);
    bool given = array->found.role && given_name(self, array->found.role);
    char key[PATH_MAX], inner[LS_NAME_BYTES];
    (void)snprintf(inner, sizeof inner, "%.*s%s", (int)(part.first - start), name + start,
                   name + ls_min(part.end + 1, length));
    if (ls_ends_with(inner, "/")) inner[strlen(inner) - 1] = '\0';
    (void)snprintf(key, sizeof key, "%s", self->file.key);
    bool only_inner = given || !array->found.role;
    ls_append_key(key, sizeof key, only_inner ? inner : name + start,
                  strlen(only_inner ? inner : name + start));
    ls_find find = self->file;
    if (!find.side) find.side = ls_side_of(name + start, LS_ANY_SIDE).side;
    LS_TRY(LS_PRINT(find.key, finder->scratch, finder->err, "%s", key));
    LS_TRY(LS_PRINT(find.inner, finder->scratch, finder->err, "%s", *inner ? inner : name + own));
    LS_TRY(describe(&find.raster, self, name, role == LS_MASK_ROLE));
    return ls_add_find(finder, role, find);
}

/* Where no name says so, all that is not of the other role will do. */
static int add_all(search *self, ls_name_role role, bool nameless_too) {
    const char *pointed = self->list.pointed;
    bool points = *pointed && nameless_too;
    ls_name_role wanted =
        self->with_role[role] || !nameless_too || given_name(self, role) ? role : LS_UNSAID;
    int64_t added = 0;
    for (const candidate *each = self->candidates; each < self->candidates + self->count; each++) {
        ls_spill_step();
        bool lone =
            nameless_too && self->count == 1 && !given_name(self, role) && role == LS_MASK_ROLE;
        if (points ? strcmp(each->name, pointed) != 0 : each->found.role != wanted && !lone)
            continue;
        LS_TRY(add_array(self, each, role));
        added++;
    }
    if (added || !(nameless_too || given_name(self, role))) return 0;
    const char *key = role == LS_MASK_ROLE ? "labels" : "inputs";
    return ls_refuse_with_list(
        &self->list,
        given_name(self, role)
            ? ls_phrase_of("no array of numbers is named '%s'", given_name(self, role)).text
            : ls_phrase_of("found no %s", key).text,
        ls_phrase_of("name them with %s=NAME", key).text);
}

static int search_file(search *self, const ls_location *where, ls_name_role role) {
    const ls_dataset_request *request = self->finder->request;
    ls_listing *list = &self->list;
    LS_TRY(ls_listing_open(list, where, self->finder->err));
    self->narrowed_to = list->narrowed ? where->inside + strspn(where->inside, "/") : "";
    herr_t ended = H5Lvisit_by_name(list->file, list->group, H5_INDEX_NAME, H5_ITER_INC, add_link,
                                    self, H5P_DEFAULT);
    if (ended > 0) return list->err->status;
    if (ended)
        return ls_h5_refuse_unopened(list->path, list->group, ls_h5_reason().text, list->err);
    if (self->file.seems_mask && self->with_role[LS_IMAGE_ROLE] && self->with_role[LS_MASK_ROLE])
        role = LS_UNSAID; /* as in cells_with_labels.h5 */
    if (role == LS_MASK_ROLE && self->file.seems_mask && ls_passes_over_mask(self->finder))
        return 0;
    if (role == LS_MASK_ROLE) return add_all(self, LS_MASK_ROLE, true);
    LS_TRY(add_all(self, LS_IMAGE_ROLE, true));
    if (!request->targets || request->label_files.count) return 0;
    bool lacks_masks = !self->with_role[LS_MASK_ROLE] && self->with_role[LS_IMAGE_ROLE] &&
                       self->with_role[LS_UNSAID];
    if (lacks_masks && role == LS_UNSAID && !given_name(self, LS_MASK_ROLE))
        return ls_refuse_with_list(
            list, "found no masks",
            "name them with labels=NAME, or their file with train_labels=FILE");
    return role == LS_IMAGE_ROLE && !self->with_role[LS_MASK_ROLE]
               ? 0
               : add_all(self, LS_MASK_ROLE, false);
}

int ls_find_arrays(ls_finder *finder, const ls_location *where, ls_name_role role, ls_find file) {
    search self = {finder, file, .pool.spills = true};
    ls_h5_enter();
    int status = search_file(&self, where, role);
    ls_listing_close(&self.list);
    ls_h5_leave();
    ls_pool_free(&self.pool);
    return status;
}
