#include "data/text/words.h"

#include <string.h>

#include "data/text/unicode.h"

enum { LONGEST_WORD = 100, LAST_EUROPEAN = 0x17f };

/* Composing may make a word three times as long. */
typedef char word_text[3 * (LONGEST_WORD + LS_LONGEST_LETTER) + 1];

static int check_text(const char *text, ls_error *err) {
    return ls_is_utf8(text)
               ? 0
               : LS_REFUSE(err, "the text is not UTF-8; save the file as CSV in UTF-8");
}

/* Returns whether that changed the word. */
static bool compose(word_text word) {
    const char *end = word;
    while (*end && !(*end & 0x80))
        end++;
    word_text composed;
    if (!*end || !ls_compose(composed, sizeof composed, word) || !strcmp(composed, word))
        return false;
    memcpy(word, composed, sizeof composed);
    return true;
}

static bool stands_alone(int32_t letter) {
    return (letter >= 0x3040 && letter <= 0x9fff) || (letter >= 0x20000 && letter <= 0x3ffff);
}

static bool starts_wordy(const char *text) {
    return ls_is_wordy(ls_take_letter(&text));
}

/* European accents are joined before the case is lowered, which takes the dot off a Turkish I.
 * Vocabularies of format 1 are spelled with just these joined. */
static int32_t take_letter(const char **text) {
    int32_t letter = ls_take_letter(text);
    const char *after = *text;
    int32_t both =
        letter > 0 && *after == '\xcc' ? ls_with_accent(letter, ls_take_letter(&after)) : 0;
    bool russian = both == L'Ё' || both == L'ё' || both == L'Й' || both == L'й';
    if (!both || (both > LAST_EUROPEAN && !russian)) return letter;
    *text = after;
    return both;
}

/* Moves `text` past its next word. Returns false if it has none. */
static bool cut_word(word_text word, const char **text) {
    int length = 0;
    const char *after = *text;
    for (int32_t letter; (letter = take_letter(&after)) > 0;) {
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

int ls_count_words(ls_word_counts *counts, const char *text, int64_t most, ls_error *err) {
    word_text word;
    LS_TRY(check_text(text, err));
    for (int64_t i = 0; i < most && cut_word(word, &text); i++) {
        compose(word);
        LS_TRY(ls_word_counts_add(counts, word, err));
    }
    return 0;
}

int ls_choose_vocabulary(lockstep_strings *vocabulary, ls_word_counts *counts, int64_t size,
                         ls_pool *pool, ls_error *err) {
    const char **words;
    LS_TRY(ls_word_counts_rank(counts, err));
    size = ls_min(size, LS_FIRST_WORD_TOKEN + counts->count);
    LS_TRY(LS_NEW(words, size, pool, err));
    words[LS_PADDING_TOKEN] = "<pad>";
    words[LS_UNKNOWN_TOKEN] = "<unk>";
    for (int64_t token = LS_FIRST_WORD_TOKEN; token < size; token++)
        LS_TRY(LS_PRINT(words[token], pool, err, "%s",
                        ls_ranked_word(counts, token - LS_FIRST_WORD_TOKEN)));
    *vocabulary = (lockstep_strings){words, (int)size};
    return 0;
}

int ls_index_vocabulary(ls_lexicon *index, lockstep_strings vocabulary, ls_pool *pool,
                        ls_error *err) {
    for (int i = 0; i < vocabulary.count; i++)
        LS_TRY(ls_lexicon_add(index, (ls_word){vocabulary.items[i], .first = i}, pool, err));
    if (index->count != vocabulary.count)
        return LS_REFUSE(err, "the vocabulary holds a word twice; pack it again");
    /* Words of format 1 may have accents apart, and are also found with those joined. */
    for (int i = 0; i < vocabulary.count; i++) {
        word_text word;
        if (ls_compose(word, sizeof word, vocabulary.items[i]) && ls_lexicon_find(index, word) < 0)
            LS_TRY(ls_lexicon_add(index, (ls_word){word, .first = i}, pool, err));
    }
    return 0;
}

static int32_t token_of(word_text word, const ls_lexicon *index) {
    int64_t found = ls_lexicon_find(index, word);
    if (found < 0 && compose(word)) found = ls_lexicon_find(index, word);
    return found < 0 ? LS_UNKNOWN_TOKEN : (int32_t)index->words[found].first;
}

int ls_tokenize(ls_buffer *tokens, int64_t *count, const char *text, int64_t most,
                const ls_lexicon *index, ls_error *err) {
    word_text word;
    LS_TRY(check_text(text, err));
    int64_t room = ls_min(most, (int64_t)strlen(text)) + 1;
    LS_TRY(ls_buffer_reserve(tokens, room * LS_SIZEOF(int32_t), err));
    int32_t *token = (int32_t *)tokens->bytes;
    for (*count = 0; *count < most && cut_word(word, &text); ++*count)
        token[*count] = (int32_t)ls_max(token_of(word, index), LS_UNKNOWN_TOKEN);
    if (!*count) token[(*count)++] = LS_UNKNOWN_TOKEN;
    return 0;
}
