/* word_counts.h: how often each word of a text occurs, counted in whatever room there is.
 *
 * Recent words are counted in memory, and set aside in a list when they fill their room. The counts
 * come out the same in any room.
 */
#ifndef LS_DATA_TEXT_WORD_COUNTS_H
#define LS_DATA_TEXT_WORD_COUNTS_H

#include "data/text/lexicon.h"

/* A zeroed one is empty. */
typedef struct {
    ls_lexicon recent;
    ls_pool recent_pool, pool;
    int64_t recent_bytes, seen;
    struct ls_counted_word *list;
    int64_t count, capacity;
} ls_word_counts;

int ls_word_counts_add(ls_word_counts *counts, const char *word, ls_error *err);
/* Puts the commonest first, and those that tie in order of their bytes. `count` is then the number
 * of words, and no more may be added. */
int ls_word_counts_rank(ls_word_counts *counts, ls_error *err);
const char *ls_ranked_word(const ls_word_counts *counts, int64_t rank);
void ls_word_counts_free(ls_word_counts *counts);

#endif
