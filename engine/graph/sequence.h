/* sequence.h: the layers for sequences of tokens. */
#ifndef LS_GRAPH_SEQUENCE_H
#define LS_GRAPH_SEQUENCE_H

#include "graph/builder.h"

/* Starts a network that takes tokens, in place of the input that scales. */
int ls_build_token_input(ls_builder *builder, ls_error *err);
/* Refuses a layer that cannot read the flow because that is still tokens. */
int ls_check_token_reader(const ls_builder *builder, const ls_layer *layer, ls_error *err);

int ls_build_embedding(ls_builder *builder, const ls_layer *layer, ls_error *err);
int ls_build_lstm(ls_builder *builder, const ls_layer *layer, ls_error *err);
int ls_build_sequence_pool(ls_builder *builder, const ls_layer *layer, ls_error *err);

#endif
