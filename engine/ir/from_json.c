/* from_json.c: reads a graph, and trusts nothing that it says. */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/json_words.h"
#include "ir/op.h"
#include "ir/serialize.h"

enum { LONGEST_NAME = 2048 };

typedef struct {
    ls_graph *graph;
    ls_op_finder *find_op;
    json_t *values;  /* the number of each, by its name */
    ls_pool passing; /* for one entry */
} reader;

static int expected(const char *key, const char *wanted, ls_error *err) {
    return LS_REFUSE(err, "'%s' must be %s", key, wanted);
}

/* `keys` ends with NULL. */
static int check_keys(json_t *entry, const char *const *keys, const ls_attribute *attributes,
                      ls_error *err) {
    const char *key;
    json_t *unused;
    if (!json_is_object(entry)) return LS_REFUSE(err, "an object is expected");
    json_object_foreach(entry, key, unused) {
        bool known = false;
        char all[256] = "";
        for (const char *const *each = keys; *each; each++)
            known |= !strcmp(key, *each);
        for (const ls_attribute *each = attributes; each && each->name; each++)
            known |= !each->hidden && !strcmp(key, each->name);
        if (known) continue;
        for (const char *const *each = keys; *each; each++)
            ls_append(all, sizeof all, "%s%s", *all ? ", " : "", *each);
        for (const ls_attribute *each = attributes; each && each->name; each++)
            if (!each->hidden) ls_append(all, sizeof all, ", %s", each->name);
        return LS_REFUSE(err, "there is no key '%.64s'; the keys are %s", key, all);
    }
    return 0;
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Names go into traces, pages and other files as they are. */
static int read_name(const char **name, reader *self, json_t *entry, const char *key,
                     ls_error *err) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:/-";
    const char *text = json_string_value(json_object_get(entry, key));
    if (!text || !*text || strlen(text) > LONGEST_NAME || text[strspn(text, allowed)])
        return expected(key, "a name of letters, digits and _.:/-", err);
    return LS_PRINT(*name, self->graph->pool, err, "%s", text);
}

static int read_word(int64_t *index, json_t *word, const char *key, const char *const *words,
                     ls_error *err) {
    char all[128] = "one of";
    for (int i = 0; word && words[i]; i++) {
        *index = i;
        if (json_is_string(word) && !strcmp(json_string_value(word), words[i])) return 0;
        ls_append(all, sizeof all, "%s %s", i ? "," : "", words[i]);
    }
    return word ? expected(key, all, err) : 0;
}

static int read_number(double *number, json_t *given, const ls_attribute *attribute, bool whole,
                       ls_error *err) {
    bool axis = attribute->type == LS_AXIS_ATTRIBUTE || attribute->type == LS_AXES_ATTRIBUTE;
    double least = axis ? -LS_MOST_DIMS : attribute->least,
           most = axis ? LS_MOST_DIMS : attribute->most;
    *number = whole ? json_number_value(given) : (float)json_number_value(given);
    bool within = whole ? *number >= least && *number <= most
                        : *number >= (float)least && *number <= (float)most;
    if ((whole ? json_is_integer(given) : json_is_number(given)) && within) return 0;
    return expected(
        attribute->name,
        ls_phrase_of("%s from %.10g to %.10g", whole ? "whole, and" : "a number", least, most).text,
        err);
}

/* "N" or "4N", as a negative size; else 0. */
static int64_t batch_size_in(const char *text) {
    size_t digits = strspn(text, "0123456789");
    if (digits > 9 || strcmp(text + digits, "N") != 0) return 0;
    return digits ? -strtoll(text, NULL, 10) : LS_BATCH;
}

