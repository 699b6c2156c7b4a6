/* describe.h: what inspect says of weights, models, checkpoints and ONNX files. */
#ifndef LS_COMMANDS_DESCRIBE_H
#define LS_COMMANDS_DESCRIBE_H

#include <stdio.h>

#include "base/log.h"
#include "model/safetensors.h"

int ls_describe_weights(lockstep_answer *answer, const char *path, ls_error *err);
/* One that cannot be trained is no error, unless it is damaged. */
int ls_describe_onnx(lockstep_answer *answer, const char *path, const ls_log *log, ls_error *err);

/* A tensor's entry, and its line. */
json_t *ls_tensor_json(const ls_stored_tensor *tensor);
void ls_describe_tensor(FILE *out, const ls_stored_tensor *tensor, const char *remark);

#endif
