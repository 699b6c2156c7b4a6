/* keys.h: the table of config keys, and how each type of value is read and written. */
#ifndef LS_CONFIG_KEYS_H
#define LS_CONFIG_KEYS_H

#include <stddef.h>

#include "config/scalar.h"

typedef struct ls_config_key ls_config_key;

typedef struct {
    size_t size;
    int (*read)(void *field, const ls_config_key *key, const ls_yaml *value, ls_pool *pool,
                ls_error *err);
    /* `value` starts as a null scalar. */
    int (*write)(ls_yaml *value, const ls_config_key *key, const void *field, ls_pool *pool,
                 ls_error *err);
} ls_key_type;

extern const ls_key_type ls_integer_key, ls_number_key, ls_flag_key, ls_text_key, ls_choice_key,
    ls_switch_key, ls_size_key, ls_workspace_key, ls_interval_key, ls_duration_key, ls_texts_key,
    ls_numbers_key, ls_shape_key, ls_layers_key, ls_augment_key, ls_class_weights_key,
    ls_precision_key, ls_engines_key, ls_window_key, ls_loss_key, ls_count_key, ls_layer_rates_key;

struct ls_config_key {
    const char *section, *name;
    size_t offset; /* in ls_settings */
    const ls_key_type *type;
    const char *fallback; /* the default; "auto" and "none" leave the field zero */
    bool may_change;      /* between a checkpoint and the run that resumes from it */
    bool affects_result;  /* although a resumed run may change it */
    ls_range range;
    const char *const *words; /* of a choice */
};

extern const ls_config_key ls_config_keys[];
extern const int ls_config_key_count;

/* Adds an entry to a list or, under `name`, to a map. */
int ls_write_entry(ls_yaml *parent, const char *name, const ls_key_type *type, const void *field,
                   ls_pool *pool, ls_error *err);

/* Null restores the default. */
int ls_key_read(ls_settings *settings, const ls_config_key *key, const ls_yaml *value,
                ls_pool *pool, ls_error *err);
int ls_key_write(const ls_yaml **value, const ls_config_key *key, const ls_settings *settings,
                 ls_pool *pool, ls_error *err);

#endif
