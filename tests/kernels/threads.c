#include "tests/kernels/threads.h"

#include <string.h>

#include "kernels/cpu/isa.h"
#include "kernels/random.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/sequence_cases.h"

#define AMPLE_WORKSPACE (64 * LS_MIB)

typedef struct {
    rig *bench;
    dice random;
} setting;

static setting *begin(void **state) {
    setting *test = *state;
    if (!test->bench) skip();
    return test;
}

static bool run_on_threads(setting *test, trial *subject, int threads, int64_t limit) {
    test->bench->backend->set_threads(test->bench->device, threads);
    return run_on_rig(test->bench, subject, limit, 0);
}

/* Threads change neither whether it fits nor a bit. Returns one thread's result. */
static bool compare_threads(trial *alone, setting *test, const trial *start, int64_t limit) {
    *alone = copy_trial(start);
    bool fits = run_on_threads(test, alone, 1, limit);
    const int counts[] = {(int)roll(&test->random, 2, 3), (int)roll(&test->random, 4, 12)};
    for (int i = 0; i < LS_COUNT(counts); i++) {
        trial shared = copy_trial(start);
        if (run_on_threads(test, &shared, counts[i], limit) != fits)
            fail_msg("%s: %d threads change whether it fits", describe_kernel(&start->desc),
                     counts[i]);
        if (fits) expect_same_bits(&shared, alone);
        free_trial(&shared);
    }
    return fits;
}

/* `expected` may be NULL. The reference's result is put there, unless it has one already. */
static void check(setting *test, ls_kernel_desc desc, dice *data, trial *expected) {
    desc.precision = test->bench->precision;
    trial start = make_trial(&desc, data), alone;
    if (desc.kind == LS_LSTM_GRAD) note_gates(&start, test->bench);
    compare_threads(&alone, test, &start, (16 * LS_KIB) << roll(&test->random, 0, 6));
    free_trial(&alone);
    assert_true(compare_threads(&alone, test, &start, AMPLE_WORKSPACE));
    if (expected && !expected->desc.roles) {
        *expected = copy_trial(&start);
        run_reference(expected);
    }
    if (expected) expect_close(&alone, expected);
    free_trial(&alone);
    free_trial(&start);
}

static void test_threads_on_every_kind(void **state) {
    setting *test = begin(state);
    for (ls_kernel_kind kind = 0; kind < LS_KERNEL_KINDS; kind++)
        for (int i = 0; ls_kernel_table[kind].writes != ROLE(REORDERED) && i < 2; i++)
            check(test, random_desc(kind, true, &test->random), &test->random, NULL);
}

/* Each has pixels enough for some method to cut it into several pieces. */
static void test_threads_on_convolutions_in_pieces(void **state) {
    static const volume_case layers[] = {
        /* n, h, w, in, out, size, stride, padding, groups; depth */
        {{9, 32, 30, 3, 40, 3, 1, 1, 1}, 0},   {{4, 24, 22, 16, 16, 3, 1, 1, 1}, 0},
        {{6, 36, 32, 96, 96, 1, 1, 0, 1}, 0},  {{3, 9, 9, 24, 384, 3, 2, 1, 1}, 0},
        {{5, 20, 20, 48, 48, 3, 1, 1, 48}, 0}, {{3, 34, 32, 64, 64, 3, 1, 1, 4}, 0},
        {{1, 13, 13, 8, 9, 3, 1, 1, 1}, 17},   {{3, 10, 7, 16, 16, 3, 1, 1, 1}, 2},
        {{1, 9, 37, 1, 8, 3, 1, 1, 1}, 7},
    };
    static const ls_kernel_kind passes[] = {LS_CONV, LS_CONV_GRAD, LS_CONV_GRAD_WEIGHTS};
    /* The reference takes longer than all the rest, so every variant gets the same data. */
    static trial expected[2][LS_COUNT(layers)][LS_COUNT(passes)];
    setting *test = begin(state);
    bool narrow = test->bench->precision != LS_FP32;
    for (int i = 0; i < LS_COUNT(layers); i++)
        for (int pass = 0; pass < LS_COUNT(passes); pass++) {
            dice data = {.key = ls_random((uint64_t)i, pass)};
            check(test, volume_desc(passes[pass], &layers[i], &data), &data,
                  &expected[narrow][i][pass]);
        }
}

/* Large enough for oneDNN to get bands, or for Winograd's gradient to be cut into pieces. */
static void test_threads_on_one_large_volume(void **state) {
    static const struct {
        ls_kernel_kind pass;
        volume_case layer;
    } cases[] = {{LS_CONV_GRAD, {{1, 32, 32, 16, 40, 3, 2, 1, 1}, 16}},
                 {LS_CONV_GRAD_WEIGHTS, {{1, 32, 32, 16, 40, 3, 2, 1, 1}, 16}},
                 {LS_CONV_GRAD_WEIGHTS, {{1, 41, 41, 8, 8, 3, 1, 1, 1}, 17}}};
    static trial expected[LS_COUNT(cases)];
    setting *test = begin(state);
    /* They are cut the same way in bf16, whose loops in plain C would take long. */
    for (int i = 0; test->bench->precision == LS_FP32 && i < LS_COUNT(cases); i++) {
        dice data = {.key = (uint64_t)i};
        check(test, volume_desc(cases[i].pass, &cases[i].layer, &data), &data, &expected[i]);
    }
}

/* With AVX-512, these are written past the caches. */
static void test_outputs_larger_than_a_cache(void **state) {
    static const conv_case layers[] = {{1, 296, 224, 2, 32, 1, 1, 0, 1},
                                       {1, 297, 225, 32, 32, 2, 1, 0, 32}};
    enum { CASES = LS_COUNT(layers) + 1 };
    static trial expected[CASES];
    setting *test = begin(state);
    if (test->bench->precision != LS_FP32 || ls_isa_in_use() < LS_ISA_AVX512) skip();
    for (int i = 0; i < CASES; i++) {
        dice data = {.key = (uint64_t)i};
        ls_kernel_desc desc = conv_desc(LS_CONV, &layers[i % LS_COUNT(layers)], &data);
        desc.roles &= ~ROLE(RESIDUAL);
        desc.activation = LS_IDENTITY;
        if (i == LS_COUNT(layers))
            desc = (ls_kernel_desc){LS_NORM, .x = desc.y, .y = desc.y, .activation = LS_RELU,
                                    .roles = ROLE(X) | ROLE(STATS) | ROLE(W) | ROLE(B) | ROLE(Y)};
        if (!expected[i].desc.roles) {
            expected[i] = make_trial(&desc, &data);
            run_reference(&expected[i]);
        }
        trial got = copy_trial(&expected[i]);
        memset(got.data[LS_Y], 0, (size_t)got.bytes[LS_Y]);
        assert_true(run_on_threads(test, &got, 2, AMPLE_WORKSPACE));
        expect_close(&got, &expected[i]);
        free_trial(&got);
    }
}

int run_thread_suite(const char *name, rig *bench, uint64_t seed) {
    setting settings[] = {{bench, {.key = ls_random(seed, -1)}},
                          {bench, {.key = ls_random(seed, -2)}},
                          {bench, {.key = ls_random(seed, -3)}}};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_threads_on_every_kind, &settings[0]),
        cmocka_unit_test_prestate(test_threads_on_convolutions_in_pieces, &settings[1]),
        cmocka_unit_test_prestate(test_threads_on_one_large_volume, &settings[2]),
        cmocka_unit_test_prestate(test_outputs_larger_than_a_cache, &settings[2])};
    return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}
