/* weights.cu: a convolution's parameters on their way to cuDNN, and their gradients on the way
 * back. */
#include "kernels/cuda/needs.h"
#include "kernels/cuda/reduce.cuh"

enum { VALUES_AT_ONCE = 8 };

/* Channels of one tap of one filter: in W, and with the padding that PACKED has. */
LS_INLINE uint32_t real_width(const ls_kernel_desc &desc) {
    return uint32_t(desc.conv.channels) / uint32_t(desc.conv.groups);
}

LS_INLINE uint32_t packed_width(const ls_kernel_desc &desc) {
    return uint32_t(desc.x.c) / uint32_t(desc.conv.groups);
}

LS_INLINE uint32_t filter_taps(const ls_kernel_desc &desc) {
    return uint32_t(desc.y.c * desc.window.size.h * desc.window.size.w);
}

/* Copies rows of one width to rows of another, cut short or padded with zeros. */
template <class Read, class Write>
LS_DEVICE void copy_rows(uint32_t rows, uint32_t from_width, uint32_t to_width, Read read,
                         Write write) {
    uint32_t first = blockIdx.x * LS_BLOCK_THREADS * VALUES_AT_ONCE + threadIdx.x,
             end = rows * to_width;
    if (from_width != to_width) {
#pragma unroll 1
        for (uint32_t k = 0, i = first; k < VALUES_AT_ONCE && i < end; k++, i += LS_BLOCK_THREADS)
            write(i,
                  i % to_width < from_width ? read(i / to_width * from_width + i % to_width) : 0);
        return;
    }
    float values[VALUES_AT_ONCE];
    UNROLLED_FOR(k, VALUES_AT_ONCE)
        values[k] = read(least(first + k * LS_BLOCK_THREADS, end - 1));
    UNROLLED_FOR(k, VALUES_AT_ONCE) {
        if (first + k * LS_BLOCK_THREADS < end) write(first + k * LS_BLOCK_THREADS, values[k]);
    }
}

template <class T> LS_KERNEL pack(const ls_work work) {
    copy_rows(
        filter_taps(work.desc), real_width(work.desc), packed_width(work.desc),
        [&](uint32_t i) { return argument<float>(work, LS_W)[i]; },
        [&](uint32_t i, float value) { argument<T>(work, LS_PACKED)[i] = T(value); });
}

template <class T> LS_KERNEL unpack(const ls_work work) {
    copy_rows(
        filter_taps(work.desc), packed_width(work.desc), real_width(work.desc),
        [&](uint32_t i) { return float(argument<T>(work, LS_PACKED)[i]); },
        [&](uint32_t i, float value) { argument<float>(work, LS_DW)[i] = value; });
}

template <class Format> LS_KERNEL sum_outputs(const ls_work work) {
    Place place(work);
    Octet sums = {};
    stream<Format::rounds>(
        place, [&](uint32_t pixel) { return Format::fetch(work, LS_DY, place.at(pixel)); },
        [&](uint32_t, const typename Format::Raw &raw) {
            Octet dy = Format::widen(raw);
            FOR_OCTET(k)
                sums[k] += dy[k];
        });
    leave_sums(work, place, place.chunk, sums, Octet{});
}

LS_KERNEL total_bias(const ls_work work) {
    Totals totals = add_tables(work, chunk_table(work, 0), work.tiling.chunks);
    if (totals.mine) argument<float>(work, LS_DB)[totals.channel] = float(totals.first);
}

/* A block for each filter. */
LS_KERNEL fold(const ls_work work) {
    const ls_kernel_desc &desc = work.desc;
    const float *running = argument<float>(work, LS_RUNNING), *bias = argument<float>(work, LS_B);
    uint32_t out = blockIdx.x,
             size = uint32_t(desc.window.size.h * desc.window.size.w) * real_width(desc);
    float scale =
        argument<float>(work, LS_NORM_W)[out] / sqrtf(running[desc.y.c + out] + desc.norm.eps);
    for (uint32_t i = out * size + threadIdx.x; i < (out + 1) * size; i += LS_BLOCK_THREADS)
        argument<float>(work, LS_DW)[i] = argument<float>(work, LS_W)[i] * scale;
    if (threadIdx.x) return;
    argument<float>(work, LS_DB)[out] =
        fmaf((bias ? bias[out] : 0) - running[out], scale, argument<float>(work, LS_NORM_B)[out]);
}

static void add_copy(ls_launches *launches, const ls_kernel_desc &desc, uint32_t width,
                     ls_entry *f32, ls_entry *bf16, ls_entry *f16) {
    ls_dtype dtype = ls_activation_dtype(desc.precision);
    ls_add_launch(
        launches,
        dtype == LS_BF16  ? bf16
        : dtype == LS_F16 ? f16
                          : f32,
        blocks_for_threads(ls_ceil_div(int64_t{filter_taps(desc)} * width, VALUES_AT_ONCE)));
}

void ls_cuda_pack(ls_launches *launches, const ls_work *work) {
    add_copy(launches, work->desc, packed_width(work->desc), pack<float>, pack<__nv_bfloat16>,
             pack<__half>);
}

void ls_cuda_after_conv_grad_weights(ls_launches *launches, const ls_work *work) {
    const ls_kernel_desc &desc = work->desc;
    if (ls_cuda_packed_bytes(&desc))
        add_copy(launches, desc, real_width(desc), unpack<float>, unpack<__nv_bfloat16>,
                 unpack<__half>);
    if (!ls_has_role(&desc, LS_DB)) return;
    ls_add_launch(launches, LS_BY_FORMAT(work, sum_outputs), tile_blocks(work));
    ls_add_launch(launches, total_bias, total_blocks(work, 1));
}

void ls_cuda_fold(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, fold, work->desc.y.c);
}
