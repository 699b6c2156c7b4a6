/* lexicon.h: distinct strings, numbered in the order that they were first seen, and counted. */
#ifndef LS_DATA_TEXT_LEXICON_H
#define LS_DATA_TEXT_LEXICON_H

#include "base/pool.h"

typedef struct {
    const char *text;
    int64_t count;
    int64_t first; /* the least of the places where it was seen */
} ls_word;

/* A zeroed one is empty. */
typedef struct {
    ls_word *words;
    int64_t count;
    int32_t *cells; /* a hash table of word numbers, each plus 1 */
    int64_t cell_count;
} ls_lexicon;

/* For loops over one that may have been spilled. */
static inline const ls_word *ls_word_at(const ls_lexicon *lexicon, int64_t index) {
    ls_spill_step();
    return &lexicon->words[index];
}

static inline const ls_word *ls_next_word(const ls_word *word) {
    ls_spill_step();
    return word + 1;
}

/* Adds to the count of the word with this text, which it copies if it is new. */
int ls_lexicon_add(ls_lexicon *lexicon, ls_word word, ls_pool *pool, ls_error *err);
/* The word's number, or -1. */
int64_t ls_lexicon_find(const ls_lexicon *lexicon, const char *text);

#endif
