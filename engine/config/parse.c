/* parse.c: libyaml's events into a tree, within limits that its own loader lacks. */
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "config/yaml.h"

/* A finished value, with its size and depth as they would be with every alias written out. */
typedef struct {
    const ls_yaml *value;
    int64_t size, depth;
} subtree;

typedef struct {
    const char *name;
    subtree tree;
} anchor;

enum { MOST_KEYS = 1000, MOST_ANCHORS = 1000 }; /* both are searched in order */

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    ls_yaml here; /* the place of the event */
    bool has_lines;
    anchor *anchors;
    int anchor_count;
    ls_pool *pool;
    ls_error *err;
    const char *text;
    size_t size;
} reader;

static int next_event(reader *r) {
    yaml_event_delete(&r->event);
    bool parsed = yaml_parser_parse(&r->parser, &r->event);
    size_t line = parsed ? r->event.start_mark.line : r->parser.problem_mark.line;
    r->here.line = r->has_lines ? (int)line + 1 : 0;
    if (parsed) return 0;
    if (r->parser.error == YAML_READER_ERROR)
        return LS_REFUSE(r->err, "%s: not YAML text (%s at byte %zu); save it as UTF-8",
                         r->here.origin, r->parser.problem, r->parser.problem_offset);
    if (r->size >= 3 && !memcmp(r->text, "```", 3))
        return LS_REFUSE_YAML(r->err, &r->here, "not valid YAML: take out the lines of ```");
    if (memmem(r->text, r->size, ":\xc2\xa0", 3))
        return LS_REFUSE_YAML(r->err, &r->here,
                              "not valid YAML: a no-break space follows a colon; type a plain one");
    return LS_REFUSE_YAML(r->err, &r->here,
                          "not valid YAML: %s; indent with spaces, not tabs, put a space after "
                          "each colon, and close every bracket and quote",
                          r->parser.problem ? r->parser.problem : "out of memory");
}

static int check_limits(reader *r, int64_t size, int64_t depth) {
    if (size <= LS_MOST_CONFIG_VALUES && depth <= LS_DEEPEST_CONFIG) return 0;
    return LS_REFUSE_YAML(
        r->err, &r->here,
        "past the limit of %d values nested %d deep, aliases written out; simplify it",
        LS_MOST_CONFIG_VALUES, LS_DEEPEST_CONFIG);
}

static int read_alias(subtree *tree, reader *r) {
    const char *name = (const char *)r->event.data.alias.anchor;
    for (int i = r->anchor_count - 1; i >= 0; i--) {
        if (strcmp(r->anchors[i].name, name) != 0) continue;
        *tree = r->anchors[i].tree;
        return 0;
    }
    return LS_REFUSE_YAML(r->err, &r->here,
                          "*%s refers to no earlier &%s; put text that starts with * in quotes",
                          name, name);
}

static int add_pair(ls_yaml *map, const ls_yaml *key, const ls_yaml *value, reader *r) {
    if (key->kind != LS_SCALAR)
        return LS_REFUSE_YAML(r->err, key, "a key must be one word; check the brackets");
    if (ls_yaml_find(map, key->text))
        return LS_REFUSE_YAML(r->err, key, "'%s' is given twice; remove one", key->text);
    if (map->count == MOST_KEYS)
        return LS_REFUSE_YAML(r->err, key,
                              "past the limit of %d keys in one place; check that it is a config",
                              MOST_KEYS);
    return ls_yaml_add(map, key, value, r->pool, r->err);
}

/* Replaces a `<<` entry by those entries of its map that this one lacks. */
static int merge(ls_yaml *map, reader *r) {
    const ls_yaml *base = ls_yaml_find(map, "<<");
    if (!base || base->kind != LS_MAP) return 0;
    ls_yaml own = *map;
    map->count = 0;
    for (int i = 0; i < own.count; i++)
        if (!ls_yaml_is(own.entries[i].key, "<<"))
            LS_TRY(add_pair(map, own.entries[i].key, own.entries[i].value, r));
    for (int i = 0; i < base->count; i++)
        if (!ls_yaml_find(map, base->entries[i].key->text))
            LS_TRY(add_pair(map, base->entries[i].key, base->entries[i].value, r));
    return 0;
}

