#include "model/parameters.h"

#include <math.h>

#include "ir/rewrite.h"
#include "kernels/quanta.h"
#include "kernels/random.h"
#include "model/groups.h"
#include "model/last_layer.h"
#include "ops/ops.h"

/* ---- What learns ---- */

/* As in PyTorch, a weight that no gradient reaches is left alone, even by weight decay. */
static int find_reached(bool *parameters, const ls_graph *graph, ls_error *err) {
    bool *reached;
    LS_TRY(LS_NEW(reached, graph->value_count, graph->pool, err));
    reached[graph->outputs->value] = true;
    for (const ls_node *node = graph->nodes + graph->node_count; node-- > graph->nodes;) {
        bool passes = false;
        for (int k = 0; k < node->op->output_count; k++)
            passes |= reached[node->output + k] && !node->op->is_flat;
        for (int k = 0; passes && k < node->input_count; k++) {
            const ls_value *input = &graph->values[node->inputs[k]];
            reached[node->inputs[k]] = true;
            if (input->region == LS_IN_WEIGHTS) parameters[input->parameter] = true;
        }
    }
    return 0;
}

static int find_uses(ls_network *network, bool keeps_statistics, ls_error *err) {
    const ls_graph *graph = &network->laid_out;
    bool *used;
    LS_TRY(LS_NEW(used, network->parameter_count, graph->pool, err));
    LS_TRY(find_reached(used, graph, err));
    LS_EACH_LIVE_NODE(node, graph) {
        if (node->op != &ls_op_batchnorm) continue;
        ls_parameter *mean = &network->parameters[graph->values[node->inputs[3]].parameter];
        if (!keeps_statistics) mean->norm.measured = mean->learning;
        /* One that is used twice moves as far as two moves would take it. */
        mean->norm.momentum +=
            (1 - mean->norm.momentum) * ((const ls_norm_attributes *)node->attributes)->momentum;
        network->measures_norms |= mean->norm.measured != LS_NEVER_LEARNS;
    }
    for (int i = 0; i < network->parameter_count; i++) {
        ls_parameter *parameter = &network->parameters[i];
        if (!used[i] && parameter->kind == LS_WEIGHT && !network->unused_count++)
            network->first_unused = parameter->name;
        if (!used[i] || parameter->kind != LS_WEIGHT) parameter->learning = LS_NEVER_LEARNS;
    }
    return 0;
}

static int freeze(ls_network *network, const ls_model_settings *model, ls_error *err) {
    ls_learning frozen = !model->unfreeze_epoch       ? LS_NEVER_LEARNS
                         : model->unfreeze_epoch == 1 ? LS_LEARNS_FROM_START
                                                      : LS_LEARNS_ONCE_UNFROZEN;
    for (int f = 0; f < model->freeze.count; f++) {
        LS_TRY(ls_check_layer_name(network, "freeze", model->freeze.items[f], err));
        for (int i = 0; i < network->parameter_count; i++)
            if (ls_covers(model->freeze.items[f], network->parameters[i].name))
                network->parameters[i].learning = frozen;
    }
    LS_TRY(find_uses(network, model->freeze_statistics, err));
    for (int i = 0; i < network->parameter_count; i++)
        if (network->parameters[i].learning == LS_LEARNS_FROM_START) return 0;
    if (model->freeze.count)
        return LS_REFUSE(err, "freeze covers every layer; leave at least one to train");
    return LS_REFUSE(err, "the model's output depends on no weight, so there is nothing to train");
}

/* ---- Where they lie ---- */

enum { STATISTICS = LS_NEVER_LEARNS + 1 };

/* An ls_learning, or STATISTICS. */
static int group_of(const ls_parameter *parameter) {
    bool running = parameter->kind == LS_RUNNING_MEAN || parameter->kind == LS_RUNNING_VARIANCE;
    return running ? STATISTICS : (int)parameter->learning;
}

/* What learns lies in the order in which the backward pass finishes it, so that a bucket of
 * gradients is one run of memory. */
