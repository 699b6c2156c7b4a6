/* yaml.h: a YAML document as a tree whose nodes know where they were written. */
#ifndef LS_CONFIG_YAML_H
#define LS_CONFIG_YAML_H

#include "base/pool.h"

#define LS_LARGEST_CONFIG LS_MIB
enum { LS_DEEPEST_CONFIG = 64, LS_MOST_CONFIG_VALUES = 100000 };

typedef enum { LS_SCALAR, LS_LIST, LS_MAP } ls_yaml_kind;

typedef struct ls_yaml ls_yaml;

typedef struct {
    const ls_yaml *key; /* a scalar, in a map; NULL in a list */
    const ls_yaml *value;
} ls_entry;

struct ls_yaml {
    ls_yaml_kind kind;
    const char *text; /* of a scalar */
    bool quoted;      /* so it is text, even if it reads "null" or "auto" */
    ls_entry *entries;
    int count;
    const char *origin; /* a file, or an override */
    int line;           /* from 1; 0 in an override */
};

/* An empty document is a null scalar. Aliases and `<<` are resolved. `has_lines` is for files. */
int ls_yaml_parse(const ls_yaml **root, const char *text, int64_t size, const char *origin,
                  bool has_lines, ls_pool *pool, ls_error *err);
/* Below the first `block_levels`, what is short goes on one line. There is no final newline. */
int ls_yaml_print(const char **text, const ls_yaml *root, int block_levels, ls_pool *pool,
                  ls_error *err);

int ls_yaml_add(ls_yaml *parent, const ls_yaml *key, const ls_yaml *value, ls_pool *pool,
                ls_error *err);

/* Keys and words match in any letter case. */
const ls_yaml *ls_yaml_find(const ls_yaml *map, const char *key);
bool ls_yaml_is(const ls_yaml *value, const char *word);
bool ls_yaml_is_null(const ls_yaml *value);

/* Refuses `value`, with its place before the message. */
void ls_yaml_complain(ls_error *err, const ls_yaml *value, const char *format, ...) LS_PRINTF(3);
#define LS_REFUSE_YAML(err, value, ...) \
    (ls_yaml_complain(err, value, __VA_ARGS__), (int)LOCKSTEP_BAD_INPUT)

#endif