static int read_value(subtree *tree, reader *r, int depth);

static int read_entries(ls_yaml *parent, subtree *tree, reader *r, int depth) {
    const ls_yaml *key = NULL;
    for (;;) {
        LS_TRY(next_event(r));
        if (r->event.type == YAML_SEQUENCE_END_EVENT || r->event.type == YAML_MAPPING_END_EVENT)
            return merge(parent, r);
        subtree child;
        LS_TRY(read_value(&child, r, depth + 1));
        tree->size += child.size;
        tree->depth = ls_max(tree->depth, child.depth + 1);
        LS_TRY(check_limits(r, tree->size, tree->depth));
        if (parent->kind == LS_LIST)
            LS_TRY(ls_yaml_add(parent, NULL, child.value, r->pool, r->err));
        else if (key)
            LS_TRY(add_pair(parent, key, child.value, r));
        key = key ? NULL : child.value;
    }
}

/* Reads the value that starts at the current event. */
static int read_value(subtree *tree, reader *r, int depth) {
    const yaml_event_t *event = &r->event;
    LS_TRY(check_limits(r, 0, depth));
    if (event->type == YAML_ALIAS_EVENT) return read_alias(tree, r);
    ls_yaml *value;
    LS_TRY(LS_NEW(value, 1, r->pool, r->err));
    *value = r->here;
    *tree = (subtree){value, 1, 1};
    value->kind = event->type == YAML_SCALAR_EVENT           ? LS_SCALAR
                  : event->type == YAML_SEQUENCE_START_EVENT ? LS_LIST
                                                             : LS_MAP;
    const yaml_char_t *label = value->kind == LS_SCALAR ? event->data.scalar.anchor
                               : value->kind == LS_LIST ? event->data.sequence_start.anchor
                                                        : event->data.mapping_start.anchor;
    const char *name = NULL;
    if (label) LS_TRY(LS_PRINT(name, r->pool, r->err, "%s", label));
    if (value->kind == LS_SCALAR) {
        value->quoted = event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
        const char *text = (const char *)event->data.scalar.value;
        const char *home = strncmp(text, "~/", 2) ? NULL : getenv("HOME");
        LS_TRY(LS_PRINT(value->text, r->pool, r->err, "%s%s", home ? home : "", text + !!home));
    } else {
        LS_TRY(read_entries(value, tree, r, depth));
    }
    if (!name) return 0;
    if (r->anchor_count == MOST_ANCHORS)
        return LS_REFUSE_YAML(r->err, value, "past the limit of %d anchors; use fewer",
                              MOST_ANCHORS);
    LS_TRY(LS_GROW(r->anchors, r->anchor_count, r->pool, r->err));
    r->anchors[r->anchor_count++] = (anchor){name, *tree};
    return 0;
}

static int read_stream(const ls_yaml **root, reader *r) {
    ls_yaml *empty;
    LS_TRY(LS_NEW(empty, 1, r->pool, r->err));
    *empty = r->here;
    *root = empty;
    for (;;) {
        LS_TRY(next_event(r));
        if (r->event.type == YAML_STREAM_END_EVENT) return 0;
        if (r->event.type != YAML_DOCUMENT_START_EVENT) continue;
        subtree document;
        LS_TRY(next_event(r));
        LS_TRY(read_value(&document, r, 1));
        if (ls_yaml_is_null(document.value)) continue;
        if (*root != empty)
            return LS_REFUSE_YAML(r->err, document.value,
                                  "a second document starts here; remove the --- before it");
        *root = document.value;
    }
}

int ls_yaml_parse(const ls_yaml **root, const char *text, int64_t size, const char *origin,
                  bool has_lines, ls_pool *pool, ls_error *err) {
    reader r = {.here.text = "",
                .text = text,
                .size = (size_t)size,
                .has_lines = has_lines,
                .pool = pool,
                .err = err};
    LS_TRY(LS_PRINT(r.here.origin, pool, err, "%s", origin));
    if (!yaml_parser_initialize(&r.parser))
        return LS_FAIL(err, "no memory left to read %s", origin);
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)text, (size_t)size);
    int status = read_stream(root, &r);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    return status;
}
