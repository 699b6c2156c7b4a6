/* adapt.h: fits a file of weights to a network, or says why it does not fit. None is collective. */
#ifndef LS_MODEL_ADAPT_H
#define LS_MODEL_ADAPT_H

#include "model/network.h"
#include "model/safetensors.h"

/* For a model's own file, which must have every parameter as it is. */
int ls_weights_check(const ls_tensor_file *file, const ls_network *network, ls_error *err);

/* For starting weights. The file's tensors take the network's names, its first filters the
 * network's channels, and its last layer follows `classes` or starts fresh. */
int ls_weights_adapt(ls_tensor_file *file, const ls_network *network, const ls_classes *classes,
                     const ls_log *log, ls_error *err);

/* The tensor that has this name and the parameter's shape once it is adapted, or NULL. */
const ls_stored_tensor *ls_find_match(const ls_tensor_file *file, const char *name,
                                      const ls_parameter *parameter);
/* Reads elements of the parameter, in a file's order. Those of new classes are left as they are. */
int ls_read_adapted(float *values, const ls_tensor_file *file, const ls_stored_tensor *tensor,
                    const ls_parameter *parameter, ls_span span, ls_error *err);

#endif
