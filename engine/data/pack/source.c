#include "data/pack/source.h"

#include <string.h>
#include <sys/stat.h>

#include "data/files.h"
#include "data/image/path_table.h"
#include "data/pack/array_list.h"
#include "data/pack/formats.h"
#include "data/split_check.h"
#include "data/table/file_table.h"
#include "data/walk.h"

typedef enum { STORED, ARRAYS, TABLE, TABLE_OF_ARRAYS } kind;

typedef struct {
    ls_pack_source *source;
    ls_array_list list; /* of every kind of file */
    kind kind;
} finder;

/* `name` may be FILE:NAME. */
static int kind_of(kind *found, const char *name, ls_pack_source *source, ls_error *err) {
    const ls_source_request *request = &source->request;
    ls_location where;
    ls_format format;
    LS_TRY(ls_split_location(&where, name, &source->pool, err));
    LS_TRY(ls_find_format(&format, where.path, err));
    *found = format == LS_STORED_FORMAT ? STORED : format == LS_CSV ? TABLE : ARRAYS;
    if (*found == TABLE && *where.inside)
        return LS_REFUSE(
            err,
            "%s: is a table, whose columns are named with inputs= and labels=; leave out ':%s'",
            where.path, where.inside);
    if (*found != TABLE || !request->wants_inputs) return 0;
    if (!ls_lists_photos(request->job, request->settings, name)) {
        if (ls_lists_arrays(request, name)) *found = TABLE_OF_ARRAYS;
        return 0;
    }
    *found = STORED;
    bool alone = request->names.count == 1 && !strcmp(name, request->names.items[0]);
    return alone ? 0 : ls_refuse_more_tables(name, err);
}

static int check_kind(finder *self, kind its, const char *path, bool first, ls_error *err) {
    if (first) self->kind = its;
    if (its == self->kind) return 0;
    struct stat info;
    const char *earlier = self->list.files.parts->location.path,
               *other = its == STORED ? path : earlier;
    if ((its == STORED || self->kind == STORED) && stat(other, &info) && !strchr(other, ':'))
        return LS_REFUSE(err, "%s: no such file; check the path", other);
    return LS_REFUSE(err,
                     "%s: not the same kind of file as %s; pack them apart, or if it holds the "
                     "labels, put --labels before it",
                     path, earlier);
}

static int add_path(finder *self, const char *path, const char *inside, ls_error *err) {
    ls_pack_source *source = self->source;
    int64_t before = self->list.files.count;
    struct stat info;
    kind its = ARRAYS;
    if (!stat(path, &info) && S_ISDIR(info.st_mode))
        LS_TRY(ls_list_arrays(&self->list, path, source, err));
    bool listed = self->list.files.count > before;
    if (!listed) LS_TRY(ls_add_array(&self->list, path, "", &source->pool, err));
    for (int64_t i = before; *inside && i < self->list.files.count; i++) {
        ls_location *where = &ls_part_at(&self->list.files, i)->location;
        LS_TRY(LS_PRINT(where->path, &source->pool, err, "%s:%s", where->path, inside));
    }
    if (!listed) LS_TRY(kind_of(&its, self->list.files.parts[before].location.path, source, err));
    ls_comm_pulse(source->request.job->comm);
    return check_kind(self, its, path, !before, err);
}

static int add_matches(finder *self, const char *name, ls_error *err) {
    ls_location where;
    struct stat info;
    ls_matches matches = {0};
    ls_pool *pool = &self->source->pool;
    LS_TRY(ls_split_location(&where, name, pool, err));
    if (stat(where.path, &info)) LS_TRY(ls_match_pattern(&matches, where.path, pool, err));
    for (int64_t i = 0; i < matches.count; i++) {
        LS_TRY(add_path(self, matches.paths[i], where.inside, err));
        ls_spill_jump();
    }
    return matches.count ? 0 : add_path(self, where.path, where.inside, err);
}

