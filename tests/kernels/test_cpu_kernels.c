/* test_cpu_kernels.c: the kernel suite on each variant of the CPU's loops that can run here.
 *
 * Usage: test_cpu_kernels [SEED [PATTERN]], where a pattern such as 'conv*' picks tests by name
 */
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/device.h"
#include "tests/kernels/suite.h"
#include "tests/kernels/threads.h"

/* The AVX-512 and AMX loops with plain C in place of intrinsics, for processors without them. */
extern const ls_loops ls_wide_loops, ls_wide_bf16_loops, ls_wide_amx_loops;

/* The sanitizers do not watch the emulation where nothing takes it. */
#ifdef WITH_WIDE_LOOPS
#define EMULATION_ENDS LS_ISA_OTHER
#else
#define EMULATION_ENDS LS_ISA_AVX512_BF16
#endif

typedef struct {
    const char *name;
    const ls_loops *loops;
    ls_isa needs;
    ls_precision precision;
    int threads;
    ls_isa stands_in_for;                               /* and so is left out where that is there */
    bool (*prefers_direct)(const ls_kernel_desc *desc); /* NULL for the variant's own choice */
} variant;

static bool always(const ls_kernel_desc *desc) {
    return desc != NULL;
}

static bool never(const ls_kernel_desc *desc) {
    return !always(desc);
}

static int run_suites(const char *name, rig *bench, uint64_t seed) {
    int failures = run_kernel_suite(name, bench, seed);
    return failures + run_thread_suite(name, bench, seed);
}

static int run_variant(const variant *subject, uint64_t seed) {
    if (ls_isa_in_use() < subject->needs) return run_suites(subject->name, NULL, seed);
    if (subject->stands_in_for && ls_isa_in_use() >= subject->stands_in_for) return 0;
    rig bench;
    ls_error err;
    ls_device_request request = {.threads = subject->threads, .local_ranks = 1};
    int failures = open_rig(&bench, &ls_cpu_backend, &request, SUITE_BYTES, &err);
    if (failures) {
        print_error("%s\n", err.message);
    } else {
        ls_loops loops = *subject->loops;
        if (subject->prefers_direct) loops.prefers_direct = subject->prefers_direct;
        bench.device->loops = &loops;
        bench.precision = subject->precision;
        failures = run_suites(subject->name, &bench, seed);
    }
    close_rig(&bench);
    return failures;
}

static int open_as(ls_precision precision, ls_device_facts *facts, ls_error *err) {
    ls_device *device = NULL;
    ls_device_request request = {.threads = 1, .local_ranks = 1, .precision = precision};
    int rc = ls_cpu_backend.open(&device, facts, &request, err);
    ls_cpu_backend.close(device);
    return rc;
}

static void test_bf16_runs_warns_or_is_refused(void **state) {
    (void)state;
    ls_device_facts facts;
    ls_error err;
    ls_isa isa = ls_isa_in_use();
    if (isa < LS_ISA_AVX512) {
        assert_int_equal(open_as(LS_MIXED_BF16, &facts, &err), LOCKSTEP_BAD_INPUT);
        assert_non_null(strstr(err.message, "AVX-512"));
        return;
    }
    assert_int_equal(open_as(LS_MIXED_BF16, &facts, &err), 0);
    assert_int_equal(strstr(facts.warning, "fp32 is faster") != NULL, isa == LS_ISA_AVX512);
}

static void test_fp16_is_refused(void **state) {
    (void)state;
    ls_device_facts facts;
    ls_error err;
    assert_int_equal(open_as(LS_MIXED_FP16, &facts, &err), LOCKSTEP_BAD_INPUT);
    assert_non_null(strstr(err.message, "needs a GPU"));
}

int main(int argc, char **argv) {
    static const variant variants[] = {
        {"portable, with oneDNN", &ls_portable_loops, LS_ISA_OTHER, LS_FP32, 3,
         .prefers_direct = never},
#ifdef __x86_64__
        {"AVX2", &ls_avx2_loops, LS_ISA_AVX2, LS_FP32, 1, .prefers_direct = NULL},
        {"AVX2, without oneDNN", &ls_avx2_loops, LS_ISA_AVX2, LS_FP32, 3, .prefers_direct = always},
        {"AVX-512", &ls_avx512_loops, LS_ISA_AVX512, LS_FP32, 3, .prefers_direct = NULL},
        {"AVX-512, without oneDNN", &ls_avx512_loops, LS_ISA_AVX512, LS_FP32, 1,
         .prefers_direct = always},
        {"AVX-512, emulated bf16", &ls_emulated_bf16_loops, LS_ISA_AVX512, LS_MIXED_BF16, 3,
         .stands_in_for = EMULATION_ENDS},
        {"AVX-512, bf16", &ls_avx512_bf16_loops, LS_ISA_AVX512_BF16, LS_MIXED_BF16, 3,
         .prefers_direct = NULL},
        {"AMX", &ls_amx_loops, LS_ISA_AMX, LS_MIXED_BF16, 1, .prefers_direct = NULL},
        {"AMX, on threads", &ls_amx_loops, LS_ISA_AMX, LS_MIXED_BF16, 5, .prefers_direct = NULL},
#endif
#ifdef WITH_WIDE_LOOPS
        {"16 lanes in plain C", &ls_wide_loops, LS_ISA_OTHER, LS_FP32, 1, .prefers_direct = always,
         .stands_in_for = LS_ISA_AVX512},
        {"16 lanes in plain C, bf16", &ls_wide_bf16_loops, LS_ISA_OTHER, LS_MIXED_BF16, 3,
         .prefers_direct = always, .stands_in_for = LS_ISA_AVX512_BF16},
        {"AMX's stand-in", &ls_wide_amx_loops, LS_ISA_OTHER, LS_MIXED_BF16, 3,
         .prefers_direct = always, .stands_in_for = LS_ISA_AMX},
#endif
    };
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_bf16_runs_warns_or_is_refused),
                                       cmocka_unit_test(test_fp16_is_refused)};
    uint64_t seed = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
    if (argc > 2) cmocka_set_test_filter(argv[2]);
    int failures = cmocka_run_group_tests_name("precisions", tests, NULL, NULL);
    for (int i = 0; i < LS_COUNT(variants); i++)
        failures += run_variant(&variants[i], seed * LS_COUNT(variants) + (uint64_t)i);
    return failures != 0;
}
