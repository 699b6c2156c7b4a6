/* product.cuh: a block's tile of a matrix product in fp32, over factors that are functions. */
#ifndef LS_KERNELS_CUDA_PRODUCT_CUH
#define LS_KERNELS_CUDA_PRODUCT_CUH

#include "kernels/cuda/reduce.cuh"

enum { QUAD = 4 };

/* Which way a factor's neighbours in memory lie, and so how threads should fetch it. */
enum Grain { ALONG_DEPTH, ACROSS_DEPTH };

/* A square of `Side` rows and columns. A thread holds `rows` rows of a quad of columns. */
template <int Side> struct Tile {
    static constexpr int side = Side, quads = Side / QUAD, rows = Side * quads / LS_BLOCK_THREADS;
    static constexpr int slice = 1024 / Side, fetches = Side * slice / LS_BLOCK_THREADS;

    uint32_t top, left;   /* of the tile */
    uint32_t row, column; /* the thread's first */
    float sums[rows][QUAD] = {};

    static int64_t count(int64_t all_rows, int64_t all_columns) {
        return ls_ceil_div(all_rows, Side) * ls_ceil_div(all_columns, Side);
    }

    __device__ Tile(uint32_t number, uint32_t all_columns) {
        uint32_t across = (all_columns + Side - 1) / Side;
        top = number / across * Side;
        left = number % across * Side;
        row = top + threadIdx.x / quads * rows;
        column = left + threadIdx.x % quads * QUAD;
    }

    /* Adds a(row, k) b(column, k) in order of k. Each gives 0 outside its matrix. Slices of k for
     * which wanted(first, end) is false are left out; all threads must agree on it. */
    template <Grain AGrain, Grain BGrain, class A, class B, class Wanted>
    __device__ void multiply(uint32_t depth, A a, B b, Wanted wanted) {
        __shared__ Staged from_a, from_b;
        for (uint32_t first = 0; first < depth; first += slice) {
            if (!wanted(first, least(first + slice, depth))) continue;
            stage<AGrain>(from_a, top, first, depth, a);
            stage<BGrain>(from_b, left, first, depth, b);
            __syncthreads();
            UNROLLED_FOR(k, slice)
                UNROLLED_FOR(r, rows)
                    UNROLLED_FOR(c, QUAD)
                        sums[r][c] += from_a.at[k][row - top + r] * from_b.at[k][column - left + c];
            __syncthreads();
        }
    }

    template <Grain AGrain, Grain BGrain, class A, class B>
    __device__ void multiply(uint32_t depth, A a, B b) {
        multiply<AGrain, BGrain>(depth, a, b, [](uint32_t, uint32_t) { return true; });
    }

    /* Calls use(row, column, sum) for each of the thread's sums inside the matrix. */
    template <class Use> __device__ void each(uint32_t all_rows, uint32_t all_columns, Use use) {
        UNROLLED_FOR(r, rows)
            UNROLLED_FOR(c, QUAD) {
                if (row + r < all_rows && column + c < all_columns)
                    use(row + r, column + c, sums[r][c]);
            }
    }

  private:
    struct alignas(16) Staged {
        float at[slice][Side + QUAD]; /* the spare quad spreads a column over the banks */
    };

    template <Grain Way, class Factor>
    static __device__ void stage(Staged &to, uint32_t start, uint32_t first, uint32_t depth,
                                 Factor factor) {
        UNROLLED_FOR(round, fetches) {
            uint32_t i = round * LS_BLOCK_THREADS + threadIdx.x;
            uint32_t k = Way == ALONG_DEPTH ? i % slice : i / Side;
            uint32_t line = Way == ALONG_DEPTH ? i / slice : i % Side;
            to.at[k][line] = first + k < depth ? factor(start + line, first + k) : 0;
        }
    }
};

#endif
