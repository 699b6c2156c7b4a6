/* launch.cc: runs one of the back end's kernels, having checked every argument's extent. */
#include <algorithm>
#include <vector>

#include "tests/cuda/standin/standin.h"
#include "tests/cuda/standin/threads.h"

#include "kernels/cuda/jobs.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/needs.h"
#include "kernels/quanta.h"

using namespace standin;

namespace {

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
        // The rehearsal's table is all zeros.
        int64_t offset = block->count ? 4 * (block->first - work.desc.optimizer.shard.first) : 0;
        use_argument(work, LS_SCALES, block->parameter * LS_SIZEOF(ls_scale), sizeof(ls_scale));
        if (work.desc.kind == LS_TRUST) continue;
        use_argument(work, LS_SUMS, offset, 4 * int64_t{block->count});
        const ls_scale &scale =
            static_cast<ls_scale *>(work.arguments[LS_SCALES])[block->parameter];
        use_argument(work, LS_CODES, scale.first_line, ls_line_count(&scale.grid));
        if (work.arguments[LS_W]) use_argument(work, LS_W, offset, 4 * int64_t{block->count});
    }
}

int64_t extent_of(const ls_kernel_desc &desc, ls_role role) {
    ls_kernel_needs needs;
    ls_error err;
    if (ls_cuda_own_needs(&needs, &desc, INT64_MAX, &err)) fail("%s", err.message);
    if (role == LS_REORDERED) return ls_cuda_reordered_bytes(&desc);
    if (role == LS_WORKSPACE) return needs.workspace - ls_cuda_staged_bytes(&desc);
    bool after_cudnn = ls_runs_on_cudnn(&desc);
    return ls_argument_bytes(&desc,
                             after_cudnn && desc.kind == LS_CONV && role == LS_X ? LS_Y : role);
}

void use_arguments(const ls_work &work) {
    for (int i = 0; i < LS_ROLES; i++) {
        auto role = ls_role(i);
        int64_t bytes = work.arguments[role] ? extent_of(work.desc, role) : 0;
        if (bytes) use_argument(work, role, 0, bytes);
    }
    if (ls_walks_blocks(work.desc.kind) || work.desc.kind == LS_TRUST) use_blocks(work);
}

/* Jobs run at the same time, so none may touch what another writes. */
void use_arguments(const ls_jobs &jobs) {
    std::vector<std::pair<Range, Use>> uses;
    auto use = [&](const void *start, int64_t bytes, Use how) {
        Range range = {start, bytes};
        check_range(range, Space::DEVICE, 1, ls_kernel_table[jobs.kind].name);
        touch(range, how);
        for (const auto &[other, other_how] : uses)
            if (range.overlaps(other) && (how == Use::WRITE || other_how == Use::WRITE))
                fail("a race between the jobs of one launch");
        uses.emplace_back(range, how);
    };
    for (const ls_job *job = jobs.at; job < jobs.at + jobs.count; job++) {
        int64_t element = ls_dtype_bytes(job->dtype);
        if (jobs.kind == LS_ACCUMULATE) {
            const ls_accumulate_job &of = job->accumulate;
            ls_grid grid = {of.all_rows, of.width, of.has_columns ? of.width : 0};
            int64_t count = of.rows * of.width;
            use(of.gradient, count * element, Use::READ);
            use(of.codes, ls_line_count(&grid), Use::READ);
            use(of.control, sizeof *of.control, Use::READ);
            use(of.sums, count * 4, Use::WRITE);
            // The slices of a parameter share its bounds, which they raise atomically.
            if (std::none_of(jobs.at, job,
                             [&](auto &x) { return x.accumulate.bounds == of.bounds; }))
                use(of.bounds, ls_line_count(&grid), Use::WRITE);
        } else if (jobs.kind == LS_NORM_COMMIT) {
            const ls_commit_job &of = job->commit;
            use(of.tally, (of.values + 1) * LS_SIZEOF(ls_tally), Use::READ);
            use(of.verdict, sizeof *of.verdict, Use::READ);
            use(of.running, int64_t{of.values} * 4, Use::WRITE);
        } else {
            const ls_reorder_job &of = job->reorder;
            use(of.weights, int64_t{of.rows} * of.real_width * 4, Use::READ);
            use(of.reordered, int64_t{of.rows} * of.reordered_width * element, Use::WRITE);
        }
    }
}

template <class Parameter> struct Launch {
    void (*entry)(Parameter);
    Parameter parameter;
    unsigned blocks, threads;

    static void run_thread(const void *context) {
        const auto *launch = static_cast<const Launch *>(context);
        launch->entry(launch->parameter);
    }
    bool operator()() const {
        use_arguments(parameter);
        run_grid(blocks, threads, run_thread, this);
        if (made_to_fail("kernel")) fault = cudaErrorIllegalAddress;
        return true;
    }
};

template <class Parameter>
Launch<Parameter> launch_of(const void *function, const void *parameter, dim3 grid, dim3 block) {
    return {reinterpret_cast<void (*)(Parameter)>(const_cast<void *>(function)),
            *static_cast<const Parameter *>(parameter), grid.x, block.x};
}

} // namespace

cudaError_t cudaLaunchKernel(const void *func, dim3 grid, dim3 block, void **args, size_t sharedMem,
                             cudaStream_t stream) {
    RUNTIME_CALL(cudaErrorNoKernelImageForDevice);
    if (!grid.x || grid.x > INT32_MAX) return cudaErrorInvalidConfiguration;
    if (grid.y * grid.z * block.y * block.z != 1 || sharedMem)
        fail("a kind of launch that is not modelled");
    /* Both kinds of parameter start with the kernel's kind. */
    const ls_kernel_facts &facts = ls_kernel_table[*static_cast<ls_kernel_kind *>(args[0])];
    if (facts.small)
        enqueue_kernel(stream, facts.name, launch_of<ls_jobs>(func, args[0], grid, block));
    else
        enqueue_kernel(stream, facts.name, launch_of<ls_work>(func, args[0], grid, block));
    return cudaSuccess;
}
