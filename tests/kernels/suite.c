/* suite.c: any back end against the reference. */
#include "tests/kernels/suite.h"

#include <math.h>
#include <string.h>

#include "kernels/formula.h"
#include "kernels/random.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/sequence_cases.h"

#define AMPLE_WORKSPACE (64 * LS_MIB)

enum { SMALL_CASES = 24, LARGE_CASES = 2 };

static const ls_kernel_kind conv_kinds[] = {LS_CONV, LS_CONV_GRAD, LS_CONV_GRAD_WEIGHTS};

/* What cmocka hands each test. */
typedef struct {
    rig *bench;
    dice random;
    ls_kernel_kind kind;
} setting;

static setting *begin(void **state) {
    setting *test = *state;
    if (!test->bench) skip();
    return test;
}

static trial trial_of(setting *test, ls_kernel_desc desc) {
    desc.precision = test->bench->precision;
    return make_trial(&desc, &test->random);
}

static trial result_of(setting *test, const trial *start, unsigned overlays) {
    trial result = copy_trial(start);
    if (!run_on_rig(test->bench, &result, AMPLE_WORKSPACE, overlays))
        fail_msg("%s: does not fit", describe_kernel(&start->desc));
    return result;
}

static bool overlays_are_legal(const ls_kernel_desc *desc, unsigned overlays) {
    const ls_kernel_facts *facts = &ls_kernel_table[desc->kind];
    uint64_t free_roles = desc->roles;
    for (int i = 0; i < facts->overlay_count; i++) {
        if (!(overlays >> i & 1)) continue;
        uint64_t pair =
            LS_ROLE_BIT(facts->overlays[i].output) | LS_ROLE_BIT(facts->overlays[i].input);
        if ((free_roles & pair) != pair || !ls_may_overlay(desc, facts->overlays[i])) return false;
        free_roles &= ~pair;
    }
    return true;
}

/* It is close to the reference, and has the same bits again, in place or not. Frees the trial. */
static void check(setting *test, trial start) {
    if (start.desc.kind == LS_LSTM_GRAD) note_gates(&start, test->bench);
    trial got = result_of(test, &start, 0);
    for (unsigned overlays = 0; overlays < 1U << ls_kernel_table[start.desc.kind].overlay_count;
         overlays++) {
        if (!overlays_are_legal(&start.desc, overlays)) continue;
        trial again = result_of(test, &start, overlays);
        expect_same_bits(&again, &got);
        free_trial(&again);
    }
    if (start.desc.kind == LS_LSTM_GRAD) note_gates(&start, NULL);
    run_reference(&start);
    expect_close(&got, &start);
    free_trial(&got);
    free_trial(&start);
}

static void test_kind(void **state) {
    setting *test = begin(state);
    for (int i = 0; i < SMALL_CASES + LARGE_CASES; i++)
        check(test, trial_of(test, random_desc(test->kind, i >= SMALL_CASES, &test->random)));
}

/* Small copies of real layers, which reach the blocked and threaded paths. Under a tight limit a
 * kernel may refuse, but one that runs is right. */
