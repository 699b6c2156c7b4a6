/* types.c: a reader and a writer for each type of key. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "config/keys.h"
#include "kernels/engine.h"

/* Every reader and writer has one signature, and few need all of it. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
#define READER(type)                                                                    \
    static int read_##type(void *field, const ls_config_key *key, const ls_yaml *value, \
                           ls_pool *pool, ls_error *err)
#define WRITER(type)                                                                     \
    static int write_##type(ls_yaml *value, const ls_config_key *key, const void *field, \
                            ls_pool *pool, ls_error *err)

READER(integer) {
    return ls_read_integer(field, value, key->name, key->range, err);
}

WRITER(integer) {
    return LS_PRINT(value->text, pool, err, "%" PRId64, *(const int64_t *)field);
}

READER(number) {
    return ls_read_number(field, value, key->name, key->range, err);
}

WRITER(number) {
    return LS_PRINT(value->text, pool, err, "%s", ls_number_text(*(const double *)field).text);
}

READER(flag) {
    return ls_read_flag(field, value, key->name, err);
}

WRITER(flag) {
    value->text = *(const bool *)field ? "true" : "false";
    return 0;
}

READER(text) {
    return ls_read_text(field, value, key->name, err);
}

WRITER(text) {
    value->text = *(const char *const *)field;
    value->quoted = true;
    return 0;
}

READER(choice) {
    return ls_read_choice(field, value, key->name, key->words, err);
}

WRITER(choice) {
    value->text = key->words[*(const int *)field];
    return 0;
}

/* Its words start with auto, one before the enum's zero. */
READER(precision) {
    int word;
    LS_TRY(read_choice(&word, key, value, pool, err));
    *(ls_precision *)field = (ls_precision)(word + LS_AUTO_PRECISION);
    return 0;
}

WRITER(precision) {
    value->text = key->words[*(const ls_precision *)field - LS_AUTO_PRECISION];
    return 0;
}

READER(switch) {
    bool on;
    if (ls_read_flag(&on, value, key->name, err))
        return ls_expected(value, key->name, "auto, true or false", err);
    *(ls_switch *)field = on ? LS_ON : LS_OFF;
    return 0;
}

WRITER(switch) {
    value->text = *(const ls_switch *)field == LS_ON ? "true" : "false";
    return 0;
}

READER(workspace) {
    return ls_read_size(field, value, key->name, err);
}

READER(size) {
    LS_TRY(ls_read_size(field, value, key->name, err));
    return *(int64_t *)field ? 0 : ls_expected(value, key->name, "auto or a size above zero", err);
}

WRITER(size) {
    int64_t bytes = *(const int64_t *)field;
    if (!bytes || bytes % LS_MIB) return write_integer(value, key, field, pool, err);
    return LS_PRINT(value->text, pool, err, "%" PRId64 "MiB", bytes / LS_MIB);
}

READER(duration) {
    return ls_read_duration(field, value, key->name, err);
}

WRITER(duration) {
    return LS_PRINT(value->text, pool, err, "%ss", ls_number_text(*(const double *)field).text);
}

READER(interval) {
    return ls_read_interval(field, value, key->name, err);
}

WRITER(interval) {
    const ls_interval *interval = field;
    return interval->seconds > 0 ? write_duration(value, key, &interval->seconds, pool, err)
                                 : write_integer(value, key, &interval->steps, pool, err);
}

/* Reads a list, or one value as a list of one. An empty list leaves `items` NULL. */
static int read_list(void **items, int *count, const ls_key_type *type, const ls_config_key *key,
                     const ls_yaml *value, ls_pool *pool, ls_error *err) {
    *count = value->kind == LS_LIST ? value->count : 1;
    *items = NULL;
    if (*count && !(*items = ls_pool_take(pool, *count, (int64_t)type->size, err)))
        return err->status;
    for (int i = 0; i < *count; i++)
        LS_TRY(type->read((char *)*items + i * type->size, key,
                          value->kind == LS_LIST ? value->entries[i].value : value, pool, err));
    return 0;
}

