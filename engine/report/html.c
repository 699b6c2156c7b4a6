#include "report/html.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

void ls_markup(FILE *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(out, format, arguments);
    va_end(arguments);
}

void ls_markup_text(FILE *out, const char *text) {
    for (; text && *text; text++)
        if (strchr("<>&\"'", *text))
            ls_markup(out, "&#%d;", *text);
        else
            (void)fputc(*text, out);
}

ls_phrase ls_grouped_text(double count) {
    if (!(count >= 0 && count < 1e18)) return ls_phrase_of("&ndash;");
    ls_phrase digits = ls_phrase_of("%.0f", count), grouped = {""};
    size_t length = strlen(digits.text);
    for (size_t i = 0; i < length; i++)
        ls_append(grouped.text, sizeof grouped.text, "%s%c", i && (length - i) % 3 == 0 ? "," : "",
                  digits.text[i]);
    return grouped;
}

ls_phrase ls_figure_text(double value, bool is_share) {
    if (isnan(value)) return ls_phrase_of("&ndash;");
    if (is_share) return ls_phrase_of("%.1f%%", 100 * value);
    return value >= 1000 && value < 1e9 ? ls_grouped_text(value) : ls_phrase_of("%.4g", value);
}
