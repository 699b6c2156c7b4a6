#include "passes/patterns.h"

static int try_pattern(const ls_pattern *pattern, ls_match *match) {
    const ls_graph *graph = match->graph;
    if (pattern->op && pattern->op != match->node.op) return 0;
    if (pattern->input == LS_ALONE) return pattern->join(match);
    for (int k = 0; k < match->node.input_count; k++) {
        int between = match->node.inputs[k];
        const ls_node *source = ls_writer_of(graph, between);
        if ((pattern->input != LS_ANY_INPUT && pattern->input != k) || !source ||
            graph->values[between].readers != 1 ||
            (pattern->source && pattern->source != source->op))
            continue;
        match->source = *source;
        match->input = k;
        int joined = pattern->join(match);
        if (joined) return joined;
    }
    return 0;
}

/* The new graph's values learn how many readers they are going to have. */
static void expect_readers(ls_rewrite *rewrite, const ls_node *old, int made) {
    ls_graph *to = rewrite->to;
    const ls_node *node = &to->nodes[to->node_count - 1];
    ls_stand_for(rewrite, old, made);
    for (int k = 0; k < old->op->output_count && k < node->op->output_count; k++)
        to->values[made + k].readers = rewrite->from->values[old->output + k].readers;
}

int ls_apply_patterns(ls_rewrite *rewrite, const ls_pattern *patterns, int count,
                      ls_savings savings) {
    ls_graph *to = rewrite->to;
    LS_EACH_LIVE_NODE(old, rewrite->from) {
        int first_new = to->value_count;
        for (int made = ls_copy_node(rewrite, old); made >= first_new && to->node_count;) {
            ls_match match = {to, to->nodes[to->node_count - 1], .savings = savings};
            if (match.node.op->output_count && match.node.output != made)
                break; /* it was expanded */
            if (match.node.op->output_count) expect_readers(rewrite, old, made);
            made = 0;
            for (int i = 0; !made && i < count; i++)
                made = try_pattern(&patterns[i], &match);
        }
    }
    return ls_rewrite_end(rewrite);
}
