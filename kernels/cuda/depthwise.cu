/* depthwise.cu: convolutions with one filter for each channel.
 *
 * They are bound by memory, not by arithmetic, so tensor cores have nothing to offer. Here they
 * take no workspace forwards, are fused with what follows, and sum their gradients in fp32.
 * REORDERED is [tap][channel], which reads like an image with a pixel for each tap.
 */
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/window.cuh"

/* One dimension of the window. */
struct Axis {
    int taps, stride, padding, dilation, inputs, outputs;
    ls_divisor by_stride;

    /* The input under an output's tap, or -1. */
    __device__ __forceinline__ int under(int output, int tap) const {
        int input = output * stride - padding + tap * dilation;
        return tap < taps && input >= 0 && input < inputs ? input : -1;
    }
    /* The output whose tap lies on an input, or -1. */
    __device__ __forceinline__ int over(int input, int tap) const {
        int start = input + padding - tap * dilation, output = int(ls_quotient(start, by_stride));
        return tap < taps && start >= 0 && output * stride == start && output < outputs ? output
                                                                                        : -1;
    }
};

#define AXIS(work, d)                                                              \
    Axis {                                                                         \
        int((work).desc.window.size.d), int((work).desc.window.stride.d),          \
            int((work).desc.window.padding.d), int((work).desc.window.dilation.d), \
            int((work).desc.x.d), int((work).desc.y.d), (work).by_stride.d         \
    }

enum Direction { FORWARDS, BACKWARDS };

/* Forwards, the weighted sum of X under an output pixel; backwards, of DY over an input pixel. */
template <class Format, Direction Way>
LS_DEVICE Vec8 weigh(const ls_work &work, const Place &place, uint32_t pixel) {
    constexpr bool forwards = Way == FORWARDS;
    Axis down = AXIS(work, h), across = AXIS(work, w);
    Position at = forwards ? position_of(pixel, work.desc.y, work.by_y)
                           : position_of(pixel, work.desc.x, work.by_x);
    Vec8 sum = {};
#pragma unroll 1
    for (int row = 0; row < down.taps; row++) {
        int h = forwards ? down.under(at.h, row) : down.over(at.h, row);
#pragma unroll 1
        for (int column = 0; h >= 0 && column < across.taps; column += LS_PATCH_SIDE) {
            typename Format::Raw values[LS_PATCH_SIDE] = {}, weights[LS_PATCH_SIDE] = {};
            UNROLLED_FOR(i, LS_PATCH_SIDE) {
                int w = forwards ? across.under(at.w, column + i) : across.over(at.w, column + i);
                if (w < 0) continue;
                uint32_t source = forwards ? pixel_at(work.desc.x, at.n, h, w)
                                           : pixel_at(work.desc.y, at.n, h, w);
                values[i] = Format::fetch(work, forwards ? LS_X : LS_DY, place.at(source));
                weights[i] =
                    Format::fetch(work, LS_REORDERED, place.at(row * across.taps + column + i));
            }
            UNROLLED_FOR(i, LS_PATCH_SIDE) {
                Vec8 value = Format::widen(values[i]), weight = Format::widen(weights[i]);
                FOR_VEC8(k)
                    sum[k] += value[k] * weight[k];
            }
        }
    }
    return sum;
}

template <class Format> LS_KERNEL depthwise(const ls_work work) {
    Place place(work);
    const float *biases = argument<float>(work, LS_B);
    Vec8 bias = per_channel(place, [&](uint32_t c) { return biases ? biases[c] : 0; });
    each_pixel(place, [&](uint32_t pixel) {
        Vec8 sum = weigh<Format, FORWARDS>(work, place, pixel), residual = {};
        if (work.arguments[LS_RESIDUAL])
            residual = load<Format>(work, LS_RESIDUAL, place.at(pixel));
        FOR_VEC8(k)
            sum[k] = activate<Format>(work.desc.activation, sum[k] + bias[k] + residual[k]);
        Format::store(work, LS_Y, place.at(pixel), sum);
    });
}

