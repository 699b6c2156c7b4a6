/* sequence_layers.h: the layers for sequences of tokens. */
#ifndef LS_MODEL_SEQUENCE_LAYERS_H
#define LS_MODEL_SEQUENCE_LAYERS_H

#include "model/builder.h"

/* Refuses a layer that cannot read the flow because that is still tokens. */
int ls_check_token_reader(const ls_builder *builder, const ls_layer *layer, ls_error *err);

int ls_build_embedding(ls_builder *builder, const ls_layer *layer, ls_error *err);
int ls_build_lstm(ls_builder *builder, const ls_layer *layer, ls_error *err);
int ls_build_sequence_pool(ls_builder *builder, const ls_layer *layer, ls_error *err);

#endif
