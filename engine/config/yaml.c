#include "config/yaml.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

int ls_yaml_add(ls_yaml *parent, const ls_yaml *key, const ls_yaml *value, ls_pool *pool,
                ls_error *err) {
    LS_TRY(LS_GROW(parent->entries, parent->count, pool, err));
    parent->entries[parent->count++] = (ls_entry){key, value};
    return 0;
}

const ls_yaml *ls_yaml_find(const ls_yaml *map, const char *key) {
    for (int i = 0; map && map->kind == LS_MAP && i < map->count; i++)
        if (!strcasecmp(map->entries[i].key->text, key)) return map->entries[i].value;
    return NULL;
}

bool ls_yaml_is(const ls_yaml *value, const char *word) {
    return value->kind == LS_SCALAR && !strcasecmp(value->text, word);
}

bool ls_yaml_is_null(const ls_yaml *value) {
    return !value->quoted &&
           (ls_yaml_is(value, "") || ls_yaml_is(value, "~") || ls_yaml_is(value, "null"));
}

void ls_yaml_complain(ls_error *err, const ls_yaml *value, const char *format, ...) {
    char cause[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    ls_error_set(err, LOCKSTEP_BAD_INPUT, "%s", cause);
    if (value->line)
        ls_error_place(err, "%s:%d", value->origin, value->line);
    else
        ls_error_place(err, "%.200s", value->origin);
}
