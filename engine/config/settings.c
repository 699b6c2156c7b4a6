#include "config/settings.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "config/augmentations.h"

static bool is_section(const char *name) {
    for (int i = 0; i < ls_config_key_count; i++)
        if (!strcasecmp(ls_config_keys[i].section, name)) return true;
    return false;
}

/* `name` may start with a section. Otherwise `section` is the one that it stands in, or NULL. */
static int find_key(const ls_config_key **key, const char *section, const ls_yaml *name,
                    ls_error *err) {
    const char *dot = strrchr(name->text, '.');
    ls_phrase prefix = ls_phrase_of("%.*s", dot ? (int)(dot - name->text) : 0, name->text);
    if (dot) section = prefix.text;
    ls_nearest nearest = {.word = dot ? dot + 1 : name->text};
    for (int i = 0; i < ls_config_key_count; i++) {
        *key = &ls_config_keys[i];
        ls_nearest_offer(&nearest, (*key)->name);
        if (!section) ls_nearest_offer(&nearest, (*key)->section);
        if (strcasecmp((*key)->name, nearest.word) != 0) continue;
        if (!section || !strcasecmp(section, (*key)->section)) return 0;
        return LS_REFUSE_YAML(err, name, "%s is not in the section '%s'; move it to %s",
                              (*key)->name, section, (*key)->section);
    }
    static const char *const habits[][2] = {{"lr", "learning_rate"},
                                            {"wd", "weight_decay"},
                                            {"bs", "batch_size"},
                                            {"val", "validation"},
                                            {"test", "validation"},
                                            {"out", "output"},
                                            {"fsdp", "shard_weights"},
                                            {"zero", "shard_weights"},
                                            {"shard", "shard_weights"},
                                            {"sharding", "shard_weights"},
                                            {"early_stopping", "patience"},
                                            {"monitor", "best_by"},
                                            {"gamma", "decay_factor"},
                                            {"power", "poly_power"},
                                            {"alpha", "betas"},
                                            {"epsilon", "eps"}};
    for (int i = 0; i < LS_COUNT(habits); i++)
        if (!strcasecmp(nearest.word, habits[i][0])) nearest.best = habits[i][1];
    if (!section && ls_yaml_is(name, "model"))
        return LS_REFUSE_YAML(
            err, name,
            "'model' is a section, not a key; name a model with preset=, onnx= or weights=");
    if (strcasestr(name->text, "layer_rates."))
        return LS_REFUSE_YAML(err, name,
                              "layer_rates is set as a whole, as in layer_rates={layer4: 0.1}");
    for (int i = 0; i < ls_augmentation_count; i++)
        if (!strcasecmp(nearest.word, ls_augmentations[i].name))
            return LS_REFUSE_YAML(err, name, "%s goes inside augment, as in augment={%s: ...}",
                                  ls_augmentations[i].name, ls_augmentations[i].name);
    if (is_section(name->text))
        return LS_REFUSE_YAML(
            err, name, "'%s' is a section, not a key; sections go at the top level of a config",
            name->text);
    return LS_REFUSE_YAML(err, name, "unknown key '%.100s'; did you mean %s?", name->text,
                          nearest.best);
}

static int read_section(ls_settings *settings, bool *given, const char *section, const ls_yaml *map,
                        ls_pool *pool, ls_error *err) {
    if (ls_yaml_is_null(map)) return 0;
    if (map->kind != LS_MAP)
        return ls_expected(map, section ? section : "a config", "lines of the form `key: value`",
                           err);
    for (int i = 0; i < map->count; i++) {
        const ls_yaml *name = map->entries[i].key, *value = map->entries[i].value;
        if (!section && is_section(name->text)) {
            LS_TRY(read_section(settings, given, name->text, value, pool, err));
            continue;
        }
        if (!section && ls_yaml_is(name, "train") && value->kind == LS_MAP)
            return LS_REFUSE_YAML(err, name, "unknown section 'train'; did you mean training?");
        const ls_config_key *key;
        LS_TRY(find_key(&key, section, name, err));
        if (given[key - ls_config_keys])
            return LS_REFUSE_YAML(err, name, "'%s' is given twice; remove one", key->name);
        given[key - ls_config_keys] = true;
        LS_TRY(ls_key_read(settings, key, value, pool, err));
        if (!!settings->model.layers + !!settings->model.preset + !!settings->model.onnx > 1)
            return LS_REFUSE_YAML(err, name,
                                  "a model has only one of layers, preset and onnx; remove one");
    }
    return 0;
}

/* A model on the command line takes the place of the config's. */
static void keep_newest_model(ls_model_settings *model, const ls_model_settings *before) {
    if (!!model->layers + !!model->preset + !!model->onnx < 2) return;
    if (before->layers) model->layers = NULL;
    if (before->preset) model->preset = NULL;
    if (before->onnx) model->onnx = NULL;
}

static int read_override(ls_settings *settings, const char *override, ls_pool *pool,
                         ls_error *err) {
    const char *equals = strchr(override, '=');
    if (!equals)
        return LS_REFUSE(
            err,
            "'%.200s' is not a setting; write KEY=VALUE, with no spaces around the =", override);
    ls_yaml name = {.origin = override};
    LS_TRY(LS_PRINT(name.text, pool, err, "%.*s", (int)(equals - override), override));
    const ls_config_key *key;
    LS_TRY(find_key(&key, NULL, &name, err));

    const ls_yaml *value;
    int status =
        ls_yaml_parse(&value, equals + 1, (int64_t)strlen(equals + 1), override, false, pool, err);
    /* A path such as *.h5 or "run #2" means itself, though YAML would read it otherwise. */
    ls_yaml path = {.origin = override, .quoted = true};
    bool names = key->type == &ls_text_key || key->type == &ls_texts_key;
    if (names && !strchr("\"'[", equals[1]) && (status || strpbrk(equals, "#:&!"))) {
        LS_TRY(LS_PRINT(path.text, pool, err, "%s", equals + 1));
        value = &path;
    } else {
        LS_TRY(status);
    }
    ls_model_settings before = settings->model;
    LS_TRY(ls_key_read(settings, key, value, pool, err));
    keep_newest_model(&settings->model, &before);
    return 0;
}

