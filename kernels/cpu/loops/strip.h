/* strip.h: a micro-batch laid out so that tiles can read a convolution's patches where they lie.
 *
 * The samples are stacked into one tall image, with zeros between rows and between samples, and its
 * rows are dealt into one plane for each phase of the stride. Output positions are then evenly
 * spaced in a plane, across the ends of rows and samples, and one row of a position's window is a
 * run of adjacent values. The few positions that fall on the zeros are computed and thrown away.
 * A strip is some rows of this, few enough to stay in the cache.
 */
#ifndef LS_KERNELS_CPU_LOOPS_STRIP_H
#define LS_KERNELS_CPU_LOOPS_STRIP_H

#include "kernels/cpu/loops/amx.h"

typedef struct {
    int64_t inputs, outputs, taps, stride;
    int64_t padding;              /* may be negative */
    int64_t first, spacing, size; /* output i is at first + i * spacing of its tensor's size */
    int64_t pitch;                /* positions, with those that are thrown away */
} strip_axis;

typedef struct {
    int64_t samples, channels;
    strip_axis down, across;
    bool paired; /* each value is a word, with an even sample's value and the next sample's */

    /* Set by cut_strips. Lengths are in values. */
    int64_t all_rows, rows; /* of positions: in the micro-batch, and in a strip */
    int64_t step, run;      /* from one position to the next, and in a row of a window */
    int64_t plane;
} strip_layout;

/* The axes of a forward convolution. */
strip_layout forward_layout(const ls_kernel_desc *desc) PER_VARIANT(forward_layout);
/* Gives a strip at least one row, and as many as fit in `room` if each position takes `extra`
 * more bytes. The rows are first cut into `parts`. */
void cut_strips(strip_layout *layout, int64_t room, int64_t extra, int parts)
    PER_VARIANT(cut_strips);

/* In whole squares. */
static inline int64_t positions_in(const strip_layout *layout, int64_t rows) {
    return ls_round_up(rows * layout->across.pitch, SQUARE);
}

static inline int64_t value_bytes(const strip_layout *layout) {
    return layout->paired ? sizeof(word) : sizeof(element);
}

typedef struct {
    int64_t *pixels; /* for each position: its pixel in the output tensor, or -1 */
    char *planes;
    char *extra;
} strip;

int64_t strip_bytes(const strip_layout *layout, int64_t extra) PER_VARIANT(strip_bytes);
strip fill_strip(void *space, const strip_layout *layout, const element *source, ls_span rows)
    PER_VARIANT(fill_strip);

/* Where row `tap` of the first position's window starts. */
static inline const char *window_row(const strip *part, const strip_layout *layout, int64_t tap) {
    int64_t stride = layout->down.stride;
    return part->planes +
           (tap % stride * layout->plane + tap / stride * layout->across.pitch * layout->step) *
               value_bytes(layout);
}

/* tiled_weights.c */
void run_tiled_grad_weights(const ls_call *call) PER_VARIANT(run_tiled_grad_weights);
int64_t tiled_grad_weights_workspace(const ls_call *call) PER_VARIANT(tiled_grad_weights_workspace);

#endif
