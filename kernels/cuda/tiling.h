/* tiling.h: how a tensor is dealt to blocks and threads.
 *
 * A thread owns a vec8, eight neighbouring channels, of every `rows`th pixel of its block's
 * chunk. No chunk crosses from one group of samples to the next. The tiling fixes the order of
 * every sum, so it follows from the descriptor alone, never from the GPU.
 */
#ifndef LS_KERNELS_CUDA_TILING_H
#define LS_KERNELS_CUDA_TILING_H

#include <stddef.h>

#include "kernels/kernel.h"

enum { LS_BLOCK_THREADS = 256, LS_VEC8 = 8 };
/* The widest tile leaves a block one thread for each of a channel's two sums. */
enum { LS_TILE_CHANNELS = LS_BLOCK_THREADS / 2 };

typedef struct {
    uint32_t channels, pixels;
    uint32_t groups, group_pixels; /* the last group may have fewer */
    uint32_t chunks, chunk_pixels; /* of each group */
    uint32_t tiles;                /* blocks that lie side by side across the channels */
    uint32_t lanes, rows;          /* of threads in a block; a lane is a vec8 wide */
} ls_tiling;

/* A depthwise convolution's weight gradient is summed in square patches of taps. A patch's sums and
 * the bias's fill these tables for each chunk. */
enum { LS_PATCH_SIDE = 3, LS_PATCH_TABLES = (LS_PATCH_SIDE * LS_PATCH_SIDE + 1) / 2 };

static inline int64_t ls_patches(const ls_window *window) {
    return ls_ceil_div(window->size.h, LS_PATCH_SIDE) * ls_ceil_div(window->size.w, LS_PATCH_SIDE);
}

/* All zeros for a kernel that is not tiled. */
ls_tiling ls_tiling_of(const ls_kernel_desc *desc);

/* For LS_REDUCE. A block has `columns` of the inner axis, of which there are `tiles`, and one of
 * the `pieces` of the reduced one. With no pieces, that is so short that a thread takes all of it.
 */
typedef struct {
    uint32_t columns, tiles, pieces;
} ls_reduction_tiling;

LS_INLINE ls_reduction_tiling ls_reduction_tiling_of(const ls_along *along) {
    enum { SHORT = 32, WIDEST = 32, ROUNDS = 16, ENOUGH_BLOCKS = 1024, MOST_PIECES = 256 };
    ls_reduction_tiling tiling = {1, 0, along->length > SHORT};
    while (tiling.columns < along->inner && tiling.columns < WIDEST)
        tiling.columns *= 2;
    tiling.tiles = (uint32_t)((along->inner + tiling.columns - 1) / tiling.columns);
    int64_t worth = along->length * tiling.columns / LS_BLOCK_THREADS / ROUNDS;
    while (tiling.pieces && tiling.pieces < MOST_PIECES && tiling.pieces <= worth / 2 &&
           along->outer * tiling.tiles * tiling.pieces < ENOUGH_BLOCKS)
        tiling.pieces *= 2;
    return tiling;
}

/* A reduction's workspace is made of tables: pairs of rows, with a float for each channel. */
LS_INLINE size_t ls_table_floats(const ls_tiling *tiling, size_t tables) {
    return tables * 2 * tiling->channels;
}

#endif
