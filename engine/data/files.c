#include "data/files.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sort.h"
#include "data/walk.h"

typedef struct {
    ls_file_list *list;
    int item;
    const char *inside;
    const char *class_name; /* the last one, which its photos share */
    int64_t before_folder;  /* the files that were found before the folder of this class */
    ls_comm *comm;
    ls_pool *pool;
    ls_error *err;
} search;

static bool has_ending(const char *path, const char *const *endings) {
    while (*endings && !ls_ends_with(path, *endings))
        endings++;
    return *endings;
}

bool ls_is_hdf5_name(const char *path) {
    return has_ending(
        path, (const char *const[]){".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", ".mat", NULL});
}

bool ls_is_array_name(const char *path) {
    return has_ending(path, (const char *const[]){".npy", ".npz", ".mat", ".npy.gz", NULL});
}

static int add_file(search *self, const char *path, const struct stat *info) {
    ls_file_list *list = self->list;
    ls_found_file file = {.location.inside = self->inside,
                          .size = info->st_size,
                          .stamp = ls_stamp_of(info),
                          .item = self->item};
    LS_TRY(LS_PRINT(file.location.path, self->pool, self->err, "%s", path));
    LS_TRY(LS_GROW(list->files, list->count, self->pool, self->err));
    list->files[list->count++] = file;
    return 0;
}

static int add_photo(search *self, const char *path, const struct stat *info, const char *folder,
                     size_t length) {
    const char *last = self->class_name;
    if (!last || strlen(last) != length || strncmp(last, folder, length) != 0)
        LS_TRY(LS_PRINT(self->class_name, self->pool, self->err, "%.*s", (int)length, folder));
    LS_TRY(add_file(self, path, info));
    self->list->files[self->list->count - 1].class_name = self->class_name;
    return 0;
}

/* Its class is the folder that it lies in. */
static int add_loose_photo(search *self, const char *path, const struct stat *info) {
    const char *end = strrchr(path, '/');
    if (!end) end = path;
    const char *start = end;
    while (start > path && start[-1] != '/')
        start--;
    return add_photo(self, path, info, start, (size_t)(end - start));
}

static int note_if_bare(search *self, const ls_walk_entry *entry) {
    ls_file_list *list = self->list;
    if (entry->event == LS_FOLDER_START) self->before_folder = list->count;
    bool bare = entry->event == LS_FOLDER_END
                    ? self->before_folder == list->count
                    : entry->event == LS_BROKEN_LINK && !strchr(entry->name, '.');
    if (!bare) return 0;
    LS_TRY(LS_GROW(list->bare, list->bare_count, self->pool, self->err));
    return LS_PRINT(list->bare[list->bare_count++], self->pool, self->err, "%s", entry->path);
}

static int note_array(search *self, const char *path, const char *folder) {
    ls_file_list *list = self->list;
    if (list->array_count && !strcmp(list->arrays[list->array_count - 1].class_name, folder))
        return 0;
    LS_TRY(LS_GROW(list->arrays, list->array_count, self->pool, self->err));
    ls_found_file *file = &list->arrays[list->array_count++];
    LS_TRY(LS_PRINT(file->class_name, self->pool, self->err, "%s", folder));
    return LS_PRINT(file->location.path, self->pool, self->err, "%s", path);
}

static int visit(void *context, const ls_walk_entry *entry, ls_error *err) {
    (void)err;
    search *self = context;
    const char *path = entry->path, *name = entry->name, *folder = entry->top_folder;
    if (!folder) LS_TRY(note_if_bare(self, entry));
    /* A link to nothing is kept, so that it is reported and not passed over. */
    if (entry->event != LS_FILE && entry->event != LS_BROKEN_LINK) return 0;
    if (folder && (ls_is_array_name(name) || ls_is_hdf5_name(name)))
        LS_TRY(note_array(self, path, folder));
    if (ls_is_hdf5_name(name)) return add_file(self, path, &entry->info);
    if (!ls_is_photo_file(path)) return 0;
    if (folder) return add_photo(self, path, &entry->info, folder, strlen(folder));
    LS_TRY(add_loose_photo(self, path, &entry->info));
    self->list->files[self->list->count - 1].stray = true;
    return 0;
}

