/* csv.c: tables of numbers, names and text. */
#include <string.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size && data[0] >= 0x80 && data[0] != 0xef) return 0; /* may be HDF5, which is not ours */
    if (size >= 6 && !memcmp(data, "MATLAB", 6)) return 0;
    fuzz_source(fuzz_file("input.csv", data, size));
    return 0;
}
