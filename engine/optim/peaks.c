/* peaks.c: a tensor's quantum follows its last bound. A row or column far under that gets a finer
 * one, from the peak of its own bounds.
 *
 * Some lines are small only by chance, as are those of rare words and of units that seldom fire,
 * and each of their leaps past the headroom would cost a step. So a peak falls only while its line
 * is steady, and climbs while that swings; and lines that leap give all the others in their tensor
 * a margin. At worst a line is left with the tensor's quantum.
 */
#include "optim/peaks.h"

#include "kernels/quanta.h"

enum { BIT = 16 }; /* peaks and margins count in parts of a level */

enum {
    TENSOR_BITS = 25,          /* that a tensor's last bound takes, in quanta */
    LINE_BITS = 18,            /* and a line's peak, with no margin */
    STEADY_SWING = 4 * BIT,    /* at most, from one of a line's gradients to its next */
    PEAK_FALL = BIT / 2,       /* after such a swing */
    PEAK_CLIMB = 3 * BIT,      /* after a wider one */
    HARMLESS_LEAP = 5 * BIT,   /* well within the headroom */
    MARGIN_PER_LEAP = 4 * BIT, /* at most, so that one outlier costs the other lines little */
    HARMLESS_COUNT_BITS = 3,   /* so few lines need no margin to start with */
    MOST_FIRST_MARGIN = 8 * BIT,
    MARGIN_FALL = 1, /* in a step */
};

/* In 16 bits, of which the compiler makes vectors: an embedding has a line for each word. */
static ls_peak higher(ls_peak a, ls_peak b) {
    return (ls_peak)(a > b ? a : b);
}

static ls_peak lower(ls_peak a, ls_peak b) {
    return (ls_peak)(a < b ? a : b);
}

/* 0 stands for no gradient, here and in a peak. */
static ls_peak height_of(uint8_t bound, const ls_control *control) {
    return (ls_peak)(bound ? higher((ls_peak)(ls_level(bound, control) * BIT), BIT) : 0);
}

/* The code in which sums of this height take `bits`. */
static uint8_t code_for(ls_peak height, int bits, uint8_t coarsest) {
    ls_peak code = (ls_peak)(ls_sum_bits((uint16_t)height / BIT, 0) - bits);
    return (uint8_t)lower(higher(code, LS_FINEST_CODE), coarsest);
}

enum { ROWS, COLUMNS, AXES };

static ls_span lines_along(const ls_parameter *parameter, int axis) {
    const ls_grid *grid = &parameter->grid;
    int64_t first = parameter->first_line + (axis ? ls_column_line(grid, 0) : ls_row_line(0));
    return (ls_span){first, first + (axis ? grid->columns : grid->rows)};
}

static int64_t margin_index(const ls_network *network, int parameter, int axis) {
    return 2 * network->lines[LS_UNFROZEN_PHASE] + (int64_t)AXES * parameter + axis;
}

/* What a step did to a tensor as a whole. */
typedef struct {
    ls_control control;
    ls_peak height, rise;
} tensor_step;

static ls_peak next_peak(ls_peak peak, ls_peak last, ls_peak height, ls_peak of_tensor) {
    ls_peak swing = higher((ls_peak)(height - last), (ls_peak)(last - height));
    ls_peak climbed = lower((ls_peak)(peak + PEAK_CLIMB), higher(peak, of_tensor));
    ls_peak moved = (ls_peak)(swing <= STEADY_SWING ? peak - PEAK_FALL : climbed);
    return higher(height, (ls_peak)(height ? moved : peak));
}

/* Returns the new margin. Lines that rise with their tensor, as they do in a batch with an
 * outlier, have not leapt. */
static ls_peak follow_lines(ls_peak *restrict peaks, ls_peak *restrict lasts, const uint8_t *bounds,
                            ls_span lines, tensor_step whole, ls_peak margin) {
    ls_peak longest = 0, allowed = (ls_peak)(HARMLESS_LEAP + whole.rise);
    uint32_t leaps = 0;
    for (int64_t i = lines.first; i < lines.end; i++) {
        ls_peak height = height_of(bounds[i], &whole.control), peak = peaks[i], last = lasts[i];
        ls_peak leap = (ls_peak)(peak ? height - peak - allowed : 0);
        longest = higher(longest, leap);
        leaps += leap > 0;
        peaks[i] = next_peak(peak, last, height, whole.height);
        lasts[i] = (ls_peak)(height ? height : last);
    }
    int64_t needed = ls_min(longest, margin + (int64_t)leaps * MARGIN_PER_LEAP);
    return (ls_peak)ls_max(needed, margin - MARGIN_FALL);
}

/* A line of one value may be tiny by chance when first seen, and more so the least of many. */
static ls_peak first_margin(const ls_grid *grid, int axis) {
    if ((axis == ROWS ? grid->width : grid->rows) > 1) return 0;
    int bits = ilogb((double)(grid->rows * grid->width)) - HARMLESS_COUNT_BITS;
    return (ls_peak)ls_min(ls_max(0, bits) * BIT, MOST_FIRST_MARGIN);
}

void ls_peaks_follow(ls_peak *peaks, const ls_network *network, const uint8_t *bounds,
                     const ls_control *control) {
    ls_peak *lasts = peaks + network->lines[LS_UNFROZEN_PHASE];
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        if (parameter->learning == LS_NEVER_LEARNS || !bounds[parameter->first_line]) continue;
        ls_peak height = height_of(bounds[parameter->first_line], control);
        tensor_step whole = {*control, height,
                             higher((ls_peak)(height - peaks[parameter->first_line]), 0)};
        bool first = !peaks[parameter->first_line];
        peaks[parameter->first_line] = height;
        for (int axis = 0; axis < AXES; axis++) {
            ls_peak *margin = &peaks[margin_index(network, i, axis)];
            if (first) *margin = first_margin(&parameter->grid, axis);
            *margin =
                follow_lines(peaks, lasts, bounds, lines_along(parameter, axis), whole, *margin);
        }
    }
}

void ls_peaks_from_quanta(ls_peak *peaks, const ls_network *network, const float *quanta) {
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        if (parameter->learning == LS_NEVER_LEARNS || !(quanta[i] > 0)) continue;
        /* The bound that it was made for was under 2^TENSOR_BITS of them. */
        peaks[parameter->first_line] = (ls_peak)((ls_bound_of(quanta[i]) + TENSOR_BITS - 1) * BIT);
    }
}

void ls_codes_from_peaks(uint8_t *restrict codes, const ls_network *network, const ls_peak *peaks) {
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        if (parameter->learning == LS_NEVER_LEARNS) continue;
        ls_peak height = peaks[parameter->first_line];
        uint8_t whole = height ? code_for(height, TENSOR_BITS, LS_COARSEST_CODE) : 0;
        codes[parameter->first_line] = whole;
        for (int axis = 0; axis < AXES; axis++) {
            ls_peak margin = peaks[margin_index(network, i, axis)];
            ls_span lines = lines_along(parameter, axis);
            for (int64_t k = lines.first; k < lines.end; k++) {
                uint8_t own = code_for((ls_peak)(peaks[k] + margin), LINE_BITS, whole);
                codes[k] = peaks[k] ? own : whole;
            }
        }
    }
}

void ls_codes_from_bounds(uint8_t *codes, const ls_network *network, const uint8_t *bounds,
                          const ls_control *control) {
    for (int64_t i = 0; i < network->lines[LS_UNFROZEN_PHASE]; i++)
        codes[i] = code_for(height_of(bounds[i], control), TENSOR_BITS, LS_COARSEST_CODE);
}
