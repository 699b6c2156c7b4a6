/* npz.c: NumPy's archives, and the choice among their arrays. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size || data[0] != 'P') return 0;
    fuzz_source(fuzz_file("input.npz", data, size));
    return 0;
}
