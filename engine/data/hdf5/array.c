#include "data/hdf5/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "data/digest.h"
#include "data/hdf5/members.h"
#include "data/stamps.h"

/* HDF5 takes some 5 KiB for each chunk that one read touches. */
enum { MOST_CHUNKS_AT_ONCE = 64 };

struct ls_array {
    const char *path;
    const ls_array_facts *facts;
    ls_h5_scope scope;
    hid_t file, dataset, space, memory_type;
    ls_members members;
    bool variable_strings;
    hvl_t encoded;
};

/* A part of a dataset. */
typedef struct {
    hsize_t start[LS_MOST_AXES], count[LS_MOST_AXES];
} box;

static int sample_axis(const ls_array_facts *facts) {
    return facts->samples_last ? facts->rank - 1 : 0;
}

const char *ls_array_base_name(const ls_array_facts *facts) {
    return facts->attribute_at ? facts->name + facts->attribute_at + 1
                               : strrchr(facts->name, '/') + 1;
}

int64_t ls_array_elements(const ls_array_facts *facts) {
    return ls_times_all(facts->dims, facts->rank);
}

int ls_array_long_axes(const ls_array_facts *facts) {
    int count = 0;
    for (int axis = 0; axis < facts->rank; axis++)
        count += facts->dims[axis] != 1;
    return count;
}

int64_t ls_array_rows(const ls_array_facts *facts) {
    return facts->dims[sample_axis(facts)];
}

ls_row_form ls_array_stored_form(const ls_array_facts *facts) {
    ls_row_form form = {.element = facts->element, .rank = facts->rank - 1};
    const int64_t *dims = facts->dims + !facts->samples_last;
    for (int axis = 0; axis < form.rank; axis++)
        form.dims[axis] = dims[facts->reversed ? form.rank - 1 - axis : axis];
    return form;
}

ls_row_form ls_array_row_form(const ls_array_facts *facts) {
    ls_row_form form = ls_array_stored_form(facts);
    if (facts->packing.bytes) form.element = (ls_element){LS_REAL, facts->packing.bytes};
    form.gaps = facts->packing.fill_count > 0;
    return form;
}

int64_t ls_array_chunk_bytes(const ls_array_facts *facts) {
    int64_t bytes = ls_is_number(facts->element) ? facts->element.bytes : LS_SIZEOF(hvl_t);
    for (int axis = 0; axis < facts->rank; axis++)
        bytes = ls_times(bytes, facts->chunk[axis]);
    return bytes;
}

int64_t ls_array_block_rows(const ls_array_facts *facts) {
    if (ls_is_ragged(facts->element)) return 1;
    ls_row_form form = ls_array_stored_form(facts);
    int64_t rows = ls_ceil_div(LS_BLOCK_BYTES, ls_max(ls_row_bytes(&form), 1));
    int64_t chunk_rows = facts->chunk[sample_axis(facts)];
    /* There each element of a row takes a read of its own, which should be worth its cost. */
    if (facts->samples_last && !chunk_rows) rows = ls_max(rows, 512 / facts->element.bytes);
    return ls_min(ls_round_up(rows, ls_max(chunk_rows, 1)), ls_array_rows(facts));
}

static bool is_rearranged(const ls_array_facts *facts) {
    ls_row_form form = ls_array_row_form(facts);
    return ls_row_elements(&form) > 1 && (facts->samples_last || facts->reversed);
}

int64_t ls_array_buffer_bytes(const ls_array_facts *facts, int64_t rows) {
    ls_row_form form = ls_array_row_form(facts);
    return ls_times(ls_row_bytes(&form), is_rearranged(facts) ? 2 * rows : rows);
}

/* Plain chunks of whole rows go straight to the caller. Any other is read whole and picked from,
 * which takes a cache that holds one. */
