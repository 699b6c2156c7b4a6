/* sharding.h: runs the collectives that are in a program. */
#ifndef LS_RUN_SHARDING_H
#define LS_RUN_SHARDING_H

#include "run/runner.h"

int ls_run_collective(ls_runner *runner, const ls_program *program, const ls_launch *launch,
                      ls_error *err);
/* All of them and no kernel, for a rank that has no micro-batch in a turn in which others have. */
int ls_stand_by(ls_runner *runner, const ls_program *program, ls_error *err);
/* Where each rank moves its own shard but holds all the weights, gives it the others' shards. */
int ls_share_new_weights(ls_runner *runner, ls_phase phase, ls_error *err);

#endif