static int find_files(finder *self, ls_error *err) {
    ls_pack_source *source = self->source;
    const ls_catalog *files = &self->list.files;
    const char **paths;
    for (int i = 0; i < source->request.names.count; i++)
        LS_TRY(add_matches(self, source->request.names.items[i], err));
    LS_TRY(LS_NEW(paths, files->count, &source->pool, err));
    for (int64_t i = 0; i < files->count; i++)
        paths[i] = ls_part_at(files, i)->location.path;
    source->paths = (lockstep_strings){paths, (int)files->count};
    return 0;
}

/* Files of many samples are held to the rules for shards of HDF5. */
static int check_shards(finder *self, ls_error *err) {
    static const ls_contents shard;
    const ls_source_request *request = &self->source->request;
    for (int64_t i = 0; i < self->list.files.count; i++)
        ls_part_at(&self->list.files, i)->contents = &shard;
    bool labelled = request->wants_labels || request->label_files.count;
    ls_catalog_request named = {request->names,
                                .labels = labelled ? LS_LABELS_OPTIONAL : LS_LABELS_IGNORED};
    return ls_check_for_mixups(&self->list.files, &named, err);
}

int ls_source_open(ls_pack_source *source, const ls_source_request *request, ls_error *err) {
    *source = (ls_pack_source){.request = *request, .pool.spills = true};
    finder self = {source, .kind = STORED};
    LS_TRY(find_files(&self, err));
    if (self.kind == STORED) return ls_open_stored(source, err);
    if (self.kind == TABLE_OF_ARRAYS) return ls_open_listed_samples(source, err);
    if (self.kind == ARRAYS && request->wants_inputs)
        LS_TRY(ls_open_samples(source, &self.list, err));
    if (source->next) return 0;
    if (source->close) source->close(source);
    source->close = NULL;
    LS_TRY(check_shards(&self, err));
    return self.kind == TABLE ? ls_open_table(source, err) : ls_open_arrays(source, err);
}

void ls_source_close(ls_pack_source *source) {
    if (source->close) source->close(source);
    ls_pool_free(&source->pool);
    *source = (ls_pack_source){0};
}

int64_t ls_bytes_to_pack(lockstep_job *job, const ls_data_settings *settings,
                         lockstep_strings names) {
    ls_pack_source source = {.request = {job, settings, names, .wants_inputs = true},
                             .pool.spills = true};
    ls_error unused;
    finder self = {&source, .kind = STORED};
    /* Packing will come upon the same fault, and name it. */
    int64_t bytes = find_files(&self, &unused) || self.kind != STORED ? 0 : -1;
    for (int i = 0; bytes >= 0 && i < source.paths.count; i++) {
        struct stat info;
        ls_location where;
        ls_spill_step();
        if (!ls_split_location(&where, source.paths.items[i], &source.pool, &unused) &&
            !stat(where.path, &info))
            bytes += info.st_size;
    }
    ls_source_close(&source);
    return bytes;
}

const ls_log *ls_source_log(const ls_pack_source *source) {
    static const ls_log unheard;
    return source->request.silent ? &unheard : &source->request.job->log;
}

bool ls_names_a_file(const ls_source_request *request, const char *cell) {
    const ls_file_test *test = &request->files;
    return test->holds ? test->holds(test->context, cell) : ls_is_photo_name(cell);
}

int64_t ls_sample_values(const ls_source_request *request) {
    ls_numbers shape = request->settings->shape;
    int64_t values = shape.count > 0;
    for (int i = 0; i < shape.count; i++)
        values = ls_times(values, (int64_t)shape.items[i]);
    return request->model.values ? request->model.values : values;
}

int ls_pack_attend(lockstep_job *job, ls_error *err) {
    ls_spill_jump();
    ls_comm_pulse(job->comm);
    if (!job->log.stop_requested) return 0;
    return LS_ERROR(err, LOCKSTEP_STOPPED, "stopped on request; nothing was written");
}
