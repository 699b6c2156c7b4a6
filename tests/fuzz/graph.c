/* graph.c: a model's graph as JSON. One that is read must also go through every pass. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ls_pool pool = {0};
    ls_error err = {0};
    int status = fuzz_compile((const char *)data, size, &pool, &err);
    if (status != LOCKSTEP_NO_FIT) fuzz_check(status, &err);
    ls_pool_free(&pool);
    return 0;
}