int ls_settings_override(ls_settings *settings, lockstep_strings overrides, ls_pool *pool,
                         ls_error *err) {
    for (int i = 0; i < overrides.count; i++)
        LS_TRY(read_override(settings, overrides.items[i], pool, err));
    return 0;
}

int ls_settings_parse(ls_settings *settings, const char *bytes, int64_t size, const char *origin,
                      ls_pool *pool, ls_error *err) {
    const ls_yaml null = {.text = ""}, *root;
    *settings = (ls_settings){0};
    for (int i = 0; i < ls_config_key_count; i++)
        LS_TRY(ls_key_read(settings, &ls_config_keys[i], &null, pool, err));
    bool *given;
    LS_TRY(LS_NEW(given, ls_config_key_count, pool, err));
    LS_TRY(ls_yaml_parse(&root, bytes, size, origin, true, pool, err));
    return read_section(settings, given, NULL, root, pool, err);
}

int ls_settings_read(ls_settings *settings, const char *text, const char *origin,
                     lockstep_strings overrides, ls_pool *pool, ls_error *err) {
    LS_TRY(ls_settings_parse(settings, text ? text : "", text ? (int64_t)strlen(text) : 0,
                             text ? origin : "", pool, err));
    return ls_settings_override(settings, overrides, pool, err);
}

static int add_named(ls_yaml *map, const char *name, const ls_yaml *value, ls_pool *pool,
                     ls_error *err) {
    ls_yaml *key;
    LS_TRY(LS_NEW(key, 1, pool, err));
    key->text = name;
    map->kind = LS_MAP;
    return ls_yaml_add(map, key, value, pool, err);
}

static int print_settings(const char **text, const ls_settings *settings, ls_pool *pool,
                          ls_error *err) {
    ls_yaml root = {0}, *section = NULL;
    for (int i = 0; i < ls_config_key_count; i++) {
        const ls_config_key *key = &ls_config_keys[i];
        if (!section || !ls_yaml_find(&root, key->section)) {
            LS_TRY(LS_NEW(section, 1, pool, err));
            LS_TRY(add_named(&root, key->section, section, pool, err));
        }
        const ls_yaml *value;
        LS_TRY(ls_key_write(&value, key, settings, pool, err));
        LS_TRY(add_named(section, key->name, value, pool, err));
    }
    return ls_yaml_print(text, &root, 2, pool, err);
}

int ls_settings_write(const char **text, const ls_settings *settings, ls_pool *pool,
                      ls_error *err) {
    ls_pool tree = {0}; /* which is ten times the size of the text */
    int status = print_settings(text, settings, &tree, err);
    if (!status) status = LS_PRINT(*text, pool, err, "%s\n", *text);
    ls_pool_free(&tree);
    return status;
}

static int key_text(const char **text, const ls_config_key *key, const ls_settings *settings,
                    ls_pool *pool, ls_error *err) {
    ls_pool tree = {0};
    const ls_yaml *value;
    int status = ls_key_write(&value, key, settings, &tree, err);
    if (!status) status = ls_yaml_print(text, value, 0, pool, err);
    ls_pool_free(&tree);
    return status;
}

static void list_change(char *list, size_t size, const ls_config_key *key, const char *was,
                        const char *is) {
    ls_append(list, size, "%s%s", *list ? ", " : "", key->name);
    if (strlen(was) + strlen(is) < 120 && key->type != &ls_layers_key)
        ls_append(list, size, " (was %s, now %s)", was, is);
}

int ls_settings_compare(ls_changes *changes, const ls_settings *asked, const ls_settings *resolved,
                        const ls_settings *now, ls_pool *pool, ls_error *err) {
    *changes = (ls_changes){0};
    for (int i = 0; i < ls_config_key_count; i++) {
        const ls_config_key *key = &ls_config_keys[i];
        const char *was_asked, *was, *is;
        LS_TRY(key_text(&was_asked, key, asked, pool, err));
        LS_TRY(key_text(&was, key, resolved, pool, err));
        LS_TRY(key_text(&is, key, now, pool, err));
        if (!strcmp(was_asked, is) || !strcmp(was, is)) continue;
        list_change(key->may_change ? changes->allowed : changes->forbidden,
                    sizeof changes->allowed, key, was, is);
        if (key->affects_result && strcmp(is, "auto") != 0)
            list_change(changes->steering, sizeof changes->steering, key, was, is);
    }
    return 0;
}

static void copy_key(ls_settings *to, const ls_settings *from, const ls_config_key *key) {
    memcpy((char *)to + key->offset, (const char *)from + key->offset, key->type->size);
}

void ls_settings_copy_recipe(ls_settings *to, const ls_settings *from) {
    for (int i = 0; i < ls_config_key_count; i++)
        if (!ls_config_keys[i].may_change) copy_key(to, from, &ls_config_keys[i]);
}

void ls_settings_copy_steering(ls_settings *to, const ls_settings *from) {
    for (int i = 0; i < ls_config_key_count; i++)
        if (ls_config_keys[i].affects_result) copy_key(to, from, &ls_config_keys[i]);
}
