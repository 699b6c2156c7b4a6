#include "plan/occupancy.h"

#include <string.h>

enum { AT_ALL_TIMES, AT_ANY_TIME };
enum { MOST_NODES = 4 * 32 }; /* that a span of time meets: four on each level */

/* Numbered from 1. */
struct ls_taken_run {
    ls_span offsets;
    int next;
};

int ls_occupancy_open(ls_occupancy *self, int times, ls_pool *pool, ls_error *err) {
    *self = (ls_occupancy){.leaves = 1, .run_count = 1, .pool = pool};
    while (self->leaves < times)
        self->leaves *= 2;
    return LS_NEW(self->lists, 2L * self->leaves, pool, err);
}

void ls_occupancy_clear(ls_occupancy *self) {
    memset(self->lists, 0, 2 * (size_t)self->leaves * sizeof *self->lists);
    self->run_count = 1;
    self->unused = 0;
}

/* The nodes that lie inside a span of time, and those above them. */
typedef struct {
    int count;
    int nodes[MOST_NODES];
    bool inside[MOST_NODES];
} cover;

static void find_cover(cover *found, int node, ls_span own, ls_span times) {
    if (own.end <= times.first || times.end <= own.first) return;
    bool inside = times.first <= own.first && own.end <= times.end;
    found->nodes[found->count] = node;
    found->inside[found->count++] = inside;
    if (inside) return;
    int64_t middle = (own.first + own.end) / 2;
    find_cover(found, 2 * node, (ls_span){own.first, middle}, times);
    find_cover(found, 2 * node + 1, (ls_span){middle, own.end}, times);
}

static int64_t lowest_gap(const ls_occupancy *self, const cover *met, int64_t bytes) {
    int cursors[MOST_NODES], count = 0;
    for (int i = 0; i < met->count; i++)
        if ((cursors[count] =
                 self->lists[met->nodes[i]][met->inside[i] ? AT_ANY_TIME : AT_ALL_TIMES]))
            count++;
    int64_t offset = 0;
    for (int i = 0, clear = 0; clear < count; i = i + 1 < count ? i + 1 : 0, clear++)
        for (const ls_taken_run *run;
             cursors[i] && (run = &self->runs[cursors[i]])->offsets.first < offset + bytes;
             cursors[i] = run->next)
            if (run->offsets.end > offset) {
                offset = run->offsets.end;
                clear = 0;
            }
    return offset;
}

static void insert(ls_occupancy *self, int *link, ls_span offsets) {
    ls_taken_run *runs = self->runs;
    while (*link && runs[*link].offsets.end < offsets.first)
        link = &runs[*link].next;
    for (int met; (met = *link) && runs[met].offsets.first <= offsets.end;) {
        offsets = (ls_span){ls_min(offsets.first, runs[met].offsets.first),
                            ls_max(offsets.end, runs[met].offsets.end)};
        *link = runs[met].next;
        runs[met].next = self->unused;
        self->unused = met;
    }
    int added = self->unused ? self->unused : self->run_count++;
    if (self->unused) self->unused = runs[added].next;
    runs[added] = (ls_taken_run){offsets, *link};
    *link = added;
}

int ls_occupy(int64_t *offset, ls_occupancy *self, int first, int last, int64_t bytes,
              ls_error *err) {
    *offset = 0;
    if (!bytes) return 0;
    LS_TRY(LS_RESERVE(self->runs, self->run_capacity, self->run_count + 2 * MOST_NODES, self->pool,
                      err));
    cover met;
    met.count = 0;
    find_cover(&met, 1, (ls_span){0, self->leaves}, (ls_span){first, last + 1});
    *offset = lowest_gap(self, &met, bytes);
    for (int i = 0; i < met.count; i++)
        for (int list = met.inside[i] ? AT_ALL_TIMES : AT_ANY_TIME; list <= AT_ANY_TIME; list++)
            insert(self, &self->lists[met.nodes[i]][list], (ls_span){*offset, *offset + bytes});
    return 0;
}
