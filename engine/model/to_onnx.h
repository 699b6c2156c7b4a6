/* to_onnx.h: a network as ONNX operators, by each op's row. */
#ifndef LS_MODEL_TO_ONNX_H
#define LS_MODEL_TO_ONNX_H

#include "ir/onnx.h"
#include "model/network.h"

/* Adds the input, the nodes and the outputs. The operators refer to parameters by their names.
 * `fill`, unless it is empty, is what an input of NaN becomes in each channel. */
int ls_network_to_onnx(ls_onnx *onnx, const ls_network *network, const ls_settings *settings,
                       ls_numbers fill, ls_pool *pool, ls_error *err);

#endif
