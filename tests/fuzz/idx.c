/* idx.c: IDX files, gzipped or not. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2 || (data[0] && data[0] != 0x1f)) return 0;
    fuzz_source(fuzz_file("input-ubyte", data, size));
    return 0;
}
