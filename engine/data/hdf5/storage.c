#include "data/hdf5/storage.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "data/form.h"
#include "data/hdf5/lzf.h"

enum { DEEPEST_SOURCE = 8 };

typedef struct {
    ls_array_facts *facts;
    const char *path, *name;
    hid_t dataset, creation;
    int depth; /* of virtual datasets above this one */
} examination;

static int examine(ls_h5_scope *scope, examination *self, hid_t file, ls_error *err);

static int damaged(const examination *self, ls_error *err) {
    return LS_REFUSE(err, "%s: cannot open %s: %s; check that the file is whole", self->path,
                     self->name, ls_h5_reason().text);
}

static int missing_filter(const examination *self, H5Z_filter_t id, ls_error *err) {
    static const struct {
        H5Z_filter_t id;
        const char *name, *package;
    } known[] = {
        {307, "bzip2", "hdf5-filter-plugin"},
        {32001, "Blosc", "hdf5-filter-plugin-blosc-serial"},
        {32004, "LZ4", "hdf5-filter-plugin"},
        {32008, "bitshuffle", "bitshuffle"},
        {32013, "ZFP", "hdf5-filter-plugin-zfp-serial"},
    };
    for (int i = 0; i < LS_COUNT(known); i++)
        if (known[i].id == id)
            return LS_REFUSE(err,
                             "%s: %s needs the %s filter (%d), which HDF5 cannot find; install the "
                             "package %s, or set HDF5_PLUGIN_PATH",
                             self->path, self->name, known[i].name, id, known[i].package);
    return LS_REFUSE(err,
                     "%s: %s needs filter %d, which HDF5 cannot find; set HDF5_PLUGIN_PATH to the "
                     "folder of its plugin, or save the data with gzip",
                     self->path, self->name, id);
}

static int examine_chunks(const examination *self, ls_error *err) {
    hsize_t chunk[H5S_MAX_RANK];
    int rank = H5Pget_chunk(self->creation, H5S_MAX_RANK, chunk);
    int filters = rank < 0 ? -1 : H5Pget_nfilters(self->creation);
    if (filters < 0) return damaged(self, err);
    for (unsigned i = 0; i < (unsigned)filters; i++) {
        H5Z_filter_t id = H5Pget_filter2(self->creation, i, NULL, NULL, NULL, 0, NULL, NULL);
        if (id < 0) return damaged(self, err);
        if (H5Zfilter_avail(id) <= 0 && !(id == LS_LZF_FILTER && ls_register_lzf()))
            return missing_filter(self, id, err);
    }
    self->facts->filtered |= filters > 0;
    /* A virtual dataset goes by the largest chunks of its sources. */
    for (int axis = 0; axis < rank && rank == self->facts->rank; axis++)
        self->facts->chunk[axis] = ls_max(self->facts->chunk[axis], (int64_t)chunk[axis]);
    return 0;
}

/* Looks where HDF5 will: at an absolute name, under HDF5_VDS_PREFIX, beside the virtual file, and
 * in the working directory. */
static bool find_source(char found[PATH_MAX], const char *name, const char *virtual_path) {
    if (!strcmp(name, ".")) return snprintf(found, PATH_MAX, "%s", virtual_path) < PATH_MAX;
    if (*name == '/') {
        if (snprintf(found, PATH_MAX, "%s", name) < PATH_MAX && !access(found, F_OK)) return true;
        name = strrchr(name, '/') + 1;
    }
    const char *slash = strrchr(virtual_path, '/'), *prefix = getenv("HDF5_VDS_PREFIX");
    int folder = slash ? (int)(slash - virtual_path) + 1 : 0;
    while (prefix && *prefix) {
        static const char origin[] = "${ORIGIN}";
        bool relative = !strncmp(prefix, origin, strlen(origin));
        prefix += relative ? strlen(origin) : 0;
        int length = (int)strcspn(prefix, ":");
        if (snprintf(found, PATH_MAX, "%.*s%s%.*s/%s", relative ? folder : 0, virtual_path,
                     relative ? "./" : "", length, prefix, name) < PATH_MAX &&
            !access(found, F_OK))
            return true;
        prefix += length + (prefix[length] == ':');
    }
    if (snprintf(found, PATH_MAX, "%.*s%s", folder, virtual_path, name) < PATH_MAX &&
        !access(found, F_OK))
        return true;
    return snprintf(found, PATH_MAX, "%s", name) < PATH_MAX && !access(found, F_OK);
}

