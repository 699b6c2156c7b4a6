/* unicode.h: the letters of UTF-8 text, by the C library's tables and whatever the locale. */
#ifndef LS_DATA_TEXT_UNICODE_H
#define LS_DATA_TEXT_UNICODE_H

#include <wchar.h>

#include "base/error.h"

enum { LS_LONGEST_LETTER = 4 }; /* in bytes */

/* The functions after this one need it to have succeeded. */
int ls_load_unicode(ls_error *err);

/* Moves `text` past a letter. Returns 0 at its end, and -1 for what is not UTF-8. macOS
 * stores an accent apart from its letter; this joins them, as other systems do. */
wchar_t ls_take_letter(const char **text);
/* Returns the bytes written, or 0 if there is no such letter. */
int ls_put_letter(char *text, wchar_t letter);
/* In lower case, and of normal width. */
wchar_t ls_plain_letter(wchar_t letter);
/* A letter, a digit or an accent. */
bool ls_is_wordy(wchar_t letter);

bool ls_is_utf8(const char *text);

/* The longest start of `text` that takes at most `columns` on a terminal. */
typedef struct {
    int bytes, columns;
} ls_text_extent;

ls_text_extent ls_fit_text(const char *text, int columns);

#endif
