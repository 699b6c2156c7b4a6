/* ring.c: the gradient collectives, as one stream of segments around a ring of the ranks.
 *
 * A rank sends only to the next and receives only from the one before. An all-reduce cuts its data
 * into a chunk for each rank, and each chunk goes around twice: once to be summed and once to be
 * copied, so a rank sends 2 (ranks - 1) / ranks of the data, the least possible. A reduce or a
 * broadcast goes around once. Segments are passed on as they arrive, and the next collective starts
 * while the last is still under way.
 *
 * Why not MPI's own collectives: by default they are half as fast on a slow link (see
 * `bench/scaling collectives`), and they allocate memory that the plan cannot count.
 */
#include <string.h>

#include "comm/state.h"

enum {
    /* Under Open MPI's eager limit for TCP, so that a segment needs no handshake, and the kernel
     * carries it while both ranks compute. */
    SEGMENT_BYTES = 60 * 1024,
    WINDOW = 32, /* segments under way in each direction */
    /* For less than this, the ring's many hops cost more than its bytes, and MPI's tree is used. */
    TREE_BYTES = 16 * 1024,
};

typedef enum { IN, OUT, DIRECTIONS } direction;

typedef struct {
    char *data;
    int64_t count, width; /* elements, and the bytes of one */
    ls_reduction how;
    bool by_tree;               /* it is one MPI_Iallreduce, which counts as a send */
    int64_t chunks, segments;   /* the data is cut in chunks, and each of those in segments */
    int64_t total[DIRECTIONS];  /* of segments */
    int64_t posted[DIRECTIONS]; /* to MPI */
    int64_t done[DIRECTIONS];
    int64_t own;      /* how many go out before the first that has to come in */
    int64_t combined; /* how many of those that come in are combined; the rest are copied */
    int64_t after;    /* it uses the memory of earlier ones, and waits until so many have ended */
} collective;

/* The segments under way in one direction. They start and end in order. */
typedef struct {
    MPI_Request requests[WINDOW];
    collective *owners[WINDOW];
    int64_t posted, done;
    int64_t current; /* the number of the collective that posts next */
} stream;

struct ls_ring {
    collective *queue;
    int64_t capacity, queued, ended; /* collective n is at n % capacity */
    stream streams[DIRECTIONS];
    char (*inbox)[SEGMENT_BYTES];
};

static int modulo(int64_t rank, const ls_comm *comm) {
    return (int)((rank % comm->ranks + comm->ranks) % comm->ranks);
}

/* The elements in the segment that is number `index` to come in or go out. */
static ls_span segment_of(const ls_comm *comm, const collective *c, direction way, int64_t index) {
    int64_t hop = index / c->segments;
    int64_t chunk = c->chunks == 1 ? 0 : modulo(comm->rank - hop - (way == IN), comm);
    ls_span whole = ls_share(c->count, chunk, c->chunks);
    ls_span part = ls_share(whole.end - whole.first, index % c->segments, c->segments);
    return (ls_span){whole.first + part.first, whole.first + part.end};
}

/* Unsigned, since the sums wrap. */
static void combine(void *restrict into, const void *restrict from, int64_t count,
                    ls_reduction how) {
    uint32_t *a = into;
    const uint32_t *b = from;
    uint8_t *x = into;
    const uint8_t *y = from;
    switch (how) {
    case LS_SUM_INT32:
        for (int64_t i = 0; i < count; i++)
            a[i] += b[i];
        break;
    case LS_MAX_UINT8:
        for (int64_t i = 0; i < count; i++)
            x[i] = x[i] > y[i] ? x[i] : y[i];
        break;
    case LS_SUM_INT64:
        for (int64_t i = 0; i < count; i++)
            ((uint64_t *)into)[i] += ((const uint64_t *)from)[i];
        break;
    }
}

static void absorb(const ls_comm *comm, const collective *c, const char *arrived) {
    ls_span span = segment_of(comm, c, IN, c->done[IN]);
    char *into = c->data + span.first * c->width;
    if (c->done[IN] < c->combined)
        combine(into, arrived, span.end - span.first, c->how);
    else
        memcpy(into, arrived, (size_t)((span.end - span.first) * c->width));
}

