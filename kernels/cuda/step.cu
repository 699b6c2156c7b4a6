/* step.cu: the way from a step's summed gradients to new weights. */
#include "kernels/cuda/quad.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/optimizer.h"
#include "kernels/tally.h"

LS_KERNEL find_places(const ls_work work) {
    uint32_t i = thread_number();
    if (i >= work.desc.count) return;
    argument<uint8_t>(work, LS_PLACES)[i] = ls_tally_place(argument<ls_tally>(work, LS_TALLY)[i]);
}

LS_KERNEL align_tallies(const ls_work work) {
    uint32_t i = thread_number();
    if (i >= work.desc.count) return;
    ls_tally &tally = argument<ls_tally>(work, LS_TALLY)[i];
    tally =
        ls_tally_aligned(tally, argument<uint8_t>(work, LS_PLACES)[i], work.desc.sums.keeps_places);
}

LS_KERNEL check_step(const ls_work work) {
    const uint8_t *bounds = argument<uint8_t>(work, LS_BOUNDS);
    const uint8_t *codes = argument<uint8_t>(work, LS_CODES);
    const ls_control control = *argument<ls_control>(work, LS_CONTROL);
    int flaws = 0;
#pragma unroll 8
    for (int64_t i = threadIdx.x; i < work.desc.sums.lines; i += LS_BLOCK_THREADS)
        flaws |= ls_line_overflows(bounds[i], codes[i], &control);
#pragma unroll 1
    for (int64_t i = threadIdx.x; i < work.desc.count; i += LS_BLOCK_THREADS) {
        const ls_scale &scale = argument<ls_scale>(work, LS_SCALES)[i];
        flaws |= !scale.frozen &&
                 !ls_tensor_is_served(bounds[scale.first_line], codes[scale.first_line], &control);
    }
    flaws = over_block(flaws, Sum());
    if (threadIdx.x) return;
    *argument<ls_verdict>(work, LS_VERDICT) =
        ls_verdict_of(!flaws, argument<ls_totals>(work, LS_TALLY), &control);
}

/* The ls_quantum of each of a quad of the flat parameters. */
LS_DEVICE Quad<float> quanta_at(const ls_work &work, const ls_scale &scale, int64_t i, int left) {
    const uint8_t *codes = argument<uint8_t>(work, LS_CODES) + scale.first_line;
    Quad<float> quanta = {};
    each_cell(scale.grid, i - scale.first, left, [&](int k, ls_cell cell) {
        quanta.values[k] = ls_quantum(ls_code_at(codes, &scale.grid, cell));
    });
    return quanta;
}

LS_KERNEL block_squares(const ls_work work) {
    ls_block block = argument<ls_block>(work, LS_TABLE)[blockIdx.x];
    ls_scale scale = argument<ls_scale>(work, LS_SCALES)[block.parameter];
    double sum = 0;
    each_quad(block.first, block.count, [&](int64_t i, int left) {
        int64_t at = i - work.desc.optimizer.shard.first;
        auto sums = Quad<int32_t>::from(argument<int32_t>(work, LS_SUMS) + at, left);
        Quad<float> quanta = quanta_at(work, scale, i, left);
        UNROLLED_FOR(k, QUAD) {
            double gradient = double(sums.values[k]) * quanta.values[k];
            sum += gradient * gradient;
        }
    });
    sum = over_block(sum, Sum()) * LS_QUANTUM_REST * LS_QUANTUM_REST;
    if (threadIdx.x == 0) argument<double>(work, LS_SQUARES)[blockIdx.x] = sum;
}

/* The order of this sum is not the reference's, but it too follows from the count alone. */
LS_KERNEL clip(const ls_work work) {
    double sum = 0;
    for (int64_t b = threadIdx.x; b < work.desc.count; b += LS_BLOCK_THREADS)
        sum += argument<double>(work, LS_SQUARES)[b];
    sum = over_block(sum, Sum());
    if (threadIdx.x) return;
    double &factor = argument<ls_verdict>(work, LS_VERDICT)->factor;
    factor = ls_clipped_factor(factor, sum, work.desc.clip_norm);
}

template <ls_optimizer_kind Kind> LS_KERNEL update(const ls_work work) {
    ls_optimizer optimizer = work.desc.optimizer;
    ls_block block = argument<ls_block>(work, LS_TABLE)[blockIdx.x];
    ls_scale scale = argument<ls_scale>(work, LS_SCALES)[block.parameter];
    ls_verdict verdict = *argument<ls_verdict>(work, LS_VERDICT);
    if (!verdict.apply || scale.frozen) return;
    ls_gain gain = ls_gain_of(&verdict);
    optimizer.kind = Kind;
    int kept = ls_moment_count(&optimizer);
    ls_step_terms by = {optimizer, scale, argument<ls_control>(work, LS_CONTROL)->learning_rate};
    float *weights = argument<float>(work, LS_W), *moments = argument<float>(work, LS_MOMENTS);
    each_quad(block.first, block.count, [&](int64_t i, int left) {
        int64_t first_at = i - optimizer.shard.first,
                second_at = first_at + optimizer.shard.end - optimizer.shard.first;
        auto sums = Quad<int32_t>::from(argument<int32_t>(work, LS_SUMS) + first_at, left);
        Quad<float> weight = Quad<float>::from(weights + first_at, left), first = {}, second = {};
        Quad<float> quanta = quanta_at(work, scale, i, left);
        if (kept > 0) first = Quad<float>::from(moments + first_at, left);
        if (kept > 1) second = Quad<float>::from(moments + second_at, left);
        UNROLLED_FOR(k, QUAD) {
            ls_weight_state at = {weight.values[k],
                                  ls_from_quanta(sums.values[k], quanta.values[k], gain),
                                  first.values[k], second.values[k]};
            weight.values[k] = ls_optimizer_step(Kind, &at, &by);
            first.values[k] = at.first;
            second.values[k] = at.second;
        }
        weight.store(weights + first_at, left);
        if (kept > 0) first.store(moments + first_at, left);
        if (kept > 1) second.store(moments + second_at, left);
    });
}

void ls_cuda_tallies(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, work->desc.kind == LS_FIND_PLACES ? find_places : align_tallies,
                  blocks_for_threads(work->desc.count));
}

void ls_cuda_check_step(ls_launches *launches, const ls_work *) {
    ls_add_launch(launches, check_step, 1);
}

void ls_cuda_block_squares(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, block_squares, work->desc.count);
}

void ls_cuda_clip(ls_launches *launches, const ls_work *) {
    ls_add_launch(launches, clip, 1);
}

void ls_cuda_update(ls_launches *launches, const ls_work *work) {
#define UPDATE_OF(kind, ...) update<LS_##kind>,
    ls_entry *updates[] = {LS_OPTIMIZERS(UPDATE_OF)};
    ls_add_launch(launches, updates[work->desc.optimizer.kind], work->desc.count);
}
