/* names.h: the names that other programs give to a network's tensors. */
#ifndef LS_MODEL_NAMES_H
#define LS_MODEL_NAMES_H

#include "model/network.h"
#include "model/safetensors.h"

/* Gives the file's tensors the names that the network would have for them. */
int ls_rename_tensors(ls_tensor_file *file, const ls_network *network, ls_error *err);
/* NULL if there is none of that name. */
const ls_parameter *ls_parameter_called(const ls_network *network, const char *name);

#endif
