/* describe.h: what `inspect` says of a model, a checkpoint or other safetensors. */
#ifndef LS_COMMANDS_DESCRIBE_H
#define LS_COMMANDS_DESCRIBE_H

#include "base/error.h"

int ls_describe_weights(lockstep_answer *answer, const char *path, ls_error *err);

#endif
