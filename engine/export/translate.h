/* translate.h: a network's forward graph as ONNX operators, in PyTorch's order of axes. */
#ifndef LS_EXPORT_TRANSLATE_H
#define LS_EXPORT_TRANSLATE_H

#include "export/onnx.h"
#include "graph/network.h"

/* Adds the input, the layers and the outputs. The operators refer to parameters by their names.
 * `fill`, unless it is empty, is what an input of NaN becomes in each channel. */
int ls_translate(ls_onnx *onnx, const ls_network *network, const ls_settings *settings,
                 ls_numbers fill, ls_pool *pool, ls_error *err);

#endif
