/* builder.h: what a layer's definition works with. */
#ifndef LS_MODEL_BUILDER_H
#define LS_MODEL_BUILDER_H

#include "config/scalar.h"
#include "data/text/lexicon.h"
#include "ops/ops.h"

enum { LS_MOST_LAYERS = 8192, LS_MOST_OPTIONS = 12 };

/* What passes from one layer to the next. */
typedef struct {
    int value;
    bool steps_first; /* it is [N, steps, channels], as sequence ops have it; else channels first */
} ls_flow;

typedef struct {
    ls_graph *graph;
    int64_t outputs;
    int64_t vocabulary; /* of the data, or 0 */
    bool dense;         /* the targets are masks */
    ls_flow flow;
    int lengths; /* of each sample, in a model that takes tokens */
    ls_lexicon names;
} ls_builder;

typedef struct ls_layer ls_layer;

typedef struct {
    const char *name;
    int (*build)(ls_builder *builder, const ls_layer *layer, ls_error *err);
    const char *options[LS_MOST_OPTIONS];
    const ls_op *op; /* for types that share `build` */
} ls_layer_type;

struct ls_layer {
    ls_layer_type type;
    const ls_yaml *written, *options; /* `options` may be a null scalar */
    const char *name;                 /* "4.layers.0" */
};

/* Counts through all the types from 0, and returns false at the end. */
bool ls_layer_type_at(ls_layer_type *type, int index);

/* The flow must be the graph's input. */
int ls_build_model(ls_builder *builder, const ls_yaml *layers, ls_error *err);
/* Those without a `name` are called PARENT.LIST.NUMBER; `parent` and `list` may be empty. */
int ls_build_layers(ls_builder *builder, const ls_yaml *layers, const char *parent,
                    const char *list, ls_error *err);

/* Makes a value that was just added the flow, or gives the graph's failure the layer's place. */
int ls_builder_pass_on(ls_builder *builder, const ls_layer *layer, int value, ls_error *err);
/* Its name comes after the layer's. */
int ls_builder_parameter(ls_builder *builder, const ls_layer *layer, ls_parameter parameter);
int ls_builder_dropout(ls_builder *builder, const ls_layer *layer, float p, ls_error *err);

/* Each turns the flow over if it must, and returns its value. */
int ls_channels_first(ls_builder *builder);
int ls_steps_first(ls_builder *builder);

/* With the channels first. */
ls_dims ls_flow_dims(const ls_builder *builder, ls_flow flow);
ls_phrase ls_flow_text(const ls_builder *builder, ls_flow flow); /* "[32, 14, 14]" */

/* Refuses the layer, with its place, name and type before the message. */
void ls_layer_complain(ls_error *err, const ls_layer *layer, const char *format, ...) LS_PRINTF(3);
#define LS_REFUSE_LAYER(err, layer, ...) \
    (ls_layer_complain(err, layer, __VA_ARGS__), (int)LOCKSTEP_BAD_INPUT)

/* The option, or NULL if it is missing or null. */
const ls_yaml *ls_layer_option(const ls_layer *layer, const char *key);
int ls_layer_require(const ls_layer *layer, const char *key, const char *example, ls_error *err);
/* These leave the result alone if the option is missing. */
int ls_layer_count(int64_t *count, const ls_layer *layer, const char *key, ls_error *err);
int ls_layer_number(float *number, const ls_layer *layer, const char *key, ls_range range,
                    ls_error *err);
int ls_layer_flag(bool *flag, const ls_layer *layer, const char *key, ls_error *err);
int ls_layer_choice(int *index, const ls_layer *layer, const char *key, const char *const *words,
                    ls_error *err);

#endif
