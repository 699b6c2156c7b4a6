/* peaks.h: chooses each step's quanta, from the bounds that the ranks agreed on in earlier ones. */
#ifndef LS_OPTIM_PEAKS_H
#define LS_OPTIM_PEAKS_H

#include "model/network.h"

/* All that is remembered from step to step. It starts as zeros, and checkpoints store it as it is:
 * each line's peak, each line's last height, then each parameter's margins for rows and columns. */
typedef int16_t ls_peak;

static inline int64_t ls_peak_count(const ls_network *network) {
    return 2 * (network->lines[LS_UNFROZEN_PHASE] + network->parameter_count);
}

/* Takes in the finite bounds of a step that was applied. */
void ls_peaks_follow(ls_peak *peaks, const ls_network *network, const uint8_t *bounds,
                     const ls_control *control);
/* For a checkpoint that has only a quantum for each parameter. */
void ls_peaks_from_quanta(ls_peak *peaks, const ls_network *network, const float *quanta);

/* The codes for the next step; and the best ones for a step that must be done again. */
void ls_codes_from_peaks(uint8_t *codes, const ls_network *network, const ls_peak *peaks);
void ls_codes_from_bounds(uint8_t *codes, const ls_network *network, const uint8_t *bounds,
                          const ls_control *control);

#endif