static void test_real_layers_in_any_workspace(void **state) {
    static const conv_case layers[] = {
        /* n, h, w, in, out, size, stride, padding, groups */
        {5, 28, 28, 1, 32, 3, 1, 1, 1},   {1, 32, 32, 3, 64, 7, 2, 3, 1},
        {3, 20, 18, 16, 16, 3, 1, 1, 1},  {1, 7, 7, 72, 136, 3, 1, 1, 1},
        {2, 14, 14, 32, 72, 3, 2, 1, 1},  {2, 14, 14, 64, 128, 1, 2, 0, 1},
        {2, 12, 12, 144, 24, 1, 1, 0, 1}, {13, 1, 1, 1100, 130, 1, 1, 0, 1},
        {2, 15, 14, 96, 96, 3, 1, 1, 96}, {3, 28, 28, 40, 40, 3, 2, 1, 40},
        {2, 12, 12, 32, 64, 3, 1, 1, 4},  {3, 1, 1, 32, 48, 3, 2, 1, 1},
        {1, 14, 14, 24, 24, 7, 1, 3, 24}, {1, 9, 28, 20, 20, 5, 2, 2, 20},
        {1, 5, 12, 18, 18, 9, 1, 4, 18},  {7, 1, 1, 4201, 20, 1, 1, 0, 1},
        {7, 1, 1, 21, 600, 1, 1, 0, 1},   {1, 16, 16, 3, 24, 8, 8, 0, 1},
    };
    static const int64_t limits[] = {AMPLE_WORKSPACE, 768 * LS_KIB, 32 * LS_KIB};
    setting *test = begin(state);
    for (int i = 0; i < LS_COUNT(layers) * LS_COUNT(conv_kinds); i++) {
        trial start = trial_of(test, conv_desc(conv_kinds[i % 3], &layers[i / 3], &test->random));
        trial want = copy_trial(&start);
        run_reference(&want);
        for (int k = 0; k < LS_COUNT(limits); k++) {
            trial got = copy_trial(&start);
            if (run_on_rig(test->bench, &got, limits[k], 0))
                expect_close(&got, &want);
            else
                assert_int_not_equal(limits[k], AMPLE_WORKSPACE);
            free_trial(&got);
        }
        free_trial(&want);
        free_trial(&start);
    }
}

/* A sum of squares about zero would lose every digit of this variance. */
static void test_variance_survives_a_large_mean(void **state) {
    setting *test = begin(state);
    for (int i = 0; i < 4; i++) {
        ls_kernel_kind kind = i % 2 ? LS_GROUPNORM : LS_NORM_MEASURE;
        trial want = trial_of(test, random_desc(kind, true, &test->random));
        float mean = ls_activation_dtype(test->bench->precision) == LS_F32 ? 3000 : 60;
        for (int64_t k = 0; k < real_count(&want, LS_X); k++)
            put_real(&want, LS_X, k, get_real(&want, LS_X, k) + mean);
        trial got = result_of(test, &want, 0);
        run_reference(&want);
        for (int64_t k = 0; k < real_count(&want, LS_STATS); k++)
            assert_true(fabsf(get_real(&got, LS_STATS, k) / get_real(&want, LS_STATS, k) - 1) <
                        1e-4);
        free_trial(&got);
        free_trial(&want);
    }
}

/* At every kink, far out on both sides, and at NaN. */
static void test_every_function(void **state) {
    enum { QUARTERS = 64, COUNT = 2 * QUARTERS + 5 };
    setting *test = begin(state);
    for (int function = 0; function < LS_FUNCTIONS; function++) {
        ls_view dense = {.strides = {1}};
        ls_kernel_desc desc = {
            LS_ELEMENTWISE, .roles = ROLE(X) | ROLE(X2) | ROLE(Y),
            .elementwise = {
                1, {COUNT}, {dense, dense}, dense, {2, 1, {{(uint16_t)function, 0, 1, 0.25F}}}}};
        trial start = trial_of(test, desc);
        const float others[COUNT - 2 * QUARTERS] = {NAN, 1e-4F, 0.19F, 200, -200};
        for (int i = 0; i < COUNT; i++)
            put_real(&start, LS_X, i,
                     i < 2 * QUARTERS ? (float)(i - QUARTERS) / 4 : others[i - 2 * QUARTERS]);
        check(test, start);
    }
}

/* The step's verdict depends on it: ReLU and max pools must not swallow one. */
static void test_nan_is_passed_on(void **state) {
    static const ls_kernel_kind kinds[] = {LS_ACTIVATION, LS_NORM,    LS_MAXPOOL,    LS_NORM_POOL,
                                           LS_REDUCE,     LS_SOFTMAX, LS_STANDARDIZE};
    setting *test = begin(state);
    for (int i = 0; i < 6 * LS_COUNT(kinds); i++) {
        ls_kernel_desc desc = random_desc(kinds[i % LS_COUNT(kinds)], false, &test->random);
        desc.roles &= ~ROLE(INDEX); /* which of two NaNs wins does not matter */
        trial start = trial_of(test, desc);
        for (int64_t k = 0; k < real_count(&start, LS_X); k += 7)
            put_real(&start, LS_X, k, NAN);
        check(test, start);
    }
}

