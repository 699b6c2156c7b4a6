/* passes.h: the steps from a model's graph to the one that is lowered for a micro-batch.
 *
 * They run in the order declared. Each builds its rewrite's new graph, in which it may leave dead
 * nodes.
 */
#ifndef LS_PASSES_PASSES_H
#define LS_PASSES_PASSES_H

#include "ir/rewrite.h"

/* Once for a model. Tensors with channels get them last, and transposes cancel. It decides how each
 * parameter lies in memory. The new graph has only the first output, with its channels last. */
int ls_lay_out(ls_rewrite *rewrite);

/* Whether all before a sequence's pool works a step at a time, so that it takes any length. */
int ls_takes_any_length(bool *takes, ls_graph *graph, ls_error *err);

/* How the samples arrive. */
typedef struct {
    ls_dtype stored;
    bool planar;
    ls_augmentation augment;
    int64_t table_offset;     /* in LS_IN_INPUT_TABLE */
    int64_t channel_multiple; /* to pad a first convolution's input to */
    int64_t length;           /* of a row of tokens */
    bool mixed;               /* by Mixup or CutMix */
} ls_arrival;

/* Fixes what learns and where statistics come from, and adds the node that reads the samples. */
int ls_specialize(ls_rewrite *rewrite, const ls_mode *mode, const ls_arrival *arrival);

/* Cuts the nodes from an embedding to its pool into segments of time. `slice` is in bytes. */
int ls_unroll(ls_rewrite *rewrite, const ls_arrival *arrival, int64_t slice);

/* Runs each convolution, linear layer or embedding with over `bytes` of weights a few of their rows
 * at a time. */
int ls_slice_layers(ls_rewrite *rewrite, int64_t bytes);

/* Puts tuned kernels in the place of the neighbours whose work they do. */
int ls_fuse_forward(ls_rewrite *rewrite);

typedef struct {
    ls_loss loss;
    float smoothing;
    bool has_table;      /* of class weights, or of the targets' scales */
    int64_t first_bound; /* where the first line's lies in LS_IN_BOUNDS */
} ls_objective;

/* Adds the loss, the backward pass, and the sum of each gradient as soon as it is whole. */
int ls_differentiate(ls_rewrite *rewrite, const ls_objective *objective);

/* What saves time here. */
typedef struct {
    bool adds_to_dx, narrows_dw;
    bool keeps_concats; /* as nothing is recomputed, so that a later one may read them */
} ls_savings;

/* Joins chains of elementwise nodes, and spares the reads and writes that can be judged only once
 * any backward pass is there. */
int ls_fuse_rest(ls_rewrite *rewrite, ls_savings savings);

/* Drops activations from the forward pass and makes them again for the backward one. Level 0
 * drops none, 1 only the cheap ones, and each level after it aims at less memory. The last levels
 * are alike. The kernels are the same, so no bit of the result changes. */
enum { LS_RECOMPUTE_LEVELS = 24 };
int ls_recompute(ls_rewrite *rewrite, int level);

/* Makes what follows from the weights alone, such as their transpose, anew before each reader, so
 * that it is kept no longer than they are. */
int ls_defer_weights(ls_rewrite *rewrite);

typedef struct {
    int64_t gathered; /* the first so many flat parameters are sharded, and not only their sums */
    int64_t bucket;   /* the elements up to which small tensors share a collective */
} ls_shard_request;

/* Adds the collectives that gather weights before their use, and take gradients to their owners.
 * They follow from the graph alone, so all ranks and all sizes of micro-batch have the same. */
int ls_shard(ls_rewrite *rewrite, ls_shard_request request);

#endif
