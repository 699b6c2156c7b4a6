/* one_gpu.c: a liblockstep-cuda.so that is the one in LOCKSTEP_WRAPPED_MODULE, but for letting
 * ranks share a GPU. So real NCCL can run between two ranks on a host that has only one.
 *
 * NCCL refuses two ranks on one GPU only if it takes them to be on one host, and NCCL_HOSTID says
 * which host a rank is on. They then talk through sockets.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "base/text.h"
#include "kernels/backend.h"

__attribute__((visibility("default"))) ls_backend lockstep_cuda_backend;

static const ls_backend *wrapped;

static int open_shared(ls_device **device, ls_device_facts *facts, const ls_device_request *request,
                       ls_error *err) {
    ls_device_request first_gpu = *request;
    ls_phrase host = ls_phrase_of("host-%d", request->local_rank);
    first_gpu.local_rank = 0;
    if (setenv("NCCL_HOSTID", host.text, true)) abort();
    LS_TRY(wrapped->open(device, facts, &first_gpu, err));
    ls_append(facts->identity, sizeof facts->identity, " on %s", host.text);
    return 0;
}

__attribute__((constructor)) static void wrap(void) {
    const char *path = getenv("LOCKSTEP_WRAPPED_MODULE");
    void *module = path ? dlopen(path, RTLD_NOW) : NULL;
    if (!module || !(wrapped = dlsym(module, LS_CUDA_SYMBOL))) abort();
    lockstep_cuda_backend = *wrapped;
    lockstep_cuda_backend.open = open_shared;
}
