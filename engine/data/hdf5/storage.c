#include "data/hdf5/storage.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "data/form.h"
#include "data/hdf5/attribute.h"
#include "data/hdf5/coverage.h"
#include "data/hdf5/lzf.h"

enum { DEEPEST_SOURCE = 8 };

typedef struct {
    ls_array_facts *facts;
    const char *path, *name;
    const ls_search *search;
    hid_t wanted; /* the part of a source that is mapped, or H5I_INVALID_HID */
    hid_t dataset, creation;
    int depth; /* of virtual datasets above this one */
} examination;

static int examine(ls_h5_scope *scope, examination *self, hid_t file, ls_error *err);

static int damaged(const examination *self, ls_error *err) {
    return ls_h5_refuse_unopened(self->path, self->name, ls_h5_reason().text, err);
}

static bool takes_fill(const examination *self) {
    return self->search->settings->unwritten == LS_UNWRITTEN_FILL;
}

static int refuse_gap(const examination *self, ls_gap gap, const char *what, ls_error *err) {
    if (!gap.found) return 0;
    return LS_REFUSE(err, "%s: %s %s, first in row %" PRId64 "; " LS_UNWRITTEN_REMEDY, self->path,
                     self->name, what, gap.row);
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
    ls_gap gap = {0};
    if (!takes_fill(self) &&
        !ls_find_missing_chunk(&gap, self->dataset, self->creation, self->wanted))
        return damaged(self, err);
    return refuse_gap(self, gap, "has chunks that were never written", err);
}

