/* weights.h: moves weights and the optimizer's state between the arena and rank 0's files.
 *
 * They go a piece at a time through the plan's staging buffers, and are reordered on the way.
 * Functions that take a runner are collective, and fail alike on all ranks.
 */
#ifndef LS_RUN_WEIGHTS_H
#define LS_RUN_WEIGHTS_H

#include "base/file.h"
#include "model/adapt.h"
#include "run/runner.h"

/* A file being written by rank 0. It keeps its first failure, so that the ranks stay in step. */
typedef struct {
    ls_draft draft;
    uint32_t checksum; /* CRC-32 of all that was written */
    ls_error failure;
} ls_sink;

void ls_sink_write(ls_sink *sink, const void *bytes, int64_t size);

/* With no file, or where adapting it has left something out, weights come from the seed. */
int ls_weights_load(ls_runner *runner, const ls_tensor_file *file, int64_t seed, ls_error *err);
void ls_weights_declare(ls_header *header, const ls_network *network);
/* Fails if a weight is not finite, or if the ranks' weights differ. */
int ls_weights_write(uint64_t *digest, ls_sink *sink, ls_runner *runner, ls_error *err);

/* The state is the moments, the averages of `ema`, and a last layer that gives standardized values,
 * which cannot be had back exactly from the one in the data's units. Load it after the weights. */
int ls_state_load(ls_runner *runner, const ls_tensor_file *file, ls_error *err);
void ls_state_declare(ls_header *header, const ls_runner *runner);
int ls_state_write(ls_sink *sink, ls_runner *runner, ls_error *err);

/* Lets the averages stand in for the weights, until the next call. */
int ls_swap_averages(ls_runner *runner, ls_error *err);

#endif
