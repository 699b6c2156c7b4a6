/* quad.cuh: how a thread reads and writes four neighbours in a flat array. */
#ifndef LS_KERNELS_CUDA_QUAD_CUH
#define LS_KERNELS_CUDA_QUAD_CUH

#include "kernels/cuda/vec8.cuh"
#include "kernels/quanta.h"

enum { QUAD = 4 };

/* Only `left` of them may exist. The others read as zero. */
template <class T> struct alignas(QUAD * sizeof(T)) Quad {
    T values[QUAD];

    LS_DEVICE bool is_whole(const T *at, int left) {
        return left >= QUAD && reinterpret_cast<uintptr_t>(at) % sizeof(Quad) == 0;
    }
    LS_DEVICE Quad from(const T *at, int left) {
        if (is_whole(at, left)) return *reinterpret_cast<const Quad *>(at);
        Quad quad;
        UNROLLED_FOR(k, QUAD)
            quad.values[k] = k < left ? at[k] : T(0.0F);
        return quad;
    }
    __device__ __forceinline__ void store(T *at, int left) const {
        if (is_whole(at, left)) {
            *reinterpret_cast<Quad *>(at) = *this;
            return;
        }
        UNROLLED_FOR(k, QUAD) {
            if (k < left) at[k] = values[k];
        }
    }
};

/* Calls use(first, left) for the thread's quads among the block's `count` elements. */
template <class Use> LS_DEVICE void each_quad(int64_t first, int count, Use use) {
#pragma unroll 1
    for (int i = int(threadIdx.x) * QUAD; i < count; i += LS_BLOCK_THREADS * QUAD)
        use(first + i, count - i);
}

/* Calls use(k, its cell) for those of a quad that exist, from element `first` of a parameter. */
template <class Use>
LS_DEVICE void each_cell(const ls_grid &grid, int64_t first, int left, Use use) {
    ls_cell cell = ls_cell_of(&grid, first);
    UNROLLED_FOR(k, QUAD) {
        if (k < left) use(k, cell);
        if (++cell.column == grid.width) cell = {cell.row + 1, 0};
    }
}

#endif
