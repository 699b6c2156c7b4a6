#include "config/value.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

int ls_value_add(ls_value *parent, const ls_value *key, const ls_value *value, ls_pool *pool,
                 ls_error *err) {
    LS_TRY(LS_GROW(parent->entries, parent->count, pool, err));
    parent->entries[parent->count++] = (ls_entry){key, value};
    return 0;
}

const ls_value *ls_value_find(const ls_value *map, const char *key) {
    for (int i = 0; map && map->kind == LS_MAP && i < map->count; i++)
        if (!strcasecmp(map->entries[i].key->text, key)) return map->entries[i].value;
    return NULL;
}

bool ls_value_is(const ls_value *value, const char *word) {
    return value->kind == LS_SCALAR && !strcasecmp(value->text, word);
}

bool ls_value_is_null(const ls_value *value) {
    return !value->quoted &&
           (ls_value_is(value, "") || ls_value_is(value, "~") || ls_value_is(value, "null"));
}

void ls_value_complain(ls_error *err, const ls_value *value, const char *format, ...) {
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
