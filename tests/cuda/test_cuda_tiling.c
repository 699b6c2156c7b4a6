/* test_cuda_tiling.c: the arithmetic that deals tensors to a GPU's threads, up to the largest
 * sizes. It needs no GPU. */
#include "kernels/cuda/launch.h"
#include "kernels/random.h"
#include "tests/kernels/trial.h"

static void test_multiplying_divides_exactly(void **state) {
    (void)state;
    for (int64_t i = 0; i < 100000; i++) {
        int64_t divisor = 1 + ls_below(5, i, (INT64_C(2) << i % 31) - 1);
        int64_t last = INT32_MAX / divisor * divisor;
        int64_t numbers[] = {
            0, divisor - 1, divisor, last - 1, last, INT32_MAX, ls_below(6, i, INT32_MAX)};
        for (int k = 0; k < LS_COUNT(numbers); k++)
            assert_int_equal(ls_quotient((uint32_t)numbers[k], ls_divisor_of(divisor)),
                             numbers[k] / divisor);
    }
}

static void test_tiles_cover_every_tensor(void **state) {
    (void)state;
    dice random = {.key = 7};
    for (int i = 0; i < 100000; i++) {
        ls_kernel_desc desc = {.kind = LS_NORM};
        int64_t left = INT32_MAX, *sizes[] = {&desc.x.c, &desc.x.n, &desc.x.h, &desc.x.w};
        for (int k = 0; k < LS_COUNT(sizes); k++)
            left /= *sizes[k] = roll(&random, 1, ls_min(left, INT64_C(1) << roll(&random, 0, 16)));
        desc.norm.group = roll(&random, 0, desc.x.n);
        ls_tiling tiling = ls_tiling_of(&desc);
        assert_in_range(tiling.lanes * tiling.rows, LS_BLOCK_THREADS - tiling.lanes + 1,
                        LS_BLOCK_THREADS);
        assert_in_range(tiling.lanes * LS_VEC8, 1, LS_TILE_CHANNELS);
        assert_true((int64_t)tiling.tiles * tiling.lanes * LS_VEC8 >= desc.x.c);
        assert_true((int64_t)tiling.chunks * tiling.chunk_pixels >= tiling.group_pixels);
        assert_int_equal(tiling.groups, ls_ceil_div(desc.x.n, ls_norm_group(&desc)));
        assert_in_range((int64_t)tiling.groups * tiling.chunks * tiling.tiles, 1, INT32_MAX);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_multiplying_divides_exactly),
                                       cmocka_unit_test(test_tiles_cover_every_tensor)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
