#include "data/image/join.h"

#include "data/files.h"
#include "data/image/folders.h"
#include "data/image/name_index.h"
#include "data/image/path_table.h"

static bool is_table_name(const char *path) {
    static const char *const endings[] = {".csv", ".tsv",    ".txt",   ".tab",
                                          ".lst", ".csv.gz", ".tsv.gz"};
    for (int i = 0; i < LS_COUNT(endings); i++)
        if (ls_ends_with(path, endings[i])) return true;
    return false;
}

static bool names_a_photo(const void *index, const char *cell) {
    return ls_name_index_find(index, cell).part >= 0;
}

static int match_names(ls_photo_table *self, const ls_name_index *index, ls_error *err) {
    const ls_part *parts = self->catalog->parts;
    int64_t *line_of;
    LS_TRY(LS_NEW(line_of, self->catalog->count, &self->scratch, err));
    for (int64_t i = 0; i < self->table.count; i++) {
        const ls_file_row *row = &self->table.rows[i];
        ls_name_match match = ls_name_index_find(index, row->name);
        if ((self->part_of[i] = match.crosses ? -1 : match.part) < 0) continue;
        const char *photo = parts[match.part].location.path;
        if (match.rival >= 0) {
            ls_error_set(err, LOCKSTEP_BAD_INPUT,
                         "'%.200s' may be %.300s or %.300s; write its suffix and its folder, or "
                         "remove one of them",
                         row->name, photo, parts[match.rival].location.path);
            return ls_place_row(self, row, err);
        }
        if (line_of[match.part])
            return ls_refuse_doubled_row(self, row, line_of[match.part], photo, err);
        line_of[match.part] = row->line;
    }
    const char *absent;
    LS_TRY(LS_PRINT(absent, &self->scratch, err, "names no photo in %s",
                    self->request->files.items[0]));
    return ls_photo_table_apply(self, absent, err);
}

static int prepare_join(ls_name_index *index, ls_photo_table *self, ls_error *err) {
    if (self->holder == ls_comm_ranks(self->job->comm))
        return LS_REFUSE(err,
                         "%s: no such file; check the path, which starts at the working directory",
                         self->path);
    if (self->request->label_files.count > 1 || !is_table_name(self->path))
        return LS_REFUSE(err, "%s: " LS_NOT_BY_POSITION, self->path);
    for (int64_t i = 0; i < self->catalog->count; i++)
        if (ls_part_at(self->catalog, i)->contents)
            return LS_REFUSE(err, "%s: is no photo, so %s cannot name it; give files of one kind",
                             ls_part_at(self->catalog, i)->location.path, self->path);
    return ls_name_index_build(index, self->catalog, &self->scratch, err);
}

int ls_join_labels(ls_catalog *catalog, lockstep_job *job, const ls_catalog_request *request,
                   ls_pool *pool, ls_error *err) {
    ls_photo_table self = {catalog, job, request, .pool = pool, .scratch.spills = true};
    ls_name_index index = {0};
    int status = ls_photo_table_find(&self, request->label_files.items[0], err);
    if (!status) status = ls_comm_agree(job->comm, prepare_join(&index, &self, err), err);
    if (!status) status = ls_photo_table_share(&self, (ls_file_test){names_a_photo, &index}, err);
    if (!status) status = ls_comm_agree(job->comm, match_names(&self, &index, err), err);
    ls_pool_free(&self.scratch);
    return status;
}

static int build_inputs(ls_photo_table *self, ls_error *err) {
    ls_comm *comm = self->job->comm;
    const ls_catalog_request *request = self->request;
    bool paths = false;
    if (request->files.count) LS_TRY(ls_photo_table_find(self, request->files.items[0], err));
    if (request->files.count && self->holder < ls_comm_ranks(comm)) {
        paths = self->holder == ls_comm_rank(comm) && !ls_is_hdf5_name(self->path) &&
                !ls_is_photo_file(self->path) &&
                ls_lists_photos(self->job, request->settings, self->path);
        LS_TRY(ls_comm_broadcast(comm, &paths, sizeof paths, self->holder, err));
    }
    return paths ? ls_catalog_from_paths(self, err)
                 : ls_catalog_build(self->catalog, self->job, request, self->pool, err);
}

static int build(ls_catalog *catalog, lockstep_job *job, const ls_catalog_request *request,
                 ls_pool *pool, ls_error *err) {
    ls_photo_table self = {catalog, job, request, .pool = pool, .scratch.spills = true};
    int status = build_inputs(&self, err);
    ls_pool_free(&self.scratch);
    return status;
}

int ls_catalog_with_tables(ls_catalog *catalog, lockstep_job *job,
                           const ls_catalog_request *request, ls_pool *pool, ls_error *err) {
    lockstep_strings labels = request->label_files;
    if (!labels.count || !is_table_name(labels.items[0]))
        return build(catalog, job, request, pool, err);
    ls_catalog_request unlabelled = *request;
    unlabelled.label_files.count = 0;
    unlabelled.labels = LS_LABELS_IGNORED;
    LS_TRY(build(catalog, job, &unlabelled, pool, err));
    if (catalog->parts->contents) return ls_catalog_build(catalog, job, request, pool, err);
    return request->labels == LS_LABELS_IGNORED ? 0
                                                : ls_join_labels(catalog, job, request, pool, err);
}
