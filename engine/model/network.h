/* network.h: a model's graph, fitted to its data, with a place for each parameter. */
#ifndef LS_MODEL_NETWORK_H
#define LS_MODEL_NETWORK_H

#include "data/dataset.h"
#include "ir/graph.h"
#include "kernels/tally.h"

typedef struct {
    ls_graph graph;            /* as its file has it */
    ls_graph laid_out;         /* what programs are made from */
    ls_graph tiled;            /* the same for inference, whose samples may have another size */
    int64_t written_constants; /* of their values; the layout adds the rest */
    bool from_file;            /* that of its weights, and not from layers or ONNX */
    bool resized;              /* its last layer has another size than it was written with */
    ls_sample_form input;
    lockstep_strings words; /* that its tokens stand for, if they are known */
    int64_t outputs;        /* of a sample, or if that is masked, of a pixel */

    ls_parameter *parameters; /* in the order of the layers */
    int parameter_count;
    int *flat_order;
    int64_t elements;                    /* of the flat parameters, padding included */
    int64_t learned[LS_TRAINING_PHASES]; /* the first so many of them */
    int64_t first_statistic;             /* running ones come last, as every rank moves them */
    int64_t largest_weight;              /* in bytes */
    /* Of the parameters and the batch norms that learn in each phase, which likewise come first. */
    int64_t lines[LS_TRAINING_PHASES], tallies[LS_TRAINING_PHASES];
    bool measures_norms; /* some batch norm is not frozen for good */
    bool recurrent;
    bool takes_any_length;       /* of a sequence */
    bool has_row_for_each_class; /* in each parameter of the last layer */
    const char *first_unused;    /* of the weights that the scores do not depend on */
    int unused_count;
} ls_network;

bool ls_network_takes_tokens(const ls_model_settings *model);
/* For layers that do, the embedding's `vocabulary`, or 0 if it is left to the data. */
int64_t ls_network_declared_vocabulary(const ls_yaml *layers);
/* What `classes` or a numeric last `out` says, or 0 if it is left to the data. */
int ls_network_declared_outputs(int64_t *outputs, const ls_model_settings *model, ls_pool *pool,
                                ls_error *err);
ls_dims ls_input_dims(const ls_sample_form *form); /* in PyTorch's order */
int ls_network_build(ls_network *network, const ls_model_settings *model,
                     const ls_sample_form *input, int64_t outputs, ls_pool *pool, ls_error *err);

/* A U-Net takes only sizes that its strides divide. These two raise `form` to the least that the
 * model takes, or return false: for one that is yet to be built, and for one that is. */
bool ls_round_for_model(ls_sample_form *form, const ls_model_settings *model, int64_t outputs);
bool ls_round_for_network(ls_sample_form *form, const ls_network *network);
/* The same for any test. It tries sizes that differ from `origin` by multiples of usual strides. */
typedef bool ls_size_test(void *context, const ls_sample_form *form);
bool ls_round_size(ls_sample_form *form, ls_size origin, ls_size_test *test, void *context);
/* For a size that it takes. */
int ls_network_set_tile(ls_network *network, const ls_sample_form *tile, ls_error *err);
/* Likewise for training, on samples that are smaller than `input`. */
int ls_network_set_crop(ls_network *network, const ls_sample_form *crop, ls_error *err);

/* Of a sample of this form, with the channels last. */
static inline int64_t ls_score_count(const ls_network *network, const ls_sample_form *form) {
    return ls_times(network->outputs, network->input.masked ? ls_pixel_count(form) : 1);
}

static inline int64_t ls_constant_bytes(const ls_network *network) {
    return 4 * network->graph.held->constant_count;
}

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

#endif