static int64_t cache_bytes(const ls_array_facts *facts) {
    bool direct = !facts->filtered && !facts->samples_last && ls_is_number(facts->element);
    for (int axis = 1; axis < facts->rank; axis++)
        direct &= facts->chunk[axis] == facts->dims[axis];
    int64_t chunk = ls_array_chunk_bytes(facts);
    return direct || !chunk ? 0 : ls_max(chunk, 256 * LS_KIB);
}

int64_t ls_array_library_bytes(const ls_array_facts *facts) {
    ls_row_form form = ls_array_stored_form(facts);
    /* A sample of its own may be one chunk, which is cached, and comes in compressed. */
    if (facts->apart) return facts->member_bytes + 3 * ls_row_bytes(&form);
    int64_t chunk = ls_array_chunk_bytes(facts), cache = cache_bytes(facts);
    /* The chunk that is coming in, and its compressed form. */
    int64_t passing = !cache ? 0 : facts->filtered ? 2 * chunk : chunk;
    /* The nodes of the index that are cached, and the chunks of one read. */
    int64_t chunks = chunk > 0;
    for (int axis = 0; chunk && axis < facts->rank; axis++)
        chunks = ls_times(chunks, ls_ceil_div(facts->dims[axis], facts->chunk[axis]));
    int64_t index =
        ls_min(chunks * 512, 2 * LS_MIB) + ls_min(chunks, MOST_CHUNKS_AT_ONCE) * 8 * LS_KIB;
    return cache + passing + index + facts->sources * (cache + 600 * LS_KIB);
}

ls_array *ls_array_new(ls_pool *pool, ls_error *err) {
    return ls_pool_take(pool, 1, sizeof(ls_array), err);
}

static void close_locked(ls_array *array) {
    H5free_memory(array->encoded.p);
    ls_h5_release(&array->scope);
    ls_members_close(&array->members);
    *array = (ls_array){0};
}

void ls_array_close(ls_array *array) {
    if (!array || !array->path) return;
    ls_h5_enter();
    close_locked(array);
    ls_h5_leave();
}

/* HDF5 converts strings only within one character set, and not between fixed and variable. */
static bool choose_memory_type(ls_array *array) {
    ls_element element = array->facts->element;
    if (ls_is_number(element) || element.kind == LS_TOKENS)
        return (array->memory_type = ls_h5_memory_type(&array->scope, element)) >= 0;
    hid_t stored = ls_h5_keep(&array->scope, H5Dget_type(array->dataset));
    hid_t type = array->memory_type = ls_h5_keep(&array->scope, H5Tcopy(stored));
    if (type < 0 || ls_is_ragged(element)) return type >= 0;
    array->variable_strings = H5Tis_variable_str(type) > 0;
    return array->variable_strings ||
           (H5Tset_size(type, LS_NAME_BYTES) >= 0 && H5Tset_strpad(type, H5T_STR_NULLTERM) >= 0);
}

static int open_locked(ls_array *array, ls_error *err) {
    const ls_array_facts *facts = array->facts;
    ls_h5_scope *scope = &array->scope;
    LS_TRY(ls_h5_open(&array->file, scope, array->path, err));
    if (facts->apart) return ls_members_open(&array->members, array->file, facts, array->path, err);
    /* Told to drop whole-read chunks first, HDF5 keeps all others, past the size of its cache. */
    hid_t access = ls_h5_keep(scope, H5Pcreate(H5P_DATASET_ACCESS));
    if (access < 0 || H5Pset_chunk_cache(access, 101, (size_t)cache_bytes(facts), 0) < 0 ||
        (array->dataset = ls_h5_keep(scope, H5Dopen2(array->file, facts->name, access))) < 0 ||
        (array->space = ls_h5_keep(scope, H5Dget_space(array->dataset))) < 0 ||
        !choose_memory_type(array))
        return ls_h5_refuse_unopened(array->path, facts->name, ls_h5_reason().text, err);
    if (H5Sget_simple_extent_ndims(array->space) != facts->rank)
        return LS_REFUSE(err, "%s: " LS_CHANGED_TEXT, array->path);
    return 0;
}

