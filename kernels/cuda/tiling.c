#include "kernels/cuda/tiling.h"

enum {
    ENOUGH_BLOCKS = 2048, /* several waves on the largest GPUs */
    ROUNDS_AT_ONCE = 4,   /* pixels that a thread has in flight */
    ROUNDS_TO_SUM = 8,    /* so that a chunk's table of sums is small beside the chunk */
    MOST_ROUNDS = 32,
};

static ls_tiling tile(ls_shape shape, int64_t group, int64_t fewest_rounds) {
    int64_t vec8s = ls_ceil_div(shape.c, LS_VEC8),
            tiles = ls_max(1, ls_ceil_div(shape.c, LS_TILE_CHANNELS));
    int64_t lanes = ls_max(1, ls_ceil_div(vec8s, tiles)), rows = LS_BLOCK_THREADS / lanes;
    int64_t pixels = shape.n * shape.h * shape.w;
    int64_t group_pixels = ls_min(group, shape.n) * shape.h * shape.w;
    int64_t rounds = pixels / rows * tiles / ENOUGH_BLOCKS / ROUNDS_AT_ONCE * ROUNDS_AT_ONCE;
    int64_t chunk_pixels = rows * ls_min(ls_max(rounds, fewest_rounds), MOST_ROUNDS);
    return (ls_tiling){.channels = (uint32_t)shape.c,
                       .pixels = (uint32_t)pixels,
                       .groups = (uint32_t)ls_ceil_div(pixels, group_pixels),
                       .group_pixels = (uint32_t)group_pixels,
                       .chunks = (uint32_t)ls_ceil_div(group_pixels, chunk_pixels),
                       .chunk_pixels = (uint32_t)chunk_pixels,
                       .tiles = (uint32_t)tiles,
                       .lanes = (uint32_t)lanes,
                       .rows = (uint32_t)rows};
}

ls_tiling ls_tiling_of(const ls_kernel_desc *desc) {
    ls_shape x = desc->x, y = desc->y;
    switch (desc->kind) {
    case LS_INPUT: return tile(y, 1, ROUNDS_AT_ONCE);
    case LS_GROUPNORM:
    case LS_GROUPNORM_GRAD: return tile(x, 1, ROUNDS_TO_SUM);
    case LS_CONV: return tile(y, y.n, ROUNDS_AT_ONCE);
    case LS_CONV_GRAD_WEIGHTS: return tile(y, y.n, ROUNDS_TO_SUM);
    case LS_NORM_MEASURE:
    case LS_NORM:
    case LS_NORM_GRAD:
    case LS_NORM_POOL_GRAD: return tile(x, ls_norm_group(desc), ROUNDS_TO_SUM);
    case LS_CONV_GRAD:
    case LS_ACTIVATION:
    case LS_ACTIVATION_GRAD:
    case LS_MAXPOOL_GRAD:
    case LS_AVGPOOL_GRAD: return tile(x, x.n, ROUNDS_AT_ONCE);
    case LS_NORM_POOL: return tile(y, ls_norm_group(desc), 1);
    case LS_MAXPOOL:
    case LS_AVGPOOL: return tile(y, y.n, 1);
    case LS_DROPOUT: return tile((ls_shape){x.n, 1, 1, ls_sample_elements(x)}, x.n, 1);
    case LS_MIX: return tile((ls_shape){ls_ceil_div(x.n, 2), x.h, x.w, x.c}, 1, ROUNDS_AT_ONCE);
    default: return (ls_tiling){0};
    }
}
