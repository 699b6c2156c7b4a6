/* html.h: writes markup. A failed write shows when the stream is closed. */
#ifndef LS_REPORT_HTML_H
#define LS_REPORT_HTML_H

#include <stdio.h>

#include "base/text.h"

/* For the page's own words and numbers. */
void ls_markup(FILE *out, const char *format, ...) LS_PRINTF(2);
/* For all that comes from a file or a user. It stays text, in an element or a quoted attribute.
 * NULL is empty. */
void ls_markup_text(FILE *out, const char *text);

/* "12,345" */
ls_phrase ls_grouped_text(double count);
/* "91.3%" for 0.913, "0.2716" for other figures, and a dash for NaN. */
ls_phrase ls_figure_text(double value, bool is_share);

#endif
