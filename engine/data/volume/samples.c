/* samples.c: where an open data set's samples lie, and which of them an epoch has. */
#include "base/file.h"
#include "data/internals.h"
#include "data/shape.h"
#include "data/volume/stack.h"

const ls_volumes *ls_volumes_of(const ls_dataset *dataset) {
    return dataset ? dataset->volumes : NULL;
}

static const ls_stack *last_stack_from(const ls_volumes *self, int64_t index, bool of_pixel) {
    const ls_stack *stack = self->stacks;
    for (int64_t count = self->count; count > 1; count -= count / 2) {
        ls_spill_pass(ls_min(count * LS_SIZEOF(*stack), LS_SPILL_JUMP_BYTES));
        const ls_stack *middle = stack + count / 2;
        if ((of_pixel ? middle->first_pixel : middle->first) <= index) stack = middle;
    }
    ls_spill_jump(); /* to what it points at */
    return stack;
}

const ls_stack *ls_stack_with_sample(const ls_volumes *volumes, int64_t sample) {
    return last_stack_from(volumes, sample, false);
}

ls_size ls_locate_pixel(int64_t *sample, const ls_volumes *volumes, int64_t pixel) {
    const ls_stack *stack = last_stack_from(volumes, pixel, true);
    ls_size at;
    pixel -= stack->first_pixel;
    for (int k = LS_WIDTH; k >= 0; pixel /= stack->size.at[k--])
        at.at[k] = pixel % stack->size.at[k];
    *sample = stack->first + pixel;
    return at;
}

ls_size ls_sample_size(const ls_dataset *dataset, int64_t sample) {
    return ls_stack_with_sample(dataset->volumes, sample)->size;
}

bool ls_volumes_hold_out(const ls_dataset *dataset, int64_t sample) {
    return dataset->volumes->splits_stacks
               ? ls_stack_with_sample(dataset->volumes, sample)->held_out
               : ls_is_held_out(&dataset->split, sample);
}

bool ls_is_read_from(const ls_dataset *dataset, const char *path) {
    for (int64_t i = 0; i < dataset->volumes->count; i++) {
        ls_spill_jump();
        if (ls_is_same_file(path, dataset->volumes->stacks[i].inputs.path)) return true;
    }
    return false;
}

ls_raster_name ls_first_mask_name(const ls_dataset *dataset) {
    return ls_name_of_raster(&dataset->volumes->stacks->masks);
}

ls_phrase ls_volumes_text(const ls_dataset *dataset) {
    static const char *const kinds[] = {"signal", "image", "volume"};
    const ls_volumes *self = dataset->volumes;
    return ls_phrase_of(
        "%s of %s%s with %s", ls_counted(dataset->facts.samples, kinds[self->axes - 1]).text,
        self->same_size ? "" : "up to ", ls_size_text(self->largest, self->axes).text,
        ls_counted(self->channels, "channel").text);
}

int64_t ls_volumes_split(ls_dataset *dataset, const ls_split *split) {
    ls_volumes *self = dataset->volumes;
    self->splits_stacks = self->count > 1 && self->count < dataset->facts.samples &&
                          split->share * (double)self->count >= 0.5;
    if (!self->splits_stacks) return split->boundary;
    ls_split of_stacks = ls_plain_split(split->share, split->seed, self->count);
    int64_t held = 0;
    for (int64_t i = 0; i < self->count; i++) {
        ls_spill_step();
        self->stacks[i].held_out = ls_is_held_out(&of_stacks, i);
        held += self->stacks[i].held_out ? self->stacks[i].count : 0;
    }
    return held;
}

void ls_volumes_set_window(ls_dataset *dataset, ls_size size, bool draws_patches) {
    ls_volumes *self = dataset->volumes;
    int64_t tiles = 0;
    ls_set_size(&dataset->facts.form, size);
    if (!(self->draws_patches = draws_patches)) return;
    for (const ls_stack *stack = self->stacks; stack < self->stacks + self->count; stack++) {
        int64_t each = 1;
        ls_spill_step();
        LS_EACH_AXIS(k)
            each *= ls_ceil_div(stack->size.at[k], size.at[k]);
        for (int64_t sample = stack->first; sample < stack->first + stack->count; sample++)
            tiles += ls_volumes_hold_out(dataset, sample) ? 0 : each;
    }
    if (dataset->settings->patches_per_epoch) tiles = dataset->settings->patches_per_epoch;
    dataset->subset_samples[LS_KEPT_SAMPLES] = dataset->subset_samples[LS_ALL_SAMPLES] = tiles;
}
