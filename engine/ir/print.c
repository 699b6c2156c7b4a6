#include "ir/print.h"

#include <inttypes.h>

#include "ir/rewrite.h"

/* By its node, as in the JSON form. */
static ls_phrase number_of(const ls_graph *graph, int id) {
    int node = graph->values[id].writer, k = id - graph->nodes[node].output;
    return k ? ls_phrase_of("%%%d.%d", node, k) : ls_phrase_of("%%%d", node);
}

static void print_name(FILE *out, const ls_graph *graph, int id) {
    static const char *const regions[LS_REGIONS] = {
        [LS_IN_CONSTANTS] = "constant",  [LS_IN_SUMS] = "sums",
        [LS_IN_TALLIES] = "tally",       [LS_IN_BOUNDS] = "bounds",
        [LS_IN_CODES] = "codes",         [LS_IN_CONTROL] = "control",
        [LS_IN_INPUT_TABLE] = "scaling", [LS_IN_LOSS_TABLE] = "loss_table",
        [LS_IN_SAMPLES] = "samples",     [LS_IN_IDS] = "ids",
        [LS_IN_TARGETS] = "targets"};
    const ls_value *value = &graph->values[id];
    const char *name = id ? regions[value->region] : "-";
    if (value->region == LS_IN_WEIGHTS) name = graph->held->parameters[value->parameter].name;
    for (int k = 0; k < graph->input_count; k++)
        if (graph->inputs[k].value == id) name = graph->inputs[k].name;
    (void)fputs(name ? name : number_of(graph, id).text, out);
    if (value->region != LS_IN_WEIGHTS) return;
    const ls_parameter *parameter = &graph->held->parameters[value->parameter];
    if (ls_element_count(value->dims, 1) == parameter->count) return;
    int64_t first = value->offset / 4 / parameter->grid.width;
    (void)fprintf(out, "[%" PRId64 ":%" PRId64 "]", first, first + value->dims.at[0]);
}

static void print_type(FILE *out, const ls_value *value) {
    static const char *const types[] = {"", "integer ", "notes", "state"};
    (void)fprintf(out, "%s%s", types[value->type],
                  value->type <= LS_INTEGER ? ls_dims_text(value->dims).text : "");
}

static void print_attribute(FILE *out, const ls_node *node, const ls_attribute *attribute) {
    const void *field = (const char *)node->attributes + attribute->offset;
    (void)fprintf(out, " %s=", attribute->name);
    if (attribute->type > LS_NUMBER_ATTRIBUTE)
        (void)fputs(ls_dims_text(*(const ls_dims *)field).text, out);
    else if (attribute->type == LS_NUMBER_ATTRIBUTE)
        (void)fprintf(out, "%g", *(const float *)field);
    else if (attribute->type == LS_CHOICE_ATTRIBUTE)
        (void)fputs(attribute->words[*(const int64_t *)field], out);
    else if (attribute->type == LS_FLAG_ATTRIBUTE)
        (void)fputs(*(const int64_t *)field ? "true" : "false", out);
    else
        (void)fprintf(out, "%" PRId64, *(const int64_t *)field);
}

static void print_node(FILE *out, const ls_graph *graph, const ls_node *node) {
    (void)fprintf(out, "  %-22s ", node->layer);
    int printed = 0;
    for (int id = node->output; id < node->output + node->op->output_count; id++) {
        if (!graph->values[id].readers) continue;
        (void)fprintf(out, "%s%s ", printed++ ? ", " : "", number_of(graph, id).text);
        print_type(out, &graph->values[id]);
    }
    (void)fprintf(out, "%s%s(", printed ? " = " : "", node->op->name);
    for (int k = 0; k < node->input_count; k++) {
        (void)fputs(k ? ", " : "", out);
        print_name(out, graph, node->inputs[k]);
    }
    (void)fputs(")", out);
    for (const ls_attribute *each = node->op->attributes; each && each->name; each++)
        if (!ls_is_default(node->attributes, each)) print_attribute(out, node, each);
    if (node->op->remark) (void)fprintf(out, "  (%s)", node->op->remark(node).text);
    (void)fprintf(out, "%s%s\n", node->op->is_view ? "  (a view)" : "",
                  node->repeated ? "  (recomputed)" : "");
}

void ls_graph_print(FILE *out, ls_graph *graph) {
    ls_count_readers(graph);
    for (int k = 0; k < graph->input_count; k++) {
        (void)fprintf(out, "  %-22s %s ", "(input)", graph->inputs[k].name);
        print_type(out, &graph->values[graph->inputs[k].value]);
        (void)fputs("\n", out);
    }
    LS_EACH_LIVE_NODE(node, graph)
        print_node(out, graph, node);
    for (int k = 0; k < graph->output_count; k++) {
        (void)fprintf(out, "  %-22s %s = ", "(output)", graph->outputs[k].name);
        print_name(out, graph, graph->outputs[k].value);
        (void)fputs("\n", out);
    }
}