int ls_write_entry(ls_yaml *parent, const char *name, const ls_key_type *type, const void *field,
                   ls_pool *pool, ls_error *err) {
    ls_yaml *pair;
    LS_TRY(LS_NEW(pair, 2, pool, err));
    parent->kind = name ? LS_MAP : LS_LIST;
    pair[0].text = name;
    LS_TRY(type->write(&pair[1], NULL, field, pool, err));
    return ls_yaml_add(parent, name ? &pair[0] : NULL, &pair[1], pool, err);
}

READER(texts) {
    lockstep_strings *texts = field;
    void *items;
    LS_TRY(read_list(&items, &texts->count, &ls_text_key, key, value, pool, err));
    texts->items = items;
    return 0;
}

WRITER(texts) {
    const lockstep_strings *texts = field;
    for (int i = 0; i < texts->count; i++)
        LS_TRY(ls_write_entry(value, NULL, &ls_text_key, &texts->items[i], pool, err));
    return 0;
}

READER(engines) {
    const lockstep_strings *names = field;
    LS_TRY(read_texts(field, key, value, pool, err));
    for (int i = 0; i < names->count; i++)
        if (!ls_can_be_banned(names->items[i]))
            return LS_REFUSE_YAML(
                err, value,
                "'%.64s' is no engine that can be banned; list names that profile=true prints, "
                "as in [conv_grad/73, conv/winograd], other than builtin and reference",
                names->items[i]);
    return 0;
}

READER(numbers) {
    ls_numbers *numbers = field;
    void *items;
    if (value->kind == LS_SCALAR && strchr(value->text, ','))
        return ls_expected(value, key->name,
                           "a number with a point, or several in brackets, as in [0.9, 0.99]", err);
    LS_TRY(read_list(&items, &numbers->count, &ls_number_key, key, value, pool, err));
    numbers->items = items;
    return 0;
}

WRITER(numbers) {
    const ls_numbers *numbers = field;
    for (int i = 0; i < numbers->count; i++)
        LS_TRY(ls_write_entry(value, NULL, &ls_number_key, &numbers->items[i], pool, err));
    return 0;
}

READER(shape) {
    void *whole;
    int count;
    LS_TRY(read_list(&whole, &count, &ls_integer_key, key, value, pool, err));
    if (count > 4)
        return LS_REFUSE_YAML(
            err, value,
            "shape must be [C, D, H, W], [C, H, W], [C, L] or [C], without the number of samples");
    return read_numbers(field, key, value, pool, err);
}

READER(window) {
    void *whole;
    int count;
    LS_TRY(read_list(&whole, &count, &ls_integer_key, key, value, pool, err));
    if (count > 3) return ls_expected(value, key->name, "[L], [H, W] or [D, H, W]", err);
    return read_numbers(field, key, value, pool, err);
}

READER(loss) {
    ls_loss *loss = field;
    void *items;
    int count, lead = -1;
    LS_TRY(read_list(&items, &count, &ls_choice_key, key, value, pool, err));
    if (!count) return ls_expected(value, key->name, "a loss, or a list of them to add up", err);
    for (const int *kind = items; kind < (const int *)items + count; kind++) {
        if (ls_has_term(*loss, *kind))
            return LS_REFUSE_YAML(err, value, "loss lists %s twice; remove one", key->words[*kind]);
        loss->terms |= 1U << *kind;
        if (*kind < LS_FOCAL && lead < 0) loss->answer = ls_answer_of(lead = *kind);
    }
    for (int kind = 0; kind < LS_LOSS_KINDS; kind++)
        if (ls_has_term(*loss, kind) &&
            (kind < LS_FOCAL ? ls_answer_of(kind) != loss->answer : loss->answer == LS_REAL_VALUES))
            return LS_REFUSE_YAML(err, value,
                                  "the losses %s and %s are for different kinds of target, and "
                                  "cannot be added; remove one",
                                  key->words[lead], key->words[kind]);
    return 0;
}

WRITER(loss) {
    const ls_loss *loss = field;
    for (int kind = 0; kind < LS_LOSS_KINDS; kind++) {
        if (loss->terms == 1U << kind) return write_choice(value, key, &kind, pool, err);
        if (ls_has_term(*loss, kind))
            LS_TRY(ls_write_entry(value, NULL, &ls_text_key, &key->words[kind], pool, err));
    }
    return 0;
}

