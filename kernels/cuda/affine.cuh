/* affine.cuh: what a batch norm or a group norm does to one channel of one group of samples. */
#ifndef LS_KERNELS_CUDA_AFFINE_CUH
#define LS_KERNELS_CUDA_AFFINE_CUH

#include "kernels/cuda/vec8.cuh"

LS_INLINE bool is_groupnorm(const ls_kernel_desc &desc) {
    return desc.kind == LS_GROUPNORM || desc.kind == LS_GROUPNORM_GRAD;
}

struct Statistics {
    float mean, inverse_deviation;
};

/* A group norm's tiling has a group for each sample. */
LS_DEVICE Statistics statistics_of(const ls_work &work, uint32_t group, uint32_t channel) {
    const float *stats = argument<float>(work, LS_STATS);
    uint32_t channels = work.tiling.channels, count = uint32_t(work.desc.count);
    if (is_groupnorm(work.desc)) {
        stats += 2 * size_t{group * count + channel / (channels / count)};
        return {stats[0], stats[1]};
    }
    stats += ls_table_floats(&work.tiling, group);
    return {stats[channel], stats[channels + channel]};
}

struct Affine {
    float mean, scale, bias;

    /* The backward pass repeats this to learn what the activation did, and must get the same bits.
     * Folding the mean into the bias would lose them where it is large beside the deviation. */
    __device__ __forceinline__ float operator()(float x) const {
        return fmaf(x - mean, scale, bias);
    }
};

LS_DEVICE Affine affine_of(const ls_work &work, uint32_t group, uint32_t channel) {
    Statistics statistics = statistics_of(work, group, channel);
    return {statistics.mean, statistics.inverse_deviation * argument<float>(work, LS_W)[channel],
            argument<float>(work, LS_B)[channel]};
}

#endif
