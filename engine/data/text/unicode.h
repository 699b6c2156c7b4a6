/* unicode.h: the letters of UTF-8 text, through utf8proc. */
#ifndef LS_DATA_TEXT_UNICODE_H
#define LS_DATA_TEXT_UNICODE_H

#include "base/pool.h"

enum { LS_LONGEST_LETTER = 4, LS_LONGEST_COMPOSED = 1024 }; /* in bytes */

/* Moves `text` past a letter. Returns 0 at its end, and -1 for what is not UTF-8. */
int32_t ls_take_letter(const char **text);
/* The one letter that these two make, or 0. */
int32_t ls_with_accent(int32_t letter, int32_t accent);
/* Returns the bytes written, or 0 if there is no such letter. */
int ls_put_letter(char *text, int32_t letter);
/* In lower case, and of normal width. */
int32_t ls_plain_letter(int32_t letter);
/* A letter, a digit or an accent. */
bool ls_is_wordy(int32_t letter);

bool ls_is_utf8(const char *text);
/* Joins accents to their letters (NFC), as macOS stores them apart. `to` may be `text`. Returns
 * false, and leaves `to` alone, unless the text is UTF-8 and the result fits in `size` bytes,
 * which is at most LS_LONGEST_COMPOSED. */
bool ls_compose(char *to, int64_t size, const char *text);
/* Composes each name, unless that would make it one of the others. */
int ls_compose_names(const char **names, int64_t count, ls_pool *pool, ls_error *err);

/* The longest start of `text` that takes at most `columns` on a terminal. */
typedef struct {
    int bytes, columns;
} ls_text_extent;

ls_text_extent ls_fit_text(const char *text, int columns);

#endif
