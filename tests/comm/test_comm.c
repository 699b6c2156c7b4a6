/* test_comm.c: every rank runs these tests together, and checks its own results.
 *
 * What any rank holds is a function of a seed, so each can work out alone what it should get.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>
#include <mpi.h>

#include "base/clock.h"
#include "comm/comm.h"

static ls_comm *comm;
static int rank, ranks;
static ls_pool pool;
static ls_error err;

#define OK(call)                               \
    do {                                       \
        if (call) fail_msg("%s", err.message); \
    } while (0)

/* MPI's profiling interface lets the tests count what the ring sends. */
static int64_t bytes_sent;

int MPI_Issend(const void *bytes, int count, MPI_Datatype type, int to, int tag, MPI_Comm among,
               MPI_Request *request) {
    bytes_sent += count;
    return PMPI_Issend(bytes, count, type, to, tag, among, request);
}

static uint64_t noise(uint64_t a, uint64_t b) {
    uint64_t x = (a + 1) * 0x9e3779b97f4a7c15 ^ (b + 1) * 0xc2b2ae3d27d4eb4f;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
    return x ^ x >> 32;
}

static int64_t below(int64_t limit, uint64_t a, uint64_t b) {
    return (int64_t)(noise(a, b) % (uint64_t)limit);
}

static void *filled(int64_t bytes, uint64_t seed) {
    uint64_t *words = ls_pool_take(&pool, bytes / 8 + 1, 8, &err);
    assert_non_null(words);
    for (int64_t i = 0; i <= bytes / 8; i++)
        words[i] = noise(seed, (uint64_t)i);
    return words;
}

static void assert_same(const void *got, const void *wanted, int64_t bytes) {
    assert_true(!memcmp(got, wanted, (size_t)bytes)); /* cmocka's would print every byte */
}

static int check_idle(bool *done, void *context, ls_error *error) {
    const ls_collectives *collectives = context;
    bool busy = true;
    int status = collectives->poll(collectives->context, &busy, error);
    *done = !busy;
    return status;
}

static void test_ranks_know_their_places(void **state) {
    (void)state;
    const char *launched = getenv("OMPI_COMM_WORLD_SIZE");
    assert_int_equal(ranks, launched ? atoi(launched) : 1);
    assert_int_equal(ls_comm_local_ranks(comm), ranks);
    assert_int_equal(ls_comm_local_rank(comm), rank);
    char host[80] = "";
    gethostname(host, sizeof host - 1);
    for (int other = 0; other < ranks; other++)
        assert_string_equal(ls_comm_host(comm, other), host);
    int started;
    MPI_Initialized(&started);
    assert_int_equal(started, ranks > 1);
}

static void test_values_combine(void **state) {
    (void)state;
    int64_t big = (int64_t)1 << 40, n = ranks;
    int64_t wanted[][2] = {[LS_SUM] = {big * n * (n - 1) / 2, -n * (n + 1) / 2},
                           [LS_LEAST] = {0, -n},
                           [LS_GREATEST] = {big * (n - 1), -1}};
    for (ls_combination how = LS_SUM; how <= LS_GREATEST; how++) {
        int64_t values[2] = {big * rank, -1 - rank};
        OK(ls_comm_combine(comm, values, 2, how, &err));
        assert_memory_equal(values, wanted[how], sizeof values);
    }
}

static void test_bytes_spread_and_gather(void **state) {
    (void)state;
    int64_t sizes[] = {0, 1, 1001, 4 * LS_MIB + 3}; /* the last takes two slices */
    for (int i = 0; i < LS_COUNT(sizes); i++) {
        int64_t size = sizes[i];
        char *mine = filled(size, rank), *all = filled(size * ranks, 99);
        OK(ls_comm_gather_to_all(comm, all, mine, size, &err));
        for (int other = 0; other < ranks; other++)
            assert_same(all + other * size, filled(size, other), size);
        OK(ls_comm_broadcast(comm, mine, size, ranks - 1, &err));
        assert_same(mine, all + (ranks - 1) * size, size);
    }
}

static void test_text_is_shared(void **state) {
    (void)state;
    const char *texts[] = {"größe", "", NULL};
    for (int i = 0; i < LS_COUNT(texts); i++) {
        const char *text = rank ? "stale" : texts[i];
        OK(ls_comm_share_text(comm, &text, &pool, &err));
        if (texts[i])
            assert_string_equal(text, texts[i]);
        else
            assert_null(text);
    }
}