static int read_list(ls_dims *dims, json_t *list, const ls_attribute *attribute, ls_error *err) {
    bool is_shape = attribute->type == LS_SHAPE_ATTRIBUTE;
    const ls_attribute sizes = {attribute->name, .least = 1, .most = INT32_MAX};
    if (!json_is_array(list) || json_array_size(list) > LS_MOST_DIMS)
        return expected(attribute->name,
                        "a list with an entry for each axis, as in [2, 2], and at most 6", err);
    *dims = (ls_dims){0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);
        double number =
            is_shape && json_is_string(item) ? (double)batch_size_in(json_string_value(item)) : 0;
        if (number < 0 && ls_is_batched(*dims))
            return expected(attribute->name, "a shape with one batch axis at most", err);
        if (is_shape && number == 0 && json_integer_value(item) < 1)
            return expected(attribute->name,
                            "sizes from 1 up, with \"N\" for the batch; none is inferred from -1",
                            err);
        if (number == 0)
            LS_TRY(read_number(&number, item, is_shape ? &sizes : attribute, true, err));
        dims->at[dims->rank++] = (int64_t)number;
    }
    return 0;
}

static int read_shape(ls_dims *dims, json_t *entry, bool batched, ls_error *err) {
    LS_TRY(read_list(dims, json_object_get(entry, "shape"),
                     &(ls_attribute){"shape", .type = LS_SHAPE_ATTRIBUTE}, err));
    if (batched ? dims->rank > 1 && dims->at[0] == LS_BATCH : !ls_is_batched(*dims)) return 0;
    return expected("shape",
                    batched ? "\"N\" and then a sample's sizes" : "sizes without the batch", err);
}

static int read_attribute(void *attributes, json_t *given, const ls_attribute *attribute,
                          ls_error *err) {
    void *field = (char *)attributes + attribute->offset;
    double number;
    if (!given) return attribute->required ? LS_REFUSE(err, "'%s' is missing", attribute->name) : 0;
    if (attribute->type > LS_NUMBER_ATTRIBUTE) return read_list(field, given, attribute, err);
    if (attribute->type == LS_CHOICE_ATTRIBUTE)
        return read_word(field, given, attribute->name, attribute->words, err);
    if (attribute->type == LS_FLAG_ATTRIBUTE) {
        *(int64_t *)field = json_is_true(given);
        return json_is_boolean(given) ? 0 : expected(attribute->name, "true or false", err);
    }
    LS_TRY(read_number(&number, given, attribute, attribute->type != LS_NUMBER_ATTRIBUTE, err));
    if (attribute->type == LS_NUMBER_ATTRIBUTE)
        *(float *)field = (float)number;
    else
        *(int64_t *)field = (int64_t)number;
    return 0;
}

/* Gives a value that was just added the name under `key`. */
static int define(reader *self, json_t *entry, const char *key, int value, ls_error *err) {
    const char *name = json_string_value(json_object_get(entry, key));
    LS_TRY(self->graph->status);
    if (!name) return expected(key, "a string", err);
    if (json_object_get(self->values, name))
        return LS_REFUSE(err, "the name '%.64s' is taken; use another", name);
    return json_object_set_new(self->values, name, json_integer(value))
               ? LS_FAIL(err, "no memory left")
               : 0;
}

static int look_up(int *value, const reader *self, json_t *name, ls_error *err) {
    if (!json_is_string(name))
        return LS_REFUSE(err,
                         "a value must be given by its name; put a number among the constants");
    *value = (int)json_integer_value(json_object_get(self->values, json_string_value(name)));
    return *value ? 0
                  : LS_REFUSE(err, "nothing before it is called '%.64s'", json_string_value(name));
}

/* ---- One function for each list's entries ---- */

static int read_input(reader *self, json_t *entry, ls_error *err) {
    const char *name;
    int64_t type = LS_REAL;
    ls_dims dims;
    LS_TRY(check_keys(entry, KEYS("name", "type", "shape"), NULL, err));
    LS_TRY(read_name(&name, self, entry, "name", err));
    LS_TRY(read_word(&type, json_object_get(entry, "type"), "type", ls_type_words, err));
    LS_TRY(read_shape(&dims, entry, true, err));
    return define(self, entry, "name", ls_add_input(self->graph, name, (ls_type)type, dims), err);
}

