#include "base/sort.h"

#include <string.h>

typedef struct {
    int64_t size;
    ls_comparison *compare;
    char *spare; /* for half of the items */
} sorting;

static void merge_sort(char *items, int64_t count, const sorting *self) {
    if (count < 2) return;
    int64_t size = self->size, half = count / 2;
    char *right = items + half * size, *end = items + count * size;
    merge_sort(items, half, self);
    merge_sort(right, count - half, self);
    ls_spill_pass(2 * size);
    if (self->compare(right - size, right) <= 0) return;
    ls_spill_copy(self->spare, items, half * size);
    for (char *left = self->spare, *to = items; to < right; to += size) {
        char **next = right < end && self->compare(left, right) > 0 ? &right : &left;
        memcpy(to, *next, (size_t)size);
        *next += size;
        ls_spill_pass(2 * size);
    }
}

int ls_sort(void *items, int64_t count, int64_t size, ls_comparison *compare, ls_error *err) {
    if (count < 2) return 0;
    ls_pool pool = {.spills = true};
    sorting self = {size, compare, ls_pool_take(&pool, count / 2, size, err)};
    if (self.spare) merge_sort(items, count, &self);
    ls_pool_free(&pool);
    return self.spare ? 0 : err->status;
}

int ls_by_text(const void *left, const void *right) {
    ls_spill_jump();
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}