READER(layers) {
    *(const ls_yaml **)field = value;
    return value->kind == LS_LIST
               ? 0
               : ls_expected(value, key->name, "a list, with a dash before each layer", err);
}

WRITER(layers) {
    *value = **(const ls_yaml *const *)field;
    return 0;
}

READER(class_weights) {
    ls_class_weights *weights = field;
    if ((weights->balanced = ls_yaml_is(value, "balanced"))) return 0;
    if (value->kind != LS_LIST)
        return ls_expected(value, key->name, "balanced, or a list with a number for each class",
                           err);
    return read_numbers(&weights->given, key, value, pool, err);
}

WRITER(class_weights) {
    const ls_class_weights *weights = field;
    if (weights->balanced) value->text = "balanced";
    return write_numbers(value, key, &weights->given, pool, err);
}

READER(layer_rates) {
    ls_layer_rate *items;
    if (value->kind != LS_MAP)
        return ls_expected(value, key->name, "factors by layer, as in {layer4: 0.1}", err);
    if (!value->count) return 0;
    LS_TRY(LS_NEW(items, value->count, pool, err));
    *(ls_layer_rates *)field = (ls_layer_rates){items, value->count};
    for (int i = 0; i < value->count; i++) {
        const ls_entry *entry = &value->entries[i];
        LS_TRY(ls_read_text(&items[i].name, entry->key, key->name, err));
        if (ls_yaml_is_null(entry->value))
            return LS_REFUSE_YAML(err, entry->key,
                                  "layer_rates has no factor for '%.64s'; write one after a colon "
                                  "and a space, as in {layer4: 0.1}",
                                  items[i].name);
        LS_TRY(ls_read_number(&items[i].factor, entry->value, key->name, key->range, err));
    }
    return 0;
}

WRITER(layer_rates) {
    const ls_layer_rates *rates = field;
    for (const ls_layer_rate *rate = rates->items; rate < rates->items + rates->count; rate++)
        LS_TRY(ls_write_entry(value, rate->name, &ls_number_key, &rate->factor, pool, err));
    return 0;
}
/* NOLINTEND(misc-unused-parameters) */

const ls_key_type ls_integer_key = {sizeof(int64_t), read_integer, write_integer};
const ls_key_type ls_count_key = {sizeof(int64_t), read_integer, write_integer};
const ls_key_type ls_number_key = {sizeof(double), read_number, write_number};
const ls_key_type ls_flag_key = {sizeof(bool), read_flag, write_flag};
const ls_key_type ls_text_key = {sizeof(char *), read_text, write_text};
const ls_key_type ls_choice_key = {sizeof(int), read_choice, write_choice};
const ls_key_type ls_precision_key = {sizeof(ls_precision), read_precision, write_precision};
const ls_key_type ls_switch_key = {sizeof(ls_switch), read_switch, write_switch};
const ls_key_type ls_size_key = {sizeof(int64_t), read_size, write_size};
const ls_key_type ls_workspace_key = {sizeof(int64_t), read_workspace, write_size};
const ls_key_type ls_duration_key = {sizeof(double), read_duration, write_duration};
const ls_key_type ls_interval_key = {sizeof(ls_interval), read_interval, write_interval};
const ls_key_type ls_texts_key = {sizeof(lockstep_strings), read_texts, write_texts};
const ls_key_type ls_engines_key = {sizeof(lockstep_strings), read_engines, write_texts};
const ls_key_type ls_numbers_key = {sizeof(ls_numbers), read_numbers, write_numbers};
const ls_key_type ls_shape_key = {sizeof(ls_numbers), read_shape, write_numbers};
const ls_key_type ls_window_key = {sizeof(ls_numbers), read_window, write_numbers};
const ls_key_type ls_loss_key = {sizeof(ls_loss), read_loss, write_loss};
const ls_key_type ls_layers_key = {sizeof(void *), read_layers, write_layers};
const ls_key_type ls_class_weights_key = {sizeof(ls_class_weights), read_class_weights,
                                          write_class_weights};
const ls_key_type ls_layer_rates_key = {sizeof(ls_layer_rates), read_layer_rates,
                                        write_layer_rates};
