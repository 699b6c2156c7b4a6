/* hub.h: the config.json that Hugging Face's libraries save beside a model's weights. */
#ifndef LS_MODEL_HUB_H
#define LS_MODEL_HUB_H

#include "data/dataset.h"
#include "model/safetensors.h"

/* Sets the classes if it names them, in the file's pool. Refuses a network that has a preset's
 * tensors but computes something else. Weights with no such file pass. */
int ls_read_hub_config(ls_classes *classes, ls_tensor_file *file, ls_error *err);

#endif
