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

/* What an optimizer has of a quad of the flat parameters. */
template <ls_optimizer_kind Kind> struct QuadState {
    Quad<float> weight, gradient, first = {}, second = {};
    int64_t first_at, second_at;
    int kept;

    __device__ __forceinline__ QuadState(const ls_work &work, const ls_scale &scale, ls_gain gain,
                                         int64_t i, int left) {
        ls_optimizer optimizer = work.desc.optimizer;
        optimizer.kind = Kind;
        kept = ls_moment_count(&optimizer);
        first_at = i - optimizer.shard.first;
        second_at = first_at + optimizer.shard.end - optimizer.shard.first;
        auto sums = Quad<int32_t>::from(argument<int32_t>(work, LS_SUMS) + first_at, left);
        weight = Quad<float>::from(argument<float>(work, LS_W) + first_at, left);
        Quad<float> quanta = quanta_at(work, scale, i, left);
        const float *moments = argument<float>(work, LS_MOMENTS);
        if (kept > 0) first = Quad<float>::from(moments + first_at, left);
        if (kept > 1) second = Quad<float>::from(moments + second_at, left);
        UNROLLED_FOR(k, QUAD)
            gradient.values[k] = ls_from_quanta(sums.values[k], quanta.values[k], gain);
    }

    __device__ __forceinline__ ls_weight_state operator[](int k) const {
        return {weight.values[k], gradient.values[k], first.values[k], second.values[k]};
    }
};

LS_DEVICE ls_step_terms terms_of(const ls_work &work, const ls_block &block) {
    return ls_step_terms_of(work.desc.optimizer,
                            argument<ls_scale>(work, LS_SCALES)[block.parameter],
                            argument<ls_control>(work, LS_CONTROL));
}

LS_DEVICE ls_norms norms_over_block(ls_norms own) {
    double weights = over_block(own.weights, Sum());
    __syncthreads();
    return {weights, over_block(own.direction, Sum())};
}

template <ls_optimizer_kind Kind> LS_KERNEL block_norms(const ls_work work) {
    ls_block block = argument<ls_block>(work, LS_TABLE)[blockIdx.x];
    ls_verdict verdict = *argument<ls_verdict>(work, LS_VERDICT);
    ls_step_terms by = terms_of(work, block);
    ls_gain gain = ls_gain_of(&verdict);
    ls_norms sum = {};
    each_quad(block.first, verdict.apply ? block.count : 0, [&](int64_t i, int left) {
        QuadState<Kind> quad(work, by.scale, gain, i, left);
        UNROLLED_FOR(k, QUAD) {
            ls_weight_state at = quad[k];
            double direction = k < left ? ls_direction(Kind, &at, &by) : 0;
            sum.weights += double(at.weight) * at.weight;
            sum.direction += direction * direction;
        }
    });
    sum = norms_over_block(sum);
    if (threadIdx.x == 0) argument<ls_norms>(work, LS_SQUARES)[blockIdx.x] = sum;
}

/* The first block of each tensor does the work. */
LS_KERNEL trust(const ls_work work) {
    const ls_block *blocks = argument<ls_block>(work, LS_TABLE);
    const ls_norms *squares = argument<ls_norms>(work, LS_SQUARES);
    int32_t parameter = blocks[blockIdx.x].parameter;
    if (!argument<ls_verdict>(work, LS_VERDICT)->apply) return;
    if (blockIdx.x && blocks[blockIdx.x - 1].parameter == parameter) return;
    ls_norms sum = {};
    for (int64_t b = blockIdx.x + threadIdx.x;
         b < work.desc.count && blocks[b].parameter == parameter; b += LS_BLOCK_THREADS) {
        sum.weights += squares[b].weights;
        sum.direction += squares[b].direction;
    }
    sum = norms_over_block(sum);
    if (threadIdx.x) return;
    ls_scale &scale = argument<ls_scale>(work, LS_SCALES)[parameter];
    scale.trust = ls_trust_of(&work.desc.optimizer, scale.weight_decay, sum);
}

template <ls_optimizer_kind Kind> LS_KERNEL update(const ls_work work) {
    ls_block block = argument<ls_block>(work, LS_TABLE)[blockIdx.x];
    ls_verdict verdict = *argument<ls_verdict>(work, LS_VERDICT);
    ls_step_terms by = terms_of(work, block);
    if (!verdict.apply || by.scale.frozen) return;
    ls_gain gain = ls_gain_of(&verdict);
    float *moments = argument<float>(work, LS_MOMENTS);
    each_quad(block.first, block.count, [&](int64_t i, int left) {
        QuadState<Kind> quad(work, by.scale, gain, i, left);
        UNROLLED_FOR(k, QUAD) {
            ls_weight_state at = quad[k];
            quad.weight.values[k] = ls_optimizer_step(Kind, &at, &by);
            quad.first.values[k] = at.first;
            quad.second.values[k] = at.second;
        }
        quad.weight.store(argument<float>(work, LS_W) + quad.first_at, left);
        if (quad.kept > 0) quad.first.store(moments + quad.first_at, left);
        if (quad.kept > 1) quad.second.store(moments + quad.second_at, left);
    });
}

LS_KERNEL average(const ls_work work) {
    if (!argument<ls_verdict>(work, LS_VERDICT)->apply) return;
    float share = argument<ls_control>(work, LS_CONTROL)->average_share;
    float *averages = argument<float>(work, LS_AVERAGES);
    int64_t first = int64_t{blockIdx.x} * LS_BLOCK_ELEMENTS, rest = work.desc.count - first;
    each_quad(first, rest < LS_BLOCK_ELEMENTS ? int(rest) : LS_BLOCK_ELEMENTS,
              [&](int64_t i, int left) {
                  auto weight = Quad<float>::from(argument<float>(work, LS_W) + i, left);
                  auto own = Quad<float>::from(averages + i, left);
                  UNROLLED_FOR(k, QUAD)
                      own.values[k] = ls_averaged(own.values[k], weight.values[k], share);
                  own.store(averages + i, left);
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

void ls_cuda_block_norms(ls_launches *launches, const ls_work *work) {
    ls_entry *for_lamb = block_norms<LS_LAMB>, *for_lars = block_norms<LS_LARS>;
    ls_add_launch(launches, work->desc.optimizer.kind == LS_LAMB ? for_lamb : for_lars,
                  work->desc.count);
}

void ls_cuda_trust(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, trust, work->desc.count);
}

void ls_cuda_average(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, average, ls_ceil_div(work->desc.count, LS_BLOCK_ELEMENTS));
}