static int read_initializer(ls_initializer *initial, json_t *entry, ls_error *err) {
    for (int i = 0; ls_distribution_words[i]; i++) {
        ls_attribute size = {ls_distribution_words[i], LS_NUMBER_ATTRIBUTE, .least = -1e38,
                             .most = 1e38};
        json_t *given = json_object_get(entry, size.name);
        if (!given) continue;
        initial->distribution = (ls_distribution)i;
        LS_TRY(read_number(&initial->size, given, &size, false, err));
    }
    ls_attribute zeros = {"leading_zeros", LS_INTEGER_ATTRIBUTE,
                          offsetof(ls_initializer, leading_zeros), .most = INT32_MAX};
    return read_attribute(initial, json_object_get(entry, zeros.name), &zeros, err);
}

static int read_parameter(reader *self, json_t *entry, ls_error *err) {
    ls_parameter parameter = {0};
    int64_t kind = LS_WEIGHT;
    LS_TRY(check_keys(entry,
                      KEYS("name", "shape", "kind", "filled", "uniform", "normal", "leading_zeros"),
                      NULL, err));
    LS_TRY(read_name(&parameter.name, self, entry, "name", err));
    LS_TRY(read_shape(&parameter.shape, entry, false, err));
    LS_TRY(read_word(&kind, json_object_get(entry, "kind"), "kind", ls_kind_words, err));
    LS_TRY(read_initializer(&parameter.initial, entry, err));
    const char *name = parameter.name, *dot = strrchr(name, '.');
    LS_TRY(LS_PRINT(parameter.layer, self->graph->pool, err, "%.*s",
                    dot ? (int)(dot - name) : LONGEST_NAME, name));
    parameter.kind = (ls_parameter_kind)kind;
    return define(self, entry, "name", ls_add_parameter(self->graph, parameter), err);
}

static int read_constant(reader *self, json_t *entry, ls_error *err) {
    int64_t type = LS_REAL;
    ls_dims dims;
    json_t *values = json_object_get(entry, "values");
    LS_TRY(check_keys(entry, KEYS("name", "type", "shape", "values"), NULL, err));
    LS_TRY(read_word(&type, json_object_get(entry, "type"), "type", ls_type_words, err));
    LS_TRY(read_shape(&dims, entry, false, err));
    if ((int64_t)json_array_size(values) != ls_element_count(dims, 1))
        return expected("values", "a flat list with a number for each place in the shape", err);
    void *words;
    int constant = ls_add_constant(&words, self->graph, (ls_type)type, dims);
    double most = type == LS_REAL ? 3e38 : INT32_MAX, number;
    for (size_t i = 0; words && i < json_array_size(values); i++) {
        LS_TRY(read_number(&number, json_array_get(values, i),
                           &(ls_attribute){"values", .least = -most, .most = most}, type != LS_REAL,
                           err));
        if (type == LS_REAL)
            ((float *)words)[i] = (float)number;
        else
            ((int32_t *)words)[i] = (int32_t)number;
    }
    return define(self, entry, "name", constant, err);
}

