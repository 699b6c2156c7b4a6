#include "data/text/lexicon.h"

#include <string.h>

#include "kernels/random.h"

static int32_t *cell_at(const ls_lexicon *lexicon, uint64_t hash) {
    return &lexicon->cells[hash & (uint64_t)(lexicon->cell_count - 1)];
}

static uint64_t hash_of(const char *text) {
    uint64_t hash = 0;
    for (; *text; text++)
        hash = ls_random(hash, (unsigned char)*text);
    return hash;
}

/* The cell that holds this text, or the empty one where it would go. */
static int32_t *cell_for(const ls_lexicon *lexicon, const char *text) {
    for (uint64_t hash = hash_of(text);; hash++) {
        int32_t *cell = cell_at(lexicon, hash);
        ls_spill_pass(3 * LS_SPILL_JUMP_BYTES); /* the cell, its word and that word's text */
        if (!*cell || !strcmp(lexicon->words[*cell - 1].text, text)) return cell;
    }
}

static int enlarge(ls_lexicon *lexicon, ls_pool *pool, ls_error *err) {
    int64_t cell_count = ls_max(64, 2 * lexicon->cell_count);
    int32_t *cells;
    LS_TRY(LS_NEW(cells, cell_count, pool, err));
    lexicon->cells = cells;
    lexicon->cell_count = cell_count;
    for (int32_t i = 0; i < lexicon->count; i++) {
        uint64_t hash = hash_of(lexicon->words[i].text);
        while (*cell_at(lexicon, hash))
            hash++;
        *cell_at(lexicon, hash) = i + 1;
        ls_spill_jump();
    }
    return 0;
}

int ls_lexicon_add(ls_lexicon *lexicon, ls_word word, ls_pool *pool, ls_error *err) {
    if (2 * lexicon->count >= lexicon->cell_count) LS_TRY(enlarge(lexicon, pool, err));
    int32_t *cell = cell_for(lexicon, word.text);
    if (*cell) {
        ls_word *known = &lexicon->words[*cell - 1];
        known->count += word.count;
        known->first = ls_min(known->first, word.first);
        return 0;
    }
    LS_TRY(LS_PRINT(word.text, pool, err, "%s", word.text));
    LS_TRY(LS_GROW(lexicon->words, lexicon->count, pool, err));
    lexicon->words[lexicon->count++] = word;
    *cell = (int32_t)lexicon->count;
    return 0;
}

int64_t ls_lexicon_find(const ls_lexicon *lexicon, const char *text) {
    return lexicon->count ? *cell_for(lexicon, text) - 1 : -1;
}
