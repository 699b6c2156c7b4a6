#include "data/text/word_counts.h"

#include <stdlib.h>
#include <string.h>

#include "base/sort.h"
#include "data/room.h"

/* Words that first occur after so many others are too rare to count. */
enum { MOST_COUNTED = 1 << 20 };
enum { BYTES_PER_RECENT_WORD = 192 }; /* besides its text */

typedef struct ls_counted_word {
    uint64_t start; /* its first 8 bytes as a number, so that sorting seldom goes to the text */
    ls_word word;
} entry;

static int by_spelling(const void *left, const void *right) {
    const entry *a = left, *b = right;
    if (a->start != b->start) return a->start < b->start ? -1 : 1;
    return a->start & UINT8_MAX ? ls_by_text(&a->word.text, &b->word.text) : 0;
}

static int by_text(const void *left, const void *right) {
    return strcmp(((const ls_word *)left)->text, ((const ls_word *)right)->text);
}

static int by_count(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return (a->word.count < b->word.count) - (a->word.count > b->word.count);
}

static int append(ls_word_counts *self, ls_word word, ls_error *err) {
    if (self->count == self->capacity) {
        LS_TRY(LS_GROW(self->list, self->count, &self->pool, err));
        self->capacity = ls_max(1, 2 * self->count);
    }
    entry *added = &self->list[self->count++];
    *added = (entry){.word = word};
    for (int i = 0; i < 8 && word.text[i]; i++)
        added->start |= (uint64_t)(uint8_t)word.text[i] << (56 - 8 * i);
    ls_spill_pass(sizeof *added);
    return LS_PRINT(added->word.text, &self->pool, err, "%s", word.text);
}

static int set_recent_aside(ls_word_counts *self, ls_error *err) {
    ls_lexicon recent = self->recent;
    self->pool.spills = true;
    if (recent.count) qsort(recent.words, (size_t)recent.count, sizeof *recent.words, by_text);
    for (int64_t i = 0; i < recent.count; i++)
        LS_TRY(append(self, recent.words[i], err));
    ls_pool_free(&self->recent_pool);
    self->recent = (ls_lexicon){0};
    self->recent_bytes = 0;
    return 0;
}

static int64_t words_before(const ls_word_counts *self, int64_t place) {
    int64_t count = 0;
    for (const entry *its = self->list; its < self->list + self->count; its++) {
        count += its->word.first < place;
        ls_spill_pass(sizeof *its);
    }
    return count;
}

static void drop_latecomers(ls_word_counts *self) {
    int64_t end = MOST_COUNTED, kept = 0;
    for (int64_t most = self->seen; end < most;) {
        int64_t middle = end + (most - end) / 2;
        if (words_before(self, middle) < MOST_COUNTED)
            end = middle + 1;
        else
            most = middle;
    }
    for (int64_t i = 0; i < self->count; i++) {
        if (self->list[i].word.first < end) self->list[kept++] = self->list[i];
        ls_spill_pass(2 * LS_SIZEOF(entry));
    }
    self->count = kept;
}

/* Leaves each word once, in order of spelling. Of two entries for it, the earlier comes first. */
static int merge_entries(ls_word_counts *self, ls_error *err) {
    int64_t kept = 0;
    LS_TRY(ls_sort(self->list, self->count, sizeof(entry), by_spelling, err));
    for (int64_t i = 0; i < self->count; i++) {
        if (kept && !by_spelling(&self->list[kept - 1], &self->list[i]))
            self->list[kept - 1].word.count += self->list[i].word.count;
        else
            self->list[kept++] = self->list[i];
        ls_spill_pass(2 * LS_SIZEOF(entry));
    }
    self->count = kept;
    if (kept > MOST_COUNTED) drop_latecomers(self);
    return 0;
}

int ls_word_counts_add(ls_word_counts *counts, const char *word, ls_error *err) {
    ls_lexicon *recent = &counts->recent;
    int64_t before = recent->count;
    bool full = !counts->count && before == MOST_COUNTED;
    if (full && ls_lexicon_find(recent, word) < 0) return 0;
    LS_TRY(ls_lexicon_add(recent, (ls_word){word, 1, counts->seen++}, &counts->recent_pool, err));
    if (recent->count == before) return 0;
    counts->recent_bytes += BYTES_PER_RECENT_WORD + (int64_t)strlen(word);
    if (counts->recent_bytes <= ls_room_share()) return 0;
    LS_TRY(set_recent_aside(counts, err));
    return counts->count / 2 >= MOST_COUNTED ? merge_entries(counts, err) : 0;
}

int ls_word_counts_rank(ls_word_counts *counts, ls_error *err) {
    LS_TRY(set_recent_aside(counts, err));
    LS_TRY(merge_entries(counts, err));
    return ls_sort(counts->list, counts->count, sizeof(entry), by_count, err);
}

const char *ls_ranked_word(const ls_word_counts *counts, int64_t rank) {
    ls_spill_jump();
    return counts->list[rank].word.text;
}

void ls_word_counts_free(ls_word_counts *counts) {
    ls_pool_free(&counts->recent_pool);
    ls_pool_free(&counts->pool);
    *counts = (ls_word_counts){0};
}
