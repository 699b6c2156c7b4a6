/* npz.c: NumPy's zip archives of .npy files, through libzip. */
#include <string.h>
#include <sys/stat.h>
#include <zip.h>

#include "data/pack/container.h"

static int refuse(const char *path, zip_error_t *error, ls_error *err) {
    return LS_REFUSE(err, "%s: cannot read the zip archive: %s; copy or download it again", path,
                     zip_error_strerror(error));
}

static int read_member(int64_t *got, void *bytes, int64_t size, ls_byte_stream *stream,
                       ls_error *err) {
    *got = size ? zip_fread(stream->file, bytes, (zip_uint64_t)size) : 0;
    /* libzip may keep a fault, such as a wrong checksum, for the next call. */
    if (*got >= 0 && (*got == size || zip_fread(stream->file, &(char){0}, 1) >= 0)) return 0;
    return refuse(stream->path, zip_file_get_error(stream->file), err);
}

static void close_member(ls_byte_stream *stream) {
    zip_fclose(stream->file);
}

/* Leaves the stream at its start. */
static int open_index(ls_byte_stream *stream, ls_container *container, int64_t index,
                      ls_error *err) {
    zip_t *archive = container->state;
    zip_stat_t facts;
    struct stat info;
    const char *path;
    ls_stream_close(stream);
    if (zip_stat_index(archive, (zip_uint64_t)index, 0, &facts))
        return refuse(container->path, zip_get_error(archive), err);
    LS_TRY(LS_PRINT(path, &container->pool, err, "%s:%s", container->path, facts.name));
    if (stat(container->path, &info) ||
        facts.size > (uint64_t)ls_times(info.st_size, LS_DEFLATE_BEST_RATIO))
        return LS_REFUSE(
            err, "%s: claims more than the archive can hold; copy or download it again", path);
    zip_file_t *file = zip_fopen_index(archive, (zip_uint64_t)index, 0);
    if (!file) return refuse(path, zip_get_error(archive), err);
    *stream = (ls_byte_stream){path,
                               file,
                               (int64_t)facts.size,
                               .one_way = true,
                               .read = read_member,
                               .close = close_member};
    return 0;
}

static int open_member(ls_byte_stream *stream, ls_container *container, const ls_member *member,
                       ls_error *err) {
    ls_array_header header;
    LS_TRY(open_index(stream, container, member->index, err));
    return ls_parse_npy(&header, stream, NULL, err);
}

static int add_member(ls_container *container, int64_t index, const char *name, ls_error *err) {
    ls_byte_stream stream = {0};
    ls_member member = {.index = index};
    int status = open_index(&stream, container, index, err);
    if (!status) status = ls_parse_npy(&member.header, &stream, NULL, err);
    member.bytes = stream.size;
    ls_stream_close(&stream);
    LS_TRY(status);
    if (member.header.odd) member.fault = LS_ODD_NPY;
    LS_TRY(LS_PRINT(member.name, &container->pool, err, "%.*s", (int)strlen(name) - 4, name));
    return ls_add_member(container, member, err);
}

/* Other programs' files are zip archives too, and the names inside tell whose. */
static int refuse_other(const ls_container *container, zip_t *archive, ls_error *err) {
    static const struct {
        const char *name, *what;
    } known[] = {
        {"data.pkl", "a PyTorch file; save its tensors with numpy.savez"},
        {"workbook.xml", "an Excel workbook; save the sheet as CSV in UTF-8"},
        {"workbook.bin", "an Excel workbook; save the sheet as CSV in UTF-8"},
        {"content.xml", "an OpenDocument file; save the sheet as CSV in UTF-8"},
        {"model.weights.h5", "a Keras model, not data; name the data"},
        {".zarray", "a zipped Zarr store; save its arrays as HDF5 or with numpy.savez"},
    };
    const char *what = "a zip archive with no .npy file in it; unzip it, and name what comes out";
    for (int i = 0; i < LS_COUNT(known); i++)
        if (zip_name_locate(archive, known[i].name, ZIP_FL_NODIR) >= 0) what = known[i].what;
    return LS_REFUSE(err, "%s: this is %s", container->path, what);
}

static void close_npz(ls_container *container) {
    zip_discard(container->state);
}

int ls_open_npz(ls_container *container, ls_error *err) {
    int code;
    zip_t *archive = container->state = zip_open(container->path, ZIP_RDONLY, &code);
    if (!archive) {
        zip_error_t error;
        zip_error_init_with_code(&error, code);
        int status =
            code == ZIP_ER_NOZIP
                ? LS_REFUSE(err, "%s: the zip archive is cut off; copy or download it again",
                            container->path)
                : refuse(container->path, &error, err);
        zip_error_fini(&error);
        return status;
    }
    container->close = close_npz;
    container->open_member = open_member;
    for (int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        const char *name = zip_get_name(archive, (zip_uint64_t)i, 0);
        if (!name) return refuse(container->path, zip_get_error(archive), err);
        if (ls_ends_with(name, ".npy") && *basename(name) != '.')
            LS_TRY(add_member(container, i, name, err));
    }
    if (zip_name_locate(archive, "format.npy", 0) >= 0 &&
        zip_name_locate(archive, "shape.npy", 0) >= 0)
        return LS_REFUSE(err,
                         "%s: this is a SciPy sparse matrix; save its toarray() with numpy.save",
                         container->path);
    return container->count ? 0 : refuse_other(container, archive, err);
}
