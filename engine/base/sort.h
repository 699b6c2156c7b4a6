/* sort.h: sorts a list that may have been spilled, which qsort would copy into memory. */
#ifndef LS_BASE_SORT_H
#define LS_BASE_SORT_H

#include "base/pool.h"

/* One that follows a pointer calls ls_spill_jump. */
typedef int ls_comparison(const void *left, const void *right);

/* Equal items keep their order. */
int ls_sort(void *items, int64_t count, int64_t size, ls_comparison *compare, ls_error *err);
/* For an array of strings, by their bytes. */
ls_comparison ls_by_text;

#endif
