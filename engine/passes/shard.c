/* shard.c: puts buffers in the place of the weights and sums that a rank does not hold.
 *
 * A first walk sorts their uses into buckets, each a run of the flat parameters. The second adds
 * the collectives. One bucket of weights arrives while the one before it is in use, and one of sums
 * leaves while the gradients of the next are made. So only one of each is ever under way.
 */
#include "ops/ops.h"
#include "passes/passes.h"

enum { RECENT = 3 }; /* buckets of weights, of which a small one is kept for another use */

typedef struct {
    ls_span span;
    int64_t largest; /* of its tensors */
    int last_use;
    int buffer;
} bucket;

typedef struct {
    bucket *buckets;
    int64_t capacity;
    int count;
    int started, awaited; /* so far, in the second walk */
} bucket_list;

typedef struct {
    ls_rewrite *rewrite;
    ls_shard_request request;
    bucket_list weights, sums;
    int *uses; /* the bucket of each */
    int64_t use_capacity;
    int use_count;
} sharder;

/* The list that a node's input belongs to, or NULL if every rank has it. */
static bucket_list *list_for(sharder *self, const ls_node *node, int k, ls_span *span) {
    const ls_graph *from = self->rewrite->from;
    const ls_value *value = &from->values[node->inputs[k]];
    if (value->region == LS_IN_SUMS) {
        const ls_accumulate_attributes *own = node->attributes;
        *span = (ls_span){value->offset / 4,
                          value->offset / 4 + ls_length(own->rows) * own->grid.width};
        return &self->sums;
    }
    if (value->region != LS_IN_WEIGHTS) return NULL;
    *span = ls_flat_span(from, node->inputs[k]);
    return span->first < self->request.gathered ? &self->weights : NULL;
}

/* ---- Buckets ---- */

/* A small gap is sent along, and a large tensor takes its bias with it. */
static bool grow(bucket *latest, ls_span more, int64_t size) {
    ls_span both = {ls_min(latest->span.first, more.first), ls_max(latest->span.end, more.end)};
    int64_t gap = ls_length(both) - ls_length(latest->span) - ls_length(more);
    int64_t largest = ls_max(latest->largest, ls_length(more));
    if (gap >= 4 + ls_length(more) / 16 || ls_length(both) > ls_max(size, largest + size / 16))
        return false;
    latest->span = both;
    latest->largest = largest;
    return true;
}

static int find_bucket(sharder *self, bucket_list *list, ls_span span) {
    int latest = list->count - 1;
    for (int b = latest - 1; list == &self->weights && b >= 0 && b > latest - RECENT; b--) {
        ls_span held = list->buckets[b].span;
        if (held.first <= span.first && span.end <= held.end &&
            ls_length(held) <= self->request.bucket / 2)
            return b;
    }
    return latest >= 0 && grow(&list->buckets[latest], span, self->request.bucket) ? latest : -1;
}

static int add_use(sharder *self, bucket_list *list, ls_span span) {
    ls_graph *to = self->rewrite->to;
    int found = find_bucket(self, list, span);
    if (found < 0) {
        LS_TRY(LS_RESERVE(list->buckets, list->capacity, list->count + 1, to->pool, to->err));
        list->buckets[found = list->count++] = (bucket){span, .largest = ls_length(span)};
    }
    LS_TRY(LS_RESERVE(self->uses, self->use_capacity, self->use_count + 1, to->pool, to->err));
    list->buckets[found].last_use = self->use_count;
    self->uses[self->use_count++] = found;
    return 0;
}

/* ---- Collectives ---- */

static void add_collective(sharder *self, const ls_op *op, bucket *of) {
    int made = ls_emit(self->rewrite->to, op, &of->span, &of->buffer, op->most_inputs);
    if (op->output_count) of->buffer = made;
}

static void start_next_gather(sharder *self) {
    bucket_list *list = &self->weights;
    if (list->started < list->count)
        add_collective(self, &ls_op_start_gather, &list->buckets[list->started++]);
}

static void await_sums(sharder *self) {
    bucket_list *list = &self->sums;
    if (list->awaited < list->started)
        add_collective(self, &ls_op_await_sums, &list->buckets[list->awaited++]);
}

static void make_ready(sharder *self, bucket_list *list, int index) {
    if (list == &self->weights && list->awaited == index) {
        add_collective(self, &ls_op_await_gather, &list->buckets[list->awaited++]);
        start_next_gather(self);
    } else if (list == &self->sums && list->started == index) {
        await_sums(self);
        add_collective(self, &ls_op_open_sums, &list->buckets[list->started++]);
    }
}

/* Uses of one gather share a value, and so may share its form for their kernels. */
static void map_to_part(sharder *self, int id, const bucket *in, ls_span span) {
    ls_graph *to = self->rewrite->to;
    const ls_value *value = &self->rewrite->from->values[id];
    const ls_node *earlier = ls_writer_of(to, self->rewrite->map[id]);
    if (earlier && earlier->inputs[0] == in->buffer) return;
    ls_part_attributes part = {span.first - in->span.first, value->region == LS_IN_SUMS
                                                                ? LS_DIMS(ls_length(span))
                                                                : value->dims};
    self->rewrite->map[id] = LS_EMIT(to, part, &part, in->buffer);
}

/* `use` counts on from node to node. */
static void add_node(sharder *self, const ls_node *node, int *use) {
    bucket *filled = NULL;
    self->rewrite->to->layer = node->layer;
    self->rewrite->to->repeating = false;
    for (int k = 0; k < node->input_count; k++) {
        ls_span span;
        bucket_list *list = list_for(self, node, k, &span);
        if (!list) continue;
        bucket *in = &list->buckets[self->uses[*use]];
        make_ready(self, list, self->uses[*use]);
        map_to_part(self, node->inputs[k], in, span);
        if (list == &self->sums && in->last_use == *use) filled = in;
        ++*use;
    }
    ls_copy_node(self->rewrite, node);
    if (filled) add_collective(self, &ls_op_start_sums, filled);
}

int ls_shard(ls_rewrite *rewrite, ls_shard_request request) {
    sharder self = {rewrite, .request = request};
    LS_EACH_LIVE_NODE(node, rewrite->from)
        for (int k = 0; k < node->input_count; k++) {
            ls_span span;
            bucket_list *list = list_for(&self, node, k, &span);
            if (list) LS_TRY(add_use(&self, list, span));
        }
    rewrite->to->layer = "input";
    start_next_gather(&self);
    int use = 0;
    LS_EACH_LIVE_NODE(node, rewrite->from)
        add_node(&self, node, &use);
    await_sums(&self);
    return ls_rewrite_end(rewrite);
}
