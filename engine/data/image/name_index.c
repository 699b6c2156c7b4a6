#include "data/image/name_index.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "data/sides.h"

/* Counted from the end. Past its start, a path reads as one separator and then as nothing. */
static int letter_at(ls_name_entry name, int32_t back, bool any_case) {
    if (back >= name.length) return back == name.length ? '/' : -1;
    int letter = (unsigned char)name.path[name.length - 1 - back];
    return letter == '\\' ? '/' : any_case ? tolower(letter) : letter;
}

/* 0 if `name` ends in the whole components of `tail`. */
static int compare_with_tail(ls_name_entry name, ls_name_entry tail, bool any_case) {
    int order = 0;
    for (int32_t back = 0; !order && back <= tail.length; back++)
        order = letter_at(name, back, any_case) - letter_at(tail, back, any_case);
    return order;
}

static int from_the_end(const void *left, const void *right) {
    const ls_name_entry *a = left, *b = right;
    int order = compare_with_tail(*a, *b, true);
    return order ? order : a->length != b->length ? 1 : a->part - b->part;
}

int ls_name_index_build(ls_name_index *index, const ls_catalog *catalog, ls_pool *pool,
                        ls_error *err) {
    *index = (ls_name_index){0};
    LS_TRY(LS_NEW(index->entries, 2 * catalog->count, pool, err));
    for (int32_t part = 0; part < catalog->count; part++) {
        const char *path = catalog->parts[part].location.path,
                   *suffix = strrchr(basename(path), '.');
        index->entries[index->count++] = (ls_name_entry){path, (int32_t)strlen(path), part};
        if (suffix)
            index->entries[index->count++] = (ls_name_entry){path, (int32_t)(suffix - path), part};
    }
    qsort(index->entries, (size_t)index->count, sizeof *index->entries, from_the_end);
    return 0;
}

/* The name of the folder that comes just before `tail`, in a path. */
static ls_phrase folder_before(const char *path, const char *tail) {
    const char *end = tail - (tail > path), *start = end;
    while (start > path && !strchr("/\\", start[-1]))
        start--;
    return ls_phrase_of("%.*s", (int)(end - start), start);
}

static ls_name_match find_tail(const ls_name_index *index, const char *cell, ls_name_entry tail) {
    int64_t first = 0;
    for (int64_t end = index->count; first < end;) {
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
        ls_name_match match =
            find_tail(index, cell, (ls_name_entry){tail, .length = (int32_t)length});
        if (match.part >= 0) return match;
        if (!(tail = strpbrk(tail, "/\\"))) break;
    }
    return (ls_name_match){-1, -1, false};
}
