/* shards.h: weights in several files, opened as one through the index that lists them. */
#ifndef LS_CHECKPOINT_SHARDS_H
#define LS_CHECKPOINT_SHARDS_H

#include "checkpoint/safetensors.h"

/* For ls_tensor_file_open, which has opened the index itself. */
int ls_open_shards(ls_tensor_file *index, ls_error *err);

#endif