int ls_array_open(ls_array *array, const char *path, const ls_array_facts *facts, ls_error *err) {
    ls_h5_enter();
    close_locked(array);
    array->path = path;
    array->facts = facts;
    int status = open_locked(array, err);
    ls_h5_leave();
    return status;
}

static box rows_box(const ls_array_facts *facts, int64_t first, int64_t count) {
    box rows = {0};
    for (int axis = 0; axis < facts->rank; axis++)
        rows.count[axis] = (hsize_t)facts->dims[axis];
    rows.start[sample_axis(facts)] = (hsize_t)first;
    rows.count[sample_axis(facts)] = (hsize_t)count;
    return rows;
}

/* Halves `piece` between two chunks, if it touches too many. */
static bool split_box(box *rest, box *piece, const ls_array_facts *facts) {
    int64_t chunks = 1, cut = 0;
    int cut_axis = 0;
    for (int axis = facts->rank - 1; axis >= 0; axis--) {
        int64_t chunk = facts->chunk[axis], start = (int64_t)piece->start[axis];
        if (!chunk) return false;
        int64_t along = (start + (int64_t)piece->count[axis] - 1) / chunk - start / chunk + 1;
        chunks = ls_times(chunks, along);
        if (along < 2) continue;
        cut_axis = axis;
        cut = (start / chunk + along / 2) * chunk - start;
    }
    if (chunks <= MOST_CHUNKS_AT_ONCE) return false;
    *rest = *piece;
    piece->count[cut_axis] = (hsize_t)cut;
    rest->start[cut_axis] += (hsize_t)cut;
    rest->count[cut_axis] -= (hsize_t)cut;
    return true;
}

/* `buffer` and the space `memory` are for all of `whole`. */
static bool read_piece(void *buffer, hid_t memory, const ls_array *array, const box *whole,
                       box piece) {
    box rest;
    if (split_box(&rest, &piece, array->facts))
        return read_piece(buffer, memory, array, whole, piece) &&
               read_piece(buffer, memory, array, whole, rest);
    hsize_t within[LS_MOST_AXES];
    for (int axis = 0; axis < array->facts->rank; axis++)
        within[axis] = piece.start[axis] - whole->start[axis];
    return (!memcmp(&piece, whole, sizeof piece) ||
            H5Sselect_hyperslab(memory, H5S_SELECT_SET, within, NULL, piece.count, NULL) >= 0) &&
           H5Sselect_hyperslab(array->space, H5S_SELECT_SET, piece.start, NULL, piece.count,
                               NULL) >= 0 &&
           H5Dread(array->dataset, array->memory_type, memory, array->space, H5P_DEFAULT, buffer) >=
               0;
}

static int read_box(void *buffer, ls_array *array, const box *part, ls_error *err) {
    ls_h5_scope scope = {0};
    int status = 0;
    ls_h5_enter();
    /* A memory space of the same shape keeps HDF5 on its fast path. */
    hid_t memory = ls_h5_keep(&scope, H5Screate_simple(array->facts->rank, part->count, NULL));
    if (memory < 0 || !read_piece(buffer, memory, array, part, *part))
        status = LS_REFUSE(err,
                           "%s, row %" PRId64 " or soon after: cannot read %s: %s; the file is "
                           "damaged, so copy it again",
                           array->path, (int64_t)part->start[sample_axis(array->facts)],
                           array->facts->name, ls_h5_reason().text);
    ls_h5_release(&scope);
    ls_h5_leave();
    return status;
}

/* Reads pointers into the start of `buffer`, then replaces them, last first, with their text. */
static int read_strings(char *buffer, ls_array *array, const box *rows, int64_t count,
                        ls_error *err) {
    LS_TRY(read_box(buffer, array, rows, err));
    ls_h5_enter();
    for (int64_t i = count - 1; i >= 0; i--) {
        char *text;
        memcpy(&text, buffer + i * LS_SIZEOF(text), sizeof text);
        snprintf(buffer + i * LS_NAME_BYTES, LS_NAME_BYTES, "%s", text ? text : "");
        H5free_memory(text);
    }
    ls_h5_leave();
    return 0;
}

