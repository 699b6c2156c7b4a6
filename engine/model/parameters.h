/* parameters.h: which of a network's parameters learn, where they lie, and how they start. */
#ifndef LS_MODEL_PARAMETERS_H
#define LS_MODEL_PARAMETERS_H

#include "model/network.h"

/* For a network that is laid out. */
int ls_settle_parameters(ls_network *network, const ls_model_settings *model, ls_error *err);

/* Fresh values for the elements in `span`, counted from the parameter's start in memory. */
void ls_parameter_initialize(float *values, const ls_network *network, int parameter, ls_span span,
                             int64_t seed);

#endif
