/* to_json.c: writes a graph an entry at a time, as a tree of all would take ten times the text. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "ir/json_words.h"
#include "ir/op.h"
#include "ir/serialize.h"

/* With the fewest digits that give the float back. */
static json_t *number_json(float number) {
    for (int digits = 6;; digits++) {
        double shorter = strtod(ls_phrase_of("%.*g", digits, number).text, NULL);
        if ((float)shorter == number || digits == 9) return json_real(shorter);
    }
}

static json_t *dims_json(ls_dims dims, bool is_shape) {
    json_t *list = json_array();
    for (int axis = 0; axis < dims.rank; axis++) {
        json_int_t size = dims.at[axis];
        json_array_append_new(list, size >= 0 || !is_shape ? json_integer(size)
                                    : size == LS_BATCH     ? json_string("N")
                                                           : json_sprintf("%lldN", -size));
    }
    return list;
}

/* What has no name of its own goes by its number, in a way that no name can. */
static json_t *name_json(const ls_graph *graph, int id) {
    const ls_value *value = &graph->values[id];
    if (!id) return json_null();
    if (value->region == LS_IN_WEIGHTS)
        return json_string(graph->held->parameters[value->parameter].name);
    for (int k = 0; k < graph->input_count; k++)
        if (graph->inputs[k].value == id) return json_string(graph->inputs[k].name);
    if (value->region == LS_IN_SCRATCH) return json_sprintf("%%%d", value->writer);
    return json_sprintf("%%c%lld", (long long)value->offset / 16);
}

static json_t *input_json(const ls_graph *graph, int k) {
    const ls_value *value = &graph->values[graph->inputs[k].value];
    return json_pack("{ss ss so}", "name", graph->inputs[k].name, "type",
                     ls_type_words[value->type], "shape", dims_json(value->dims, true));
}

static json_t *parameter_json(const ls_graph *graph, int k) {
    const ls_parameter *parameter = &graph->held->parameters[k];
    const ls_initializer *initial = &parameter->initial;
    json_t *entry =
        json_pack("{ss so so}", "name", parameter->name, "shape", dims_json(parameter->shape, true),
                  ls_distribution_words[initial->distribution], number_json((float)initial->size));
    if (parameter->kind != LS_WEIGHT)
        json_object_set_new(entry, "kind", json_string(ls_kind_words[parameter->kind]));
    if (initial->leading_zeros)
        json_object_set_new(entry, "leading_zeros", json_integer(initial->leading_zeros));
    return entry;
}

/* Null for a value that is none. */
static json_t *constant_json(const ls_graph *graph, int id) {
    const ls_value *value = &graph->values[id];
    if (value->region != LS_IN_CONSTANTS) return json_null();
    const void *words = graph->held->constants + value->offset / 4;
    json_t *values = json_array();
    for (int64_t i = 0, count = ls_element_count(value->dims, 1); i < count; i++)
        json_array_append_new(values, value->type == LS_REAL
                                          ? number_json(((const float *)words)[i])
                                          : json_integer(((const int32_t *)words)[i]));
    return json_pack("{so ss so so}", "name", name_json(graph, id), "type",
                     ls_type_words[value->type], "shape", dims_json(value->dims, true), "values",
                     values);
}

static json_t *attribute_json(const void *attributes, const ls_attribute *attribute) {
    const void *field = (const char *)attributes + attribute->offset;
    switch (attribute->type) {
    case LS_FLAG_ATTRIBUTE: return json_boolean(*(const int64_t *)field);
    case LS_CHOICE_ATTRIBUTE: return json_string(attribute->words[*(const int64_t *)field]);
    case LS_INTEGER_ATTRIBUTE:
    case LS_AXIS_ATTRIBUTE: return json_integer(*(const int64_t *)field);
    case LS_NUMBER_ATTRIBUTE: return number_json(*(const float *)field);
    case LS_LIST_ATTRIBUTE:
    case LS_AXES_ATTRIBUTE:
    case LS_SHAPE_ATTRIBUTE: break;
    }
    return dims_json(*(const ls_dims *)field, attribute->type == LS_SHAPE_ATTRIBUTE);
}

static json_t *node_json(const ls_graph *graph, int index) {
    const ls_node *node = &graph->nodes[index];
    json_t *inputs = json_array();
    for (int k = 0; k < node->input_count; k++)
        json_array_append_new(inputs, name_json(graph, node->inputs[k]));
    json_t *entry = json_pack("{ss ss so so}", "op", node->op->name, "layer", node->layer, "inputs",
                              inputs, "output", name_json(graph, node->output));
    for (const ls_attribute *each = node->op->attributes; each && each->name; each++)
        if (!each->hidden && !ls_is_default(node->attributes, each))
            json_object_set_new(entry, each->name, attribute_json(node->attributes, each));
    for (const ls_attribute *each = node->op->attributes; each && each->name; each++)
        if (each->unless && json_object_get(entry, each->unless))
            json_object_del(entry, each->name);
    return entry;
}

static json_t *output_json(const ls_graph *graph, int k) {
    return json_pack("{ss so}", "name", graph->outputs[k].name, "value",
                     name_json(graph, graph->outputs[k].value));
}

static bool write_lists(FILE *out, const ls_graph *graph) {
    const struct {
        const char *key;
        json_t *(*entry)(const ls_graph *graph, int k);
        int count;
    } lists[] = {{"inputs", input_json, graph->input_count},
                 {"parameters", parameter_json, graph->held->parameter_count},
                 {"constants", constant_json, graph->value_count},
                 {"nodes", node_json, graph->node_count},
                 {"outputs", output_json, graph->output_count}};
    bool whole = true;
    for (int i = 0; i < LS_COUNT(lists); i++) {
        whole &= fprintf(out, "%s\"%s\":[", i ? "]," : "{", lists[i].key) > 0;
        for (int k = 0, written = 0; k < lists[i].count; k++) {
            json_t *entry = lists[i].entry(graph, k);
            if (!json_is_null(entry))
                whole &= fputs(written++ ? "," : "", out) >= 0 &&
                         !json_dumpf(entry, out, JSON_COMPACT | JSON_REAL_PRECISION(9));
            json_decref(entry);
        }
    }
    return fputs("]}", out) >= 0 && whole;
}

int ls_graph_to_json(const char **text, const ls_graph *graph, ls_pool *pool, ls_error *err) {
    char *written = NULL;
    size_t size;
    FILE *out = open_memstream(&written, &size);
    bool whole = out && write_lists(out, graph);
    if (out) whole &= !fclose(out);
    int status = whole ? LS_PRINT(*text, pool, err, "%s", written)
                       : LS_FAIL(err, "no memory left to write the model's graph");
    free(written);
    return status;
}
