/* test_bands.c: a convolution of any shape, worked out band by band, against the whole. */
#include <stdlib.h>

#include "kernels/cpu/bands.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/cases.h"

enum { CASES = 150 };

static void run_band(trial *got, const ls_kernel_desc *band, const ls_bands *bands, int64_t i) {
    ls_role read = band->kind == LS_CONV_GRAD ? LS_DY : LS_X;
    ls_role own = band->kind == LS_CONV ? LS_Y : band->kind == LS_CONV_GRAD ? LS_DX : LS_DY;
    void *scratch = malloc((size_t)ls_band_scratch(bands) + 1);
    float *dw = calloc((size_t)got->bytes[LS_DW] + 1, 1);
    void *arguments[LS_ROLES] = {[LS_REORDERED] = got->data[LS_REORDERED], [LS_DW] = dw};
    assert_true(scratch && dw);
    arguments[read] = ls_read_band(bands, got->data[read], i, scratch);
    arguments[own] = (char *)got->data[own] + i * ls_argument_bytes(band, own);
    ls_reference_loops[band->kind](band, arguments);
    for (int64_t k = 0; k < real_count(got, LS_DW); k++)
        put_real(got, LS_DW, k, (i ? get_real(got, LS_DW, k) : 0) + dw[k]);
    free(dw);
    free(scratch);
}

static void test_bands_make_the_whole(void **state) {
    (void)state;
    dice random = {0};
    for (int tried = 0; tried < CASES;) {
        ls_kernel_desc desc = random_desc((ls_kernel_kind)(LS_CONV + tried % 3), false, &random);
        desc.roles &= ~(ROLE(B) | ROLE(DB) | ROLE(RESIDUAL));
        desc.gradient.adds_to_dx = desc.gradient.narrow_dw = false;
        ls_kernel_desc band = desc;
        band.x.n = ls_depth_of(&desc).x;
        band.y.n = ls_depth_of(&desc).y;
        ls_bands bands = ls_cut_into_bands(&band, desc.kind, roll(&random, 1, 12));
        if (!bands.count) continue;
        trial want = make_trial(&desc, &random), got = copy_trial(&want);
        run_reference(&want);
        for (int64_t i = 0; i < desc.y.n / ls_depth_of(&desc).y * bands.count; i++)
            run_band(&got, &band, &bands, i);
        expect_close(&got, &want);
        free_trial(&got);
        free_trial(&want);
        tried++;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_bands_make_the_whole)};
    return cmocka_run_group_tests_name("bands", tests, NULL, NULL);
}
