#include "data/pack/array_list.h"

#include <errno.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "data/files.h"
#include "data/pack/formats.h"

/* So many more photos than arrays end the search, which the catalog will make again. */
enum { DECISIVE_LEAD = 64 };

typedef struct {
    ls_array_list *list;
    ls_pack_source *source;
    int64_t arrays, photos;
    bool hdf5, seen_matlab_5;
} search;

int ls_add_array(ls_array_list *list, const char *path, const char *folder, ls_pool *pool,
                 ls_error *err) {
    ls_catalog *files = &list->files;
    ls_part part = {.location.inside = "",
                    .labels = files->count ? files->parts[files->count - 1].labels : ""};
    LS_TRY(LS_PRINT(part.location.path, pool, err, "%s", path));
    if (strcmp(part.labels, folder) != 0) LS_TRY(LS_PRINT(part.labels, pool, err, "%s", folder));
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

static int visit_file(search *self, const FTSENT *entry, ls_error *err) {
    const char *name = entry->fts_name;
    if (ls_ends_with(name, ".mat") && !self->seen_matlab_5) {
        ls_format format;
        LS_TRY(ls_find_format(&format, entry->fts_path, err));
        self->seen_matlab_5 = format == LS_MATLAB_5;
        self->hdf5 = !self->seen_matlab_5;
    }
    if (!ls_is_array_name(name)) {
        self->hdf5 |= ls_is_hdf5_name(name);
        self->photos += ls_is_photo_name(name);
        if (!ls_is_photo_name(name) || entry->fts_level < 2 || self->list->photo) return 0;
        return LS_PRINT(self->list->photo, &self->source->pool, err, "%s", entry->fts_path);
    }
    if (is_label_file(self, entry->fts_statp)) return 0;
    const FTSENT *folder = entry;
    while (folder->fts_level > 1)
        folder = folder->fts_parent;
    self->arrays++;
    return ls_add_array(self->list, entry->fts_path, folder == entry ? "" : folder->fts_name,
                        &self->source->pool, err);
}

static int visit(search *self, FTS *tree, FTSENT *entry, ls_error *err) {
    int kind = entry->fts_info;
    if (entry->fts_level && (*entry->fts_name == '.' || !strcmp(entry->fts_name, "__MACOSX"))) {
        fts_set(tree, entry, FTS_SKIP);
        return 0;
    }
    if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS)
        return LS_REFUSE(err, "%s: cannot read: %s; check its permissions", entry->fts_path,
                         strerror(entry->fts_errno));
    if (kind == FTS_D) entry->fts_number = self->arrays;
    if (entry->fts_level == 1 && kind == FTS_DP && entry->fts_number == self->arrays)
        return LS_PRINT(self->list->bare, &self->source->pool, err, "%s", entry->fts_path);
    /* A link to nothing is kept, so that it is reported and not passed over. */
    return kind == FTS_F || kind == FTS_SLNONE ? visit_file(self, entry, err) : 0;
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const ls_part *)a)->location.path, ((const ls_part *)b)->location.path);
}

int ls_list_arrays(ls_array_list *list, const char *folder, ls_pack_source *source, ls_error *err) {
    search self = {list, source, .arrays = 0};
    int64_t before = list->files.count;
    FTS *tree = fts_open((char *const[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!tree) return LS_REFUSE(err, "%s: cannot read: %s", folder, strerror(errno));
    int status = 0;
    for (FTSENT *entry; !status && !self.hdf5 && self.photos < self.arrays + DECISIVE_LEAD &&
                        (entry = fts_read(tree));) {
        status = visit(&self, tree, entry, err);
        ls_comm_pulse(source->request.job->comm);
    }
    fts_close(tree);
    LS_TRY(status);
    if (self.hdf5 || self.photos >= self.arrays) {
        list->files.count = before;
        return 0;
    }
    qsort(list->files.parts + before, (size_t)self.arrays, sizeof(ls_part), by_path);
    list->from_folder = true;
    return 0;
}
