/* test_sums.c: exact sums and tallies are right at any size and count, and have no order. */
#include <float.h>

#include "kernels/tally.h"
#include "tests/kernels/trial.h"

enum { TERMS = 60, RANKS = 5 };

static void expect_within(double got, double want, double allowed) {
    if (!(fabs(got - want) <= allowed)) fail_msg("%.17g is not %.17g", got, want);
}

/* As the ranks do. */
static void add_fields(ls_exact_sum *sum, ls_exact_sum other) {
    for (int k = 0; k < LS_EXACT_DIGITS; k++)
        sum->digits[k] += other.digits[k];
    sum->not_finite += other.not_finite;
}

static void test_the_square_of_any_float_is_held(void **state) {
    (void)state;
    for (int exponent = -126; exponent <= 128; exponent++) {
        double square = ldexp(1.9375 * 1.9375, 2 * exponent);
        ls_exact_sum sum = {0};
        ls_exact_add(&sum, square);
        expect_within(ls_exact_value(&sum), square, 0);
        ls_exact_add(&sum, -3 * square);
        expect_within(ls_exact_value(&sum), -2 * square, 0);
    }
}

static void test_a_small_loss_outlives_a_huge_one(void **state) {
    (void)state;
    ls_exact_sum sum = {0};
    ls_exact_add(&sum, 1e76);
    ls_exact_add(&sum, 0.31);
    ls_exact_add(&sum, -1e76);
    expect_within(ls_exact_value(&sum), 0.31, 0);
}

/* Each of 8,192 ranks has the same four million rows. One rank alone could go on for ever, as its
 * digits never grow. */
static void test_billions_of_rows(void **state) {
    (void)state;
    enum { ROWS = 1 << 22, MANY_RANKS = 1 << 13 };
    const double losses[] = {0.31, 3.3e76, 1.7e-60};
    for (int i = 0; i < LS_COUNT(losses); i++) {
        ls_exact_sum one = {0}, all = {0};
        for (int row = 0; row < ROWS; row++)
            ls_exact_add(&one, losses[i]);
        for (int k = 0; k < LS_EXACT_DIGITS; k++)
            assert_true(one.digits[k] == (int32_t)one.digits[k]);
        for (int rank = 0; rank < MANY_RANKS; rank++)
            add_fields(&all, one);
        expect_within(ls_exact_value(&all) / ROWS / MANY_RANKS, losses[i], 0);
    }
}

/* As the ranks do. */
static ls_tally total_of(const ls_tally tallies[RANKS]) {
    int highest = 0;
    for (int rank = 0; rank < RANKS; rank++)
        highest = (int)ls_max(highest, ls_tally_place(tallies[rank]));
    ls_tally total = {0};
    for (int rank = 0; rank < RANKS; rank++)
        for (int k = 0; k < 2; k++)
            total.words[k] += ls_tally_aligned(tallies[rank], highest, rank == 0).words[k];
    return total;
}

static void test_any_order_and_any_ranks_give_the_same_bits(void **state) {
    (void)state;
    dice random = {.key = 1};
    for (int round = 0; round < 2000; round++) {
        int count = (int)roll(&random, 0, TERMS), least = (int)roll(&random, -180, 140);
        double terms[TERMS], plain = 0, largest = 0;
        ls_exact_sum sum = {0}, sums[RANKS] = {0};
        ls_tally tally = {0}, tallies[RANKS] = {0};
        for (int i = 0; i < count; i++) {
            terms[i] = ldexp(roll_real(&random, -1, 1) / 3.0, least + (int)roll(&random, 0, 110));
            plain += terms[i];
            largest = fmax(largest, fabs(terms[i]));
            ls_exact_add(&sum, terms[i]);
            ls_tally_add(&tally, terms[i]);
        }
        for (int i = count - 1; i >= 0; i--) {
            ls_exact_add(&sums[roll(&random, 0, RANKS - 1)], terms[i]);
            ls_tally_add(&tallies[roll(&random, 0, RANKS - 1)], terms[i]);
        }
        for (int rank = 1; rank < RANKS; rank++)
            add_fields(&sums[0], sums[rank]);
        expect_within(ls_exact_value(&sums[0]), ls_exact_value(&sum), 0);
        expect_within(ls_tally_value(total_of(tallies)), ls_tally_value(tally), 0);
        expect_within(ls_exact_value(&sum), plain, count * largest * 0x1p-48);
        expect_within(ls_tally_value(tally), plain, count * largest * 0x1p-32);
    }
}

static void test_what_is_not_finite_stays_so(void **state) {
    (void)state;
    const double worst[] = {NAN, INFINITY, -INFINITY, DBL_MAX};
    for (int i = 0; i < LS_COUNT(worst); i++) {
        ls_exact_sum sum = {0};
        ls_tally tallies[RANKS] = {ls_tally_of(1), ls_tally_of(1e38)};
        for (int k = 0; k < 2; k++) {
            ls_exact_add(&sum, k ? 1 : worst[i]);
            ls_tally_add(&tallies[3], k ? 1 : worst[i]);
        }
        assert_true(isnan(ls_exact_value(&sum)));
        assert_true(isnan(ls_tally_value(total_of(tallies))));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_square_of_any_float_is_held),
        cmocka_unit_test(test_a_small_loss_outlives_a_huge_one),
        cmocka_unit_test(test_billions_of_rows),
        cmocka_unit_test(test_any_order_and_any_ranks_give_the_same_bits),
        cmocka_unit_test(test_what_is_not_finite_stays_so),
    };
    return cmocka_run_group_tests_name("sums", tests, NULL, NULL);
}
