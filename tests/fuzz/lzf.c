/* lzf.c: chunks compressed with LZF. */
#include <stdlib.h>

#include "data/hdf5/lzf.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t measured = ls_lzf_expand(NULL, data, size);
    uint8_t *out = measured ? malloc(measured) : NULL;
    if (out && ls_lzf_expand(out, data, size) != measured) abort();
    free(out);
    return 0;
}
