/* shards.h: weights in several files, opened as one through the index that lists them. */
#ifndef LS_MODEL_SHARDS_H
#define LS_MODEL_SHARDS_H

#include "model/safetensors.h"

enum { LS_MOST_SHARDS = 512 }; /* each stays open */

/* For ls_tensor_file_open, which has opened the index itself. */
int ls_open_shards(ls_tensor_file *index, ls_error *err);

#endif
