/* find_arrays.c: which datasets of an HDF5 file are images, and which are their masks. */
#include <limits.h>

#include "data/hdf5/listing.h"
#include "data/hdf5/names.h"
#include "data/hdf5/storage.h"
#include "data/sides.h"
#include "data/volume/finds.h"

typedef struct {
    const char *name;
    ls_role_found found;
    bool by_whole_name; /* and not by a word in it */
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

/* What the inputs were called in training stands in for a name that is not given. */
static const char *known_name(const search *self, ls_name_role role) {
    const char *trained = role == LS_IMAGE_ROLE ? self->finder->request->guide.inputs : NULL;
    return given_name(self, role) ? given_name(self, role)
           : trained              ? trained + strspn(trained, "/")
                                  : "";
}

static candidate judge_name(const search *self, const char *name) {
    for (ls_name_role role = LS_MASK_ROLE; role >= LS_IMAGE_ROLE; role--) {
        ls_span part = find_given(name, known_name(self, role));
        if (part.end) return (candidate){name, {role, part}, .by_whole_name = true};
    }
    ls_role_found found = ls_role_of_dataset(name);
    if (found.role && given_name(self, found.role)) found.role = LS_UNSAID;
    return (candidate){name, found, .by_whole_name = !found.role};
}

static herr_t add_link(hid_t group, const char *name, const H5L_info_t *info, void *context) {
    (void)group, (void)info;
    search *self = context;
    ls_error *err = self->list.err;
    ls_entry entry;
    ls_entry_kind kind = *name == '#' ? LS_ABSENT : ls_look_up(&entry, &self->list, name, err);
    if (kind == LS_UNREADABLE && judge_name(self, entry.facts.name).found.role) return 1;
    if (kind != LS_ARRAY || entry.is_scale || !ls_is_number(entry.facts.element) ||
        !ls_name_belongs_to(entry.facts.name, self->narrowed_to))
        return 0;
    candidate next = judge_name(self, entry.facts.name);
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
    ls_axis_names names, *kept;
    ls_read_axis_names(&names, self->list.file, facts);
    if (!*names.text) return 0;
    LS_TRY(LS_NEW(kept, 1, finder->pool, finder->err));
    *kept = names;
    raster->axis_names = kept;
    return 0;
}

/* The part of an array's name that its image or mask has otherwise. Arrays that have no role and
 * no masks are each a sample, and differ in all of it. */
static ls_span telling_part(const search *self, const candidate *array) {
    int64_t length = (int64_t)strlen(array->name);
    if (array->found.role) return array->found.part;
    bool has_partner = self->with_role[LS_MASK_ROLE] || *self->list.pointed;
    return (ls_span){has_partner ? basename(array->name) - array->name : length, length};
}

/* Its key and its inner name leave out the group that was named, and the telling part. */
static int add_array(search *self, const candidate *array, ls_name_role role) {
    ls_finder *finder = self->finder;
    const char *name = array->name;
    ls_span part = telling_part(self, array);
    int64_t start = ls_min((int64_t)strlen(self->list.group), part.first);
    char key[PATH_MAX] = "", inner[LS_NAME_BYTES] = "";
    ls_append(inner, sizeof inner, "%.*s%s", (int)(part.first - start), name + start,
              name + part.end + (name[part.end] == '/'));
    if (ls_ends_with(inner, "/")) inner[strlen(inner) - 1] = '\0';
    const char *keyed = array->by_whole_name ? inner : name + start;
    ls_append(key, sizeof key, "%s", self->file.key);
    ls_append_key(key, sizeof key, keyed, strlen(keyed));
    ls_find find = self->file;
    if (!find.side) find.side = ls_side_of(name + start, LS_ANY_SIDE).side;
    if (role == LS_IMAGE_ROLE && array->by_whole_name && part.end > part.first &&
        !finder->inputs_name)
        LS_TRY(LS_PRINT(finder->inputs_name, finder->pool, finder->err, "%.*s",
                        (int)(part.end - part.first), name + part.first));
    LS_TRY(LS_PRINT(find.key, finder->scratch, finder->err, "%s", key));
    LS_TRY(
        LS_PRINT(find.inner, finder->scratch, finder->err, "%s", *inner ? inner : basename(name)));
    LS_TRY(describe(&find.raster, self, name, role == LS_MASK_ROLE));
    return ls_add_find(finder, role, find);
}

/* For the role that the file was named for. Where no array claims that, those that claim none will
 * do, unless the model was trained on something in particular. */
static bool is_meant(const search *self, const candidate *array, ls_name_role role) {
    if (*self->list.pointed) return !strcmp(array->name, self->list.pointed);
    if (self->with_role[role] || given_name(self, role)) return array->found.role == role;
    if (role == LS_MASK_ROLE) return !array->found.role || self->count == 1;
    const char *trained = known_name(self, role);
    return !array->found.role && (!*trained || ls_role_of_dataset(trained).role);
}

static int refuse_lack(const search *self, ls_name_role role) {
    const char *key = role == LS_MASK_ROLE ? "labels" : "inputs", *name = known_name(self, role);
    ls_phrase cause = *name
                          ? ls_phrase_of("no array of numbers is named '%s'%s", name,
                                         given_name(self, role) ? "" : ", as in training")
                          : ls_phrase_of("found no %s", role == LS_MASK_ROLE ? "masks" : "images");
    return ls_refuse_with_list(
        &self->list, cause.text,
        ls_phrase_of("name them with %s=NAME%s", key,
                     role == LS_MASK_ROLE ? ", or their file with train_labels=FILE" : "")
            .text);
}

static int add_meant(search *self, ls_name_role role) {
    int64_t added = 0;
    for (int64_t i = 0; i < self->count; i++) {
        ls_spill_step();
        if (!is_meant(self, &self->candidates[i], role)) continue;
        LS_TRY(add_array(self, &self->candidates[i], role));
        added++;
    }
    return added ? 0 : refuse_lack(self, role);
}

/* With none here, they may yet be in another file. */
static int add_masks_of_images(search *self, ls_name_role role_of_file) {
    bool has_others = self->with_role[LS_IMAGE_ROLE] && self->with_role[LS_UNSAID];
    if (!self->with_role[LS_MASK_ROLE] && !role_of_file &&
        (has_others || given_name(self, LS_MASK_ROLE)))
        return refuse_lack(self, LS_MASK_ROLE);
    for (int64_t i = 0; i < self->count; i++) {
        ls_spill_step();
        if (self->candidates[i].found.role == LS_MASK_ROLE)
            LS_TRY(add_array(self, &self->candidates[i], LS_MASK_ROLE));
    }
    return 0;
}

static int list_candidates(search *self, const ls_location *where) {
    ls_listing *list = &self->list;
    LS_TRY(ls_listing_open(list, where, self->finder->err));
    self->narrowed_to = list->narrowed ? where->inside + strspn(where->inside, "/") : "";
    herr_t ended = H5Lvisit_by_name(list->file, list->group, H5_INDEX_NAME, H5_ITER_INC, add_link,
                                    self, H5P_DEFAULT);
    if (ended >= 0) return ended ? list->err->status : 0;
    return ls_h5_refuse_unopened(list->path, list->group, ls_h5_reason().text, list->err);
}

/* In a group without an image, they may be a sample under other names. */
static void note_unnamed(const search *self) {
    const candidate *all = self->candidates;
    for (int64_t first = 0, end; first < self->count; first = end) {
        size_t group = (size_t)(basename(all[first].name) - all[first].name);
        bool named = false;
        for (end = first; end < self->count && !strncmp(all[end].name, all[first].name, group);
             end++) {
            ls_spill_step();
            named |= all[end].found.role != LS_UNSAID;
        }
        if (!named && !self->finder->unnamed)
            self->finder->first_unnamed =
                ls_phrase_of("%s:%s", basename(self->list.path), all[first].name);
        if (!named) self->finder->unnamed += end - first;
    }
}

static int search_file(search *self, const ls_location *where, ls_name_role role) {
    const ls_dataset_request *request = self->finder->request;
    LS_TRY(list_candidates(self, where));
    if (self->file.seems_mask && self->with_role[LS_IMAGE_ROLE] && self->with_role[LS_MASK_ROLE])
        role = LS_UNSAID; /* as in cells_with_labels.h5 */
    if (role == LS_MASK_ROLE)
        return self->file.seems_mask && ls_passes_over_mask(self->finder) ? 0
                                                                          : add_meant(self, role);
    LS_TRY(add_meant(self, LS_IMAGE_ROLE));
    if (self->with_role[LS_IMAGE_ROLE] && !*self->list.pointed) note_unnamed(self);
    return request->targets && !request->label_files.count ? add_masks_of_images(self, role) : 0;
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
