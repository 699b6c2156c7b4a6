/* Datasets are contiguous, which is the fastest layout to read in any order. */
#include "data/hdf5/writer.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "data/buffer.h"
#include "data/hdf5/attribute.h"
#include "data/hdf5/contents.h"

#define HELD_BYTES (256 * LS_KIB)
#define CONVERSION_BYTES (2 * LS_MIB) /* HDF5's own, for rows that vary in length */
enum { MOST_HELD_POINTERS = 1024 };

typedef struct {
    ls_row_form form;
    ls_h5_scope scope;
    hid_t dataset, space, type;
    ls_buffer held; /* rows that wait to be written */
    int64_t held_bytes, held_rows, written;
    int64_t sizes[MOST_HELD_POINTERS]; /* of those, if they vary */
} column_state;

struct ls_writer {
    ls_draft draft;
    ls_h5_scope scope;
    hid_t file;
    column_state *columns[LS_MOST_COLUMNS];
    int count;
};

/* Leaves HDF5, turning a failure in it into an error. */
static int leave(const ls_writer *self, bool done, ls_h5_scope *scope, ls_error *err) {
    int status =
        done ? 0
             : LS_FAIL(err, "%s: cannot write: %s; free some space or write to another disk",
                       self->draft.path, ls_h5_reason().text);
    if (scope) ls_h5_release(scope);
    ls_h5_leave();
    return status;
}

int64_t ls_writer_bytes(const ls_writer *writer) {
    int64_t bytes = LS_H5_CACHE_BYTES;
    bool varies = false;
    for (int i = 0; i < writer->count; i++) {
        const ls_row_form *form = &writer->columns[i]->form;
        varies |= !ls_is_number(form->element);
        bytes += LS_SIZEOF(column_state) +
                 ls_max(HELD_BYTES, ls_times(ls_row_elements(form), form->element.bytes));
    }
    return bytes + (varies ? CONVERSION_BYTES : 0);
}

