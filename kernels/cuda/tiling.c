#include "kernels/cuda/tiling.h"

enum {
    MOST_LANES = LS_BLOCK_THREADS / LS_OCTET, /* so that a block has a thread for each channel */
    ENOUGH_BLOCKS = 2048,                     /* several waves on the largest GPUs */
    ROUNDS_AT_ONCE = 4,                       /* pixels that a thread has in flight */
    MOST_ROUNDS = 32,
};

static ls_tiling tile(ls_shape shape, int64_t group, int64_t fewest_rounds) {
    int64_t octets = ls_ceil_div(shape.c, LS_OCTET), tiles = ls_ceil_div(octets, MOST_LANES);
    int64_t lanes = ls_ceil_div(octets, tiles), rows = LS_BLOCK_THREADS / lanes;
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
    ls_pair size = desc->window.size;
    switch (desc->kind) {
    case LS_INPUT:
    case LS_GROUPNORM:
    case LS_GROUPNORM_GRAD: return tile(y, 1, ROUNDS_AT_ONCE);
    case LS_PACK_FOR_CONV:
    case LS_PACK_FOR_CONV_GRAD:
        return tile((ls_shape){y.c, size.h, size.w, x.c / desc->conv.groups}, y.c, 1);
    case LS_CONV:
    case LS_CONV_GRAD_WEIGHTS: return tile(y, y.n, ROUNDS_AT_ONCE);
    case LS_NORM_MEASURE:
    case LS_NORM:
    case LS_NORM_GRAD:
    case LS_NORM_POOL_GRAD: return tile(x, ls_norm_group(desc), ROUNDS_AT_ONCE);
    case LS_ACTIVATION:
    case LS_ACTIVATION_GRAD:
    case LS_MAXPOOL_GRAD:
    case LS_AVGPOOL_GRAD: return tile(x, x.n, ROUNDS_AT_ONCE);
    case LS_NORM_POOL: return tile(y, ls_norm_group(desc), 1);
    case LS_MAXPOOL:
    case LS_AVGPOOL: return tile(y, y.n, 1);
    case LS_DROPOUT: return tile((ls_shape){x.n, 1, 1, ls_sample_elements(x)}, x.n, 1);
    default: return (ls_tiling){0};
    }
}
