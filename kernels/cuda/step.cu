/* step.cu: the way from a step's summed gradients to new weights. */
#include "kernels/cuda/quad.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/optimizer.h"

LS_KERNEL judge(const ls_work work) {
    const uint32_t *largest = argument<uint32_t>(work, LS_BOUNDS);
    const ls_control *control = argument<ls_control>(work, LS_CONTROL);
    const ls_totals *totals = argument<ls_totals>(work, LS_TALLY);
    int flaws = totals->failures || !ls_magnitude_is_finite(largest[work.desc.count]);
#pragma unroll 1
    for (int64_t i = threadIdx.x; i < work.desc.count; i += LS_BLOCK_THREADS)
        flaws |= !ls_magnitude_is_finite(largest[i]) ||
                 !ls_quantum_serves(argument<ls_scale>(work, LS_SCALES)[i].quantum,
                                    ls_bound(largest[i], control), control);
    flaws = over_block(flaws, Sum());
    if (threadIdx.x) return;
    double weight = ls_wide_value(totals->weight);
    *argument<ls_verdict>(work, LS_VERDICT) = {
        !flaws, weight > 0 ? float(double(control->samples) / weight) : 0};
}

LS_KERNEL block_squares(const ls_work work) {
    ls_block block = argument<ls_block>(work, LS_TABLE)[blockIdx.x];
    double sum = 0, quantum = argument<ls_scale>(work, LS_SCALES)[block.parameter].quantum;
    each_quad(block.first, block.count, [&](int64_t i, int left) {
        auto sums = Quad<int32_t>::from(argument<int32_t>(work, LS_SUMS) + i, left);
        UNROLLED_FOR(k, QUAD)
            sum += double(sums.values[k]) * sums.values[k];
    });
    sum = over_block(sum, Sum());
    if (threadIdx.x == 0) argument<double>(work, LS_SQUARES)[blockIdx.x] = sum * quantum * quantum;
}

/* The order of this sum is not the reference's, but it too follows from the count alone. */
LS_KERNEL clip(const ls_work work) {
    double sum = 0;
    for (int64_t b = threadIdx.x; b < work.desc.count; b += LS_BLOCK_THREADS)
        sum += argument<double>(work, LS_SQUARES)[b];
    sum = over_block(sum, Sum());
    if (threadIdx.x) return;
    float &factor = argument<ls_verdict>(work, LS_VERDICT)->factor;
    factor *= float(fmin(1.0, work.desc.clip_norm / (sqrt(sum) * factor + 1e-6)));
}

template <bool Adam> LS_KERNEL update(const ls_work work) {
    ls_optimizer optimizer = work.desc.optimizer;
    ls_block block = argument<ls_block>(work, LS_TABLE)[blockIdx.x];
    ls_scale scale = argument<ls_scale>(work, LS_SCALES)[block.parameter];
    ls_verdict verdict = *argument<ls_verdict>(work, LS_VERDICT);
    if (!verdict.apply || scale.frozen) return;
    float rate = argument<ls_control>(work, LS_CONTROL)->learning_rate;
    float *weights = argument<float>(work, LS_W), *moments = argument<float>(work, LS_MOMENTS);
    each_quad(block.first, block.count, [&](int64_t i, int left) {
        int64_t first_at = i - optimizer.shard.first,
                second_at = first_at + optimizer.shard.end - optimizer.shard.first;
        auto sums = Quad<int32_t>::from(argument<int32_t>(work, LS_SUMS) + i, left);
        Quad<float> weight = Quad<float>::from(weights + i, left), first = {}, second = {};
        if (moments) first = Quad<float>::from(moments + first_at, left);
        if (Adam) second = Quad<float>::from(moments + second_at, left);
        UNROLLED_FOR(k, QUAD) {
            float gradient = float(sums.values[k]) * (scale.quantum * verdict.factor);
            weight.values[k] =
                Adam ? ls_adam_step(weight.values[k], gradient, &first.values[k], &second.values[k],
                                    &optimizer, &scale, rate)
                     : ls_sgd_step(weight.values[k], gradient, &first.values[k], &optimizer, rate);
        }
        weight.store(weights + i, left);
        if (moments) first.store(moments + first_at, left);
        if (Adam) second.store(moments + second_at, left);
    });
}

void ls_cuda_judge(ls_launches *launches, const ls_work *) {
    ls_add_launch(launches, judge, 1);
}

void ls_cuda_block_squares(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, block_squares, work->desc.count);
}

void ls_cuda_clip(ls_launches *launches, const ls_work *) {
    ls_add_launch(launches, clip, 1);
}

void ls_cuda_update(ls_launches *launches, const ls_work *work) {
    ls_entry *sgd = update<false>, *adam = update<true>;
    ls_add_launch(launches, work->desc.optimizer.kind == LS_SGD ? sgd : adam, work->desc.count);
}
