/* jobs.cu: the kernels that do a little for each parameter, with many parameters to a launch. */
#include "kernels/cuda/jobs.h"

#include "kernels/cuda/quad.cuh"
#include "kernels/cuda/reduce.cuh"

/* The block's job, and its share of that job's values. */
struct Share {
    const ls_job &job;
    int64_t first;

    __device__ __forceinline__ int count(int64_t values) const {
        return int(least<int64_t>(values - first, LS_BLOCK_ELEMENTS));
    }
};

LS_DEVICE Share share_of(const ls_jobs &jobs) {
    static_assert(LS_MOST_MERGED <= 64, "the search starts at half of this");
    uint32_t at = 0;
    for (uint32_t step = 32; step; step /= 2)
        if (at + step < jobs.count && jobs.at[at + step].first_block <= blockIdx.x) at += step;
    return {jobs.at[at], int64_t{blockIdx.x - jobs.at[at].first_block} * LS_BLOCK_ELEMENTS};
}

/* Calls use(a value of the type). */
template <class Use> LS_DEVICE void with_type(ls_dtype dtype, Use use) {
    if (dtype == LS_BF16) return use(__nv_bfloat16());
    return dtype == LS_F16 ? use(__half()) : use(float());
}

LS_DEVICE Quad<float> weights_for(const ls_reorder_job &job, uint32_t first, int left) {
    if (!job.turns_over && job.real_width == job.reordered_width)
        return Quad<float>::from(job.weights + first, left);
    Quad<float> weights = {};
    UNROLLED_FOR(k, QUAD) {
        uint32_t i = first + k, row = job.turns_over ? i % job.rows : i / job.reordered_width;
        uint32_t column = job.turns_over ? i / job.rows : i % job.reordered_width;
        if (k < left && column < job.real_width)
            weights.values[k] = job.weights[row * job.real_width + column];
    }
    return weights;
}

LS_KERNEL reorder(const ls_jobs jobs) {
    Share share = share_of(jobs);
    const ls_reorder_job job = share.job.reorder;
    with_type(share.job.dtype, [&](auto type) {
        using T = decltype(type);
        each_quad(share.first, share.count(int64_t{job.rows} * job.reordered_width),
                  [&](int64_t i, int left) {
                      Quad<float> weights = weights_for(job, uint32_t(i), left);
                      Quad<T> reordered;
                      UNROLLED_FOR(k, QUAD)
                          reordered.values[k] = T(weights.values[k]);
                      reordered.store(static_cast<T *>(job.reordered) + i, left);
                  });
    });
}

/* A maximum on one byte. A bound is soon as high as it gets, and then this only reads. */
LS_DEVICE void raise_bound(uint8_t *bounds, int64_t line, uint32_t bound) {
    uint32_t *word = reinterpret_cast<uint32_t *>(bounds) + line / 4;
    uint32_t shift = 8 * uint32_t(line % 4), seen = *static_cast<volatile uint32_t *>(word);
    while ((seen >> shift & 0xff) < bound) {
        uint32_t assumed = seen;
        seen = atomicCAS(word, assumed, (assumed & ~(0xffU << shift)) | bound << shift);
        if (seen == assumed) return;
    }
}

LS_KERNEL accumulate(const ls_jobs jobs) {
    Share share = share_of(jobs);
    const ls_accumulate_job job = share.job.accumulate;
    const ls_grid grid = {job.all_rows, job.width, job.has_columns ? job.width : 0};
    float rest = ls_per_quantum_rest(job.control);
    uint32_t highest = 0;
    with_type(share.job.dtype, [&](auto type) {
        using T = decltype(type);
        each_quad(share.first, share.count(job.rows * grid.width), [&](int64_t i, int left) {
            auto gradients = Quad<T>::from(static_cast<const T *>(job.gradient) + i, left);
            auto sums = Quad<uint32_t>::from(job.sums + i, left);
            each_cell(grid, job.first_row * grid.width + i, left, [&](int k, ls_cell cell) {
                float gradient = float(gradients.values[k]);
                uint32_t bound = ls_bound_of(gradient);
                if (gradient == 0) return;
                sums.values[k] +=
                    uint32_t(ls_to_quanta(gradient, ls_code_at(job.codes, &grid, cell), rest));
                raise_bound(job.bounds, ls_row_line(cell.row), bound);
                if (grid.columns)
                    raise_bound(job.bounds, ls_column_line(&grid, cell.column), bound);
                highest = greatest(highest, bound);
            });
            sums.store(job.sums + i, left);
        });
    });
    highest = over_block(highest, Greatest());
    if (threadIdx.x == 0) raise_bound(job.bounds, 0, highest);
}

LS_KERNEL commit(const ls_jobs jobs) {
    Share share = share_of(jobs);
    const ls_commit_job job = share.job.commit;
    double samples = ls_tally_value(job.tally[job.values]);
    if (!job.verdict->apply || samples == 0) return;
    for (int k = int(threadIdx.x); k < share.count(job.values); k += LS_BLOCK_THREADS) {
        float &running = job.running[share.first + k];
        running = ls_moved_statistic(running, job.tally[share.first + k], samples, job.momentum);
    }
}

ls_jobs_entry *ls_cuda_jobs_entry(ls_kernel_kind kind) {
    return kind == LS_ACCUMULATE ? accumulate : kind == LS_NORM_COMMIT ? commit : reorder;
}
