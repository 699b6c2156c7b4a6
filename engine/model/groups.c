#include "model/groups.h"

#include <string.h>
#include <strings.h>

#include "ir/rewrite.h"
#include "ops/ops.h"

bool ls_covers(const char *prefix, const char *layer) {
    size_t length = strlen(prefix);
    return !strncmp(prefix, layer, length) && (!layer[length] || layer[length] == '.');
}

/* The layers that have weights, each name up to its first dot. */
static void list_weighted_layers(char *list, size_t size, const ls_network *network) {
    enum { MOST_LISTED = 20 };
    ls_phrase last = {""};
    for (int i = 0, listed = 0; i < network->parameter_count && listed <= MOST_LISTED; i++) {
        const char *layer = network->parameters[i].layer;
        if (i && ls_covers(last.text, layer)) continue;
        last = ls_phrase_of("%.*s", (int)strcspn(layer, "."), layer);
        ls_append(list, size, "%s%s", i ? ", " : "", listed++ < MOST_LISTED ? last.text : "...");
    }
}

int ls_check_layer_name(const ls_network *network, const char *key, const char *name,
                        ls_error *err) {
    ls_nearest nearest = {.word = name};
    for (int i = 0; i < network->parameter_count; i++) {
        if (ls_covers(name, network->parameters[i].name)) return 0;
        ls_nearest_offer(&nearest, network->parameters[i].layer);
    }
    if (strchr(name, ','))
        return LS_REFUSE(err, "%s: several names go in brackets, as in %s=[%.200s]", key, key,
                         name);
    char known[1400] = "";
    list_weighted_layers(known, sizeof known, network);
    if (strchr(name, '.'))
        ls_append(known, sizeof known, ", and the nearest name is '%s'", nearest.best);
    for (int i = 0; i < network->graph.node_count; i++)
        if (ls_covers(name, network->graph.nodes[i].layer))
            return LS_REFUSE(err, "%s: layer %s has no weights; those that do are %s", key, name,
                             known);
    return LS_REFUSE(err, "%s: no layer is called '%.64s'; those with weights are %s", key, name,
                     known);
}

/* ---- Kinds of parameter, which a setting may name in place of a layer ---- */

enum { NORM = 1, BIAS = 2, LAST_LAYER = 4 };

static int kind_named(const char *name) {
    static const char *const names[] = {"norm", "bias", "last_layer"};
    for (int i = 0; i < LS_COUNT(names); i++)
        if (!strcasecmp(name, names[i])) return 1 << i;
    return 0;
}

static bool is_norm(const ls_op *op) {
    return op == &ls_op_batchnorm || op == &ls_op_layernorm || op == &ls_op_groupnorm ||
           op == &ls_op_instancenorm;
}

/* An imported bias may have any name, and one that is added by itself has only its name. */
static void find_kinds(int *kinds, const ls_network *network) {
    const ls_graph *graph = &network->graph;
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        const char *dot = strrchr(parameter->name, '.');
        bool bias = ls_ends_with(parameter->name, "_bias") ||
                    !strncmp(dot ? dot + 1 : parameter->name, "bias", strlen("bias"));
        kinds[i] = (bias ? BIAS : 0) | (parameter->in_last_layer ? LAST_LAYER : 0);
    }
    LS_EACH_LIVE_NODE(node, graph) {
        const ls_op *op = node->op;
        bool adds_bias =
            is_norm(op) || op == &ls_op_conv || op == &ls_op_conv_transpose || op == &ls_op_linear;
        for (int k = 1; adds_bias && k < node->input_count; k++) {
            const ls_value *value = &graph->values[ls_root_of(graph, node->inputs[k])];
            if (value->region == LS_IN_WEIGHTS)
                kinds[value->parameter] |= (is_norm(op) ? NORM : 0) | (k == 2 ? BIAS : 0);
        }
    }
}

/* That of the longest name that covers it, times those of its kinds. */
static double rate_of(const char *parameter, int kinds, ls_layer_rates rates) {
    double by_name = 1, by_kind = 1;
    size_t longest = 0;
    for (const ls_layer_rate *rate = rates.items; rate < rates.items + rates.count; rate++) {
        int kind = kind_named(rate->name);
        if (kind & kinds) by_kind *= rate->factor;
        if (kind || !ls_covers(rate->name, parameter) || strlen(rate->name) < longest) continue;
        by_name = rate->factor;
        longest = strlen(rate->name);
    }
    return by_name * by_kind;
}

static bool is_listed(const char *parameter, int kinds, lockstep_strings names) {
    for (int i = 0; i < names.count; i++)
        if (kind_named(names.items[i]) & kinds || ls_covers(names.items[i], parameter)) return true;
    return false;
}

static int check_group(const ls_network *network, const char *key, const char *name,
                       ls_error *err) {
    if (kind_named(name) || !ls_check_layer_name(network, key, name, err)) return 0;
    ls_append(err->message, sizeof err->message, ". It also takes norm, bias and last_layer");
    return err->status;
}

int ls_settle_groups(ls_network *network, const ls_training_settings *training, ls_error *err) {
    for (int i = 0; i < training->no_decay.count; i++)
        LS_TRY(check_group(network, "no_decay", training->no_decay.items[i], err));
    for (int i = 0; i < training->layer_rates.count; i++)
        LS_TRY(check_group(network, "layer_rates", training->layer_rates.items[i].name, err));
    int *kinds;
    LS_TRY(LS_NEW(kinds, network->parameter_count, network->graph.pool, err));
    find_kinds(kinds, network);
    for (int i = 0; i < network->parameter_count; i++) {
        ls_parameter *parameter = &network->parameters[i];
        parameter->rate = (float)rate_of(parameter->name, kinds[i], training->layer_rates);
        parameter->decays = !is_listed(parameter->name, kinds[i], training->no_decay);
    }
    return 0;
}
