#include "data/volume/blank_end.h"

#include <math.h>

#include "data/blank_watch.h"
#include "data/internals.h"
#include "data/volume/bricks.h"
#include "data/volume/window.h"

/* A row is a sample of a stack that counts them, or else a plane of a volume. */
static ls_box box_of_row(int64_t *sample, const ls_stack *stack, int64_t row) {
    ls_box box = {.size = stack->size};
    *sample = stack->first + (stack->counted ? row : 0);
    if (!stack->counted) {
        box.start.at[LS_DEPTH] = row;
        box.size.at[LS_DEPTH] = 1;
    }
    return box;
}

static int is_blank(bool *blank, ls_dataset *dataset, const ls_stack *stack, int64_t row,
                    ls_error *err) {
    int64_t sample, channels = dataset->volumes->channels;
    ls_box box = box_of_row(&sample, stack, row);
    ls_size step = ls_staged_size(box.size, channels);
    float *values = ls_take_turn(dataset->volumes->reader);
    int status = 0;
    *blank = true;
    for (ls_box piece = {0}; *blank && !status && ls_next_piece(&piece, box, step);) {
        status = ls_read_floats(values, dataset, false, sample, piece, piece, err);
        for (int64_t i = 0; i < ls_volume_of(piece.size) * channels; i++)
            *blank &= values[i] == 0;
        ls_comm_pulse(dataset->job->comm);
    }
    ls_end_turn(dataset->volumes->reader);
    return status;
}

typedef struct {
    int64_t channels;
    bool labelled;
} label_search;

static int look_for_label(void *context, const float *values, ls_box piece, ls_error *err) {
    (void)err;
    label_search *self = context;
    for (int64_t i = 0; i < ls_volume_of(piece.size) * self->channels; i++)
        self->labelled |= fabsf(values[i]) > 0;
    return 0;
}

/* Sets `start` to `rows` if the end is not blank, or the beginning is too. */
static int find_blank_end(int64_t *start, ls_dataset *dataset, const ls_stack *stack, int64_t rows,
                          ls_error *err) {
    bool blank;
    *start = rows;
    LS_TRY(is_blank(&blank, dataset, stack, 0, err));
    if (blank) return 0;
    for (; *start > 1; --*start) {
        LS_TRY(is_blank(&blank, dataset, stack, *start - 1, err));
        if (!blank) break;
    }
    return 0;
}

/* Compressed chunks have been counted, and each look would cost one. */
int ls_check_for_blank_end(ls_dataset *dataset, const ls_stack *stack, ls_error *err) {
    const ls_volumes *volumes = dataset->volumes;
    int64_t rows = stack->counted ? stack->count : stack->size.at[LS_DEPTH], start, sample;
    if (!stack->inputs.array || stack->inputs.compressed || rows <= LS_SHORTEST_AT_END ||
        volumes->channels > LS_STAGED_VALUES || dataset->settings->unwritten == LS_UNWRITTEN_FILL)
        return 0;
    LS_TRY(find_blank_end(&start, dataset, stack, rows, err));
    if (rows - start < LS_SHORTEST_AT_END) return 0;
    label_search search = {volumes->answer == LS_ONE_CLASS ? 1 : volumes->mask_channels,
                           stack->counted};
    for (int64_t row = start; row < rows && !search.labelled; row++) {
        ls_box box = box_of_row(&sample, stack, row);
        LS_TRY(ls_visit_mask(look_for_label, &search, dataset, sample, box, err));
    }
    if (!search.labelled) return 0;
    return LS_REFUSE(
        err,
        "%s: row %" PRId64
        " and those after it are blank, as if they were never written; " LS_UNWRITTEN_REMEDY,
        ls_name_of_raster(&stack->inputs).text, start);
}
