#include "tests/cuda/module.h"

#include <dlfcn.h>
#include <stdlib.h>

static rig *give_up(bool excused, const char *why) {
    print_message("%s\n", why);
    if (!excused) exit(EXIT_FAILURE);
    return NULL;
}

const ls_backend *load_module(void) {
    void *module = dlopen(LS_CUDA_MODULE, RTLD_NOW);
    return module ? dlsym(module, LS_CUDA_SYMBOL) : NULL;
}

rig *open_gpu_rig(rig *bench, ls_precision precision, int64_t bytes) {
    bool optional = !getenv("LOCKSTEP_REQUIRE_GPU");
    const ls_backend *backend = load_module();
    if (!backend) return give_up(optional, dlerror());

    ls_error err;
    ls_device_request request = {.threads = 1, .local_ranks = 1, .precision = precision};
    int status = open_rig(bench, backend, &request, bytes, &err);
    if (!status) {
        print_message("%s; %s\n", bench->facts.name, bench->facts.versions);
        return bench;
    }
    close_rig(bench);
    return give_up(status == LOCKSTEP_BAD_INPUT && (optional || *bench->facts.name), err.message);
}
