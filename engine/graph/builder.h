/* builder.h: what a layer's definition works with. */
#ifndef LS_GRAPH_BUILDER_H
#define LS_GRAPH_BUILDER_H

#include "base/text.h"
#include "config/scalar.h"
#include "graph/network.h"

/* What passes from one layer to the next. */
typedef struct {
    int tensor;
    ls_shape shape;
    /* Besides channels. A vector of more than one pixel has been flattened but not yet reordered:
     * a linear layer reorders its weights instead. */
    int axes;
} ls_flow;

typedef struct {
    ls_network *network;
    ls_graph *graph;
    ls_flow flow;
    int dropouts;
    int lengths; /* the tensor of each sample's length, in a network that takes tokens */
} ls_builder;

typedef struct ls_layer_type ls_layer_type;

typedef struct {
    const ls_layer_type *type;
    const ls_value *written, *options; /* `options` may be a null scalar */
    const char *name;                  /* "4.layers.0" */
} ls_layer;

struct ls_layer_type {
    const char *name;
    int (*build)(ls_builder *builder, const ls_layer *layer, ls_error *err);
    const char *const *options;
    int variant; /* for types that share `build` */
};

extern const ls_layer_type ls_layer_types[];
extern const int ls_layer_type_count;

/* Those without a `name` are called PARENT.LIST.NUMBER; `parent` and `list` may be empty. */
int ls_build_layers(ls_builder *builder, const ls_value *layers, const char *parent,
                    const char *list, ls_error *err);

/* A node that reads the flow, and gives the same shape unless that is changed. */
ls_node ls_builder_node(const ls_builder *builder, const ls_layer *layer, ls_kernel_kind kind);
/* Appends it, and makes its output the flow. */
int ls_builder_emit(ls_builder *builder, const ls_layer *layer, ls_node *node, ls_error *err);
/* Needs the parameter's `name` after the layer's, axes, shape and initializer. */
int ls_builder_parameter(int *tensor, ls_builder *builder, const ls_layer *layer,
                         ls_parameter parameter, ls_error *err);
int ls_builder_dropout(ls_builder *builder, const ls_layer *layer, float p, ls_error *err);
/* Puts a flattened flow into PyTorch's order. */
int ls_builder_reorder(ls_builder *builder, const ls_layer *layer, ls_error *err);

ls_phrase ls_flow_text(const ls_flow *flow); /* "[32, 14, 14]" */

/* Refuses the layer, with its place, name and type before the message. */
void ls_layer_complain(ls_error *err, const ls_layer *layer, const char *format, ...) LS_PRINTF(3);
#define LS_REFUSE_LAYER(err, layer, ...) \
    (ls_layer_complain(err, layer, __VA_ARGS__), (int)LOCKSTEP_BAD_INPUT)

/* The option, or NULL if it is missing or null. */
const ls_value *ls_layer_option(const ls_layer *layer, const char *key);
int ls_layer_require(const ls_layer *layer, const char *key, const char *example, ls_error *err);
/* These leave the result alone if the option is missing. */
int ls_layer_count(int64_t *count, const ls_layer *layer, const char *key, ls_error *err);
int ls_layer_number(float *number, const ls_layer *layer, const char *key, ls_range range,
                    ls_error *err);

#endif
