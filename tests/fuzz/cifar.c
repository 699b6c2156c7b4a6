/* cifar.c: CIFAR binary files, gzipped or not. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_source(fuzz_file("input.bin", data, size));
    return 0;
}