static void test_an_error_of_all_ranks_names_none(void **state) {
    (void)state;
    OK(ls_comm_agree(comm, 0, &err));
    assert_int_equal(ls_comm_agree(comm, LS_REFUSE(&err, "no key"), &err), LOCKSTEP_BAD_INPUT);
    assert_string_equal(err.message, "no key");
    assert_true(err.shared);
    /* If this communicated, the other ranks would not be there. */
    if (rank == 0) assert_int_equal(ls_comm_agree(comm, err.status, &err), LOCKSTEP_BAD_INPUT);
}

static void test_the_lowest_failing_rank_is_named(void **state) {
    (void)state;
    if (ranks == 1) skip();
    int status = rank ? LS_ERROR(&err, rank == 1 ? 3 : 2, "cause %d", rank) : 0;
    assert_int_equal(ls_comm_agree(comm, status, &err), 3);
    char wanted[128];
    snprintf(wanted, sizeof wanted, "rank 1 on %s: cause 1", ls_comm_host(comm, 1));
    assert_string_equal(err.message, wanted);
    assert_true(err.shared);
}

static void test_random_exchanges_arrive(void **state) {
    (void)state;
    enum { PIECES = 120 };
    OK(ls_comm_reserve_exchange(comm, 1, &err));
    OK(ls_comm_reserve_exchange(comm, PIECES, &err));
    for (uint64_t seed = 0; seed < 6; seed++) {
        ls_piece sends[PIECES], receives[PIECES];
        void *wanted[PIECES];
        int64_t send_count = 0, receive_count = 0;
        for (uint64_t i = 0; i < (seed ? PIECES : 0); i++) {
            uint64_t id = noise(seed, i);
            int from = (int)below(ranks, id, 0), to = (int)below(ranks, id, 1);
            int64_t size = i == seed ? 5 * LS_MIB : below(1 << below(18, id, 2), id, 3);
            if (from == rank) sends[send_count++] = (ls_piece){to, filled(size, id), size};
            if (to != rank) continue;
            wanted[receive_count] = filled(size, id);
            receives[receive_count++] = (ls_piece){from, filled(size, 0), size};
        }
        OK(ls_comm_exchange(comm, sends, send_count, receives, receive_count, &err));
        for (int64_t i = 0; i < receive_count; i++)
            assert_same(receives[i].bytes, wanted[i], receives[i].size);
    }
}

static void test_an_exchange_that_does_not_match_fails(void **state) {
    (void)state;
    char bytes[8] = "";
    OK(ls_comm_reserve_exchange(comm, 1, &err));
    ls_piece send = {rank, bytes, 4}, receive = {rank, bytes + 4, 3};
    assert_int_equal(ls_comm_exchange(comm, &send, 1, &receive, 1, &err), LOCKSTEP_FAILED);
    assert_int_equal(ls_comm_exchange(comm, &send, 1, NULL, 0, &err), LOCKSTEP_FAILED);
    assert_int_equal(ls_comm_exchange(comm, &send, LS_GIB, NULL, 0, &err), LOCKSTEP_FAILED);
}

enum { MOST_RANKS = 8, WORDS = 700 * 1000, QUEUED = 12 };

/* The plain meaning of an all-reduce, on every rank's memory. */
static void imagine_all_reduce(uint32_t **arenas, int64_t at, int64_t words, ls_reduction how) {
    uint32_t *a = arenas[0] + at;
    for (int other = 1; other < ranks; other++) {
        const uint32_t *b = arenas[other] + at;
        for (int64_t i = 0; i < words; i++) {
            uint32_t carry = how == LS_SUM_INT64 && i % 2 && a[i - 1] < b[i - 1];
            if (how != LS_MAX_UINT8) a[i] += b[i] + carry;
        }
        for (int64_t i = 0; how == LS_MAX_UINT8 && i < 4 * words; i++)
            ((uint8_t *)a)[i] = (uint8_t)ls_max(((uint8_t *)a)[i], ((const uint8_t *)b)[i]);
    }
    for (int other = 1; other < ranks; other++)
        memcpy(arenas[other] + at, a, (size_t)words * 4);
}

