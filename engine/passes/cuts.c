/* The forward pass is cut into segments, and only what crosses a cut is kept. The backward pass
 * holds the cuts before a segment and all of that segment, which must fit a budget. The last
 * segment is never repeated, so the least work is in making it as long as the budget allows.
 */
#include "passes/cuts.h"

#include <math.h>

#include "ir/op.h"

#define BUDGET_PER_LEVEL 0.85

/* A long graph is cut only between so many blocks of nodes, to keep the search short. */
enum { MOST_BLOCKS = 256 };

/* Of a value that owns its memory. */
typedef struct {
    int64_t bytes;
    int last_reader; /* in the forward pass */
    bool saved;      /* the backward pass needs it */
} life;

typedef struct {
    int first_node;
    int64_t saved, costly; /* bytes; the second leaves out what is cheap to make again */
    int64_t largest;
    /* For a cut before it: */
    int64_t held; /* the fewest bytes in that and the cuts before it, or INT64_MAX */
    int previous; /* the cut that achieves that */
} block;

typedef struct {
    const ls_graph *graph;
    int first, end; /* of the nodes to cut; those before them are frozen, and not worth repeating */
    life *lives;
    block *blocks; /* and one more, which starts at `end` */
    int block_count;
    int64_t *born_crossing; /* [cut][block]: the bytes made in that block that cross that cut */
    int64_t frozen_bytes;
} cutter;

/* Whatever comes from the weights alone is made once, and may be for all micro-batches. */
static bool is_repeatable(const ls_graph *graph, const ls_node *node) {
    return node->op->cost != LS_NEVER_REPEATED && ls_is_batched(graph->values[node->output].dims);
}

/* One pass over a single tensor that is saved anyway makes it. */
static bool is_cheap(const cutter *self, const ls_node *node) {
    const ls_graph *graph = self->graph;
    if (node->op->cost != LS_ONE_PASS) return node->op->cost == LS_NEXT_TO_NOTHING;
    int64_t size = self->lives[node->output].bytes;
    int large_inputs = 0;
    for (int k = 0; k < node->input_count; k++) {
        int root = ls_root_of(graph, node->inputs[k]);
        const ls_node *writer = ls_writer_of(graph, root);
        if (!writer || !is_repeatable(graph, writer)) continue;
        if (!self->lives[root].saved) return false;
        large_inputs += self->lives[root].bytes >= size;
    }
    return large_inputs <= 1;
}

static void survey(cutter *self) {
    const ls_graph *graph = self->graph;
    self->first = -1;
    for (int i = 0; i < graph->node_count; i++) {
        const ls_node *node = &graph->nodes[i];
        if (!ls_is_live(graph, node) || node->op->is_view) continue;
        for (int k = 0; k < node->input_count; k++) {
            life *read = &self->lives[ls_root_of(graph, node->inputs[k])];
            read->saved |= i >= self->end;
            if (i < self->end) read->last_reader = i;
        }
        if (i >= self->end || !is_repeatable(graph, node)) continue;
        for (int k = 0; k < node->op->output_count; k++)
            if (graph->values[node->output + k].readers)
                self->lives[node->output + k].bytes =
                    ls_output_bytes((ls_site){(ls_graph *)graph, node}, k);
        if (self->first < 0 && graph->values[node->output].needs_gradient) self->first = i;
    }
    if (self->first <= 2) self->first = 0;
}

/* With its first output, a cut keeps a node's notes, or it would have to be repeated after all. */
static int last_reader_of(const cutter *self, const ls_node *node, int k) {
    bool is_note = self->graph->values[node->output + k].type == LS_NOTES;
    return self->lives[node->output + (is_note ? 0 : k)].last_reader;
}

/* Each block ends where little crosses, near the end of its even share. */
static int find_blocks(cutter *self, ls_pool *pool, ls_error *err) {
    int64_t *crossing; /* the cut before each node */
    LS_TRY(LS_NEW(crossing, self->end + 2, pool, err));
    for (int i = 0; i < self->end; i++)
        for (int k = 0; k < self->graph->nodes[i].op->output_count; k++) {
            const ls_node *node = &self->graph->nodes[i];
            crossing[i + 1] += self->lives[node->output + k].bytes;
            crossing[ls_max(i, last_reader_of(self, node, k)) + 1] -=
                self->lives[node->output + k].bytes;
        }
    for (int i = 0; i < self->end; i++)
        crossing[i + 1] += crossing[i];
    self->frozen_bytes = crossing[self->first];
    self->block_count = (int)ls_min(self->end - self->first, MOST_BLOCKS);
    LS_TRY(LS_NEW(self->blocks, self->block_count + 1, pool, err));
    for (int b = 0; b < self->block_count; b++) {
        ls_span share = ls_share(self->end - self->first, b, self->block_count);
        int *best = &self->blocks[b].first_node;
        *best = self->first + (int)share.first;
        for (int i = *best; b && i < self->first + share.end; i++)
            if (crossing[i] < crossing[*best]) *best = i;
    }
    self->blocks[self->block_count].first_node = self->end;
    return 0;
}