static int read_members(char *buffer, ls_array *array, int64_t first, int64_t count,
                        ls_error *err) {
    ls_row_form form = ls_array_stored_form(array->facts);
    int status = 0;
    ls_h5_enter();
    for (int64_t i = 0; i < count && !status; i++)
        status = ls_member_read(buffer + i * ls_row_bytes(&form), array->file, &array->members,
                                array->facts, first + i, array->path, err);
    ls_h5_leave();
    return status;
}

static int read_stored(void *buffer, ls_array *array, int64_t first, int64_t count, ls_error *err) {
    const ls_array_facts *facts = array->facts;
    if (facts->apart) return read_members(buffer, array, first, count, err);
    ls_row_form form = ls_array_stored_form(facts);
    box rows = rows_box(facts, first, count);
    if (array->variable_strings)
        return read_strings(buffer, array, &rows, count * ls_row_elements(&form), err);
    if (!is_rearranged(facts)) return read_box(buffer, array, &rows, err);

    int64_t size = ls_row_bytes(&form);
    char *stored = (char *)buffer + count * size;
    LS_TRY(read_box(stored, array, &rows, err));
    for (int64_t row = 0; row < count; row++)
        ls_row_gather((char *)buffer + row * size,
                      stored + row * (facts->samples_last ? form.element.bytes : size), &form,
                      facts->samples_last ? count : 1, facts->reversed);
    return 0;
}

int ls_array_read(void *buffer, ls_array *array, int64_t first, int64_t count, ls_error *err) {
    ls_row_form form = ls_array_stored_form(array->facts);
    LS_TRY(read_stored(buffer, array, first, count, err));
    ls_unpack(buffer, count * ls_row_elements(&form), form.element, &array->facts->packing);
    return 0;
}

int ls_array_read_box(void *buffer, ls_array *array, const int64_t *start, const int64_t *count,
                      ls_error *err) {
    box part = {0};
    int64_t elements = 1;
    for (int axis = 0; axis < array->facts->rank; axis++) {
        part.start[axis] = (hsize_t)start[axis];
        part.count[axis] = (hsize_t)count[axis];
        elements *= count[axis];
    }
    LS_TRY(read_box(buffer, array, &part, err));
    ls_unpack(buffer, elements, array->facts->element, &array->facts->packing);
    return 0;
}

int ls_array_read_encoded(const void **bytes, int64_t *size, ls_array *array, int64_t row,
                          ls_error *err) {
    ls_h5_enter();
    H5free_memory(array->encoded.p);
    ls_h5_leave();
    array->encoded = (hvl_t){0};
    box one = rows_box(array->facts, row, 1);
    LS_TRY(read_box(&array->encoded, array, &one, err));
    *bytes = array->encoded.p;
    *size = (int64_t)array->encoded.len * array->facts->element.bytes;
    return 0;
}

/* A few values from the middle of a row, all in one chunk. */
static box glimpse(const ls_array_facts *facts, int64_t row, int64_t most_values) {
    box part = rows_box(facts, row, 1);
    for (int axis = facts->rank - 1; axis >= 0; axis--) {
        if (axis == sample_axis(facts)) continue;
        int64_t length = facts->dims[axis];
        int64_t chunk = facts->chunk[axis] ? facts->chunk[axis] : length;
        int64_t count = ls_min(ls_min(chunk, length), most_values);
        int64_t start = length / 2 / count * count;
        part.start[axis] = (hsize_t)start;
        part.count[axis] = (hsize_t)ls_min(count, length - start);
        most_values /= count;
    }
    return part;
}