static int post_segment(ls_comm *comm, const collective *c, direction way, int64_t slot,
                        ls_error *err) {
    MPI_Request *request = &comm->ring->streams[way].requests[slot];
    if (c->by_tree)
        return LS_MPI(comm, err, MPI_Iallreduce, MPI_IN_PLACE, c->data, (int)c->count,
                      c->width == 8   ? MPI_UINT64_T
                      : c->width == 4 ? MPI_UINT32_T
                                      : MPI_UINT8_T,
                      c->how == LS_MAX_UINT8 ? MPI_MAX : MPI_SUM, comm->gradients, request);
    ls_span span = segment_of(comm, c, way, c->posted[way]);
    int size = (int)((span.end - span.first) * c->width);
    if (way == IN)
        return LS_MPI(comm, err, MPI_Irecv, comm->ring->inbox[slot], size, MPI_BYTE,
                      modulo(comm->rank - 1, comm), 0, comm->gradients, request);
    /* Synchronous, so that a rank that is ahead cannot fill its neighbour's memory. */
    return LS_MPI(comm, err, MPI_Issend, c->data + span.first * c->width, size, MPI_BYTE,
                  modulo(comm->rank + 1, comm), 0, comm->gradients, request);
}

static int post(ls_comm *comm, direction way, ls_error *err) {
    ls_ring *ring = comm->ring;
    stream *s = &ring->streams[way];
    if (s->current < ring->ended) s->current = ring->ended;
    while (s->current < ring->queued && s->posted - s->done < WINDOW) {
        collective *c = &ring->queue[s->current % ring->capacity];
        if (c->posted[way] == c->total[way]) {
            s->current++;
            continue;
        }
        if (ring->ended < c->after) break;
        if (way == OUT && c->posted[OUT] >= c->own + c->done[IN]) break;
        LS_TRY(post_segment(comm, c, way, s->posted % WINDOW, err));
        s->owners[s->posted++ % WINDOW] = c;
        c->posted[way]++;
    }
    return 0;
}

static int collect(ls_comm *comm, direction way, ls_error *err) {
    for (stream *s = &comm->ring->streams[way]; s->done < s->posted; s->done++) {
        int64_t slot = s->done % WINDOW;
        int complete;
        LS_TRY(LS_MPI(comm, err, MPI_Test, &s->requests[slot], &complete, MPI_STATUS_IGNORE));
        if (!complete) break;
        if (way == IN) absorb(comm, s->owners[slot], comm->ring->inbox[slot]);
        s->owners[slot]->done[way]++;
        comm->moves++;
    }
    return 0;
}

static bool is_busy(const ls_ring *ring) {
    return ring && ring->ended < ring->queued;
}

static bool has_ended(const collective *c) {
    return c->done[IN] == c->total[IN] && c->done[OUT] == c->total[OUT];
}

int ls_ring_advance(ls_comm *comm, ls_error *err) {
    ls_ring *ring = comm->ring;
    for (int64_t moves = -1; is_busy(ring) && moves != comm->moves;) {
        moves = comm->moves;
        LS_TRY(post(comm, IN, err));
        LS_TRY(post(comm, OUT, err));
        LS_TRY(collect(comm, IN, err));
        LS_TRY(collect(comm, OUT, err));
        while (is_busy(ring) && has_ended(&ring->queue[ring->ended % ring->capacity]))
            ring->ended++;
    }
    return 0;
}

int ls_ring_awaited(const ls_comm *comm) {
    if (!is_busy(comm->ring)) return LS_OWN_WORK;
    const collective *c = &comm->ring->queue[comm->ring->ended % comm->ring->capacity];
    if (c->by_tree) return LS_ALL_RANKS;
    return modulo(comm->rank + (c->done[IN] < c->total[IN] ? -1 : 1), comm);
}

static bool overlap(const collective *a, const collective *b) {
    uintptr_t x = (uintptr_t)a->data, y = (uintptr_t)b->data;
    return x < y + (uintptr_t)(b->count * b->width) && y < x + (uintptr_t)(a->count * a->width);
}

