/* weights.cu: what cuDNN leaves undone of a convolution's parameters and their gradients. */
#include "kernels/cuda/needs.h"
#include "kernels/cuda/reduce.cuh"

/* Channels of one tap of one filter, without the padding that REORDERED has. */
LS_INLINE uint32_t real_width(const ls_kernel_desc &desc) {
    return uint32_t(desc.conv.channels) / uint32_t(desc.conv.groups);
}

LS_INLINE uint32_t weight_count(const ls_kernel_desc &desc) {
    return uint32_t(desc.y.c * ls_taps(&desc)) * real_width(desc);
}

/* REORDERED is the gradient as cuDNN wrote it. */
LS_KERNEL restore_order(const ls_work work) {
    uint32_t i = thread_number(), width = real_width(work.desc);
    uint32_t padded = uint32_t(work.desc.x.c) / uint32_t(work.desc.conv.groups);
    if (i < weight_count(work.desc))
        argument<float>(work, LS_DW)[i] =
            load_one(work, LS_REORDERED, i / width * padded + i % width);
}

template <class Format> LS_KERNEL sum_outputs(const ls_work work) {
    Place place(work);
    Vec8 sums = {};
    stream<Format::rounds>(
        place, [&](uint32_t pixel) { return Format::fetch(work, LS_DY, place.at(pixel)); },
        [&](uint32_t, const typename Format::Raw &raw) {
            Vec8 dy = Format::widen(raw);
            FOR_VEC8(k)
                sums[k] += dy[k];
        });
    leave_sums(work, place, place.chunk, sums, Vec8{});
}

LS_KERNEL total_bias(const ls_work work) {
    Totals totals = add_tables(work, chunk_table(work, 0), work.tiling.chunks);
    if (totals.mine) argument<float>(work, LS_DB)[totals.channel] = float(totals.first);
}

/* A block for each filter. */
LS_KERNEL fold(const ls_work work) {
    const ls_kernel_desc &desc = work.desc;
    const float *running = argument<float>(work, LS_RUNNING), *bias = argument<float>(work, LS_B);
    uint32_t out = blockIdx.x, size = uint32_t(ls_taps(&desc)) * real_width(desc);
    float scale =
        argument<float>(work, LS_NORM_W)[out] / sqrtf(running[desc.y.c + out] + desc.norm.eps);
    for (uint32_t i = out * size + threadIdx.x; i < (out + 1) * size; i += LS_BLOCK_THREADS)
        argument<float>(work, LS_DW)[i] = argument<float>(work, LS_W)[i] * scale;
    if (threadIdx.x) return;
    argument<float>(work, LS_DB)[out] =
        fmaf((bias ? bias[out] : 0) - running[out], scale, argument<float>(work, LS_NORM_B)[out]);
}

void ls_cuda_after_conv_grad_weights(ls_launches *launches, const ls_work *work) {
    const ls_kernel_desc &desc = work->desc;
    if (ls_cuda_staged_bytes(&desc))
        ls_add_launch(launches, restore_order, blocks_for_threads(weight_count(desc)));
    if (!ls_has_role(&desc, LS_DB)) return;
    ls_add_launch(launches, LS_BY_FORMAT(work, sum_outputs), tile_blocks(work));
    ls_add_launch(launches, total_bias, total_blocks(work, 1));
}

void ls_cuda_fold(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, fold, work->desc.y.c);
}
