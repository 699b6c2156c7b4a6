/* npy.c: NumPy files. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size || data[0] != 0x93) return 0;
    fuzz_source(fuzz_file("input.npy", data, size));
    return 0;
}