static int read_node(reader *self, json_t *entry, ls_error *err) {
    ls_graph *graph = self->graph;
    const char *name = json_string_value(json_object_get(entry, "op"));
    const ls_op *op;
    if (!name) return expected("op", "the name of an op", err);
    LS_TRY(self->find_op(&op, name, err));
    LS_TRY(check_keys(entry, KEYS("op", "layer", "inputs", "output"), op->attributes, err));
    if (json_object_get(entry, "layer"))
        LS_TRY(read_name(&graph->layer, self, entry, "layer", err));
    else if (read_name(&graph->layer, self, entry, "output", &(ls_error){0}))
        LS_TRY(LS_PRINT(graph->layer, graph->pool, err, "%d", graph->node_count));
    void *attributes;
    ls_pool *pool = &self->passing;
    if (!(attributes = ls_pool_take(pool, 1, (int64_t)op->attribute_bytes, err)))
        return err->status;
    ls_default_attributes(attributes, op);
    for (const ls_attribute *each = op->attributes; each && each->name; each++) {
        json_t *given = json_object_get(entry, each->name);
        if (given && each->unless && json_is_true(json_object_get(entry, each->unless)))
            return LS_REFUSE(err, "'%s' settles '%s'; remove one", each->unless, each->name);
        LS_TRY(read_attribute(attributes, given, each, err));
    }

    json_t *names = json_object_get(entry, "inputs");
    int *inputs, count = (int)json_array_size(names);
    if (!count || count > op->most_inputs - op->hidden_inputs)
        return LS_REFUSE(err, "%s cannot take %s", op->name, ls_counted(count, "input").text);
    LS_TRY(LS_NEW(inputs, count, pool, err));
    for (int k = 0; k < count; k++)
        if (!json_is_null(json_array_get(names, (size_t)k)))
            LS_TRY(look_up(&inputs[k], self, json_array_get(names, (size_t)k), err));
    return define(self, entry, "output", ls_emit(graph, op, attributes, inputs, count), err);
}

static int read_output(reader *self, json_t *entry, ls_error *err) {
    ls_graph *graph = self->graph;
    const char *name;
    int value;
    LS_TRY(check_keys(entry, KEYS("name", "value"), NULL, err));
    LS_TRY(read_name(&name, self, entry, "name", err));
    LS_TRY(look_up(&value, self, json_object_get(entry, "value"), err));
    if (graph->values[value].type != LS_REAL) return expected("value", "one of real numbers", err);
    for (int k = 0; k < graph->output_count; k++)
        if (!strcmp(graph->outputs[k].name, name))
            return LS_REFUSE(err, "the name '%.64s' is taken; use another", name);
    ls_add_output(graph, name, value);
    return graph->status;
}

static int read_lists(reader *self, json_t *root, ls_error *err) {
    enum { MOST_PORTS = 64 };
    static const struct {
        const char *key;
        int (*read)(reader *self, json_t *entry, ls_error *err);
        size_t least, most;
    } lists[] = {{"inputs", read_input, 1, MOST_PORTS},
                 {"parameters", read_parameter, 0, LS_MOST_NODES},
                 {"constants", read_constant, 0, LS_MOST_NODES},
                 {"nodes", read_node, 1, LS_MOST_NODES},
                 {"outputs", read_output, 1, MOST_PORTS}};
    LS_TRY(
        check_keys(root, KEYS("inputs", "parameters", "constants", "nodes", "outputs"), NULL, err));
    for (int i = 0; i < LS_COUNT(lists); i++) {
        json_t *list = json_object_get(root, lists[i].key);
        size_t count = json_array_size(list);
        if ((list && !json_is_array(list)) || count < lists[i].least || count > lists[i].most)
            return expected(
                lists[i].key,
                ls_phrase_of("a list of %zu to %zu entries", lists[i].least, lists[i].most).text,
                err);
        for (size_t k = 0; k < count; k++) {
            int status = lists[i].read(self, json_array_get(list, k), err);
            ls_pool_free(&self->passing);
            if (status) ls_error_place(err, "%s[%zu]", lists[i].key, k);
            LS_TRY(status);
        }
    }
    return 0;
}

int ls_graph_from_json(ls_graph *graph, const char *text, ls_op_finder *find_op, ls_error *err) {
    json_error_t flaw;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &flaw);
    if (!root) return LS_REFUSE(err, "it is not JSON: %s, at byte %d", flaw.text, flaw.position);
    reader self = {graph, find_op, .values = json_object()};
    int status = read_lists(&self, root, err);
    json_decref(self.values);
    json_decref(root);
    return status;
}
