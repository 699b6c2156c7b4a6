/* test_cuda_kernels.c: the kernel suite on a GPU.
 *
 * Usage: test_cuda_kernels [PRECISION [SEED]]
 */
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/module.h"
#include "tests/kernels/suite.h"

int main(int argc, char **argv) {
    uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    int failures = 0, runs = 0;
    for (ls_precision precision = LS_FP32; precision <= LS_MIXED_FP16; precision++) {
        if (argc > 1 && strcmp(argv[1], ls_precision_name(precision)) != 0) continue;
        rig storage, *bench = open_gpu_rig(&storage, precision, SUITE_BYTES);
        failures += run_kernel_suite(ls_precision_name(precision), bench,
                                     seed * LS_PRECISIONS + (uint64_t)precision);
        if (bench) close_rig(bench);
        runs++;
    }
    return failures || !runs;
}