/* A folder stands for its HDF5 files or for its photos, and the other kind are strays. */
static void keep_one_kind(ls_file_list *list, int64_t first) {
    int64_t hdf5 = 0, in_classes = 0, kept = first;
    for (int64_t i = first; i < list->count; i++) {
        ls_spill_step();
        hdf5 += !list->files[i].class_name;
        in_classes += list->files[i].class_name && !list->files[i].stray;
    }
    bool photos = !hdf5 || in_classes > hdf5;
    for (int64_t i = first; i < list->count; i++) {
        ls_spill_step();
        list->files[i].stray &= in_classes > 0;
        if (photos == (list->files[i].class_name != NULL)) list->files[kept++] = list->files[i];
    }
    list->count = kept;
}

static int add_folder(search *self, const char *path) {
    int64_t first = self->list->count;
    LS_TRY(ls_walk(path, visit, self, self->comm, self->err));
    keep_one_kind(self->list, first);
    return 0;
}

static int add_path(search *self, const char *path) {
    struct stat info;
    if (stat(path, &info)) {
        if (errno == ENOENT && !lstat(path, &info))
            return LS_REFUSE(self->err, "%s: is a link to nothing; put its file back, or remove it",
                             path);
        if (errno == ENOENT || errno == ENOTDIR) return 0;
        return LS_REFUSE(self->err, "%s: cannot read: %s; check the path and its permissions", path,
                         strerror(errno));
    }
    self->list->exists[self->item] = 1;
    if (S_ISDIR(info.st_mode)) return add_folder(self, path);
    if (!S_ISREG(info.st_mode))
        return LS_REFUSE(self->err, "%s: is a pipe or a device; save the data to a file", path);
    return !ls_is_hdf5_name(path) && ls_is_photo_file(path) ? add_loose_photo(self, path, &info)
                                                            : add_file(self, path, &info);
}

static int add_matches(search *self, const char *pattern) {
    if (!access(pattern, F_OK) || !strpbrk(pattern, "*?[~")) return add_path(self, pattern);
    ls_matches matches;
    LS_TRY(ls_match_pattern(&matches, pattern, self->pool, self->err));
    for (int64_t i = 0; i < matches.count; i++) {
        LS_TRY(add_path(self, matches.paths[i]));
        ls_spill_jump();
        ls_comm_pulse(self->comm);
    }
    return 0;
}

int ls_split_location(ls_location *location, const char *name, ls_pool *pool, ls_error *err) {
    const char *colon = strrchr(name, ':');
    *location = (ls_location){name, ""};
    if (!colon || !access(name, F_OK)) return 0;
    ls_matches matches;
    LS_TRY(ls_match_pattern(&matches, name, pool, err));
    if (matches.count) return 0;
    location->inside = colon + 1;
    return LS_PRINT(location->path, pool, err, "%.*s", (int)(colon - name), name);
}

static int by_path(const void *a, const void *b) {
    return ls_by_text(&((const ls_found_file *)a)->location.path,
                      &((const ls_found_file *)b)->location.path);
}

int ls_list_files(ls_file_list *list, lockstep_strings names, ls_comm *comm, ls_pool *pool,
                  ls_error *err) {
    *list = (ls_file_list){0};
    LS_TRY(LS_NEW(list->exists, names.count, pool, err));
    for (int item = 0; item < names.count; item++) {
        ls_location location;
        LS_TRY(ls_split_location(&location, names.items[item], pool, err));
        search self = {list, item, location.inside, .comm = comm, .pool = pool, .err = err};
        int64_t first = list->count;
        LS_TRY(add_matches(&self, location.path));
        if (list->count > first)
            LS_TRY(ls_sort(list->files + first, list->count - first, sizeof *list->files, by_path,
                           err));
        ls_spill_step();
    }
    return 0;
}

int ls_spare_input(const char *out, const char *input, ls_error *err) {
    struct stat a, b;
    if (stat(out, &a) || stat(input, &b) || a.st_dev != b.st_dev || a.st_ino != b.st_ino) return 0;
    return LS_REFUSE(err, "%s: is also an input, and would be lost; give --out another name", out);
}
