#include "run/machine.h"

#include <dlfcn.h>

#include "run/agreement.h"

/* It is never unloaded, as CUDA's libraries do not survive that. */
const ls_backend *ls_load_cuda(ls_error *err) {
    void *module = dlopen(LS_CUDA_MODULE, RTLD_NOW);
    const ls_backend *backend = module ? dlsym(module, LS_CUDA_SYMBOL) : NULL;
    if (!backend)
        ls_error_set(err, LOCKSTEP_BAD_INPUT,
                     "cannot load the CUDA back end (%s); build Lockstep where CUDA, cuDNN and "
                     "NCCL are installed, or use backend=cpu",
                     dlerror());
    return backend;
}

static int open_backend(ls_machine *machine, const ls_backend *backend,
                        const ls_device_request *request, ls_error *err) {
    machine->backend = backend;
    machine->facts = (ls_device_facts){0};
    return backend->open(&machine->device, &machine->facts, request, err);
}

static int open_cuda(ls_machine *machine, const ls_device_request *request, ls_error *err) {
    const ls_backend *backend = ls_load_cuda(err);
    machine->kind = LS_CUDA;
    if (!backend && request->deviceless) backend = &ls_deviceless_backend;
    return backend ? open_backend(machine, backend, request, err) : err->status;
}

/* Asks for fp32, so that a precision which the GPU lacks is refused later, not run on the CPU. */
static int choose(ls_backend_kind *kind, ls_machine *machine, ls_comm *comm,
                  ls_device_request request, ls_error *err) {
    bool has_driver = dlopen("libcuda.so.1", RTLD_LAZY);
    ls_machine trial = {0};
    ls_error cause = {.message = "another rank has no GPU to use"};
    request.precision = LS_FP32;
    bool usable = has_driver && !open_cuda(&trial, &request, &cause);
    ls_machine_close(&trial);

    int64_t any[] = {has_driver, !usable};
    LS_TRY(ls_comm_combine(comm, any, LS_COUNT(any), LS_GREATEST, err));
    *kind = any[1] ? LS_CPU : LS_CUDA;
    machine->misses_gpu = any[0] && any[1];
    ls_append(machine->reason, sizeof machine->reason, "%s",
              !any[1]      ? "every rank has a GPU"
              : has_driver ? cause.message
              : any[0]     ? "this host has no NVIDIA driver, though another has"
                           : "there is no NVIDIA driver");
    return 0;
}

int ls_machine_open(ls_machine *machine, lockstep_job *job, ls_settings *settings,
                    const char *deviceless, ls_error *err) {
    *machine = (ls_machine){.kind = deviceless ? LS_CUDA : settings->run.backend};
    ls_comm *comm = job->comm;
    ls_precision *precision = &settings->training.precision;
    ls_device_request request = {.threads = (int)settings->run.threads,
                                 .local_rank = ls_comm_local_rank(comm),
                                 .local_ranks = ls_comm_local_ranks(comm),
                                 .precision =
                                     *precision == LS_AUTO_PRECISION ? LS_FP32 : *precision,
                                 .deviceless = deviceless,
                                 .banned_engines = settings->run.ban_engines};
    if (machine->kind == LS_ANY_BACKEND)
        LS_TRY(choose(&machine->kind, machine, comm, request, err));
    LS_TRY(ls_agree_on_isa(job, machine->kind == LS_CPU, err));
    const ls_backend *built_in = machine->kind == LS_CPU ? &ls_cpu_backend : &ls_reference_backend;
    int status = machine->kind == LS_CUDA ? open_cuda(machine, &request, err)
                                          : open_backend(machine, built_in, &request, err);
    LS_TRY(ls_comm_agree(comm, status, err));
    /* A back end is opened alike for fp32 and tf32. */
    if (*precision == LS_AUTO_PRECISION) *precision = machine->facts.has_tf32 ? LS_TF32 : LS_FP32;
    machine->kernels =
        (ls_kernel_cache){machine->backend, machine->device, &machine->facts, .comm = comm};
    return deviceless ? 0 : ls_check_devices(machine->backend, &machine->facts, comm, err);
}

int ls_machine_measure(ls_device_memory *memory, const ls_machine *machine, ls_error *err) {
    const ls_queues *queues = machine->backend->queues;
    *memory = (ls_device_memory){0};
    return queues ? queues->measure(memory, machine->device, err) : 0;
}

void ls_machine_close(ls_machine *machine) {
    ls_kernel_cache_free(&machine->kernels);
    if (machine->backend) machine->backend->close(machine->device);
    *machine = (ls_machine){0};
}