/* Raw files that hold a dataset's bytes one after another. HDF5 pads a short one with zeros. */
static int examine_external(ls_h5_scope *scope, const examination *self, int64_t bytes,
                            ls_error *err) {
    char prefix[PATH_MAX] = "", name[PATH_MAX] = "", path[2 * PATH_MAX];
    hid_t access = ls_h5_keep(scope, H5Dget_access_plist(self->dataset));
    if (H5Pget_efile_prefix(access, prefix, PATH_MAX - 1) < 0) return damaged(self, err);
    for (unsigned index = 0; bytes > 0; index++) {
        off_t offset;
        hsize_t room;
        struct stat info;
        if (H5Pget_external(self->creation, index, PATH_MAX - 1, name, &offset, &room) < 0)
            return damaged(self, err);
        bool prefixed = *prefix && *name != '/';
        snprintf(path, sizeof path, "%s%s%s", prefixed ? prefix : "", prefixed ? "/" : "", name);
        int64_t needed = room < (hsize_t)bytes ? (int64_t)room : bytes;
        if (stat(path, &info))
            return LS_REFUSE(err,
                             "%s: %s is stored in the file %s, which is missing; put it there, or "
                             "set HDF5_EXTFILE_PREFIX to its folder",
                             self->path, self->name, path);
        if (info.st_size - needed < offset && !takes_fill(self))
            return LS_REFUSE(err,
                             "%s: %s is stored in the file %s, which has %" PRId64
                             " bytes and should have %" PRIu64 "; copy it again",
                             self->path, self->name, path, (int64_t)info.st_size,
                             (uint64_t)offset + (uint64_t)needed);
        LS_TRY(ls_stamps_add(self->search->stamps, path, err));
        bytes -= needed;
    }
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

/* Whether a source still reaches as far as it is mapped. */
static bool is_long_enough(ls_h5_scope *scope, const examination *source, hid_t mapped) {
    hsize_t dims[H5S_MAX_RANK], first[H5S_MAX_RANK], last[H5S_MAX_RANK];
    hid_t space = ls_h5_keep(scope, H5Dget_space(source->dataset));
    int rank = H5Sget_simple_extent_dims(space, dims, NULL);
    if (ls_is_unlimited(mapped)) return true;
    bool enough = H5Sget_simple_extent_npoints(space) >= H5Sget_select_npoints(mapped);
    if (H5Sget_select_type(source->wanted) != H5S_SEL_HYPERSLABS) return enough;
    if (H5Sget_simple_extent_ndims(source->wanted) != rank ||
        H5Sget_select_bounds(source->wanted, first, last) < 0)
        return false;
    for (int axis = 0; axis < rank; axis++)
        enough &= last[axis] < dims[axis];
    return enough;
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
    examination source = {self->facts,
                          path,
                          name,
                          self->search,
                          ls_h5_keep(scope, H5Pget_virtual_srcspace(self->creation, index)),
                          .depth = self->depth + 1};
    int status = ls_h5_open(&file, scope, path, err);
    if (!status) status = examine(scope, &source, file, err);
    if (!status && !is_long_enough(scope, &source, mapped))
        status = LS_REFUSE(err, "%s: %s is shorter than it was; restore it", path, name);
    if (status)
        ls_error_place(err, "%s: a source of the virtual dataset %s", self->path, self->name);
    return status;
}

/* Sources that may grow can be of unequal lengths, and HDF5 goes by the longest. */
static int examine_ends(ls_h5_scope *scope, const examination *self, ls_error *err) {
    hsize_t longest[H5S_MAX_RANK] = {0}, shortest[H5S_MAX_RANK] = {0};
    hid_t file, access = ls_h5_keep(scope, H5Pcreate(H5P_DATASET_ACCESS));
    ls_h5_scope passing = {0};
    LS_TRY(ls_h5_open(&file, scope, self->path, err));
    for (int round = 0; round < 2; round++) {
        bool known = H5Pset_virtual_view(access, round ? H5D_VDS_FIRST_MISSING
                                                       : H5D_VDS_LAST_AVAILABLE) >= 0;
        hid_t dataset = ls_h5_keep(&passing, H5Dopen2(file, self->name, access));
        known &= H5Sget_simple_extent_dims(ls_h5_keep(&passing, H5Dget_space(dataset)),
                                           round ? shortest : longest, NULL) >= 0;
        int status = known ? 0 : damaged(self, err);
        ls_h5_release(&passing);
        LS_TRY(status);
    }
    ls_gap gap = {memcmp(longest, shortest, sizeof longest) != 0,
                  shortest[0] < longest[0] ? (int64_t)shortest[0] : 0};
    return refuse_gap(self, gap, "is a virtual dataset with parts that have no source", err);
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
    ls_gap gap = {0};
    if (status || takes_fill(self)) return status;
    if (!ls_find_unmapped(&gap, self->dataset, self->creation)) return damaged(self, err);
    return refuse_gap(self, gap, "is a virtual dataset with parts that have no source", err);
}

static int examine_contiguous(ls_h5_scope *scope, const examination *self, ls_error *err) {
    H5D_space_status_t allocation;
    hssize_t count = H5Sget_simple_extent_npoints(ls_h5_keep(scope, H5Dget_space(self->dataset)));
    size_t size = H5Tget_size(ls_h5_keep(scope, H5Dget_type(self->dataset)));
    if (count < 0 || H5Dget_space_status(self->dataset, &allocation) < 0) return damaged(self, err);
    if (H5Pget_external_count(self->creation) > 0)
        return examine_external(scope, self, ls_times(count, (int64_t)size), err);
    if (allocation != H5D_SPACE_STATUS_NOT_ALLOCATED || !count || takes_fill(self)) return 0;
    return LS_REFUSE(err, "%s: %s was created but never written; " LS_UNWRITTEN_REMEDY, self->path,
                     self->name);
}

static int examine(ls_h5_scope *scope, examination *self, hid_t file, ls_error *err) {
    char home[PATH_MAX]; /* another file, after an external link */
    if ((self->dataset = ls_h5_keep(scope, H5Dopen2(file, self->name, H5P_DEFAULT))) < 0 ||
        (self->creation = ls_h5_keep(scope, H5Dget_create_plist(self->dataset))) < 0 ||
        H5Fget_name(self->dataset, home, sizeof home) < 0)
        return damaged(self, err);
    LS_TRY(ls_stamps_add(self->search->stamps, home, err));
    H5D_layout_t layout = H5Pget_layout(self->creation);
    if (layout < 0) return damaged(self, err);
    if (layout == H5D_CHUNKED) return examine_chunks(self, err);
    if (layout != H5D_VIRTUAL) return examine_contiguous(scope, self, err);
    examination there = *self;
    there.path = home;
    return examine_sources(&there, err);
}

static ls_layout layout_attribute(hid_t dataset) {
    char text[LS_NAME_BYTES];
    ls_h5_text(text, dataset, "layout");
    return ls_layout_named(text);
}

static bool can_grow(ls_h5_scope *scope, hid_t dataset) {
    hsize_t most[H5S_MAX_RANK];
    int rank = H5Sget_simple_extent_dims(ls_h5_keep(scope, H5Dget_space(dataset)), NULL, most);
    for (int axis = 0; axis < rank; axis++)
        if (most[axis] == H5S_UNLIMITED) return true;
    return false;
}

int ls_examine_storage(ls_array_facts *facts, hid_t file, const char *path, const ls_search *search,
                       bool labels, ls_error *err) {
    ls_h5_scope scope = {0};
    examination top = {facts, path, facts->name, search, .wanted = H5I_INVALID_HID};
    int status = examine(&scope, &top, file, err);
    if (!status) {
        facts->matlab = H5Aexists(top.dataset, "MATLAB_class") > 0;
        facts->layout = layout_attribute(top.dataset);
        facts->rows_digest = (uint64_t)ls_h5_integer(top.dataset, LS_DIGEST_ATTRIBUTE);
        status = ls_read_packing(&facts->packing, top.dataset, facts->element, labels, err);
        if (status) ls_error_place(err, "%s: %s", path, facts->name);
    }
    bool may_be_ragged = !status && facts->sources && can_grow(&scope, top.dataset);
    ls_h5_release(&scope); /* an open dataset keeps the view that it was opened with */
    if (may_be_ragged && !takes_fill(&top)) status = examine_ends(&scope, &top, err);
    ls_h5_release(&scope);
    return status;
}
