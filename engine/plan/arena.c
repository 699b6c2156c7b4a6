/* arena.c: packs buffers into the lowest gaps, largest first, and then mends the order.
 *
 * The problem is NP-hard. A greedy packing ends too high because of a few buffers, so each further
 * attempt places those earlier.
 */
#include "plan/arena.h"

#include <stdlib.h>
#include <string.h>

enum { ATTEMPTS = 48 };

typedef struct {
    double priority;
    int index;
    ls_buffer buffer;
} candidate;

static int by_priority(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return a->priority != b->priority ? (a->priority < b->priority ? 1 : -1) : a->index - b->index;
}

/* `placed` is room for the buffers, which it holds in order of offset. */
static int64_t place_in_order(candidate *order, ls_buffer *placed, int count) {
    int64_t top = 0;
    for (int done = 0; done < count; done++) {
        ls_buffer *next = &order[done].buffer;
        next->offset = 0;
        int at = 0;
        for (; at < done && placed[at].offset < next->offset + next->bytes; at++)
            if (placed[at].first <= next->last && next->first <= placed[at].last)
                next->offset = ls_max(next->offset, placed[at].offset + placed[at].bytes);
        while (at > 0 && placed[at - 1].offset > next->offset)
            at--;
        memmove(placed + at + 1, placed + at, (size_t)(done - at) * sizeof *placed);
        placed[at] = *next;
        top = ls_max(top, next->offset + next->bytes);
    }
    return top;
}

static int find_lower_bound(ls_packing *packing, const ls_buffer *buffers, int count, ls_pool *pool,
                            ls_error *err) {
    int64_t times = 0, alive = 0, *change;
    for (int i = 0; i < count; i++)
        times = ls_max(times, buffers[i].last + 1);
    LS_TRY(LS_NEW(change, times + 1, pool, err));
    for (int i = 0; i < count; i++) {
        change[buffers[i].first] += buffers[i].bytes;
        change[buffers[i].last + 1] -= buffers[i].bytes;
    }
    for (int time = 0; time < times; time++) {
        alive += change[time];
        if (alive <= packing->lower_bound) continue;
        packing->lower_bound = alive;
        packing->busiest = time;
    }
    return 0;
}

int ls_pack_buffers(ls_packing *packing, ls_buffer *buffers, int count, int64_t good_enough,
                    ls_pool *pool, ls_error *err) {
    *packing = (ls_packing){.bytes = INT64_MAX};
    candidate *order;
    ls_buffer *placed;
    LS_TRY(LS_NEW(order, count, pool, err));
    LS_TRY(LS_NEW(placed, count, pool, err));
    LS_TRY(find_lower_bound(packing, buffers, count, pool, err));
    int64_t goal = ls_max(good_enough, packing->lower_bound + packing->lower_bound / 100);

    for (int attempt = 0; attempt < ATTEMPTS && packing->bytes > goal; attempt++) {
        /* Halfway it starts again, with long lives first, which suits a stack of activations. */
        for (int i = 0; attempt % (ATTEMPTS / 2) == 0 && i < count; i++) {
            double life = buffers[i].last - buffers[i].first + 1;
            order[i] = (candidate){(double)buffers[i].bytes * (attempt ? life : 1), i, buffers[i]};
        }
        qsort(order, (size_t)count, sizeof *order, by_priority);
        int64_t top = place_in_order(order, placed, count);
        for (candidate *each = order; each < order + count; each++) {
            if (top < packing->bytes) buffers[each->index].offset = each->buffer.offset;
            if (each->buffer.offset + each->buffer.bytes > goal) each->priority *= 3;
        }
        packing->bytes = ls_min(packing->bytes, top);
    }
    return 0;
}
