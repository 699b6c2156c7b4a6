/* arena.c: places buffers into the lowest gaps, largest first, and then mends the order.
 *
 * The problem is NP-hard. A greedy placement ends too high because of a few buffers, so each
 * further attempt places those earlier.
 */
#include "plan/arena.h"

#include <stdlib.h>

#include "plan/occupancy.h"

/* Each attempt mends less of a long program, which therefore gets fewer. */
enum { FEWEST_ATTEMPTS = 2, MOST_ATTEMPTS = 48, MOST_PLACINGS = 48000 };

typedef struct {
    double priority;
    int index;
    ls_lifetime buffer;
} candidate;

static int by_priority(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return a->priority != b->priority ? (a->priority < b->priority ? 1 : -1) : a->index - b->index;
}

static int place_in_order(int64_t *top, ls_occupancy *taken, candidate *order, int count,
                          ls_error *err) {
    *top = 0;
    ls_occupancy_clear(taken);
    for (int i = 0; i < count; i++) {
        ls_lifetime *next = &order[i].buffer;
        LS_TRY(ls_occupy(&next->offset, taken, next->first, next->last, next->bytes, err));
        *top = ls_max(*top, next->offset + next->bytes);
    }
    return 0;
}

static int find_lower_bound(ls_placement *placement, const ls_lifetime *buffers, int count,
                            int times, ls_pool *pool, ls_error *err) {
    int64_t alive = 0, *change;
    LS_TRY(LS_NEW(change, times + 1, pool, err));
    for (int i = 0; i < count; i++) {
        change[buffers[i].first] += buffers[i].bytes;
        change[buffers[i].last + 1] -= buffers[i].bytes;
    }
    for (int time = 0; time < times; time++) {
        alive += change[time];
        if (alive <= placement->lower_bound) continue;
        placement->lower_bound = alive;
        placement->busiest = time;
    }
    return 0;
}

int ls_place_lifetimes(ls_placement *placement, ls_lifetime *buffers, int count,
                       int64_t good_enough, ls_pool *pool, ls_error *err) {
    *placement = (ls_placement){.bytes = INT64_MAX};
    candidate *order;
    ls_occupancy taken;
    int times = 1;
    for (int i = 0; i < count; i++)
        times = (int)ls_max(times, buffers[i].last + 1);
    LS_TRY(LS_NEW(order, count, pool, err));
    LS_TRY(ls_occupancy_open(&taken, times, pool, err));
    LS_TRY(find_lower_bound(placement, buffers, count, times, pool, err));
    int64_t goal = ls_max(good_enough, placement->lower_bound + placement->lower_bound / 100);

    int64_t attempts =
        ls_min(ls_max(MOST_PLACINGS / ls_max(count, 1) / 2 * 2, FEWEST_ATTEMPTS), MOST_ATTEMPTS);
    for (int attempt = 0; attempt < attempts && placement->bytes > goal; attempt++) {
        /* Halfway it starts again, with long lives first, which suits a stack of activations. */
        for (int i = 0; attempt % (attempts / 2) == 0 && i < count; i++) {
            double life = buffers[i].last - buffers[i].first + 1;
            order[i] = (candidate){(double)buffers[i].bytes * (attempt ? life : 1), i, buffers[i]};
        }
        qsort(order, (size_t)count, sizeof *order, by_priority);
        int64_t top;
        LS_TRY(place_in_order(&top, &taken, order, count, err));
        for (candidate *each = order; each < order + count; each++) {
            if (top < placement->bytes) buffers[each->index].offset = each->buffer.offset;
            if (each->buffer.offset + each->buffer.bytes > goal) each->priority *= 3;
        }
        placement->bytes = ls_min(placement->bytes, top);
    }
    return 0;
}
