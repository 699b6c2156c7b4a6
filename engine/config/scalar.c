#include "config/scalar.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

int ls_expected(const ls_yaml *value, const char *name, const char *wanted, ls_error *err) {
    if (value->kind == LS_SCALAR)
        return LS_REFUSE_YAML(err, value, "%s must be %s, not '%.100s'", name, wanted, value->text);
    return LS_REFUSE_YAML(err, value, "%s must be %s, not a %s", name, wanted,
                          value->kind == LS_LIST ? "list" : "map");
}

/* The number that a scalar starts with, or NaN. `rest` is what follows it and any spaces. */
static double leading_number(const char **rest, const ls_yaml *value) {
    *rest = "";
    if (value->kind != LS_SCALAR) return NAN;
    char *end;
    double number = strtod(value->text, &end);
    *rest = end + strspn(end, " ");
    return end == value->text ? NAN : number;
}

static bool is_within(double number, ls_range range) {
    return isfinite(number) && (range.open_below ? number > range.least : number >= range.least) &&
           (range.open_above ? number < range.most : number <= range.most);
}

static int out_of_range(const ls_yaml *value, const char *name, const char *noun, ls_range range,
                        ls_error *err) {
    ls_phrase wanted =
        ls_phrase_of("%s %s %.0f", noun, range.open_below ? "above" : "of at least", range.least);
    if (isinf(range.least)) wanted = ls_phrase_of("%s", noun);
    if (isfinite(range.most))
        ls_append(wanted.text, sizeof wanted.text, " and %s %.0f",
                  range.open_above ? "under" : "at most", range.most);
    return ls_expected(value, name, wanted.text, err);
}

int ls_read_number(double *number, const ls_yaml *value, const char *name, ls_range range,
                   ls_error *err) {
    const char *rest;
    *number = leading_number(&rest, value);
    return !*rest && is_within(*number, range) ? 0
                                               : out_of_range(value, name, "a number", range, err);
}

int ls_read_integer(int64_t *integer, const ls_yaml *value, const char *name, ls_range range,
                    ls_error *err) {
    const char *rest;
    double number = leading_number(&rest, value);
    bool good = !*rest && is_within(number, range) && number == floor(number);
    *integer = good ? (int64_t)number : 0;
    return good ? 0 : out_of_range(value, name, "a whole number", range, err);
}

int ls_read_flag(bool *flag, const ls_yaml *value, const char *name, ls_error *err) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (int i = 0; i < LS_COUNT(words); i++) {
        *flag = i % 2;
        if (ls_yaml_is(value, words[i])) return 0;
    }
    return ls_expected(value, name, "true or false", err);
}

int ls_read_text(const char **text, const ls_yaml *value, const char *name, ls_error *err) {
    *text = value->text;
    return value->kind == LS_SCALAR && *value->text
               ? 0
               : ls_expected(value, name, "a name or path", err);
}

static void list_words(char *list, size_t size, const char *const *words, const char *last_joint) {
    *list = '\0';
    for (int i = 0; words[i]; i++)
        ls_append(list, size, "%s%s", i == 0 ? "" : words[i + 1] ? ", " : last_joint, words[i]);
}

int ls_read_choice(int *index, const ls_yaml *value, const char *name, const char *const *words,
                   ls_error *err) {
    for (*index = 0; words[*index]; ++*index)
        if (ls_yaml_is(value, words[*index])) return 0;
    *index = 0;
    char list[512];
    list_words(list, sizeof list, words, " or ");
    return ls_expected(value, name, list, err);
}

typedef struct {
    const char *name;
    double worth;
} unit;

/* NaN unless the scalar is a number and one of the units. */
static double measure(const ls_yaml *value, const unit *units, int count) {
    const char *rest;
    double number = leading_number(&rest, value);
    for (int i = 0; i < count; i++)
        if (!strcasecmp(rest, units[i].name)) return number * units[i].worth;
    return NAN;
}

int ls_read_size(int64_t *bytes, const ls_yaml *value, const char *name, ls_error *err) {
    static const unit units[] = {{"", 1},         {"B", 1},       {"kB", 1e3},     {"MB", 1e6},
                                 {"GB", 1e9},     {"TB", 1e12},   {"K", 0x1p10},   {"M", 0x1p20},
                                 {"G", 0x1p30},   {"T", 0x1p40},  {"Ki", 0x1p10},  {"Mi", 0x1p20},
                                 {"Gi", 0x1p30},  {"Ti", 0x1p40}, {"KiB", 0x1p10}, {"MiB", 0x1p20},
                                 {"GiB", 0x1p30}, {"TiB", 0x1p40}};
    double size = measure(value, units, LS_COUNT(units));
    if (!(size >= 0 && size < 0x1p62))
        return ls_expected(value, name, "a size such as 512MiB, 4GB or 4G", err);
    *bytes = ls_min((int64_t)size, LS_TOO_LARGE - 1);
    return 0;
}

static double seconds_in(const ls_yaml *value) {
    static const unit units[] = {{"", 1},   {"ms", 1e-3}, {"s", 1},   {"sec", 1},
                                 {"m", 60}, {"min", 60},  {"h", 3600}};
    return measure(value, units, LS_COUNT(units));
}

int ls_read_interval(ls_interval *interval, const ls_yaml *value, const char *name, ls_error *err) {
    const char *rest;
    double steps = leading_number(&rest, value), seconds = seconds_in(value);
    if (!(seconds >= 0 && seconds <= LS_LARGEST_COUNT) || (!*rest && steps != floor(steps)))
        return ls_expected(value, name, "a number of steps, or a time such as 30s, 10min or 2h",
                           err);
    *interval = *rest ? (ls_interval){.seconds = seconds} : (ls_interval){.steps = (int64_t)steps};
    return 0;
}

int ls_read_duration(double *seconds, const ls_yaml *value, const char *name, ls_error *err) {
    *seconds = seconds_in(value);
    if (*seconds > 0 && *seconds <= LS_LARGEST_COUNT) return 0;
    return ls_expected(value, name, "a time such as 30s, 10min or 2h", err);
}

int ls_check_options(const ls_yaml *options, const char *name, const char *const *keys,
                     ls_error *err) {
    if (ls_yaml_is_null(options)) return 0;
    if (!keys[0] && (options->kind != LS_MAP || options->count))
        return LS_REFUSE_YAML(err, options, "%s takes no options; remove them", name);
    if (options->kind != LS_MAP)
        return ls_expected(options, name, ls_phrase_of("a map such as {%s: ...}", keys[0]).text,
                           err);
    for (int i = 0; i < options->count; i++) {
        const ls_yaml *key = options->entries[i].key;
        ls_nearest nearest = {.word = key->text};
        for (int k = 0; keys[k]; k++)
            ls_nearest_offer(&nearest, keys[k]);
        if (!nearest.best || ls_yaml_is(key, nearest.best)) continue;
        if (strchr(key->text, ':'))
            return LS_REFUSE_YAML(err, key, "%s has '%.100s'; put a space after the colon", name,
                                  key->text);
        char list[512];
        list_words(list, sizeof list, keys, " and ");
        return LS_REFUSE_YAML(err, key, "%s has no option '%.100s'; did you mean %s? It takes %s",
                              name, key->text, nearest.best, list);
    }
    return 0;
}
