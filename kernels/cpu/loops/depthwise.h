/* depthwise.h: convolutions with a filter of its own for each channel.
 *
 * The few rows that the windows reach are kept in a ring, as floats, with their padding, and dealt
 * into a plane for each phase of the stride. A row of a filter is then a few *lines*: taps that
 * meet adjacent places. So each value that is loaded serves all of a line's taps, and no loop has
 * edges. DX is such a filter of DY for each phase, with the taps that reach it in reverse.
 *
 * A first layer with one input is the same, with that spread over a whole vector. In a volume,
 * each layer of its filters has a part of the ring.
 */
#ifndef LS_KERNELS_CPU_LOOPS_DEPTHWISE_H
#define LS_KERNELS_CPU_LOOPS_DEPTHWISE_H

#include "kernels/cpu/loops/window.h"

enum { MOST_TAPS_ACROSS = 96, MOST_PHASES = 4, LONGEST_LINE = 7 };
enum { USUAL_STRETCH = 8, OTHER_STRETCH = LANES == 16 ? 14 : 7, LONGEST_STRETCH = 14 };

typedef struct {
    int64_t place;         /* in a row of the ring */
    int64_t tap, tap_step; /* across */
    int length;
} tap_line;

typedef struct {
    const ls_call *call;
    bool reversed;     /* for DX */
    bool spreads;      /* its one input */
    ls_shape from, to; /* for DW, X and DY */
    int planes, phases;
    int64_t padding;          /* before a row in the ring */
    int64_t plane, row, rows; /* vectors in each, and rows in the ring */
    struct {
        int64_t column, pixels, place;
    } deals[MOST_PHASES];         /* what each plane has of a row, and where */
    int64_t outputs[MOST_PHASES]; /* in a row, of each phase */
    int stretch;                  /* the pixels that are held in registers */
    tap_line lines[MOST_TAPS_ACROSS];
    int first_line[MOST_PHASES + 1]; /* of each phase */
    int64_t channels;                /* that are taken at once, in whole vectors */
    int64_t part_floats;
    int parts, pieces; /* the second, of DW */
} depthwise_plan;

depthwise_plan plan_depthwise(const ls_call *call, ls_kernel_kind pass) PER_VARIANT(plan_depthwise);

/* Of each vector of channels: one for each weight, and one for the bias. */
static inline int64_t filter_vectors(const ls_kernel_desc *desc) {
    return ls_taps(desc) + 1;
}

static inline int64_t gradient_floats(const ls_kernel_desc *desc) {
    return whole_lines(filter_vectors(desc) * ls_round_up(desc->y.c, LANES));
}

#endif