/* Queues a collective of a random kind and size, and does the same to `arenas`. */
static void queue_one(const ls_collectives *c, uint32_t *mine, uint32_t **arenas, uint64_t id) {
    int64_t words = below(ls_min(WORDS, 2 << below(23, id, 0)), id, 1) & ~1;
    int64_t at = below(WORDS - words, id, 2) & ~1;
    int root = (int)below(ranks, id, 3), kind = (int)below(5, id, 4);
    if (kind <= LS_MAX_UINT8) {
        int64_t count = kind == LS_MAX_UINT8 ? 4 * words : words / (kind == LS_SUM_INT64 ? 2 : 1);
        OK(c->all_reduce(c->context, mine + at, count, kind, &err));
        imagine_all_reduce(arenas, at, words, kind);
    } else if (kind == 3) { /* as a sharded optimizer does */
        OK(c->reduce(c->context, mine + at, words, root, &err));
        OK(c->broadcast(c->context, mine + at, words * 4, root, &err));
        imagine_all_reduce(arenas, at, words, LS_SUM_INT32);
    } else {
        OK(c->broadcast(c->context, mine + at, words * 4 + 1, root, &err));
        for (int other = 0; other < ranks; other++)
            memmove(arenas[other] + at, arenas[root] + at, (size_t)words * 4 + 1);
    }
}

static void test_queued_collectives_act_in_order(void **state) {
    (void)state;
    ls_collectives collectives;
    OK(ls_comm_collectives(&collectives, comm, 2 * (int64_t)QUEUED, &err));
    for (uint64_t seed = 0; seed < 12; seed++) {
        uint32_t *arenas[MOST_RANKS], *mine = filled(4L * WORDS, noise(seed, rank));
        for (int other = 0; other < ranks; other++)
            arenas[other] = filled(4L * WORDS, noise(seed, other));
        for (uint64_t i = 0; i < QUEUED; i++)
            queue_one(&collectives, mine, arenas, noise(seed, i));
        /* Other traffic may pass while they are under way. */
        int64_t one = 1;
        OK(ls_comm_combine(comm, &one, 1, LS_SUM, &err));
        assert_int_equal(one, ranks);
        OK(ls_comm_wait(comm, check_idle, &collectives, &err));
        assert_same(mine, arenas[rank], 4L * WORDS);
        ls_pool_free(&pool);
    }
}

static void test_no_more_is_sent_than_by_a_ring_of_floats(void **state) {
    (void)state;
    int64_t shard = 100 * LS_KIB, least = 2L * (ranks - 1) * shard * 4;
    int32_t *data = filled(shard * ranks * 4, rank);
    ls_collectives c;
    OK(ls_comm_collectives(&c, comm, 2 * (int64_t)ranks, &err));

    bytes_sent = 0;
    OK(c.all_reduce(c.context, data, shard * ranks, LS_SUM_INT32, &err));
    OK(ls_comm_wait(comm, check_idle, &c, &err));
    assert_in_range(bytes_sent, least, least + 256); /* the rest is heartbeats */

    bytes_sent = 0;
    for (int r = 0; r < ranks; r++)
        OK(c.reduce(c.context, data + r * shard, shard, r, &err));
    for (int r = 0; r < ranks; r++)
        OK(c.broadcast(c.context, data + r * shard, shard * 4, r, &err));
    OK(ls_comm_wait(comm, check_idle, &c, &err));
    assert_in_range(bytes_sent, least, least + 256);
}

static double cpu_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

static int check_clock(bool *done, void *deadline, ls_error *error) {
    (void)error;
    *done = ls_now() > *(double *)deadline;
    return 0;
}

static void test_waiting_leaves_the_core_to_others(void **state) {
    (void)state;
    double deadline = ls_now() + 0.4, before = cpu_seconds();
    OK(ls_comm_wait(comm, check_clock, &deadline, &err));
    assert_true(cpu_seconds() - before < 0.1);
}

static int free_memory(void **state) {
    (void)state;
    ls_pool_free(&pool);
    return 0;
}

int main(void) {
    if (ls_comm_open(&comm, NULL, true, &err)) return fprintf(stderr, "%s\n", err.message), 1;
    rank = ls_comm_rank(comm);
    ranks = ls_comm_ranks(comm);
    if (ranks > MOST_RANKS) return fprintf(stderr, "use at most %d ranks\n", MOST_RANKS), 1;
    ls_comm_set_timeout(comm, 60);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ranks_know_their_places),
        cmocka_unit_test(test_values_combine),
        cmocka_unit_test_teardown(test_bytes_spread_and_gather, free_memory),
        cmocka_unit_test(test_text_is_shared),
        cmocka_unit_test(test_an_error_of_all_ranks_names_none),
        cmocka_unit_test(test_the_lowest_failing_rank_is_named),
        cmocka_unit_test_teardown(test_random_exchanges_arrive, free_memory),
        cmocka_unit_test(test_an_exchange_that_does_not_match_fails),
        cmocka_unit_test(test_queued_collectives_act_in_order),
        cmocka_unit_test_teardown(test_no_more_is_sent_than_by_a_ring_of_floats, free_memory),
        cmocka_unit_test(test_waiting_leaves_the_core_to_others),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    ls_comm_close(comm);
    return failures;
}
