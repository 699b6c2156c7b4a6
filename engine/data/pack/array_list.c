#include "data/pack/array_list.h"

#include <string.h>

#include "base/sort.h"
#include "data/files.h"
#include "data/pack/formats.h"
#include "data/walk.h"

/* So many more photos than arrays end the search, which the catalog will make again. */
enum { DECISIVE_LEAD = 64 };

typedef struct {
    ls_array_list *list;
    ls_pack_source *source;
    int64_t arrays, photos;
    int64_t before_folder; /* the arrays that were found before the folder of this class */
    bool hdf5, seen_matlab_5;
} search;

int ls_add_array(ls_array_list *list, const char *path, const char *folder, ls_pool *pool,
                 ls_error *err) {
    ls_catalog *files = &list->files;
    ls_part part = {.location.inside = "",
                    .labels = files->count ? files->parts[files->count - 1].labels : ""};
    LS_TRY(LS_PRINT(part.location.path, pool, err, "%s", path));
    if (strcmp(part.labels, folder) != 0) LS_TRY(LS_PRINT(part.labels, pool, err, "%s", folder));
    ls_spill_step();
    LS_TRY(LS_GROW(files->parts, files->count, pool, err));
    files->parts[files->count++] = part;
    return 0;
}

static bool is_label_file(const search *self, const struct stat *info) {
    lockstep_strings labels = self->source->request.label_files;
    struct stat its;
    for (int i = 0; i < labels.count; i++)
        if (!stat(labels.items[i], &its) && its.st_dev == info->st_dev &&
            its.st_ino == info->st_ino)
            return true;
    return false;
}

static int visit_file(search *self, const ls_walk_entry *entry, ls_error *err) {
    const char *name = entry->name;
    if (ls_ends_with(name, ".mat") && !self->seen_matlab_5) {
        ls_format format;
        LS_TRY(ls_find_format(&format, entry->path, err));
        self->seen_matlab_5 = format == LS_MATLAB_5;
        self->hdf5 = !self->seen_matlab_5;
    }
    if (!ls_is_array_name(name)) {
        self->hdf5 |= ls_is_hdf5_name(name);
        self->photos += ls_is_photo_name(name);
        if (!ls_is_photo_name(name) || !entry->top_folder || self->list->photo) return 0;
        return LS_PRINT(self->list->photo, &self->source->pool, err, "%s", entry->path);
    }
    if (is_label_file(self, &entry->info)) return 0;
    self->arrays++;
    return ls_add_array(self->list, entry->path, entry->top_folder ? entry->top_folder : "",
                        &self->source->pool, err);
}

static int visit(void *context, const ls_walk_entry *entry, ls_error *err) {
    search *self = context;
    if (self->hdf5 || self->photos >= self->arrays + DECISIVE_LEAD) return LS_WALK_ENOUGH;
    /* A link to nothing is kept, so that it is reported and not passed over. */
    if (entry->event == LS_FILE || entry->event == LS_BROKEN_LINK)
        return visit_file(self, entry, err);
    if (entry->top_folder) return 0;
    if (entry->event == LS_FOLDER_START)
        self->before_folder = self->arrays;
    else if (self->before_folder == self->arrays)
        return LS_PRINT(self->list->bare, &self->source->pool, err, "%s", entry->path);
    return 0;
}

static int by_path(const void *a, const void *b) {
    return ls_by_text(&((const ls_part *)a)->location.path, &((const ls_part *)b)->location.path);
}

int ls_list_arrays(ls_array_list *list, const char *folder, ls_pack_source *source, ls_error *err) {
    search self = {list, source, .arrays = 0};
    int64_t before = list->files.count;
    LS_TRY(ls_walk(folder, visit, &self, source->request.job->comm, err));
    if (self.hdf5 || self.photos >= self.arrays) {
        list->files.count = before;
        return 0;
    }
    list->from_folder = true;
    LS_TRY(ls_sort(list->files.parts + before, self.arrays, sizeof(ls_part), by_path, err));
    /* Later loops count on the paths lying in the order of the list. */
    for (int64_t i = before; i < list->files.count; i++) {
        ls_location *where = &list->files.parts[i].location;
        LS_TRY(LS_PRINT(where->path, &source->pool, err, "%s", where->path));
        ls_spill_jump();
    }
    return 0;
}
