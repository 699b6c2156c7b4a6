/* mask_folder.c: a PNG for each photo, under the photo's name. A PNG is written from the top, so
 * its labels are held until it is whole. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "data/image/png_writer.h"
#include "data/internals.h"
#include "data/output.h"
#include "data/volume/mask_output.h"
#include "data/volume/roles.h"
#include "data/volume/stack.h"

typedef struct {
    const ls_mask_order *order;
    ls_buffer labels;
} mask_folder;

static ls_path path_for(const ls_mask_order *order, const ls_stack *stack) {
    ls_path path = {""};
    const char *name = *stack->name ? stack->name : basename(stack->inputs.path);
    size_t length = *stack->name ? strlen(name) : ls_stem_length(name);
    ls_append(path.text, sizeof path.text, "%s", order->path);
    if (!ls_ends_with(order->path, ".png"))
        ls_append(path.text, sizeof path.text, "%s%.*s.png",
                  ls_ends_with(order->path, "/") ? "" : "/", (int)length, name);
    return path;
}

static int64_t label_bytes(const ls_mask_order *order) {
    const ls_volumes *volumes = order->dataset->volumes;
    int64_t pixels = 0;
    for (const ls_stack *stack = volumes->stacks; stack < volumes->stacks + volumes->count;
         stack++) {
        ls_spill_step();
        pixels = ls_max(pixels, ls_volume_of(stack->size));
    }
    return pixels << ls_has_wide_labels(order);
}

static int64_t folder_bytes(const ls_mask_order *order) {
    return label_bytes(order) + LS_MIB + 16 * order->dataset->volumes->largest.at[LS_WIDTH];
}

static int check_stack(const ls_mask_order *order, const ls_stack *stack, ls_error *err) {
    ls_path path = path_for(order, stack);
    if (stack->count > 1 || stack->inputs.array)
        return LS_REFUSE(err, "%s: is not one photo, so its answers go to HDF5; end --out in .h5",
                         ls_name_of_raster(&stack->inputs).text);
    if (ls_is_same_file(path.text, stack->inputs.path))
        return LS_REFUSE(err, "%s: is also an input, and would be lost; give --out another name",
                         path.text);
    if (!ls_output_is_taken(order->dataset->job, path.text) || ls_is_own_png(path.text)) return 0;
    return ls_refuse_output(path.text, "a mask as predict wrote it", err);
}

static int open_folder(void **output, const ls_mask_order *order, ls_error *err) {
    const ls_volumes *volumes = order->dataset->volumes;
    mask_folder *self = *output = calloc(1, sizeof *self);
    if (!self) return LS_ERROR(err, LOCKSTEP_NO_FIT, "no memory left to write %s", order->path);
    self->order = order;
    if (volumes->axes != 2 || order->answer == LS_REAL_VALUES || ls_labels_of_pixel(order) > 1)
        return LS_REFUSE(err,
                         "%s: a PNG holds one class for each pixel of an image, which this model "
                         "does not give; end --out in .h5",
                         order->path);
    if (ls_ends_with(order->path, ".png") && volumes->count > 1)
        return LS_REFUSE(err, "%s: there are %" PRId64 " photos; name a folder for their masks",
                         order->path, volumes->count);
    for (int64_t i = 0; i < volumes->count; i++) {
        ls_spill_jump();
        LS_TRY(check_stack(order, &volumes->stacks[i], err));
    }
    return 0;
}

/* Class numbers get a palette, as they would all look black. */
static int write_mask(const mask_folder *self, const ls_stack *stack, ls_error *err) {
    const ls_mask_order *order = self->order;
    bool numbers = order->answer == LS_ONE_CLASS ? !order->classes->names : order->masks.yes == 1;
    ls_png_kind kind = numbers                     ? LS_PNG_INDEXES
                       : ls_has_wide_labels(order) ? LS_PNG_DEEP_GREY
                                                   : LS_PNG_GREY;
    ls_path path = path_for(order, stack);
    ls_draft draft = {0};
    int status = ls_make_parents(path.text, err);
    if (!status) status = ls_draft_open_output(&draft, path.text, err);
    FILE *out = status ? NULL : fdopen(dup(draft.fd), "wb");
    if (!status && !(out && ls_write_png(out, self->labels.bytes, stack->size.at[LS_HEIGHT],
                                         stack->size.at[LS_WIDTH], kind)))
        status = LS_FAIL(err, "%s: cannot write: %s; free some space or write to another disk",
                         path.text, strerror(errno));
    if (out) (void)fclose(out);
    if (!status) status = ls_draft_publish(&draft, err);
    ls_draft_close(&draft);
    return status;
}

static int add_piece(void *output, const ls_scored_piece *piece, uint16_t *labels, ls_error *err) {
    mask_folder *self = output;
    const ls_stack *stack = ls_stack_with_sample(self->order->dataset->volumes, piece->sample);
    int64_t size = 1 + ls_has_wide_labels(self->order), row = size * piece->box.size.at[LS_WIDTH];
    if (!self->labels.bytes)
        LS_TRY(ls_buffer_reserve(&self->labels, label_bytes(self->order), err));
    if (size == 1) ls_narrow_labels(labels, ls_volume_of(piece->box.size));
    const char *from = (const char *)labels;
    LS_EACH_ROW(z, y, piece->box) {
        int64_t first =
            ls_pixel_in((ls_box){.size = stack->size}, z, y, piece->box.start.at[LS_WIDTH]);
        memcpy(self->labels.bytes + first * size, from, (size_t)row);
        from += row;
    }
    return piece->ends_sample ? write_mask(self, stack, err) : 0;
}

static int publish_nothing(void *output, ls_error *err) {
    (void)output, (void)err;
    return 0;
}

static void close_folder(void *output) {
    if (output) ls_buffer_free(&((mask_folder *)output)->labels);
    free(output);
}

const ls_mask_format ls_masks_as_pngs = {open_folder, folder_bytes, add_piece, publish_nothing,
                                         close_folder};
