/* network.h: a model's layers as a forward graph for one sample, and its parameters. */
#ifndef LS_GRAPH_NETWORK_H
#define LS_GRAPH_NETWORK_H

#include "data/dataset.h"
#include "graph/graph.h"
#include "kernels/tally.h"

enum { LS_MOST_LAYERS = 4096 };

/* In the order of the flat parameters. A training phase learns those up to its own number. */
typedef enum { LS_LEARNS_FROM_START, LS_LEARNS_ONCE_UNFROZEN, LS_NEVER_LEARNS } ls_learning;
typedef enum { LS_FIRST_PHASE, LS_UNFROZEN_PHASE, LS_TRAINING_PHASES } ls_phase;

typedef enum { LS_FILLED, LS_UNIFORM, LS_NORMAL } ls_distribution;

typedef struct {
    ls_distribution distribution;
    double size; /* the value, the bound or the deviation */
} ls_initializer;

typedef struct {
    const char *name, *layer;
    int axes;
    int64_t shape[4]; /* PyTorch's */
    /* A file holds rows of [channels][pixels]; memory holds rows of [pixels][channels]. */
    int64_t channels, pixels;
    int64_t first, count; /* in the flat parameters */
    ls_grid grid;
    int64_t first_line; /* if it ever learns */
    ls_initializer initial;
    int64_t leading_zeros; /* elements that start as zero whatever that says */
    ls_learning learning;
    bool statistic; /* a running mean or variance */
    bool packed;    /* starts where the parameter before it ends */
    bool in_last_layer;
} ls_parameter;

typedef struct {
    ls_graph graph;
    ls_sample_form input;
    lockstep_strings words; /* that its tokens stand for, if they are known */
    int64_t outputs;

    ls_parameter *parameters; /* in the order of the layers */
    int parameter_count;
    int *flat_order;
    int64_t elements;                    /* of the flat parameters, padding included */
    int64_t learned[LS_TRAINING_PHASES]; /* the first so many of them */
    /* Of the parameters and the batch norms that learn in each phase, which likewise come first. */
    int64_t lines[LS_TRAINING_PHASES], tallies[LS_TRAINING_PHASES];
    bool measures_norms; /* some batch norm is not frozen for good */
    bool recurrent;

    const char **layer_names;
    int layer_count;
} ls_network;

/* The model's layers, from its preset if it has one. */
int ls_network_layers(const ls_value **layers, const ls_model_settings *model, ls_pool *pool,
                      ls_error *err);
/* Whether they start with an embedding. Accepts NULL. */
bool ls_network_takes_tokens(const ls_value *layers);
/* For such layers, the embedding's `vocabulary`, or 0 if it is left to the data. */
int64_t ls_network_declared_vocabulary(const ls_value *layers);
/* The index of the node that pools a sequence, if all before it work a step at a time. Else 0. */
int ls_find_sequence_end(const ls_graph *graph);
/* What `classes` or a numeric last `out` says, or 0 if it is left to the data. */
int ls_network_declared_outputs(int64_t *outputs, const ls_model_settings *model, ls_pool *pool,
                                ls_error *err);
int ls_network_build(ls_network *network, const ls_model_settings *model,
                     const ls_sample_form *input, int64_t outputs, ls_pool *pool, ls_error *err);

/* LS_IN_INPUT_TABLE holds two, for training and then for inference, whose files may differ. */
static inline int64_t ls_input_table_bytes(const ls_network *network) {
    return ls_round_up(8 * network->input.shape.c, LS_ALIGNMENT);
}

/* The bytes of LS_IN_TALLIES that a phase uses. */
static inline int64_t ls_tally_bytes(const ls_network *network, ls_phase phase) {
    return LS_SIZEOF(ls_totals) + network->tallies[phase] * LS_SIZEOF(ls_tally);
}

/* Where a line's bound lies in LS_IN_BOUNDS. */
static inline int64_t ls_bound_offset(const ls_network *network, int64_t line) {
    return ls_round_up(network->tallies[LS_UNFROZEN_PHASE], 4) + line;
}

/* The bytes of LS_IN_BOUNDS that a phase uses. */
static inline int64_t ls_bound_bytes(const ls_network *network, ls_phase phase) {
    return ls_bound_offset(network, network->lines[phase]);
}

/* The run of elements within which a file's order differs from memory's. */
static inline int64_t ls_parameter_row(const ls_parameter *parameter) {
    return parameter->channels > 1 && parameter->pixels > 1
               ? parameter->channels * parameter->pixels
               : 1;
}

/* Fresh values for the elements in `span`, counted from the parameter's start in memory. */
void ls_parameter_initialize(float *values, const ls_network *network, int parameter, ls_span span,
                             int64_t seed);

#endif