static int enqueue(ls_comm *comm, collective c, ls_error *err) {
    ls_ring *ring = comm->ring;
    if (comm->ranks == 1 || !c.count) return 0;
    if (ring->queued - ring->ended == ring->capacity)
        return LS_FAIL(err, "more collectives are queued than were planned; this is a bug");
    for (int64_t n = ring->ended; n < ring->queued; n++)
        if (overlap(&c, &ring->queue[n % ring->capacity])) c.after = n + 1;
    ring->queue[ring->queued++ % ring->capacity] = c;
    return ls_ring_advance(comm, err);
}

static collective cut(void *data, int64_t count, int64_t width, int64_t chunks) {
    int64_t segments = ls_ceil_div(ls_ceil_div(count, chunks), SEGMENT_BYTES / width);
    return (collective){
        .data = data, .count = count, .width = width, .chunks = chunks, .segments = segments};
}

static int all_reduce(void *context, void *data, int64_t count, ls_reduction how, ls_error *err) {
    ls_comm *comm = context;
    collective c = cut(data, count,
                       how == LS_SUM_INT64   ? 8
                       : how == LS_SUM_INT32 ? 4
                                             : 1,
                       comm->ranks);
    c.how = how;
    c.by_tree = count * c.width < TREE_BYTES;
    if (c.by_tree) {
        c.own = c.total[OUT] = 1;
    } else {
        c.own = c.segments;
        c.combined = (comm->ranks - 1) * c.segments;
        c.total[IN] = c.total[OUT] = 2 * c.combined;
    }
    return enqueue(comm, c, err);
}

/* Data that goes around once, from the rank `first` to the one before it. */
static collective chain(const ls_comm *comm, void *data, int64_t count, int64_t width, int first) {
    collective c = cut(data, count, width, 1);
    int place = modulo(comm->rank - first, comm);
    c.total[IN] = place == 0 ? 0 : c.segments;
    c.total[OUT] = place == comm->ranks - 1 ? 0 : c.segments;
    c.own = c.segments - c.total[IN];
    return c;
}

static int reduce(void *context, void *data, int64_t count, int root, ls_error *err) {
    collective c = chain(context, data, count, 4, root + 1);
    c.how = LS_SUM_INT32;
    c.combined = c.total[IN];
    return enqueue(context, c, err);
}

static int broadcast(void *context, void *data, int64_t bytes, int root, ls_error *err) {
    return enqueue(context, chain(context, data, bytes, 1, root), err);
}

static int poll_ring(void *context, bool *busy, ls_error *err) {
    ls_comm *comm = context;
    LS_TRY(ls_ring_advance(comm, err));
    *busy = is_busy(comm->ring);
    return 0;
}

int64_t ls_comm_queued(const ls_comm *comm) {
    return comm->ring->queued;
}

typedef struct {
    const ls_ring *ring;
    int64_t count;
} goal;

static int is_reached(bool *done, void *context, ls_error *err) {
    (void)err;
    const goal *wanted = context;
    *done = wanted->ring->ended >= wanted->count;
    return 0;
}

int ls_comm_await_queued(ls_comm *comm, int64_t count, ls_error *err) {
    return ls_comm_wait(comm, is_reached, &(goal){comm->ring, count}, err);
}

int ls_comm_collectives(ls_collectives *collectives, ls_comm *comm, int64_t most_queued,
                        ls_error *err) {
    *collectives = (ls_collectives){comm, all_reduce, reduce, broadcast, poll_ring};
    if (comm->ranks == 1) return 0;
    if (is_busy(comm->ring))
        return LS_FAIL(err, "collectives were replaced while some were queued; this is a bug");
    comm->ring = NULL;
    ls_pool_free(&comm->ring_pool);
    ls_ring *ring;
    LS_TRY(LS_NEW(ring, 1, &comm->ring_pool, err));
    LS_TRY(LS_NEW(ring->queue, most_queued, &comm->ring_pool, err));
    LS_TRY(LS_NEW(ring->inbox, WINDOW, &comm->ring_pool, err));
    memset(ring->inbox, 1, WINDOW * sizeof *ring->inbox); /* takes the pages now */
    ring->capacity = most_queued;
    comm->ring = ring;
    return 0;
}
