/* scalar.h: what a YAML scalar means. `name` is its key, for the message. */
#ifndef LS_CONFIG_SCALAR_H
#define LS_CONFIG_SCALAR_H

#include "config/settings.h"
#include "config/yaml.h"

/* From `least` to `most`, each included unless it is open. */
typedef struct {
    double least, most;
    bool open_below, open_above;
} ls_range;

#define LS_LARGEST_COUNT 2147483647.0

int ls_read_number(double *number, const ls_yaml *value, const char *name, ls_range range,
                   ls_error *err);
int ls_read_integer(int64_t *integer, const ls_yaml *value, const char *name, ls_range range,
                    ls_error *err);
int ls_read_flag(bool *flag, const ls_yaml *value, const char *name, ls_error *err);
int ls_read_text(const char **text, const ls_yaml *value, const char *name, ls_error *err);
/* `words` ends with NULL. */
int ls_read_choice(int *index, const ls_yaml *value, const char *name, const char *const *words,
                   ls_error *err);
int ls_read_size(int64_t *bytes, const ls_yaml *value, const char *name, ls_error *err);
/* A bare number is steps; one with a unit is a time. */
int ls_read_interval(ls_interval *interval, const ls_yaml *value, const char *name, ls_error *err);
/* A bare number is seconds. */
int ls_read_duration(double *seconds, const ls_yaml *value, const char *name, ls_error *err);

/* Refuses `value`: "NAME must be WANTED, not VALUE". */
int ls_expected(const ls_yaml *value, const char *name, const char *wanted, ls_error *err);
/* Refuses anything but null or a map whose keys are among `keys`, which ends with NULL. */
int ls_check_options(const ls_yaml *options, const char *name, const char *const *keys,
                     ls_error *err);

#endif