static int examine_source(ls_h5_scope *scope, const examination *self, size_t index,
                          ls_error *err) {
    char file_name[PATH_MAX] = "", name[PATH_MAX] = "", path[PATH_MAX];
    hid_t mapped = ls_h5_keep(scope, H5Pget_virtual_vspace(self->creation, index)), file;
    if (mapped < 0 || H5Pget_virtual_filename(self->creation, index, file_name, PATH_MAX - 1) < 0 ||
        H5Pget_virtual_dsetname(self->creation, index, name, PATH_MAX - 1) < 0)
        return damaged(self, err);
    /* With a pattern, the dataset ends where its sources do. */
    if (strstr(file_name, "%b") || strstr(name, "%b")) return 0;
    if (!find_source(path, file_name, self->path))
        return LS_REFUSE(err,
                         "%s: %s is a virtual dataset whose source %s is missing; put it beside "
                         "this file, or set HDF5_VDS_PREFIX to its folder",
                         self->path, self->name, file_name);
    examination source = {self->facts, path, name, .depth = self->depth + 1};
    int status = ls_h5_open(&file, scope, path, err);
    if (!status) status = examine(scope, &source, file, err);
    if (!status && H5Sget_simple_extent_npoints(ls_h5_keep(scope, H5Dget_space(source.dataset))) <
                       H5Sget_select_npoints(mapped))
        status = LS_REFUSE(err, "%s: %s is shorter than it was; restore it", path, name);
    if (status)
        ls_error_place(err, "%s: a source of the virtual dataset %s", self->path, self->name);
    return status;
}

static int examine_sources(const examination *self, ls_error *err) {
    size_t count;
    if (H5Pget_virtual_count(self->creation, &count) < 0) return damaged(self, err);
    if (self->depth == DEEPEST_SOURCE)
        return LS_REFUSE(err, "%s: virtual datasets nest over %d deep; point at the real one",
                         self->path, DEEPEST_SOURCE);
    self->facts->sources += (int64_t)count;
    int status = 0;
    for (size_t index = 0; index < count && !status; index++) {
        ls_h5_scope scope = {0};
        status = examine_source(&scope, self, index, err);
        ls_h5_release(&scope);
    }
    return status;
}

static int examine(ls_h5_scope *scope, examination *self, hid_t file, ls_error *err) {
    H5D_space_status_t allocation;
    hid_t space;
    if ((self->dataset = ls_h5_keep(scope, H5Dopen2(file, self->name, H5P_DEFAULT))) < 0 ||
        (self->creation = ls_h5_keep(scope, H5Dget_create_plist(self->dataset))) < 0)
        return damaged(self, err);
    H5D_layout_t layout = H5Pget_layout(self->creation);
    if (layout == H5D_VIRTUAL) return examine_sources(self, err);
    if (layout < 0 || (space = ls_h5_keep(scope, H5Dget_space(self->dataset))) < 0 ||
        H5Dget_space_status(self->dataset, &allocation) < 0)
        return damaged(self, err);
    if (allocation == H5D_SPACE_STATUS_NOT_ALLOCATED && H5Sget_simple_extent_npoints(space) &&
        !H5Pget_external_count(self->creation))
        return LS_REFUSE(err, "%s: %s was created but never written; make the file again",
                         self->path, self->name);
    return layout == H5D_CHUNKED ? examine_chunks(self, err) : 0;
}

static ls_layout layout_attribute(ls_h5_scope *scope, hid_t dataset) {
    if (H5Aexists(dataset, "layout") <= 0) return LS_ANY_LAYOUT;
    hid_t attribute = ls_h5_keep(scope, H5Aopen(dataset, "layout", H5P_DEFAULT));
    hid_t type = ls_h5_memory_type(scope, (ls_element){LS_STRING, LS_NAME_BYTES});
    char *text = NULL;
    ls_layout found = LS_ANY_LAYOUT;
    if (H5Sget_simple_extent_npoints(ls_h5_keep(scope, H5Aget_space(attribute))) != 1 ||
        H5Aread(attribute, type, &text) < 0 || !text)
        return found;
    for (ls_layout layout = LS_NHWC; layout <= LS_NCL; layout++)
        if (!strcmp(text, ls_layout_name(layout))) found = layout;
    H5free_memory(text);
    return found;
}

int ls_examine_storage(ls_array_facts *facts, hid_t file, const char *path, ls_error *err) {
    ls_h5_scope scope = {0};
    examination top = {facts, path, facts->name, .depth = 0};
    int status = examine(&scope, &top, file, err);
    if (!status) {
        facts->matlab = H5Aexists(top.dataset, "MATLAB_class") > 0;
        facts->layout = layout_attribute(&scope, top.dataset);
    }
    ls_h5_release(&scope);
    return status;
}
