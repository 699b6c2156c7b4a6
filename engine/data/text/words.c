#include "data/text/words.h"

#include <stdlib.h>
#include <string.h>

#include "data/text/unicode.h"

/* Past so many distinct words, new ones are too rare to be worth their memory. */
enum { MOST_COUNTED = 1 << 20, LONGEST_WORD = 100 };

typedef char word_text[LONGEST_WORD + LS_LONGEST_LETTER + 1];

static int check_text(const char *text, ls_error *err) {
    LS_TRY(ls_load_unicode(err));
    return ls_is_utf8(text)
               ? 0
               : LS_REFUSE(err, "the text is not UTF-8; save the file as CSV in UTF-8");
}

static bool stands_alone(wchar_t letter) {
    return (letter >= 0x3040 && letter <= 0x9fff) || (letter >= 0x20000 && letter <= 0x3ffff);
}

static bool starts_wordy(const char *text) {
    return ls_is_wordy(ls_take_letter(&text));
}

/* Moves `text` past its next word. Returns false if it has none. */
static bool cut_word(word_text word, const char **text) {
    int length = 0;
    const char *after = *text;
    for (wchar_t letter; (letter = ls_take_letter(&after)) > 0;) {
        bool apostrophe = (letter == '\'' || letter == 0x2019) && length && starts_wordy(after);
        bool wordy = apostrophe || ls_is_wordy(letter);
        if (length && (!wordy || stands_alone(letter))) break;
        *text = after;
        if (wordy && length < LONGEST_WORD)
            length += ls_put_letter(word + length, apostrophe ? '\'' : ls_plain_letter(letter));
        if (wordy && stands_alone(letter)) break;
    }
    word[length] = '\0';
    return length > 0;
}

int ls_count_words(ls_lexicon *counts, const char *text, int64_t most, ls_pool *pool,
                   ls_error *err) {
    word_text word;
    LS_TRY(check_text(text, err));
    for (int64_t i = 0; i < most && cut_word(word, &text); i++)
        if (counts->count < MOST_COUNTED || ls_lexicon_find(counts, word) >= 0)
            LS_TRY(ls_lexicon_add(counts, (ls_word){word, .count = 1}, pool, err));
    return 0;
}

static int by_count(const void *left, const void *right) {
    const ls_word *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : strcmp(a->text, b->text);
}

int ls_choose_vocabulary(lockstep_strings *vocabulary, ls_lexicon *counts, int64_t size,
                         ls_pool *pool, ls_error *err) {
    const char **words;
    size = ls_min(size, LS_FIRST_WORD_TOKEN + counts->count);
    LS_TRY(LS_NEW(words, size, pool, err));
    words[LS_PADDING_TOKEN] = "<pad>";
    words[LS_UNKNOWN_TOKEN] = "<unk>";
    if (counts->count) qsort(counts->words, (size_t)counts->count, sizeof *counts->words, by_count);
    for (int64_t token = LS_FIRST_WORD_TOKEN; token < size; token++)
        words[token] = counts->words[token - LS_FIRST_WORD_TOKEN].text;
    *counts = (ls_lexicon){0};
    *vocabulary = (lockstep_strings){words, (int)size};
    return 0;
}

int ls_tokenize(ls_buffer *tokens, int64_t *count, const char *text, int64_t most,
                const ls_lexicon *vocabulary, ls_error *err) {
    word_text word;
    LS_TRY(check_text(text, err));
    int64_t room = ls_min(most, (int64_t)strlen(text)) + 1;
    LS_TRY(ls_buffer_reserve(tokens, room * LS_SIZEOF(int32_t), err));
    int32_t *token = (int32_t *)tokens->bytes;
    for (*count = 0; *count < most && cut_word(word, &text); ++*count)
        token[*count] = (int32_t)ls_max(ls_lexicon_find(vocabulary, word), LS_UNKNOWN_TOKEN);
    if (!*count) token[(*count)++] = LS_UNKNOWN_TOKEN;
    return 0;
}