int ls_writer_open(ls_writer **writer, const char *path, ls_error *err) {
    ls_writer *self = *writer = calloc(1, sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to write %s", path);
    if (ls_is_stream(path))
        return LS_REFUSE(err, "%s: HDF5 cannot be written to a pipe or device; name a file", path);
    LS_TRY(ls_draft_open_output(&self->draft, path, err));
    ls_h5_enter();
    hid_t access = ls_h5_file_access(&self->scope);
    self->file = ls_h5_keep(&self->scope,
                            H5Fcreate(self->draft.partial, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    return leave(self, self->file >= 0, NULL, err);
}

static bool set_attribute(ls_h5_scope *scope, hid_t owner, const char *name, hid_t type,
                          const void *value) {
    hid_t space = ls_h5_keep(scope, H5Screate(H5S_SCALAR));
    hid_t attribute =
        ls_h5_keep(scope, H5Acreate2(owner, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    return attribute >= 0 && H5Awrite(attribute, type, value) >= 0;
}

int ls_writer_note(ls_writer *writer, const char *name, int64_t value, ls_error *err) {
    ls_h5_scope scope = {0};
    ls_h5_enter();
    return leave(writer, set_attribute(&scope, writer->file, name, H5T_NATIVE_INT64, &value),
                 &scope, err);
}

int ls_writer_note_on(ls_writer *writer, int column, const char *name, int64_t value,
                      ls_error *err) {
    ls_h5_scope scope = {0};
    hid_t dataset = writer->columns[column]->dataset;
    ls_h5_enter();
    return leave(writer, set_attribute(&scope, dataset, name, H5T_NATIVE_INT64, &value), &scope,
                 err);
}

int ls_writer_note_text(ls_writer *writer, const char *name, const char *text, ls_error *err) {
    ls_h5_scope scope = {0};
    ls_h5_enter();
    hid_t type = ls_h5_memory_type(&scope, (ls_element){LS_STRING, LS_NAME_BYTES});
    return leave(writer, set_attribute(&scope, writer->file, name, type, &text), &scope, err);
}

static bool create(column_state *self, ls_h5_scope *passing, hid_t file, const ls_column *column) {
    hsize_t dims[LS_MOST_AXES + 1] = {(hsize_t)column->rows};
    for (int axis = 0; axis < column->form.rank; axis++)
        dims[axis + 1] = (hsize_t)column->form.dims[axis];
    self->type = ls_h5_memory_type(&self->scope, column->form.element);
    self->space = ls_h5_keep(&self->scope, H5Screate_simple(column->form.rank + 1, dims, NULL));
    /* Without time stamps, the same rows make the same file. */
    hid_t creation = ls_h5_keep(passing, H5Pcreate(H5P_DATASET_CREATE));
    if (H5Pset_obj_track_times(creation, false) < 0) return false;
    self->dataset = ls_h5_keep(&self->scope, H5Dcreate2(file, column->name, self->type, self->space,
                                                        H5P_DEFAULT, creation, H5P_DEFAULT));
    if (self->dataset >= 0 && column->form.gaps &&
        !set_attribute(passing, self->dataset, "_FillValue", H5T_NATIVE_FLOAT, &(float){NAN}))
        return false;
    if (self->dataset < 0 || !column->layout) return self->dataset >= 0;
    hid_t text = ls_h5_memory_type(passing, (ls_element){LS_STRING, LS_NAME_BYTES});
    return set_attribute(passing, self->dataset, "layout", text, &column->layout);
}

int ls_writer_add(ls_writer *writer, const ls_column *column, ls_error *err) {
    column_state *self = writer->columns[writer->count] = calloc(1, sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to write %s", column->name);
    writer->count++;
    self->form = column->form;
    LS_TRY(ls_buffer_reserve(&self->held, HELD_BYTES, err));
    ls_h5_scope scope = {0};
    ls_h5_enter();
    return leave(writer, create(self, &scope, writer->file, column), &scope, err);
}

static int flush(ls_writer *writer, column_state *self, ls_error *err) {
    if (!self->held_rows) return 0;
    union {
        const char *texts[MOST_HELD_POINTERS];
        hvl_t runs[MOST_HELD_POINTERS];
    } pointers;
    ls_element element = self->form.element;
    for (int64_t i = 0, at = 0; !ls_is_number(element) && i < self->held_rows;
         at += self->sizes[i++])
        if (element.kind == LS_STRING)
            pointers.texts[i] = self->held.bytes + at;
        else
            pointers.runs[i] =
                (hvl_t){(size_t)(self->sizes[i] / element.bytes), self->held.bytes + at};
    const void *rows = ls_is_number(element) ? (void *)self->held.bytes : &pointers;

    hsize_t start[LS_MOST_AXES + 1] = {(hsize_t)self->written};
    hsize_t count[LS_MOST_AXES + 1] = {(hsize_t)self->held_rows};
    for (int axis = 0; axis < self->form.rank; axis++)
        count[axis + 1] = (hsize_t)self->form.dims[axis];
    self->written += self->held_rows;
    self->held_rows = self->held_bytes = 0;
    ls_h5_scope scope = {0};
    ls_h5_enter();
    hid_t memory = ls_h5_keep(&scope, H5Screate_simple(self->form.rank + 1, count, NULL));
    bool done = H5Sselect_hyperslab(self->space, H5S_SELECT_SET, start, NULL, count, NULL) >= 0 &&
                H5Dwrite(self->dataset, self->type, memory, self->space, H5P_DEFAULT, rows) >= 0;
    return leave(writer, done, &scope, err);
}

int ls_writer_append(ls_writer *writer, int column, const void *row, int64_t size, ls_error *err) {
    column_state *self = writer->columns[column];
    bool varies = !ls_is_number(self->form.element);
    if (self->held_bytes + size > self->held.capacity ||
        (varies && self->held_rows == MOST_HELD_POINTERS))
        LS_TRY(flush(writer, self, err));
    LS_TRY(ls_buffer_reserve(&self->held, size, err));
    if (size) memcpy(self->held.bytes + self->held_bytes, row, (size_t)size);
    if (varies) self->sizes[self->held_rows] = size;
    self->held_bytes += size;
    self->held_rows++;
    return 0;
}

/* The caller has entered HDF5. */
static bool release(ls_writer *self) {
    bool closed = true;
    for (; self->count; self->count--) {
        column_state *column = self->columns[self->count - 1];
        closed &= ls_h5_release(&column->scope);
        ls_buffer_free(&column->held);
        free(column);
    }
    return ls_h5_release(&self->scope) && closed;
}

int ls_writer_finish(ls_writer *writer, ls_error *err) {
    for (int i = 0; i < writer->count; i++)
        LS_TRY(flush(writer, writer->columns[i], err));
    ls_h5_enter();
    LS_TRY(leave(writer, release(writer), NULL, err));
    /* Thousands of shards may wait to be published. */
    close(writer->draft.fd);
    writer->draft.fd = -1;
    return 0;
}

int ls_writer_publish(ls_writer *writer, ls_error *err) {
    LS_TRY(ls_writer_finish(writer, err));
    writer->draft.fd = open(writer->draft.partial, O_WRONLY | O_CLOEXEC);
    return ls_draft_publish(&writer->draft, err);
}

void ls_writer_close(ls_writer *writer) {
    if (!writer) return;
    ls_h5_enter();
    release(writer);
    ls_h5_leave();
    ls_draft_close(&writer->draft);
    free(writer);
}

/* ---- Knowing such a file again ---- */

static herr_t stop_at_once(hid_t owner, const char *name, const H5A_info_t *facts, void *context) {
    (void)owner, (void)name, (void)facts, (void)context;
    return 1;
}

static bool has_attributes(hid_t owner) {
    return H5Aiterate2(owner, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, stop_at_once, NULL) != 0;
}

/* Returns false unless `name` is a dataset that is stored as create() stores it. */
static bool describe(ls_written_dataset *found, hid_t file, const char *name) {
    ls_h5_scope scope = {0};
    H5L_info_t link;
    hsize_t dims[H5S_MAX_RANK] = {0};
    bool plain = H5Lget_info(file, name, &link, H5P_DEFAULT) >= 0 && link.type == H5L_TYPE_HARD;
    hid_t dataset = ls_h5_keep(&scope, plain ? H5Dopen2(file, name, H5P_DEFAULT) : -1);
    plain = dataset >= 0 &&
            H5Pget_layout(ls_h5_keep(&scope, H5Dget_create_plist(dataset))) == H5D_CONTIGUOUS &&
            ls_h5_element(&found->element, ls_h5_keep(&scope, H5Dget_type(dataset)));
    if (plain) {
        hid_t space = ls_h5_keep(&scope, H5Dget_space(dataset));
        found->axes = H5Sget_simple_extent_dims(space, dims, NULL);
        found->width = (int64_t)dims[1];
        found->has_attributes = has_attributes(dataset);
    }
    ls_h5_release(&scope);
    return plain && found->axes > 0;
}

bool ls_writer_recognize(ls_written_file *found, const char *path, const char *const *names) {
    ls_h5_scope scope = {0};
    H5G_info_t root;
    *found = (ls_written_file){0};
    ls_h5_enter();
    hid_t file = ls_h5_keep(&scope, H5Fopen(path, H5F_ACC_RDONLY, ls_h5_file_access(&scope)));
    bool known = file >= 0 && H5Gget_info(file, &root) >= 0;
    if (known) {
        hsize_t described = 0;
        for (int i = 0; names[i]; i++)
            described += describe(&found->datasets[i], file, names[i]);
        found->has_attributes = has_attributes(file);
        found->packed = ls_h5_integer(file, LS_FORMAT_ATTRIBUTE) > 0;
        known = described == root.nlinks;
    }
    ls_h5_release(&scope);
    ls_h5_leave();
    return known;
}
