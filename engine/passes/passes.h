/* passes.h: the steps from a network's forward graph to the program for one micro-batch.
 *
 * They run in the order declared, each rewriting the graph in place.
 */
#ifndef LS_PASSES_PASSES_H
#define LS_PASSES_PASSES_H

#include "graph/network.h"
#include "passes/kernel_cache.h"

typedef struct {
    bool training;
    ls_phase phase;
    int64_t samples, norm_group;
    int64_t channel_multiple;
    const ls_sample_form *form;
    const ls_settings *settings;
} ls_program_request;

/* Fixes the number of samples, the precision, what learns and where statistics come from. */
int ls_specialize(ls_graph *graph, const ls_network *network, const ls_program_request *request,
                  ls_error *err);
/* Joins neighbours into kernels that pass over memory once. */
int ls_fuse(ls_graph *graph, ls_error *err);
/* Adds the loss, the backward pass, and the sum of each gradient as soon as it is whole. */
int ls_differentiate(ls_graph *graph, const ls_network *network, const ls_settings *settings,
                     ls_error *err);
/* Cuts the layers that go along a sequence into segments of time, in both directions, for rows
 * of `length` tokens. */
int ls_unroll(ls_graph *graph, int64_t length, ls_error *err);

/* Spares a training step the reads and writes that the back end can do without. */
int ls_fuse_training(ls_graph *graph, const ls_device_facts *facts, ls_error *err);

/* Drops activations from the forward pass and makes them again for the backward one. Level 0
 * drops none, 1 only the cheap ones, and each level after it aims at less memory. The last levels
 * are alike. The kernels are the same, so no bit of the result changes. */
enum { LS_RECOMPUTE_LEVELS = 24 };
int ls_recompute(ls_graph *graph, int level, ls_error *err);

/* Gives each convolution its weights in the form it reads. With `hoist`, a form is made once. */
int ls_pack_weights(ls_graph *graph, ls_kernel_cache *kernels, int64_t workspace_limit, bool hoist,
                    ls_error *err);
/* Moves all that depends on the weights alone to the prologue, which costs memory and saves doing
 * it every micro-batch. */
int ls_gather_prologue(ls_graph *graph, ls_error *err);
/* Lets small kernels share launches, for which some are put off. None crosses the end of the
 * prologue or a stop, so each of those stays after the same number of nodes. `stops` rise. */
int ls_merge_launches(ls_graph *graph, const int *stops, int stop_count, ls_error *err);
/* Gives each node its kernel and workspace, and each scratch tensor its size. */
int ls_prepare_kernels(ls_graph *graph, ls_kernel_cache *kernels, int64_t workspace_limit,
                       ls_error *err);

/* For each tensor, whether something that learns lies before it. */
int ls_find_gradient_paths(bool **on_path, const ls_graph *graph, ls_error *err);

#endif
