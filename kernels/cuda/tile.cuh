/* tile.cuh: a thread's share of a tiled tensor. tiling.h says how it is dealt. */
#ifndef LS_KERNELS_CUDA_TILE_CUH
#define LS_KERNELS_CUDA_TILE_CUH

#include "kernels/cuda/vec8.cuh"

static inline int64_t tile_blocks(const ls_work *work) {
    return int64_t{work->tiling.groups} * work->tiling.chunks * work->tiling.tiles;
}

/* A pass that starts where the one before it ended finds that end still in the L2 cache. */
LS_DEVICE uint32_t from_the_end() {
    return gridDim.x - 1 - blockIdx.x;
}

struct Place {
    uint32_t group, chunk; /* chunks are counted through all groups */
    uint32_t tile_channel; /* the block's first */
    uint32_t lane, channel, channels;
    uint32_t first, end, step; /* this thread's pixels; none if it lies outside the tensor */

    __device__ __forceinline__ explicit Place(const ls_work &work, uint32_t block = blockIdx.x) {
        const ls_tiling &tiling = work.tiling;
        uint32_t row = threadIdx.x / tiling.lanes;
        chunk = block / tiling.tiles;
        group = chunk / tiling.chunks;
        tile_channel = block % tiling.tiles * tiling.lanes * LS_VEC8;
        lane = threadIdx.x % tiling.lanes;
        channel = tile_channel + lane * LS_VEC8;
        channels = tiling.channels;
        uint32_t group_first = group * tiling.group_pixels;
        uint32_t chunk_first = group_first + chunk % tiling.chunks * tiling.chunk_pixels;
        uint32_t group_end = least(group_first + tiling.group_pixels, tiling.pixels);
        first = chunk_first + row;
        end = row < tiling.rows && channel < channels
                  ? least(chunk_first + tiling.chunk_pixels, group_end)
                  : 0;
        step = tiling.rows;
    }

    __device__ __forceinline__ Spot at(uint32_t pixel) const {
        return {pixel * channels + channel, int(channels - channel)};
    }

    __device__ __forceinline__ uint32_t mask_at(uint32_t pixel) const {
        return pixel * ((channels + LS_VEC8 - 1) / LS_VEC8) + channel / LS_VEC8;
    }
};

LS_DEVICE uint32_t pixels_of_group(const ls_tiling &tiling, uint32_t group) {
    return least(tiling.group_pixels, tiling.pixels - group * tiling.group_pixels);
}

/* Calls use(pixel, fetch(pixel)) for each of the thread's pixels, with `Rounds` fetches in flight.
 * The compiler could not arrange that, since an output may lie over an input. */
template <int Rounds, class Fetch, class Use>
LS_DEVICE void stream(const Place &place, Fetch fetch, Use use) {
#pragma unroll 1
    for (uint32_t pixel = place.first; pixel < place.end; pixel += Rounds * place.step) {
        decltype(fetch(pixel)) fetched[Rounds] = {};
        UNROLLED_FOR(r, Rounds) {
            if (pixel + r * place.step < place.end) fetched[r] = fetch(pixel + r * place.step);
        }
        UNROLLED_FOR(r, Rounds) {
            if (pixel + r * place.step < place.end) use(pixel + r * place.step, fetched[r]);
        }
    }
}

template <class Use> LS_DEVICE void each_pixel(const Place &place, Use use) {
#pragma unroll 1
    for (uint32_t pixel = place.first; pixel < place.end; pixel += place.step)
        use(pixel);
}

/* Gives every thread compute(c), a struct of floats, for each of its eight channels. A block
 * computes each channel's once, with coalesced reads. */
template <class Compute> LS_DEVICE const auto &per_channel(const Place &place, Compute compute) {
    using Values = decltype(compute(0U));
    __shared__ Eight<Values> of_lane[LS_TILE_CHANNELS / LS_VEC8];
    uint32_t channel = place.tile_channel + threadIdx.x;
    if (threadIdx.x < LS_TILE_CHANNELS)
        of_lane[threadIdx.x / LS_VEC8][threadIdx.x % LS_VEC8] =
            channel < place.channels ? compute(channel) : Values{};
    __syncthreads();
    return of_lane[place.lane];
}

#endif
