#include "data/image/name_index.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/sort.h"
#include "base/text.h"
#include "data/sides.h"
#include "kernels/random.h"

/* Counted from the end. Past its start, a path reads as one separator and then as nothing. */
static int letter_at(ls_name_entry name, int32_t back, bool any_case) {
    if (back >= name.length) return back == name.length ? '/' : -1;
    int letter = (unsigned char)name.path[name.length - 1 - back];
    return letter == '\\' ? '/' : any_case ? tolower(letter) : letter;
}

static ls_name_entry entry_for(const char *path, int64_t length, int32_t part) {
    ls_name_entry name = {path, (int32_t)length, part, 0};
    for (int letter, back = 0; (letter = letter_at(name, back, true)) != '/'; back++)
        name.hash = ls_random(name.hash, letter);
    return name;
}

/* 0 if `name` ends in the whole components of `tail`. */
static int compare_with_tail(ls_name_entry name, ls_name_entry tail, bool any_case) {
    int order = 0;
    if (name.hash != tail.hash) return name.hash < tail.hash ? -1 : 1;
    ls_spill_pass(2 * LS_SPILL_JUMP_BYTES); /* to their paths */
    for (int32_t back = 0; !order && back <= tail.length; back++)
        order = letter_at(name, back, any_case) - letter_at(tail, back, any_case);
    return order;
}

static int from_the_end(const void *left, const void *right) {
    const ls_name_entry *a = left, *b = right;
    int order = compare_with_tail(*a, *b, true);
    return order ? order : a->length != b->length ? 1 : a->part - b->part;
}

static int64_t bucket_of(const ls_name_index *index, ls_name_entry name) {
    return (int64_t)(name.hash >> (64 - index->bits));
}

static int find_starts(ls_name_index *index, ls_pool *pool, ls_error *err) {
    enum { BUCKET_ENTRIES = 64 };
    index->bits = 64 - __builtin_clzll((uint64_t)index->count / BUCKET_ENTRIES | 1);
    int64_t buckets = (int64_t)1 << index->bits;
    LS_TRY(LS_NEW(index->starts, buckets + 1, pool, err));
    for (int64_t bucket = 0, at = 0; bucket <= buckets; bucket++) {
        for (; at < index->count && bucket_of(index, index->entries[at]) < bucket; at++)
            ls_spill_pass(sizeof *index->entries);
        index->starts[bucket] = at;
    }
    return 0;
}

int ls_name_index_build(ls_name_index *index, const ls_catalog *catalog, ls_pool *pool,
                        ls_error *err) {
    *index = (ls_name_index){0};
    LS_TRY(LS_NEW(index->entries, 2 * catalog->count, pool, err));
    for (int32_t part = 0; part < catalog->count; part++) {
        const char *path = ls_part_at(catalog, part)->location.path,
                   *suffix = strrchr(basename(path), '.');
        index->entries[index->count++] = entry_for(path, (int64_t)strlen(path), part);
        if (suffix) index->entries[index->count++] = entry_for(path, suffix - path, part);
    }
    LS_TRY(ls_sort(index->entries, index->count, sizeof *index->entries, from_the_end, err));
    return find_starts(index, pool, err);
}

/* The name of the folder that comes just before `tail`, in a path. */
static ls_phrase folder_before(const char *path, const char *tail) {
    const char *end = tail - (tail > path), *start = end;
    while (start > path && !strchr("/\\", start[-1]))
        start--;
    return ls_phrase_of("%.*s", (int)(end - start), start);
}

static ls_name_match find_tail(const ls_name_index *index, const char *cell, ls_name_entry tail) {
    const int64_t *bucket = index->starts + bucket_of(index, tail);
    int64_t first = bucket[0];
    ls_spill_pass(2 * LS_SPILL_JUMP_BYTES);
    for (int64_t end = bucket[1]; first < end;) {
        int64_t middle = (first + end) / 2;
        if (compare_with_tail(index->entries[middle], tail, true) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    ls_name_match alike = {-1, -1, false}, exact = alike;
    for (const ls_name_entry *entry = index->entries + first;
         entry < index->entries + index->count && exact.rival < 0 &&
         !compare_with_tail(*entry, tail, true);
         entry++) {
        ls_name_match *match = compare_with_tail(*entry, tail, false) ? &alike : &exact;
        if (tail.path > cell)
            match->crosses = ls_on_different_sides(
                folder_before(cell, tail.path).text,
                folder_before(entry->path, entry->path + entry->length - tail.length).text);
        *(match->part < 0 ? &match->part : &match->rival) = entry->part;
    }
    return exact.part < 0 ? alike : exact;
}

ls_name_match ls_name_index_find(const ls_name_index *index, const char *cell) {
    for (const char *tail = cell;; tail++) {
        size_t length = strnlen(tail, PATH_MAX);
        if (!length || length == PATH_MAX) break;
        ls_name_match match = find_tail(index, cell, entry_for(tail, (int64_t)length, -1));
        if (match.part >= 0) return match;
        if (!(tail = strpbrk(tail, "/\\"))) break;
    }
    return (ls_name_match){-1, -1, false};
}
