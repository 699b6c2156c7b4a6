#include "data/pack/source.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "data/files.h"
#include "data/image/path_table.h"
#include "data/pack/header.h"
#include "data/table/file_table.h"

typedef enum { STORED, ARRAYS, TABLE } kind;

/* Files that people often mistake for data that can be read. */
static int refuse_known(const char *path, const char *start, int64_t size, ls_error *err) {
    static const struct {
        int offset;
        const char *signature, *what;
    } known[] = {
        {0, "PK\x03\x04",
         "a zip archive, as .npz and .xlsx files are; unzip it, or save it as CSV"},
        {257, "ustar", "a tar archive; extract it, and name the files in it"},
        {0, "\x80\x02", "a Python pickle; save it as .npy, or get CIFAR's binary version"},
        {0, "\x80\x04", "a Python pickle; save it as .npy"},
        {0, "PAR1", "Parquet; save it as CSV"},
        {0, "\xff\xfe", "UTF-16 text; save it as CSV in UTF-8"},
        {0, "\xfe\xff", "UTF-16 text; save it as CSV in UTF-8"},
        {0, "version https://git-lfs", "a Git LFS pointer; run git lfs pull"},
        {0, "<!DOCTYPE", "an HTML page; download the data again"},
        {0, "<!doctype", "an HTML page; download the data again"},
        {0, "<html", "an HTML page; download the data again"},
    };
    for (int i = 0; i < LS_COUNT(known); i++) {
        size_t length = strlen(known[i].signature);
        if (known[i].offset + (int64_t)length <= size &&
            !memcmp(start + known[i].offset, known[i].signature, length))
            return LS_REFUSE(err, "%s: this is %s", path, known[i].what);
    }
    return 0;
}

static int kind_of_bytes(kind *found, const char *path, const char *start, int64_t size,
                         ls_error *err) {
    if (!size) return LS_REFUSE(err, "%s: the file is empty; export or download it again", path);
    *found = ls_header_parser_for(path, start, size) ? ARRAYS : TABLE;
    if (*found == ARRAYS) return 0;
    if (!strncmp(start, "\x89HDF", 4) || (size > 516 && !strncmp(start + 512, "\x89HDF", 4)) ||
        !strncmp(start, "MATLAB", 6))
        *found = STORED;
    if (*found == STORED) return 0;
    LS_TRY(refuse_known(path, start, size, err));
    if (!memchr(start, 0, (size_t)size) || ls_ends_with(path, ".csv")) return 0;
    return LS_REFUSE(err,
                     "%s: not in a format that Lockstep reads; give IDX, CIFAR binary (named "
                     ".bin), .npy, CSV, HDF5 or a folder of photos",
                     path);
}

/* What is not a plain file is left to the catalog, which reads it or says why not. */
static int kind_of(kind *found, const char *path, ls_error *err) {
    struct stat info;
    *found = STORED;
    if (stat(path, &info) || !S_ISREG(info.st_mode) || ls_is_photo_file(path) ||
        ls_is_hdf5_name(path))
        return 0;
    ls_byte_stream stream = {0};
    char start[1024] = "";
    int64_t size;
    int status = ls_stream_open(&stream, path, err);
    if (!status) status = ls_stream_read(&size, start, sizeof start - 1, &stream, err);
    ls_stream_close(&stream);
    return status ? status : kind_of_bytes(found, path, start, size, err);
}

static int add_matches(const char ***paths, int *count, const char *name, ls_pool *pool,
                       ls_error *err) {
    struct stat info;
    glob_t matches = {0};
    bool matched = stat(name, &info) && !glob(name, GLOB_TILDE, NULL, &matches);
    int status = 0;
    for (size_t i = 0; i < (matched ? matches.gl_pathc : 1) && !status; i++) {
        status = LS_GROW(*paths, *count, pool, err);
        if (!status)
            status = LS_PRINT((*paths)[(*count)++], pool, err, "%s",
                              matched ? matches.gl_pathv[i] : name);
    }
    globfree(&matches);
    return status;
}

static int find_kind(kind *found, ls_pack_source *source, ls_error *err) {
    const ls_source_request *request = &source->request;
    lockstep_strings names = request->names;
    const char **paths = NULL;
    int count = 0;
    for (int i = 0; i < names.count; i++)
        LS_TRY(add_matches(&paths, &count, names.items[i], &source->pool, err));
    source->paths = (lockstep_strings){paths, count};
    *found = STORED;
    for (int i = 0; i < count; i++) {
        kind its;
        struct stat info;
        LS_TRY(kind_of(&its, paths[i], err));
        if (its == TABLE && request->wants_inputs &&
            ls_lists_photos(request->job, request->settings, paths[i])) {
            if (count > 1 || strcmp(paths[i], names.items[0]) != 0)
                return ls_refuse_more_tables(paths[i], err);
            its = STORED;
        }
        if (i && its != *found) {
            const char *other = its == STORED ? paths[i] : paths[0];
            if ((its == STORED || *found == STORED) && stat(other, &info) && !strchr(other, ':'))
                return LS_REFUSE(err, "%s: no such file; check the path", other);
            return LS_REFUSE(err,
                             "%s: not the same kind of file as %s; pack them apart, or if it holds "
                             "the labels, put --labels before it",
                             paths[i], paths[0]);
        }
        *found = its;
    }
    return 0;
}

int ls_source_open(ls_pack_source *source, const ls_source_request *request, ls_error *err) {
    *source = (ls_pack_source){.request = *request};
    kind found;
    LS_TRY(find_kind(&found, source, err));
    if (found == ARRAYS) return ls_open_arrays(source, err);
    return found == TABLE ? ls_open_table(source, err) : ls_open_stored(source, err);
}

void ls_source_close(ls_pack_source *source) {
    if (source->close) source->close(source);
    ls_pool_free(&source->pool);
    *source = (ls_pack_source){0};
}

int64_t ls_bytes_to_pack(lockstep_job *job, const ls_data_settings *settings,
                         lockstep_strings names) {
    ls_pack_source source = {.request = {job, settings, names, .wants_inputs = true}};
    ls_error unused;
    kind found = STORED;
    /* Packing will come upon the same fault, and name it. */
    int64_t bytes = find_kind(&found, &source, &unused) || found != STORED ? 0 : -1;
    struct stat info;
    for (int i = 0; bytes >= 0 && i < source.paths.count; i++)
        if (!stat(source.paths.items[i], &info)) bytes += info.st_size;
    ls_source_close(&source);
    return bytes;
}

const ls_voice *ls_source_voice(const ls_pack_source *source) {
    static const ls_voice unheard;
    return source->request.silent ? &unheard : &source->request.job->voice;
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
    ls_comm_pulse(job->comm);
    if (!job->voice.stop_requested) return 0;
    return LS_ERROR(err, LOCKSTEP_STOPPED, "stopped on request; nothing was written");
}
