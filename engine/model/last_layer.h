/* last_layer.h: finds the parameters that make a model's scores, and changes their number. */
#ifndef LS_MODEL_LAST_LAYER_H
#define LS_MODEL_LAST_LAYER_H

#include "model/network.h"

/* On each path back from the scores, those are the ones up to the first product. It sets their
 * `in_last_layer`, and the network's `has_row_for_each_class`. */
int ls_find_last_layer(ls_network *network, ls_error *err);
/* The softmax or sigmoid that the scores come from, if they are its results or a mean of such. */
const ls_node *ls_final_squashing(const ls_graph *graph);
/* Gives a graph whose scores are [N, K, ...] so many outputs in place of K. */
int ls_resize_last_layer(ls_graph *graph, int64_t outputs, ls_error *err);

/* Marks the weight and bias that would take up a scale and shift of each output, if any can. */
bool ls_give_units_to_last_layer(ls_network *network);

#endif