static void test_quanta_are_clamped_and_bounds_carry_the_worst(void **state) {
    static const float worst[] = {1e30F, -INFINITY, NAN};
    setting *test = begin(state);
    for (int i = 0; i < 2 * LS_COUNT(worst); i++) {
        trial start = trial_of(test, random_desc(LS_ACCUMULATE, i % 2, &test->random));
        put_real(&start, LS_DW, real_count(&start, LS_DW) - 1, worst[i / 2]);
        check(test, start);
    }
}

/* The first norm group's result has the same bits whatever the samples after it hold. */
static void test_samples_do_not_mix(void **state) {
    static const ls_kernel_kind kinds[] = {LS_CONV, LS_CONV_GRAD, LS_NORM_GRAD, LS_NORM_POOL_GRAD,
                                           LS_GROUPNORM};
    setting *test = begin(state);
    for (int i = 0; i < 6 * LS_COUNT(kinds); i++) {
        ls_kernel_desc desc = random_desc(kinds[i % LS_COUNT(kinds)], false, &test->random);
        desc.x.n = 4 * ls_depth_of(&desc).x;
        desc.y.n = 4 * ls_depth_of(&desc).y;
        if (desc.norm.group) desc.norm.group = 2;
        bool forward = ls_has_role(&desc, LS_Y);
        ls_role input = forward ? LS_X : LS_DY, output = forward ? LS_Y : LS_DX;
        desc.roles |= LS_ROLE_BIT(output);
        trial start = trial_of(test, desc), first = result_of(test, &start, 0);
        for (int64_t k = real_count(&start, input) / 2; k < real_count(&start, input); k++)
            put_real(&start, input, k, roll_real(&test->random, -50, 50));
        trial second = result_of(test, &start, 0);
        assert_memory_equal(first.data[output], second.data[output],
                            (size_t)first.bytes[output] / 2);
        free_trial(&second);
        free_trial(&first);
        free_trial(&start);
    }
}

/* A kernel that reads bf16 in pairs must not take the next sample's first value with an odd row. */
static void test_odd_rows_do_not_meet_the_next(void **state) {
    setting *test = begin(state);
    ls_kernel_desc product = {LS_MATMUL, .roles = ROLE(X) | ROLE(X2) | ROLE(Y),
                              .matmul = {2, 1, 5, 7, .dtype = LS_BF16}};
    ls_kernel_desc linear =
        conv_desc(LS_CONV, &(conv_case){2, 1, 1, 7, 5, 1, 1, 0, 1}, &test->random);
    linear.window.dilation.h = 2; /* which keeps it from the tiled method, whose rows do meet */
    for (int i = 0; i < 2; i++) {
        trial start = trial_of(test, i ? product : linear);
        put_real(&start, LS_X, 7, NAN);
        check(test, start);
    }
}

int run_kernel_suite(const char *name, rig *bench, uint64_t seed) {
    enum { PROPERTIES = 7, REORDERINGS = 4, TESTS = PROPERTIES + LS_KERNEL_KINDS - REORDERINGS };
    struct CMUnitTest tests[TESTS] = {
        cmocka_unit_test(test_real_layers_in_any_workspace),
        cmocka_unit_test(test_variance_survives_a_large_mean),
        cmocka_unit_test(test_every_function),
        cmocka_unit_test(test_nan_is_passed_on),
        cmocka_unit_test(test_quanta_are_clamped_and_bounds_carry_the_worst),
        cmocka_unit_test(test_samples_do_not_mix),
        cmocka_unit_test(test_odd_rows_do_not_meet_the_next)};
    setting settings[TESTS] = {0};
    int count = PROPERTIES;
    for (ls_kernel_kind kind = 0; kind < LS_KERNEL_KINDS; kind++) {
        if (ls_kernel_table[kind].writes == ROLE(REORDERED)) continue;
        settings[count].kind = kind;
        tests[count++] =
            (struct CMUnitTest){.name = ls_kernel_table[kind].name, .test_func = test_kind};
    }
    for (int i = 0; i < TESTS; i++) {
        settings[i].bench = bench;
        settings[i].random.key = ls_random(seed, i);
        tests[i].initial_state = &settings[i];
    }
    print_message("%s\n", name);
    return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}