static int64_t *crossing_of(const cutter *self, int cut, int born) {
    return &self->born_crossing[(int64_t)cut * (cut - 1) / 2 + born];
}

static int weigh_blocks(cutter *self, ls_pool *pool, ls_error *err) {
    int count = self->block_count;
    LS_TRY(LS_NEW(self->born_crossing, (int64_t)count * (count + 1) / 2, pool, err));
    for (int b = 0; b < count; b++) {
        block *own = &self->blocks[b];
        for (int i = own->first_node; i < own[1].first_node; i++) {
            const ls_node *node = &self->graph->nodes[i];
            for (int k = 0; k < node->op->output_count; k++) {
                const life *made = &self->lives[node->output + k];
                own->saved += made->saved * made->bytes;
                own->costly += (made->saved && !is_cheap(self, node)) * made->bytes;
                if (!k) own->largest = ls_max(own->largest, made->bytes);
                for (int cut = b + 1;
                     cut < count && self->blocks[cut].first_node <= last_reader_of(self, node, k);
                     cut++)
                    *crossing_of(self, cut, b) += made->bytes;
            }
        }
    }
    return 0;
}

/* The earliest start of a last segment within `budget`, or -1. A long skip is paid for once, by the
 * first cut that it crosses. A gradient is taken to be as large as the largest output. */
static int find_cuts(cutter *self, int64_t budget) {
    block *blocks = self->blocks;
    blocks[0].held = self->frozen_bytes;
    for (int cut = 1; cut < self->block_count; cut++) {
        int64_t saved = 0, largest = 0, crossing = 0;
        blocks[cut].held = INT64_MAX;
        for (int start = cut - 1; start >= 0 && saved + largest <= budget; start--) {
            saved += blocks[start].saved;
            largest = ls_max(largest, blocks[start].largest);
            crossing += *crossing_of(self, cut, start);
            if (blocks[start].held > budget - saved - largest ||
                blocks[start].held + crossing > blocks[cut].held)
                continue;
            blocks[cut].held = blocks[start].held + crossing;
            blocks[cut].previous = start;
        }
    }
    int last = -1;
    int64_t costly = 0, largest = 0;
    for (int start = self->block_count - 1; start >= 0; start--) {
        costly += blocks[start].costly;
        largest = ls_max(largest, blocks[start].largest);
        if (blocks[start].held <= budget - costly - largest) last = start;
    }
    return last;
}

static int cut_for_level(cutter *self, int level) {
    int64_t everything = self->frozen_bytes, largest = 0;
    for (const block *each = self->blocks; each < self->blocks + self->block_count; each++) {
        everything += each->costly;
        largest = ls_max(largest, each->largest);
    }
    int last = -1;
    for (; last < 0; level--)
        last = find_cuts(
            self, (int64_t)ceil((double)(everything + largest) * pow(BUDGET_PER_LEVEL, level - 1)));
    return last;
}

int ls_choose_kept(bool *kept, const ls_graph *graph, int level, ls_pool *pool, ls_error *err) {
    cutter self = {graph, .end = graph->forward_count};
    LS_TRY(LS_NEW(self.lives, graph->value_count, pool, err));
    survey(&self);
    LS_TRY(find_blocks(&self, pool, err));
    LS_TRY(weigh_blocks(&self, pool, err));
    int cut = cut_for_level(&self, level), last = self.blocks[cut].first_node;

    for (int i = self.end - 1; i >= 0; i--) {
        const ls_node *node = &graph->nodes[i];
        if (cut && self.blocks[self.blocks[cut].previous].first_node > i)
            cut = self.blocks[cut].previous;
        for (int k = 0; k < node->op->output_count; k++)
            kept[node->output + k] =
                !is_repeatable(graph, node) ||
                (i >= last ? !is_cheap(&self, node)
                           : last_reader_of(&self, node, k) >= self.blocks[cut].first_node);
    }
    return 0;
}
