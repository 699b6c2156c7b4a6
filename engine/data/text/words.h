/* words.h: text as tokens. Changing how words are cut changes what every saved model reads.
 *
 * A word is a run of letters and digits, with any apostrophes inside it, in lower case and
 * with its accents composed.
 * A Chinese or Japanese character is a word by itself.
 */
#ifndef LS_DATA_TEXT_WORDS_H
#define LS_DATA_TEXT_WORDS_H

#include "data/buffer.h"
#include "data/text/word_counts.h"

enum { LS_PADDING_TOKEN, LS_UNKNOWN_TOKEN, LS_FIRST_WORD_TOKEN };

/* Counts the first `most` words of the text. The caller puts the place before an error. */
int ls_count_words(ls_word_counts *counts, const char *text, int64_t most, ls_error *err);
/* The `size` tokens that mean padding, an unknown word, and then the commonest words. */
int ls_choose_vocabulary(lockstep_strings *vocabulary, ls_word_counts *counts, int64_t size,
                         ls_pool *pool, ls_error *err);
/* Fills an empty lexicon, for ls_tokenize. The caller puts the place before an error. */
int ls_index_vocabulary(ls_lexicon *index, lockstep_strings vocabulary, ls_pool *pool,
                        ls_error *err);
/* Leaves `count` int32 tokens in `tokens`: at least one, and at most `most`. */
int ls_tokenize(ls_buffer *tokens, int64_t *count, const char *text, int64_t most,
                const ls_lexicon *index, ls_error *err);

#endif
