/* matlab.c: MATLAB 5 files: our reader of their frames, and what we make of matio's variables. */
#include <string.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 128 || data[0] != 'M') return 0;
    if (memcmp(data + 124, "\0\1IM", 4) != 0 && memcmp(data + 124, "\1\0MI", 4) != 0) return 0;
    fuzz_source(fuzz_file("input.mat", data, size));
    return 0;
}
