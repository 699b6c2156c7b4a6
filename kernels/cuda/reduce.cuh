/* reduce.cuh: sums in a fixed order, with no atomics.
 *
 * Sums for each channel go through tables in the workspace. First every block leaves a table for
 * its chunk; a second kernel adds those of each group.
 */
#ifndef LS_KERNELS_CUDA_REDUCE_CUH
#define LS_KERNELS_CUDA_REDUCE_CUH

#include "kernels/cuda/tile.cuh"

enum { WARP = 32, WARPS = LS_BLOCK_THREADS / WARP };

struct Sum {
    template <class T> __device__ T operator()(T a, T b) const {
        return a + b;
    }
};

struct Greatest {
    template <class T> __device__ T operator()(T a, T b) const {
        return greatest(a, b);
    }
};

/* Every thread of the warp gets the result. */
template <class T, class Combine> LS_DEVICE T over_warp(T value, Combine combine) {
#pragma unroll
    for (int distance = WARP / 2; distance; distance /= 2)
        value = combine(value, __shfl_xor_sync(0xffffffffU, value, distance));
    return value;
}

/* Every thread of the block gets the result. Two calls need a barrier between them. */
template <class T, class Combine> LS_DEVICE T over_block(T value, Combine combine) {
    __shared__ T of_warp[WARPS];
    value = over_warp(value, combine);
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warp[0];
    UNROLLED_FOR(w, WARPS - 1)
        value = combine(value, of_warp[w + 1]);
    return value;
}

/* The workspace holds a table for each chunk, then one of totals for each group, then one more
 * for each group. */
LS_DEVICE float *chunk_table(const ls_work &work, uint32_t chunk) {
    return argument<float>(work, LS_WORKSPACE) + ls_table_floats(&work.tiling, chunk);
}

LS_DEVICE float *group_table(const ls_work &work, uint32_t group) {
    return chunk_table(work, work.tiling.groups * work.tiling.chunks + group);
}

LS_DEVICE float *spare_table(const ls_work &work, uint32_t group) {
    return group_table(work, work.tiling.groups + group);
}

/* Adds the threads' two sums for each channel, and writes them to a chunk's table. */
LS_DEVICE void leave_sums(const ls_work &work, const Place &place, uint32_t table,
                          const Vec8 &first, const Vec8 &second) {
    __shared__ Vec8 of_thread[2][LS_BLOCK_THREADS];
    of_thread[0][threadIdx.x] = first;
    of_thread[1][threadIdx.x] = second;
    __syncthreads();
    uint32_t which = threadIdx.x / LS_TILE_CHANNELS, column = threadIdx.x % LS_TILE_CHANNELS;
    uint32_t lane = column / LS_VEC8, channel = place.tile_channel + column;
    if (lane >= work.tiling.lanes || channel >= place.channels) return;
    float sum = 0;
#pragma unroll 4
    for (uint32_t row = 0; row < work.tiling.rows; row++)
        sum += of_thread[which][row * work.tiling.lanes + lane][column % LS_VEC8];
    chunk_table(work, table)[which * place.channels + channel] = sum;
}

/* For the kernels that add tables: a block for each vec8 of each of `sets` runs of tables. */
static inline int64_t total_blocks(const ls_work *work, int64_t sets) {
    return sets * ls_ceil_div(work->tiling.channels, LS_VEC8);
}

struct Totals {
    double first, second;
    uint32_t set, channel;
    bool mine; /* one thread has each channel's totals */
};

/* Adds the block's run of `count` tables. The runs follow each other from `tables` on. */
LS_DEVICE Totals add_tables(const ls_work &work, const float *tables, uint32_t count) {
    constexpr uint32_t rows = LS_BLOCK_THREADS / LS_VEC8;
    __shared__ double of_thread[2][rows][LS_VEC8];
    uint32_t channels = work.tiling.channels, vec8s = (channels + LS_VEC8 - 1) / LS_VEC8;
    uint32_t row = threadIdx.x / LS_VEC8, column = threadIdx.x % LS_VEC8;
    Totals totals = {0, 0, blockIdx.x / vec8s, blockIdx.x % vec8s * LS_VEC8 + column, false};
    if (totals.channel >= channels) count = 0;
#pragma unroll 4
    for (uint32_t i = row; i < count; i += rows) {
        const float *table = tables + ls_table_floats(&work.tiling, totals.set * count + i);
        totals.first += table[totals.channel];
        totals.second += table[channels + totals.channel];
    }
    of_thread[0][row][column] = totals.first;
    of_thread[1][row][column] = totals.second;
    __syncthreads();
    totals.mine = row == 0 && count;
#pragma unroll 1
    for (uint32_t other = 1; totals.mine && other < least(rows, count); other++) {
        totals.first += of_thread[0][other][column];
        totals.second += of_thread[1][other][column];
    }
    return totals;
}

/* For kernels with a thread, or a warp, for each of `count` things. */
static inline int64_t blocks_for_threads(int64_t count) {
    return ls_ceil_div(count, LS_BLOCK_THREADS);
}

static inline int64_t blocks_for_warps(int64_t count) {
    return ls_ceil_div(count, WARPS);
}

LS_DEVICE uint32_t thread_number() {
    return blockIdx.x * LS_BLOCK_THREADS + threadIdx.x;
}

LS_DEVICE uint32_t warp_number() {
    return blockIdx.x * WARPS + threadIdx.x / WARP;
}

#endif