static int read_fill(char fill[8], ls_array *array, ls_error *err) {
    ls_h5_scope scope = {0};
    ls_h5_enter();
    hid_t creation = ls_h5_keep(&scope, H5Dget_create_plist(array->dataset));
    H5D_fill_value_t state;
    int status = 0;
    if (H5Pfill_value_defined(creation, &state) < 0 ||
        (state == H5D_FILL_VALUE_USER_DEFINED &&
         H5Pget_fill_value(creation, array->memory_type, fill) < 0))
        status = ls_h5_refuse_unopened(array->path, array->facts->name, ls_h5_reason().text, err);
    ls_h5_release(&scope);
    ls_h5_leave();
    return status;
}

static bool is_all(const char *values, int64_t size, const char *fill, int width) {
    return !memcmp(values, fill, (size_t)width) &&
           !memcmp(values, values + width, (size_t)(size - width));
}

/* Memory from `pool` that holds the row as it is stored. */
static int read_whole_row(char **values, ls_array *array, int64_t row, ls_pool *pool,
                          ls_error *err) {
    LS_TRY(LS_NEW(*values, ls_array_buffer_bytes(array->facts, 1), pool, err));
    return read_stored(*values, array, row, 1, err);
}

int ls_array_row_is_blank(bool *blank, ls_array *array, int64_t row, ls_error *err) {
    ls_row_form form = ls_array_stored_form(array->facts);
    int64_t size = form.element.bytes;
    if (ls_is_ragged(form.element)) {
        const void *unused;
        LS_TRY(ls_array_read_encoded(&unused, &size, array, row, err));
        *blank = !size;
        return 0;
    }
    char fill[8] = "", some[8 * LS_KIB], *whole;
    box part = glimpse(array->facts, row, LS_SIZEOF(some) / size);
    for (int axis = 0; axis < array->facts->rank; axis++)
        size *= (int64_t)part.count[axis];
    LS_TRY(read_fill(fill, array, err));
    LS_TRY(read_box(some, array, &part, err));
    *blank = is_all(some, size, fill, form.element.bytes);
    if (!*blank || size == ls_row_bytes(&form)) return 0;
    ls_pool pool = {0};
    int status = read_whole_row(&whole, array, row, &pool, err);
    if (!status) *blank = is_all(whole, ls_row_bytes(&form), fill, form.element.bytes);
    ls_pool_free(&pool);
    return status;
}

static int digest_member(uint64_t *digest, ls_array *array, int64_t row, ls_error *err) {
    ls_row_form form = ls_array_stored_form(array->facts);
    ls_pool pool = {0};
    char *values;
    int status = read_whole_row(&values, array, row, &pool, err);
    if (!status) *digest = ls_digest(*digest, values, ls_row_bytes(&form));
    ls_pool_free(&pool);
    return status;
}

int ls_array_digest(uint64_t *digest, ls_array *array, ls_error *err) {
    const ls_array_facts *facts = array->facts;
    if (facts->apart) return digest_member(digest, array, facts->dims[0] / 2, err);
    ls_row_form form = ls_array_stored_form(facts);
    int64_t rows = ls_array_rows(facts);
    for (int64_t third = 0; third < 3; third++) {
        char values[8 * LS_KIB] = "";
        const void *bytes = values;
        int64_t row = (rows - 1) * third / 2, size = sizeof values;
        box part = glimpse(facts, row, size / form.element.bytes);
        if (ls_is_ragged(form.element)) {
            LS_TRY(ls_array_read_encoded(&bytes, &size, array, row, err));
        } else if (form.element.kind == LS_STRING) {
            LS_TRY(read_stored(values, array, row, 1, err));
            size = (int64_t)strlen(values);
        } else if (ls_row_elements(&form) == 1) {
            int64_t count = ls_min(rows - row, size / form.element.bytes);
            LS_TRY(read_stored(values, array, row, count, err));
        } else {
            LS_TRY(read_box(values, array, &part, err));
        }
        *digest = ls_digest(*digest, bytes, size);
    }
    return 0;
}
