/* test_cuda_kernels.c: the kernel suite on a GPU.
 *
 * Usage: test_cuda_kernels [PRECISION [SEED]]
 */
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/module.h"
#include "tests/kernels/suite.h"

int main(int argc, char **argv) {
    static const char *const names[] = {
        [LS_FP32] = "fp32", [LS_TF32] = "tf32", [LS_MIXED_BF16] = "bf16", [LS_MIXED_FP16] = "fp16"};
    uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    int failures = 0, runs = 0;
    for (int precision = 0; precision < LS_COUNT(names); precision++) {
        if (argc > 1 && strcmp(argv[1], names[precision]) != 0) continue;
        rig storage, *bench = open_gpu_rig(&storage, (ls_precision)precision);
        failures +=
            run_kernel_suite(names[precision], bench, seed * LS_COUNT(names) + (uint64_t)precision);
        if (bench) close_rig(bench);
        runs++;
    }
    return failures || !runs;
}
