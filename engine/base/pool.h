/* pool.h: allocations that are freed together. A zeroed pool is empty and ready. */
#ifndef LS_BASE_POOL_H
#define LS_BASE_POOL_H

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/spill.h"

typedef struct {
    struct ls_pool_entry *newest;
    bool spills; /* it is for lists that grow with the data, which are used as spill.h says */
    int64_t taken;
    ls_spill_block *blocks;
} ls_pool;

/* Zeroed memory for `count` things, or NULL with `err` filled. */
void *ls_pool_take(ls_pool *pool, int64_t count, int64_t size, ls_error *err);
/* Formats a string, or returns NULL with `err` filled. */
char *ls_pool_print(ls_pool *pool, ls_error *err, const char *format, ...) LS_PRINTF(3);
/* Moves all that `other` holds into `pool`. */
void ls_pool_merge(ls_pool *pool, ls_pool *other);
void ls_pool_free(ls_pool *pool);

/* The same two, setting `pointer` and yielding a status. */
#define LS_NEW(pointer, count, pool, err) \
    (((pointer) = ls_pool_take(pool, count, LS_SIZEOF(*(pointer)), err)) ? 0 : LOCKSTEP_NO_FIT)
#define LS_PRINT(pointer, pool, err, ...) \
    (((pointer) = ls_pool_print(pool, err, __VA_ARGS__)) ? 0 : LOCKSTEP_NO_FIT)

/* An array that has only ever grown through this has room for one more than its `count`. */
void *ls_pool_grow(ls_pool *pool, void *array, int64_t count, int64_t size, ls_error *err);
#define LS_GROW(array, count, pool, err) \
    (((array) = ls_pool_grow(pool, array, count, LS_SIZEOF(*(array)), err)) ? 0 : LOCKSTEP_NO_FIT)

/* For an array that notes its own `capacity`. It at least doubles, and is left as it was on
 * failure. */
int ls_pool_reserve(void *array, int64_t *capacity, int64_t wanted, int64_t size, ls_pool *pool,
                    ls_error *err);
#define LS_RESERVE(array, capacity, wanted, pool, err) \
    ((wanted) <= (capacity)                            \
         ? 0                                           \
         : ls_pool_reserve((void *)&(array), &(capacity), wanted, LS_SIZEOF(*(array)), pool, err))

#endif
