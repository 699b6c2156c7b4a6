/* launch.cc: runs one of the back end's kernels, having checked every argument's extent. */
#include "tests/cuda/standin/standin.h"
#include "tests/cuda/standin/threads.h"

#include "kernels/cuda/launch.h"
#include "kernels/cuda/needs.h"

using namespace standin;

namespace {

struct Launch {
    ls_entry *entry;
    ls_work work;
};

void use_argument(const ls_work &work, ls_role role, int64_t offset, int64_t bytes) {
    Range range = {static_cast<const char *>(work.arguments[role]) + offset, bytes};
    const ls_kernel_facts &facts = ls_kernel_table[work.desc.kind];
    check_range(range, Space::DEVICE, 1, facts.name);
    touch(range, role == LS_WORKSPACE || facts.writes & LS_ROLE_BIT(role) ? Use::WRITE : Use::READ);
}

/* A table of blocks says which parts of the flat arrays a kernel uses. */
void use_blocks(const ls_work &work) {
    const auto *blocks = static_cast<const ls_block *>(work.arguments[LS_TABLE]);
    for (const ls_block *block = blocks; block < blocks + work.desc.count; block++) {
        use_argument(work, LS_SUMS, 4 * block->first, 4 * int64_t{block->count});
        use_argument(work, LS_SCALES, block->parameter * LS_SIZEOF(ls_scale), sizeof(ls_scale));
        if (work.desc.kind == LS_UPDATE)
            use_argument(work, LS_W, 4 * block->first, 4 * int64_t{block->count});
    }
}

int64_t extent_of(const ls_kernel_desc &desc, ls_role role) {
    ls_kernel_needs needs;
    ls_error err;
    if (ls_cuda_own_needs(&needs, &desc, INT64_MAX, &err)) fail("%s", err.message);
    int64_t packed = ls_cuda_packed_bytes(&desc);
    if (role == LS_PACKED) return packed;
    bool after_cudnn = ls_runs_on_cudnn(&desc);
    if (role == LS_WORKSPACE)
        return needs.workspace - (after_cudnn && desc.kind != LS_CONV ? packed : 0);
    return ls_argument_bytes(&desc,
                             after_cudnn && desc.kind == LS_CONV && role == LS_X ? LS_Y : role);
}

void use_arguments(const ls_work &work) {
    for (int i = 0; i < LS_ROLES; i++) {
        auto role = ls_role(i);
        int64_t bytes = work.arguments[role] ? extent_of(work.desc, role) : 0;
        if (bytes) use_argument(work, role, 0, bytes);
    }
    if (work.desc.kind == LS_UPDATE || work.desc.kind == LS_BLOCK_SQUARES) use_blocks(work);
}

void run_thread(const void *context) {
    const auto *launch = static_cast<const Launch *>(context);
    launch->entry(launch->work);
}

} // namespace

cudaError_t cudaLaunchKernel(const void *func, dim3 grid, dim3 block, void **args, size_t sharedMem,
                             cudaStream_t stream) {
    RUNTIME_CALL(cudaErrorNoKernelImageForDevice);
    if (!grid.x || grid.x > INT32_MAX) return cudaErrorInvalidConfiguration;
    if (grid.y * grid.z * block.y * block.z != 1 || sharedMem)
        fail("a kind of launch that is not modelled");
    Launch launch = {reinterpret_cast<ls_entry *>(const_cast<void *>(func)),
                     *static_cast<ls_work *>(args[0])};
    enqueue(stream, ls_kernel_table[launch.work.desc.kind].name, [=] {
        use_arguments(launch.work);
        run_grid(grid.x, block.x, run_thread, &launch);
        if (made_to_fail("kernel")) fault = cudaErrorIllegalAddress;
        return true;
    });
    return cudaSuccess;
}
