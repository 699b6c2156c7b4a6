/* mask_npy.c: one array of [samples, outputs, space], in which each piece is put at its place. */
#include <stdlib.h>

#include "data/internals.h"
#include "data/npy.h"
#include "data/volume/mask_output.h"

typedef struct {
    const ls_mask_order *order;
    ls_size size; /* of every sample */
    ls_draft draft;
    int64_t row;
} mask_array;

static int64_t array_bytes(const ls_mask_order *order) {
    (void)order;
    return sizeof(mask_array);
}

static int open_array(void **output, const ls_mask_order *order, ls_error *err) {
    const ls_volumes *volumes = order->dataset->volumes;
    mask_array *self = *output = calloc(1, sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to write %s", order->path);
    self->order = order;
    self->size = volumes->largest;
    if (!volumes->same_size)
        return LS_REFUSE(err, "the samples differ in size, so their answers make no one array; "
                              "write them to a file that ends in .h5");
    if (ls_is_stream(order->path))
        return LS_REFUSE(err, "%s: masks cannot be written to a pipe or device; name a file",
                         order->path);
    LS_TRY(ls_npy_check_output(order->dataset->job, order->path, err));
    int64_t dims[2 + LS_SPACE_AXES] = {ls_subset_samples(order->dataset, order->subset),
                                       order->outputs};
    for (int k = 0; k < volumes->axes; k++)
        dims[2 + k] = self->size.at[LS_SPACE_AXES - volumes->axes + k];
    return ls_npy_begin(&self->draft, order->path, dims, 2 + volumes->axes, err);
}

/* A box as wide as the sample lies in the file by whole planes, and any other by rows. */
static int put_channel(mask_array *self, int64_t channel, ls_box box, const float *values,
                       ls_error *err) {
    int64_t width = box.size.at[LS_WIDTH], height = box.size.at[LS_HEIGHT];
    int64_t run = width == self->size.at[LS_WIDTH] ? height * width : width;
    int64_t first = (self->row * self->order->outputs + channel) * ls_volume_of(self->size);
    for (int64_t i = 0; i < ls_volume_of(box.size); i += run) {
        int64_t pixel =
            ls_pixel_in((ls_box){.size = self->size}, box.start.at[LS_DEPTH] + i / width / height,
                        box.start.at[LS_HEIGHT] + i / width % height, box.start.at[LS_WIDTH]);
        LS_TRY(ls_draft_write_at(&self->draft, LS_NPY_HEADER_BYTES + 4 * (first + pixel),
                                 values + i, 4 * run, err));
    }
    return 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): other formats change the labels
static int add_piece(void *output, const ls_scored_piece *piece, uint16_t *labels, ls_error *err) {
    (void)labels;
    mask_array *self = output;
    int64_t pixels = ls_volume_of(piece->box.size), outputs = self->order->outputs;
    float *values = piece->scratch;
    for (int64_t channel = 0; channel < outputs; channel++) {
        for (int64_t i = 0; i < pixels; i++)
            values[i] = piece->scores[i * outputs + channel];
        LS_TRY(put_channel(self, channel, piece->box, values, err));
    }
    self->row += piece->ends_sample;
    return 0;
}

static int publish_array(void *output, ls_error *err) {
    return ls_draft_publish(&((mask_array *)output)->draft, err);
}

static void close_array(void *output) {
    if (output) ls_draft_close(&((mask_array *)output)->draft);
    free(output);
}

const ls_mask_format ls_masks_as_npy = {open_array, array_bytes, add_piece, publish_array,
                                        close_array};
