#include "data/hdf5/coverage.h"

#include <string.h>

typedef struct {
    int rank;
    hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
} slab;

/* Returns the axis along which the selection has no end, or -1. */
static int unlimited_axis(slab *regular, hid_t selection) {
    regular->rank = H5Sget_simple_extent_ndims(selection);
    if (H5Sget_select_type(selection) != H5S_SEL_HYPERSLABS ||
        H5Sis_regular_hyperslab(selection) <= 0 ||
        H5Sget_regular_hyperslab(selection, regular->start, regular->stride, regular->count,
                                 regular->block) < 0)
        return -1;
    for (int axis = 0; axis < regular->rank; axis++)
        if (regular->count[axis] == H5S_UNLIMITED || regular->block[axis] == H5S_UNLIMITED)
            return axis;
    return -1;
}

bool ls_is_unlimited(hid_t selection) {
    slab regular;
    return unlimited_axis(&regular, selection) >= 0;
}

/* Goes through the chunks in order, and so stops within one more than there are in the file. */
static void scan_chunks(ls_gap *gap, hid_t dataset, const slab *chunks, const hsize_t *last) {
    hsize_t at[H5S_MAX_RANK], size;
    memcpy(at, chunks->start, sizeof at);
    for (int axis = 0; axis >= 0;) {
        if (H5Dget_chunk_storage_size(dataset, at, &size) < 0 || !size) {
            *gap = (ls_gap){true, (int64_t)at[0]};
            return;
        }
        for (axis = chunks->rank - 1; axis >= 0; axis--) {
            if ((at[axis] += chunks->block[axis]) <= last[axis]) break;
            at[axis] = chunks->start[axis];
        }
    }
}

static bool find_missing_chunk(ls_gap *gap, ls_h5_scope *scope, hid_t dataset, hid_t creation,
                               hid_t wanted) {
    slab chunks = {0};
    hsize_t dims[H5S_MAX_RANK], last[H5S_MAX_RANK], stored;
    hid_t space = ls_h5_keep(scope, H5Dget_space(dataset));
    if ((chunks.rank = H5Sget_simple_extent_dims(space, dims, NULL)) < 0 ||
        H5Pget_chunk(creation, H5S_MAX_RANK, chunks.block) != chunks.rank ||
        H5Dget_num_chunks(dataset, space, &stored) < 0)
        return false;
    double needed = 1;
    for (int axis = 0; axis < chunks.rank; axis++) {
        hsize_t along = dims[axis] / chunks.block[axis] + (dims[axis] % chunks.block[axis] != 0);
        needed *= (double)along;
    }
    if ((double)stored >= needed) return true;
    bool whole =
        wanted < 0 || H5Sget_select_type(wanted) != H5S_SEL_HYPERSLABS || ls_is_unlimited(wanted);
    if (H5Sget_select_bounds(whole ? space : wanted, chunks.start, last) < 0) return false;
    for (int axis = 0; axis < chunks.rank; axis++)
        chunks.start[axis] -= chunks.start[axis] % chunks.block[axis];
    scan_chunks(gap, dataset, &chunks, last);
    return true;
}

bool ls_find_missing_chunk(ls_gap *gap, hid_t dataset, hid_t creation, hid_t wanted) {
    ls_h5_scope scope = {0};
    bool done = find_missing_chunk(gap, &scope, dataset, creation, wanted);
    ls_h5_release(&scope);
    return done;
}

/* A mapping with no end goes as far as the dataset does. */
static bool take_away(hid_t rest, hid_t mapped, const hsize_t *dims) {
    slab regular;
    int axis = unlimited_axis(&regular, mapped);
    if (H5Sget_select_type(mapped) == H5S_SEL_ALL) return H5Sselect_none(rest) >= 0;
    if (H5Sget_select_type(mapped) == H5S_SEL_NONE) return true;
    if (axis < 0) return H5Smodify_select(rest, H5S_SELECT_NOTB, mapped) >= 0;
    if (regular.start[axis] >= dims[axis]) return true;
    hsize_t length = dims[axis] - regular.start[axis];
    if (regular.block[axis] == H5S_UNLIMITED)
        regular.block[axis] = length;
    else
        regular.count[axis] = (length - 1) / regular.stride[axis] + 1;
    return H5Sselect_hyperslab(rest, H5S_SELECT_NOTB, regular.start, regular.stride, regular.count,
                               regular.block) >= 0;
}

static bool find_unmapped(ls_gap *gap, ls_h5_scope *scope, hid_t dataset, hid_t creation) {
    hsize_t first[H5S_MAX_RANK] = {0}, last[H5S_MAX_RANK], dims[H5S_MAX_RANK];
    hid_t rest = ls_h5_keep(scope, H5Dget_space(dataset));
    size_t count;
    int rank = H5Sget_simple_extent_dims(rest, dims, NULL);
    if (rank < 0 || H5Pget_virtual_count(creation, &count) < 0) return false;
    if (!rank || !H5Sget_simple_extent_npoints(rest)) return true;
    bool done = H5Sselect_hyperslab(rest, H5S_SELECT_SET, first, NULL, dims, NULL) >= 0;
    for (size_t index = 0; done && index < count && H5Sget_select_npoints(rest) > 0; index++) {
        ls_h5_scope passing = {0};
        hid_t mapped = ls_h5_keep(&passing, H5Pget_virtual_vspace(creation, index));
        done = mapped >= 0 && take_away(rest, mapped, dims);
        ls_h5_release(&passing);
    }
    if (!done || !H5Sget_select_npoints(rest)) return done;
    if (H5Sget_select_bounds(rest, first, last) < 0) return false;
    *gap = (ls_gap){true, (int64_t)first[0]};
    return true;
}

bool ls_find_unmapped(ls_gap *gap, hid_t dataset, hid_t creation) {
    ls_h5_scope scope = {0};
    bool done = find_unmapped(gap, &scope, dataset, creation);
    ls_h5_release(&scope);
    return done;
}
