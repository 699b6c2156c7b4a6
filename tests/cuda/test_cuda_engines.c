/* test_cuda_engines.c: layers of real networks at their real sizes, which get engines of cuDNN that
 * no small case does. test_gpu_plans.py sees to it that none is missing.
 *
 * Usage: test_cuda_engines [PRECISION [LAYERS]]   on a GPU, with only the first LAYERS
 *        test_cuda_engines PRECISION --on NAME    lists the engines that they would get on that GPU
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "kernels/reference/reference.h"
#include "tests/cuda/module.h"
#include "tests/kernels/cases.h"

#define WORKSPACE_LIMIT LS_GIB /* as in training */
#define ALL_BYTES (WORKSPACE_LIMIT + 1280 * LS_MIB)

/* Smallest first. */
static const conv_case layers[] = {
    /* n, h, w, in, out, size, stride, padding, groups */
    {256, 1, 1, 128, 10, 1, 1, 0, 1},    {32, 1, 1, 512, 1000, 1, 1, 0, 1},
    {64, 8, 8, 64, 64, 3, 1, 1, 1},      {64, 1, 1, 512, 1000, 1, 1, 0, 1},
    {64, 16, 16, 32, 64, 1, 2, 0, 1},    {32, 32, 32, 16, 32, 3, 2, 1, 1},
    {64, 16, 16, 32, 64, 3, 2, 1, 1},    {64, 32, 32, 16, 32, 1, 2, 0, 1},
    {64, 28, 28, 1, 32, 3, 1, 1, 1},     {64, 7, 7, 576, 160, 1, 1, 0, 1},
    {32, 7, 7, 320, 1280, 1, 1, 0, 1},   {64, 7, 7, 160, 960, 1, 1, 0, 1},
    {32, 14, 14, 256, 256, 3, 1, 1, 1},  {64, 7, 7, 512, 512, 3, 1, 1, 1},
    {32, 28, 28, 192, 32, 1, 1, 0, 1},   {256, 32, 32, 16, 16, 3, 1, 1, 1},
    {32, 56, 56, 64, 128, 1, 2, 0, 1},   {64, 28, 28, 128, 128, 3, 1, 1, 1},
    {128, 14, 14, 512, 512, 3, 2, 1, 1}, {32, 224, 224, 3, 64, 7, 2, 3, 1},
    {128, 56, 56, 64, 64, 1, 1, 0, 1},   {256, 56, 56, 256, 128, 1, 1, 0, 1},
};

/* Of a U-Net on two patches of 128^3. A transposed convolution is given as the one it undoes. */
static const volume_case volumes[] = {
    {{2, 8, 8, 128, 256, 3, 1, 1, 1}, 8},     {{2, 8, 8, 256, 256, 3, 1, 1, 1}, 8},
    {{2, 16, 16, 128, 256, 2, 2, 0, 1}, 16},  {{2, 16, 16, 64, 128, 3, 1, 1, 1}, 16},
    {{2, 16, 16, 128, 128, 3, 1, 1, 1}, 16},  {{2, 32, 32, 64, 64, 3, 1, 1, 1}, 32},
    {{2, 64, 64, 16, 32, 3, 1, 1, 1}, 64},    {{256, 128, 128, 16, 2, 1, 1, 0, 1}, 0},
    {{2, 128, 128, 16, 32, 2, 2, 0, 1}, 128}, {{2, 128, 128, 1, 16, 3, 1, 1, 1}, 128},
    {{2, 128, 128, 16, 16, 3, 1, 1, 1}, 128},
};

enum { ALL_LAYERS = LS_COUNT(layers) + LS_COUNT(volumes) };

enum { FORWARD, WEIGHTS, INPUTS, INPUTS_ADDED, PASSES };

/* As training would ask for it. False for the input gradients of a first layer. */
static bool describe(ls_kernel_desc *desc, const rig *bench, int index, int pass) {
    static const ls_kernel_kind kinds[PASSES] = {LS_CONV, LS_CONV_GRAD_WEIGHTS, LS_CONV_GRAD,
                                                 LS_CONV_GRAD};
    volume_case layer = index < LS_COUNT(layers) ? (volume_case){layers[index], 0}
                                                 : volumes[index - LS_COUNT(layers)];
    bool is_first = layer.plane.in <= 3;
    *desc = volume_desc(kinds[pass], &layer, &(dice){0});
    desc->precision = bench->precision;
    desc->roles &= ~(ROLE(B) | ROLE(DB) | ROLE(RESIDUAL));
    desc->activation = LS_IDENTITY;
    if (is_first) desc->x.c = bench->facts.channel_multiple;
    desc->gradient.adds_to_dx = pass == INPUTS_ADDED;
    desc->gradient.narrow_dw = pass == WEIGHTS && !is_first && bench->facts.narrows_dw;
    return !is_first || pass < INPUTS;
}

/* An engine runs other code for volumes, so there it counts as another. */
static ls_phrase engine_for(const rig *bench, const ls_kernel_desc *desc) {
    ls_kernel *kernel;
    ls_kernel_needs needs;
    ls_error err;
    if (bench->backend->prepare(&kernel, &needs, bench->device, desc, WORKSPACE_LIMIT, &err))
        fail_msg("%s: %s", describe_kernel(desc), err.message);
    bench->backend->release(kernel);
    return ls_phrase_of("%s%s", needs.engine.name, ls_takes_volumes(desc) ? "/3d" : "");
}

