#include "base/pool.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Short lists are left to malloc, which is quicker to start and which the sanitizers watch. */
#define SHORT_LIST (64 * LS_KIB)
/* From this size entries are mapped, as malloc would keep what is freed and the cap count it. */
#define MAPPED_ENTRY (256 * LS_KIB)

struct ls_pool_entry {
    struct ls_pool_entry *older;
    int64_t size;
    alignas(max_align_t) char bytes[];
};

static void *map_zeros(size_t size) {
    void *zeros = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return zeros == MAP_FAILED ? NULL : zeros;
}

static struct ls_pool_entry *new_entry(int64_t bytes) {
    int64_t size = LS_SIZEOF(struct ls_pool_entry) + bytes;
    struct ls_pool_entry *entry =
        size < MAPPED_ENTRY ? calloc(1, (size_t)size) : map_zeros((size_t)size);
    if (!entry) return NULL;
    entry->size = size;
    return entry;
}

static void free_entry(struct ls_pool_entry *entry) {
    if (entry->size < MAPPED_ENTRY)
        free(entry);
    else
        munmap(entry, (size_t)entry->size);
}

void *ls_pool_take(ls_pool *pool, int64_t count, int64_t size, ls_error *err) {
    int64_t bytes = ls_times(count, size);
    pool->taken += LS_SIZEOF(struct ls_pool_entry) + bytes;
    if (pool->spills && pool->taken > SHORT_LIST) return ls_spill_take(&pool->blocks, bytes, err);
    struct ls_pool_entry *entry = bytes < LS_TOO_LARGE ? new_entry(bytes) : NULL;
    if (!entry) {
        (void)LS_REFUSED_MEMORY(err, bytes);
        return NULL;
    }
    entry->older = pool->newest;
    pool->newest = entry;
    return entry->bytes;
}

char *ls_pool_print(ls_pool *pool, ls_error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = ls_pool_take(pool, length + 1, 1, err);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void *ls_pool_grow(ls_pool *pool, void *array, int64_t count, int64_t size, ls_error *err) {
    bool full = (count & (count - 1)) == 0; /* capacities are powers of two */
    if (!full) return array;
    void *larger = ls_pool_take(pool, ls_max(1, 2 * count), size, err);
    if (larger) ls_spill_copy(larger, array, count * size);
    return larger;
}

int ls_pool_reserve(void *array, int64_t *capacity, int64_t wanted, int64_t size, ls_pool *pool,
                    ls_error *err) {
    int64_t room = ls_max(wanted, 2 * *capacity);
    void *larger = ls_pool_take(pool, room, size, err), *items;
    if (!larger) return LOCKSTEP_NO_FIT;
    memcpy(&items, array, sizeof items);
    if (*capacity) ls_spill_copy(larger, items, *capacity * size);
    memcpy(array, &larger, sizeof larger);
    *capacity = room;
    return 0;
}

void ls_pool_merge(ls_pool *pool, ls_pool *other) {
    ls_spill_merge(&pool->blocks, &other->blocks);
    while (other->newest) {
        struct ls_pool_entry *entry = other->newest;
        other->newest = entry->older;
        entry->older = pool->newest;
        pool->newest = entry;
    }
}

void ls_pool_free(ls_pool *pool) {
    ls_spill_free(&pool->blocks);
    pool->taken = 0;
    while (pool->newest) {
        struct ls_pool_entry *entry = pool->newest;
        pool->newest = entry->older;
        free_entry(entry);
    }
}
