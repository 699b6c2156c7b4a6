/* quote.h: a user's text, within a command that a message suggests. */
#ifndef LS_DATA_QUOTE_H
#define LS_DATA_QUOTE_H

#include <stddef.h>

/* Appends `word` so that a shell reads it as one word, and as nothing but text. */
void ls_append_for_shell(char *text, size_t size, const char *word);

#endif
