/* mask_hdf5.c: a piece is a chunk, so each is compressed once, and never read back. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "data/digest.h"
#include "data/hdf5/h5.h"
#include "data/internals.h"
#include "data/output.h"
#include "data/volume/mask_output.h"
#include "data/volume/stack.h"

/* HDF5 leaves a file's first bytes to its writer. They get a digest of the rest, since people
 * correct predicted masks in place. */
#define SEAL_START "Lockstep answers "
enum { SEAL_BYTES = 512 };
enum { DEFLATE_LEVEL = 1 };

typedef struct {
    hid_t dataset;
    ls_element element;
    int64_t channels;
    ls_channel_place place;
} answers;

typedef struct {
    const ls_mask_order *order;
    ls_draft draft;
    ls_h5_scope file_scope, stack_scope;
    hid_t file;
    const ls_stack *stack; /* that is being written */
    int64_t row;           /* in its datasets */
    answers labels, scores, rows;
    ls_buffer turned;
} mask_file;

typedef struct {
    char text[64]; /* empty if the file cannot be read */
} seal;

static seal seal_for(int fd, ls_comm *comm) {
    char block[16 * LS_KIB];
    uint64_t digest = 0;
    ssize_t got;
    for (off_t at = SEAL_BYTES; (got = pread(fd, block, sizeof block, at)) > 0; at += got) {
        digest = ls_digest(digest, block, got);
        ls_comm_pulse(comm);
    }
    seal made = {""};
    if (!got) ls_append(made.text, sizeof made.text, SEAL_START "%016" PRIx64 "\n", digest);
    return made;
}

static bool is_own(const char *path, ls_comm *comm) {
    seal found;
    (void)ls_file_start(found.text, sizeof found.text, path);
    int fd =
        strncmp(found.text, SEAL_START, strlen(SEAL_START)) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    bool own = fd >= 0 && !strcmp(found.text, seal_for(fd, comm).text);
    if (fd >= 0) close(fd);
    return own;
}

static int put_seal(const mask_file *self, ls_error *err) {
    int fd = open(self->draft.partial, O_RDWR | O_CLOEXEC);
    seal made = seal_for(fd, self->order->dataset->job->comm);
    bool done = *made.text && pwrite(fd, made.text, sizeof made.text, 0) == sizeof made.text;
    if (fd >= 0) done &= !close(fd);
    return done ? 0
                : LS_FAIL(err, "%s: cannot write: %s; free some space or write to another disk",
                          self->order->path, strerror(errno));
}

/* Leaves HDF5, turning a failure in it into an error. */
static int leave(const mask_file *self, bool done, ls_error *err) {
    int status =
        done ? 0
             : LS_FAIL(err, "%s: cannot write: %s; free some space or write to another disk",
                       self->order->path, ls_h5_reason().text);
    ls_h5_leave();
    return status;
}

static int64_t piece_bytes(const ls_mask_order *order) {
    return ls_times(4 * order->outputs, ls_volume_of(order->piece));
}

/* A piece is turned, and then as a chunk is shuffled and compressed. */
static int64_t file_bytes(const ls_mask_order *order) {
    return 4 * piece_bytes(order) + LS_H5_CACHE_BYTES + 3 * LS_MIB;
}

