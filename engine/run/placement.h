/* placement.h: takes a runner's memory, and says where each buffer lies in it.
 *
 * compute-sanitizer sees an overrun only between allocations. So for a back end that asks, each
 * region, input slot and scratch buffer has one of its own. Buffers that the plan gave the same
 * place and size still share theirs.
 */
#ifndef LS_RUN_PLACEMENT_H
#define LS_RUN_PLACEMENT_H

#include "run/runner.h"

int ls_place_transfers(ls_runner *runner, ls_error *err);
int ls_place_arena(ls_runner *runner, ls_error *err);
/* It may allocate, but not for a buffer that it has met before. */
int ls_find_buffer(char **address, ls_runner *runner, const ls_program *program, int id,
                   ls_error *err);
/* A device's memory goes when the device is closed. */
void ls_unmap_host_memory(ls_runner *runner);

#endif