template <class Format> LS_KERNEL depthwise_grad(const ls_work work) {
    Place place(work);
    each_pixel(place, [&](uint32_t pixel) {
        Vec8 sum = weigh<Format, BACKWARDS>(work, place, pixel), earlier = {};
        if (work.desc.gradient.adds_to_dx) earlier = load<Format>(work, LS_DX, place.at(pixel));
        FOR_VEC8(k)
            sum[k] += earlier[k];
        Format::store(work, LS_DX, place.at(pixel), sum);
    });
}

enum { PATCH_TAPS = LS_PATCH_SIDE * LS_PATCH_SIDE };

/* The row and column of a patch's first tap. */
LS_DEVICE Position corner_of(const ls_work &work, uint32_t patch) {
    uint32_t across = (uint32_t(work.desc.window.size.w) + LS_PATCH_SIDE - 1) / LS_PATCH_SIDE;
    return {0, int(patch / across * LS_PATCH_SIDE), int(patch % across * LS_PATCH_SIDE)};
}

/* A block sums one patch of taps over its chunk; the last of its sums is the bias's. */
template <class Format> LS_KERNEL sum_patches(const ls_work work) {
    uint32_t blocks = work.tiling.chunks * work.tiling.tiles, patch = blockIdx.x / blocks;
    Place place(work, blockIdx.x % blocks);
    Axis down = AXIS(work, h), across = AXIS(work, w);
    Position corner = corner_of(work, patch);
    Vec8 sums[PATCH_TAPS + 1] = {};
    each_pixel(place, [&](uint32_t pixel) {
        Position at = position_of(pixel, work.desc.y, work.by_y);
        Vec8 dy = load<Format>(work, LS_DY, place.at(pixel));
        UNROLLED_FOR(tap, PATCH_TAPS) {
            int h = down.under(at.h, corner.h + tap / LS_PATCH_SIDE),
                w = across.under(at.w, corner.w + tap % LS_PATCH_SIDE);
            typename Format::Raw raw = {};
            if (h >= 0 && w >= 0)
                raw = Format::fetch(work, LS_X, place.at(pixel_at(work.desc.x, at.n, h, w)));
            Vec8 x = Format::widen(raw);
            FOR_VEC8(k)
                sums[tap][k] += dy[k] * x[k];
        }
        FOR_VEC8(k)
            sums[PATCH_TAPS][k] += dy[k];
    });
    UNROLLED_FOR(pair, LS_PATCH_TABLES) {
        uint32_t table = (patch * LS_PATCH_TABLES + pair) * work.tiling.chunks + place.chunk;
        leave_sums(work, place, table, sums[2 * pair], sums[2 * pair + 1]);
        __syncthreads(); /* the next pair passes through the same shared memory */
    }
}

LS_KERNEL total_patches(const ls_work work) {
    Totals totals = add_tables(work, chunk_table(work, 0), work.tiling.chunks);
    if (!totals.mine) return;
    uint32_t patch = totals.set / LS_PATCH_TABLES;
    Position corner = corner_of(work, patch);
    int rows = int(work.desc.window.size.h), columns = int(work.desc.window.size.w);
    UNROLLED_FOR(which, 2) {
        int tap = int(totals.set % LS_PATCH_TABLES) * 2 + which;
        int row = corner.h + tap / LS_PATCH_SIDE, column = corner.w + tap % LS_PATCH_SIDE;
        float sum = float(which ? totals.second : totals.first), *db = argument<float>(work, LS_DB);
        if (tap == PATCH_TAPS && patch == 0 && db) db[totals.channel] = sum;
        if (tap < PATCH_TAPS && row < rows && column < columns)
            argument<float>(work, LS_DW)[(totals.channel * rows + row) * columns + column] = sum;
    }
}

void ls_cuda_depthwise(ls_launches *launches, const ls_work *work) {
    const ls_kernel_desc &desc = work->desc;
    int64_t patches = ls_patches(&desc.window);
    if (desc.kind == LS_CONV) {
        ls_add_launch(launches, LS_BY_FORMAT_AND_ACTIVATION(work, depthwise), tile_blocks(work));
    } else if (desc.kind == LS_CONV_GRAD) {
        ls_add_launch(launches, LS_BY_FORMAT(work, depthwise_grad), tile_blocks(work));
    } else {
        ls_add_launch(launches, LS_BY_FORMAT(work, sum_patches), patches * tile_blocks(work));
        ls_add_launch(launches, total_patches, total_blocks(work, patches * LS_PATCH_TABLES));
    }
}