static int open_file(void **output, const ls_mask_order *order, ls_error *err) {
    mask_file *self = *output = calloc(1, sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to write %s", order->path);
    self->order = order;
    if (ls_is_stream(order->path))
        return LS_REFUSE(err, "%s: HDF5 cannot be written to a pipe or device; name a file",
                         order->path);
    if (ls_output_is_taken(order->dataset->job, order->path) &&
        !is_own(order->path, order->dataset->job->comm))
        return ls_refuse_output(order->path, "answers as predict wrote them", err);
    LS_TRY(ls_draft_open_output(&self->draft, order->path, err));
    ls_h5_enter();
    hid_t access = ls_h5_file_access(&self->file_scope);
    hid_t creation = ls_h5_keep(&self->file_scope, H5Pcreate(H5P_FILE_CREATE));
    self->file = ls_h5_keep(&self->file_scope,
                            H5Pset_userblock(creation, SEAL_BYTES) < 0
                                ? H5I_INVALID_HID
                                : H5Fcreate(self->draft.partial, H5F_ACC_TRUNC, creation, access));
    return leave(self, self->file >= 0, err);
}

/* Lists these in the order of a dataset's axes, and returns its rank. */
static int arrange(hsize_t *list, const mask_file *self, const answers *of, int64_t row,
                   int64_t channel, ls_size space) {
    int rank = 0, axes = of == &self->rows ? 0 : self->order->dataset->volumes->axes;
    if (self->stack->counted) list[rank++] = (hsize_t)row;
    if (of->place == LS_CHANNELS_FIRST) list[rank++] = (hsize_t)channel;
    for (int k = LS_SPACE_AXES - axes; k < LS_SPACE_AXES; k++)
        list[rank++] = (hsize_t)space.at[k];
    if (of->place == LS_CHANNELS_AT_END) list[rank++] = (hsize_t)channel;
    return rank;
}

static bool create(answers *made, mask_file *self, const char *name, int64_t rows) {
    const ls_stack *stack = self->stack;
    ls_h5_scope scope = {0};
    hsize_t dims[LS_RASTER_AXES], chunk[LS_RASTER_AXES];
    ls_size piece =
        ls_common_box((ls_box){.size = self->order->piece}, (ls_box){.size = stack->size}).size;
    int rank = arrange(dims, self, made, rows, made->channels, stack->size);
    (void)arrange(chunk, self, made, 1, made->place == LS_CHANNELS_FIRST ? 1 : made->channels,
                  piece);
    hid_t links = ls_h5_keep(&scope, H5Pcreate(H5P_LINK_CREATE));
    hid_t creation = ls_h5_keep(&scope, H5Pcreate(H5P_DATASET_CREATE));
    hid_t access = ls_h5_keep(&scope, H5Pcreate(H5P_DATASET_ACCESS));
    bool done = H5Pset_create_intermediate_group(links, 1) >= 0 &&
                H5Pset_obj_track_times(creation, false) >= 0 &&
                H5Pset_chunk_cache(access, 0, 0, 1) >= 0;
    if (done && made != &self->rows)
        done = H5Pset_chunk(creation, rank, chunk) >= 0 && H5Pset_shuffle(creation) >= 0 &&
               H5Pset_deflate(creation, DEFLATE_LEVEL) >= 0;
    made->dataset =
        ls_h5_keep(&self->stack_scope,
                   done ? H5Dcreate2(self->file, ls_path_in(stack->name, name).text,
                                     ls_h5_memory_type(&scope, made->element),
                                     ls_h5_keep(&scope, H5Screate_simple(rank, dims, NULL)), links,
                                     creation, access)
                        : H5I_INVALID_HID);
    return ls_h5_release(&scope) && made->dataset >= 0;
}

static bool enter_stack(mask_file *self, const ls_stack *stack) {
    const ls_mask_order *order = self->order;
    int64_t rows = 0;
    for (int64_t sample = stack->first; sample < stack->first + stack->count; sample++)
        rows += ls_dataset_includes(order->dataset, order->subset, sample);
    bool values = order->answer == LS_REAL_VALUES;
    self->stack = stack;
    self->row = 0;
    self->labels = (answers){0,
                             {LS_UNSIGNED, 1 + ls_has_wide_labels(order)},
                             ls_labels_of_pixel(order),
                             order->masks.channels};
    self->scores = (answers){
        0, {LS_REAL, 4}, order->outputs, values ? order->masks.channels : LS_CHANNELS_FIRST};
    self->rows = (answers){0, {LS_SIGNED, 8}, 1, LS_NO_CHANNELS};
    return ls_h5_release(&self->stack_scope) &&
           create(&self->scores, self, values ? "values" : "probabilities", rows) &&
           (values || create(&self->labels, self, "labels", rows)) &&
           (!stack->counted || order->subset == LS_ALL_SAMPLES ||
            create(&self->rows, self, "rows", rows));
}

static inline void put_channels_first(char *to, const char *from, int64_t pixels, int64_t channels,
                                      size_t size) {
    for (int64_t c = 0; c < channels; c++)
        for (int64_t i = 0; i < pixels; i++, to += size)
            memcpy(to, from + (size_t)(i * channels + c) * size, size);
}

static bool put(const mask_file *self, const answers *into, ls_box box, const void *values) {
    if (into->place == LS_CHANNELS_FIRST && into->channels > 1) { /* floats, or yeses and noes */
        if (into->element.bytes == 4)
            put_channels_first(self->turned.bytes, values, ls_volume_of(box.size), into->channels,
                               4);
        else
            put_channels_first(self->turned.bytes, values, ls_volume_of(box.size), into->channels,
                               1);
        values = self->turned.bytes;
    }
    ls_h5_scope scope = {0};
    hsize_t start[LS_RASTER_AXES], count[LS_RASTER_AXES];
    int rank = arrange(start, self, into, self->row, 0, box.start);
    (void)arrange(count, self, into, 1, into->channels, box.size);
    hid_t space = ls_h5_keep(&scope, H5Dget_space(into->dataset));
    hid_t memory = ls_h5_keep(&scope, H5Screate_simple(rank, count, NULL));
    bool done = H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL) >= 0 &&
                H5Dwrite(into->dataset, ls_h5_memory_type(&scope, into->element), memory, space,
                         H5P_DEFAULT, values) >= 0;
    if (done) return ls_h5_release(&scope);
    hid_t reasons = H5Eget_current_stack(); /* which closing would clear */
    ls_h5_release(&scope);
    H5Eset_current_stack(reasons);
    return false;
}

static int add_piece(void *output, const ls_scored_piece *piece, uint16_t *labels, ls_error *err) {
    mask_file *self = output;
    const ls_stack *stack = ls_stack_with_sample(self->order->dataset->volumes, piece->sample);
    LS_TRY(ls_buffer_reserve(&self->turned, piece_bytes(self->order), err));
    if (labels && !ls_has_wide_labels(self->order))
        ls_narrow_labels(labels, ls_volume_of(piece->box.size) * ls_labels_of_pixel(self->order));
    ls_h5_enter();
    bool done = (stack == self->stack || enter_stack(self, stack)) &&
                put(self, &self->scores, piece->box, piece->scores) &&
                (!labels || put(self, &self->labels, piece->box, labels)) &&
                (!self->rows.dataset || !piece->ends_sample ||
                 put(self, &self->rows, piece->box, &(int64_t){piece->sample - stack->first}));
    self->row += piece->ends_sample;
    return leave(self, done, err);
}

static int publish_file(void *output, ls_error *err) {
    mask_file *self = output;
    ls_h5_enter();
    LS_TRY(leave(self, ls_h5_release(&self->stack_scope) && ls_h5_release(&self->file_scope), err));
    LS_TRY(put_seal(self, err));
    return ls_draft_publish(&self->draft, err);
}

static void close_file(void *output) {
    mask_file *self = output;
    if (!self) return;
    ls_h5_enter();
    ls_h5_release(&self->stack_scope);
    ls_h5_release(&self->file_scope);
    ls_h5_leave();
    ls_draft_close(&self->draft);
    ls_buffer_free(&self->turned);
    free(self);
}

const ls_mask_format ls_masks_as_hdf5 = {open_file, file_bytes, add_piece, publish_file,
                                         close_file};
