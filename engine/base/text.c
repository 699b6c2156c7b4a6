#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arithmetic.h"

ls_phrase ls_phrase_of(const char *format, ...) {
    ls_phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

ls_phrase ls_bytes_text(int64_t bytes) {
    if (bytes < LS_KIB) return ls_phrase_of("%" PRId64 " B", bytes);
    if (bytes < LS_MIB) return ls_phrase_of("%.1f KiB", (double)bytes / LS_KIB);
    if (bytes < LS_GIB) return ls_phrase_of("%.1f MiB", (double)bytes / LS_MIB);
    return ls_phrase_of("%.2f GiB", (double)bytes / LS_GIB);
}

ls_phrase ls_duration_text(double seconds) {
    if (seconds < 59.95) return ls_phrase_of("%.1fs", seconds);
    long long whole = (long long)(seconds + 0.5);
    if (whole < 3600) return ls_phrase_of("%lldm%02llds", whole / 60, whole % 60);
    return ls_phrase_of("%lldh%02lldm", whole / 3600, whole / 60 % 60);
}

ls_phrase ls_counted(int64_t count, const char *singular) {
    return ls_phrase_of("%" PRId64 " %s%s", count, singular, count == 1 ? "" : "s");
}

ls_phrase ls_number_text(double value) {
    ls_phrase phrase = ls_phrase_of("%.15g", value);
    return strtod(phrase.text, NULL) == value ? phrase : ls_phrase_of("%.17g", value);
}

ls_phrase ls_loss_text(double loss) {
    return ls_phrase_of(loss == 0 || (loss >= 1e-3 && loss < 1e6) ? "%.4f" : "%.4e", loss);
}

void ls_append(char *buffer, size_t size, const char *format, ...) {
    size_t used = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer + used, size - used, format, arguments);
    va_end(arguments);
}

bool ls_ends_with(const char *text, const char *ending) {
    size_t length = strlen(text), tail = strlen(ending);
    return length >= tail && strcasecmp(text + length - tail, ending) == 0;
}

/* Levenshtein distance between the starts of two words, ignoring letter case. */
static size_t edit_distance(const char *a, const char *b) {
    enum { LONGEST = 64 };
    int64_t row[LONGEST + 1];
    size_t width = strnlen(b, LONGEST);
    for (size_t j = 0; j <= width; j++)
        row[j] = (int64_t)j;
    for (size_t i = 0; i < LONGEST && a[i]; i++) {
        int64_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]);
            int64_t replaced = diagonal + differ;
            diagonal = row[j];
            row[j] = ls_min(replaced, ls_min(row[j], row[j - 1]) + 1);
        }
    }
    return (size_t)row[width];
}

void ls_nearest_offer(ls_nearest *nearest, const char *candidate) {
    size_t distance = 2 * edit_distance(nearest->word, candidate);
    /* A word cut short ("batch") or run on ("conv2d") is nearer than its edits suggest. */
    size_t common = (size_t)ls_min((int64_t)strlen(nearest->word), (int64_t)strlen(candidate));
    if (distance > 3 && common > 2 && !strncasecmp(nearest->word, candidate, common)) distance = 3;
    if (nearest->best && distance >= nearest->distance) return;
    nearest->best = candidate;
    nearest->distance = distance;
}

void ls_list_name(ls_name_list *list, const char *name, const char *remark) {
    enum { MOST_LISTED = 6 };
    if (list->count++ < MOST_LISTED)
        ls_append(list->text, sizeof list->text, "%s%.64s%s", *list->text ? ", " : "", name,
                  remark);
    else if (list->count == MOST_LISTED + 1)
        ls_append(list->text, sizeof list->text, ", ...");
}
