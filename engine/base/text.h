/* text.h: pieces of messages. Short ones are returned by value, for use inside one printf. */
#ifndef LS_BASE_TEXT_H
#define LS_BASE_TEXT_H

#include <stddef.h>

#include "base/error.h"

typedef struct {
    char text[96];
} ls_phrase;

ls_phrase ls_phrase_of(const char *format, ...) LS_PRINTF(1);
ls_phrase ls_bytes_text(int64_t bytes);                    /* "44.6 MiB" */
ls_phrase ls_duration_text(double seconds);                /* "3m07s" */
ls_phrase ls_counted(int64_t count, const char *singular); /* "1 rank", "2 ranks" */
/* The fewest digits that read back as the same double. */
ls_phrase ls_number_text(double value);
ls_phrase ls_loss_text(double loss); /* "0.6931", "1.2345e-06" */

/* Appends to the string in `buffer`, cutting it off at `size`. */
void ls_append(char *buffer, size_t size, const char *format, ...) LS_PRINTF(3);
bool ls_ends_with(const char *text, const char *ending); /* in any letter case */

/* The first few of many names. A zeroed one is empty. */
typedef struct {
    char text[768];
    int count;
} ls_name_list;

void ls_list_name(ls_name_list *list, const char *name, const char *remark);

/* Finds what a mistyped word meant: offer every candidate, then read `best`. */
typedef struct {
    const char *word;
    const char *best;
    size_t distance;
} ls_nearest;

void ls_nearest_offer(ls_nearest *nearest, const char *candidate);

#endif
