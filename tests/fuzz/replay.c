/* replay.c: runs a fuzz target on the files that are named, in a build without libFuzzer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "fuzz.h"

int main(int count, char **paths) {
    for (int i = 1; i < count; i++) {
        ls_pool pool = {0};
        ls_error err;
        char *bytes;
        int64_t size;
        if (ls_file_read(&bytes, &size, paths[i], LS_MIB, &pool, &err)) abort();
        uint8_t *exact = malloc((size_t)size + !size); /* so that reading past it is caught */
        if (!exact) abort();
        memcpy(exact, bytes, (size_t)size);
        printf("%s\n", paths[i]);
        fflush(stdout);
        LLVMFuzzerTestOneInput(exact, (size_t)size);
        free(exact);
        ls_pool_free(&pool);
    }
    return 0;
}