static int lay_out_parameters(ls_network *network, ls_error *err) {
    int count = network->parameter_count, placed = 0;
    LS_TRY(LS_NEW(network->flat_order, count, network->graph.pool, err));
    for (int group = 0; group <= STATISTICS; group++) {
        if (group == STATISTICS) network->first_statistic = network->elements;
        for (int k = 0; k < count; k++) {
            int i = group >= LS_NEVER_LEARNS ? k : count - 1 - k;
            ls_parameter *parameter = &network->parameters[i];
            if (group_of(parameter) != group) continue;
            parameter->first =
                ls_round_up(network->elements, parameter->kind == LS_RUNNING_VARIANCE ? 1 : 4);
            network->elements = parameter->first + parameter->count;
            network->largest_weight = ls_max(network->largest_weight, 4 * parameter->count);
            network->flat_order[placed++] = i;
        }
        network->elements = ls_round_up(network->elements, 4);
        if (group < LS_NEVER_LEARNS) network->learned[group] = network->elements;
    }
    if (network->elements >= LS_TOO_LARGE / 16)
        return LS_REFUSE(err, "the model has over 2^38 weights; make it smaller");
    return 0;
}

/* A vector is one row, so each of its values is a line. A line's bound is a byte to send, so a
 * matrix has lines for its columns only where those add little: 1/32 of it, or a few bytes. */
static ls_grid grid_of(const ls_parameter *parameter) {
    enum { ENOUGH_ROWS = 8, FEW_COLUMNS = 64 };
    int64_t rows = parameter->shape.rank > 1 ? parameter->shape.at[0] : 1,
            width = parameter->count / rows;
    bool has_columns = parameter->shape.rank <= 1 || rows >= ENOUGH_ROWS || width <= FEW_COLUMNS;
    return (ls_grid){rows, width, has_columns ? width : 0};
}

static void lay_out_lines(ls_network *network) {
    for (int k = 0; k < network->parameter_count; k++) {
        ls_parameter *parameter = &network->parameters[network->flat_order[k]];
        parameter->grid = grid_of(parameter);
        parameter->first_line = network->lines[LS_UNFROZEN_PHASE];
        for (int phase = (int)parameter->learning; phase < LS_TRAINING_PHASES; phase++)
            network->lines[phase] += ls_line_count(&parameter->grid);
    }
}

/* A batch norm tallies its means, its variances and its samples. */
static void lay_out_tallies(ls_network *network) {
    for (ls_phase phase = 0; phase < LS_TRAINING_PHASES; phase++) {
        network->tallies[phase] = phase ? network->tallies[phase - 1] : 0;
        for (ls_parameter *mean = network->parameters;
             mean < network->parameters + network->parameter_count; mean++) {
            if ((int)mean->norm.measured != (int)phase) continue;
            mean->norm.tally = ls_tally_bytes(network, phase);
            network->tallies[phase] += 2 * mean->count + 1;
        }
    }
}

int ls_settle_parameters(ls_network *network, const ls_model_settings *model, ls_error *err) {
    ls_parameter *parameters = network->parameters = network->graph.held->parameters;
    int count = network->parameter_count = network->graph.held->parameter_count;
    for (int i = 0; i < count; i++)
        parameters[i].norm.measured = LS_NEVER_LEARNS;
    LS_TRY(ls_find_last_layer(network, err));
    LS_TRY(freeze(network, model, err));
    LS_TRY(lay_out_parameters(network, err));
    lay_out_lines(network);
    lay_out_tallies(network);
    return 0;
}

void ls_parameter_initialize(float *values, const ls_network *network, int parameter, ls_span span,
                             int64_t seed) {
    ls_initializer initial = network->parameters[parameter].initial;
    uint64_t key = ls_key((uint64_t)seed, LS_FOR_WEIGHTS, parameter);
    for (int64_t i = span.first; i < span.end; i++) {
        float unit = 1, u = ls_uniform(key, 2 * i);
        if (initial.distribution == LS_UNIFORM) unit = 2 * u - 1;
        if (initial.distribution == LS_NORMAL)
            unit = sqrtf(-2 * logf(1 - u)) * cosf(2 * (float)M_PI * ls_uniform(key, 2 * i + 1));
        *values++ = i < initial.leading_zeros ? 0 : unit * (float)initial.size;
    }
}