/* The reference would take hours over all the outputs, so it works out some, both ends among them.
 */
static void expect_samples_close(const trial *got, const trial *start, dice *random) {
    enum { FEWEST = 12, MOST = 2000, TERMS = 10000000 };
    const ls_kernel_desc *desc = &start->desc;
    ls_role role = desc->kind == LS_CONV ? LS_Y : desc->kind == LS_CONV_GRAD ? LS_DX : LS_DW;
    ls_conv_sum *sum = role == LS_Y    ? ls_reference_conv_sum
                       : role == LS_DX ? ls_reference_conv_grad_sum
                                       : ls_reference_conv_grad_weights_sum;
    int64_t count = real_count(got, role),
            depth =
                role == LS_DW ? ls_pixels(desc->y) : ls_taps(desc) * ls_max(desc->x.c, desc->y.c);
    int64_t samples = ls_min(ls_max(TERMS / depth, FEWEST), MOST);
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += pow(get_real(got, role, i), 2);
    assert_true(isfinite(squares)); /* an output that was never written is NaN */
    /* Long sums in fp32 drift, and FFTs and Winograd's larger tiles lose a digit. */
    double tolerance = fmax(tolerance_for(desc, role), 1e-4) + 3e-7 * sqrt((double)depth);
    for (int64_t k = 0; k < samples; k++) {
        int64_t i = k < 2 ? k * (count - 1) : roll(random, 0, count - 1);
        double want = sum(desc, start->data, i), value = get_real(got, role, i);
        if (!(fabs(value - want) <=
              tolerance * (fabs(want) + fmax(1, sqrt(squares / (double)count)))))
            fail_msg("%s: element %lld is %.9g, not %.9g", describe_kernel(desc), (long long)i,
                     value, want);
    }
}

static void check(rig *bench, const ls_kernel_desc *desc) {
    dice random = {0};
    trial start = make_trial(desc, &random), got = copy_trial(&start), again = copy_trial(&start);
    assert_true(run_on_rig(bench, &got, WORKSPACE_LIMIT, 0));
    expect_samples_close(&got, &start, &random);
    assert_true(run_on_rig(bench, &again, WORKSPACE_LIMIT, 0));
    expect_same_bits(&again, &got);
    free_trial(&again);
    free_trial(&got);
    free_trial(&start);
}

typedef struct {
    rig *bench;
    int pass, layer_count;
} setting;

/* Each engine runs on the first layer that gets it. */
static void test_pass(void **state) {
    const setting *test = *state;
    ls_phrase seen[ALL_LAYERS] = {0};
    if (!test->bench) skip();
    for (int i = 0; i < test->layer_count; i++) {
        ls_kernel_desc desc;
        if (!describe(&desc, test->bench, i, test->pass)) continue;
        seen[i] = engine_for(test->bench, &desc);
        int first = 0;
        while (strcmp(seen[first].text, seen[i].text) != 0)
            first++;
        if (first < i) continue;
        print_message("%s\n", seen[i].text);
        check(test->bench, &desc);
    }
}

static int run_passes(ls_precision precision, int layer_count) {
    static const char *const names[PASSES] = {"forward", "weights", "inputs", "inputs, added"};
    rig storage, *bench = open_gpu_rig(&storage, precision,
                                       layer_count < ALL_LAYERS ? SUITE_BYTES : ALL_BYTES);
    setting settings[PASSES];
    struct CMUnitTest tests[PASSES];
    for (int pass = 0; pass < PASSES; pass++) {
        settings[pass] = (setting){bench, pass, layer_count};
        tests[pass] = (struct CMUnitTest){names[pass], test_pass, .initial_state = &settings[pass]};
    }
    int failures = cmocka_run_group_tests_name(ls_precision_name(precision), tests, NULL, NULL);
    if (bench) close_rig(bench);
    return failures;
}

static int list_engines(ls_precision precision, const char *gpu) {
    rig imagined = {load_module(), .precision = precision};
    ls_device_request request = {.precision = precision, .deviceless = gpu};
    ls_error err;
    if (!imagined.backend) return 1;
    int status = imagined.backend->open(&imagined.device, &imagined.facts, &request, &err);
    for (int i = 0; !status && i < ALL_LAYERS * PASSES; i++) {
        ls_kernel_desc desc;
        if (describe(&desc, &imagined, i / PASSES, i % PASSES))
            puts(engine_for(&imagined, &desc).text);
    }
    imagined.backend->close(imagined.device);
    return status;
}

int main(int argc, char **argv) {
    int failures = 0, runs = 0;
    for (ls_precision precision = LS_FP32; precision <= LS_MIXED_FP16; precision++) {
        if (argc > 1 && strcmp(argv[1], ls_precision_name(precision)) != 0) continue;
        if (argc == 4) return list_engines(precision, argv[3]);
        failures += run_passes(
            precision, (int)ls_min(argc == 3 ? strtol(argv[2], NULL, 10) : INT32_MAX, ALL_LAYERS));
        runs++;
    }
    return failures || !runs;
}
