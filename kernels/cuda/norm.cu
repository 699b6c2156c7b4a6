/* norm.cu: batch norm and group norm, forwards. */
#include "kernels/cuda/affine.cuh"
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/tally.h"

/* Sums are of deviations from a group's first pixel: one pass, yet no cancellation where the mean
 * is large. */
LS_DEVICE float pivot_of(const ls_work &work, uint32_t group, uint32_t channel) {
    return load_one(work, LS_X, group * work.tiling.group_pixels * work.tiling.channels + channel);
}

template <class Format> LS_LEAN_KERNEL sum_deviations(const ls_work work) {
    Place place(work, from_the_end());
    Vec8 pivots = {}, sums = {}, squares = {};
    if (place.first < place.end)
        pivots = load<Format>(work, LS_X, place.at(place.group * work.tiling.group_pixels));
    stream<Format::rounds>(
        place, [&](uint32_t pixel) { return Format::fetch(work, LS_X, place.at(pixel)); },
        [&](uint32_t, const typename Format::Raw &raw) {
            Vec8 x = Format::widen(raw);
            FOR_VEC8(k) {
                float deviation = x[k] - pivots[k];
                sums[k] += deviation;
                squares[k] += deviation * deviation;
            }
        });
    leave_sums(work, place, place.chunk, sums, squares);
}

LS_DEVICE float inverse_deviation(const ls_work &work, double variance) {
    return float(1 / sqrt(variance + work.desc.norm.eps));
}

/* For the rare channel whose squares no float can hold. One thread takes its sums again. */
LS_DEVICE void sum_in_doubles(Totals &totals, const ls_work &work, double pivot) {
    uint32_t first = totals.set * work.tiling.group_pixels;
    totals.first = totals.second = 0;
#pragma unroll 1
    for (uint32_t pixel = first; pixel < first + pixels_of_group(work.tiling, totals.set);
         pixel++) {
        double deviation =
            load_one(work, LS_X, pixel * work.tiling.channels + totals.channel) - pivot;
        totals.first += deviation;
        totals.second += deviation * deviation;
    }
}

LS_DEVICE double variance_of(const Totals &totals, double count) {
    double offset = totals.first / count, variance = totals.second / count - offset * offset;
    return variance < 0 ? 0 : variance;
}

/* Words join to the same result in any order, so these atomics keep a run repeatable. */
LS_DEVICE void add_to_tally(ls_tally *tally, double value) {
    ls_tally term = ls_tally_of(value);
    UNROLLED_FOR(k, 2) {
        auto *word = reinterpret_cast<unsigned long long *>(&tally->words[k]);
        unsigned long long seen = 0, assumed;
        do {
            assumed = seen;
            seen = atomicCAS(word, assumed, ls_join_words(int64_t(assumed), term.words[k]));
        } while (seen != assumed);
    }
}

/* A batch norm's STATS and TALLY. A group norm gets the totals as they are. */
LS_KERNEL finish_channels(const ls_work work) {
    Totals totals = add_tables(work, chunk_table(work, 0), work.tiling.chunks);
    if (!totals.mine) return;
    uint32_t channels = work.tiling.channels, group = totals.set, channel = totals.channel;
    double count = pixels_of_group(work.tiling, group), pivot = pivot_of(work, group, channel);
    if (!isfinite(totals.second)) sum_in_doubles(totals, work, pivot);
    double offset = totals.first / count, variance = variance_of(totals, count);
    if (is_groupnorm(work.desc)) {
        group_table(work, group)[channel] = float(offset);
        group_table(work, group)[channels + channel] = float(variance);
        return;
    }
    double mean = pivot + offset;
    float *stats = argument<float>(work, LS_STATS) + ls_table_floats(&work.tiling, group);
    stats[channel] = float(mean);
    stats[channels + channel] = inverse_deviation(work, variance);
    if (count < 2) return;
    ls_tally *tally = argument<ls_tally>(work, LS_TALLY);
    double samples = count / double(work.desc.x.h * work.desc.x.w);
    add_to_tally(&tally[channel], samples * mean);
    add_to_tally(&tally[channels + channel], samples * variance * count / (count - 1));
    if (channel == 0) add_to_tally(&tally[2 * size_t{channels}], samples);
}

/* A warp joins the channels of one group of one sample. */
LS_KERNEL join_channels(const ls_work work) {
    uint32_t channels = work.tiling.channels, count = uint32_t(work.desc.count);
    uint32_t width = channels / count, sample = warp_number() / count;
    if (sample >= work.tiling.groups) return;
    uint32_t first = warp_number() % count * width;
    const float *table = group_table(work, sample);
    double pivot = pivot_of(work, sample, first), sum = 0, squares = 0;
#pragma unroll 1
    for (uint32_t c = first + threadIdx.x % WARP; c < first + width; c += WARP) {
        double deviation = pivot_of(work, sample, c) - pivot + table[c];
        sum += deviation;
        squares += deviation * deviation + table[channels + c];
    }
    double offset = over_warp(sum, Sum()) / width;
    double variance = over_warp(squares, Sum()) / width - offset * offset;
    if (threadIdx.x % WARP) return;
    float *stats = argument<float>(work, LS_STATS) + 2 * size_t{warp_number()};
    stats[0] = float(pivot + offset);
    stats[1] = inverse_deviation(work, variance < 0 ? 0 : variance);
}

template <class Format, class Epilogue> LS_LEAN_KERNEL normalize(const ls_work work) {
    Place place(work);
    auto affine = per_channel(place, [&](uint32_t c) { return affine_of(work, place.group, c); });
    stream_activated<Format, Epilogue>(work, place, [&](int k, float x) { return affine[k](x); });
}

/* The residual's bias has joined the other, to save registers. */
struct TwoNorms : Affine {
    float residual_mean, residual_scale;
};

template <class Format, class Epilogue> LS_LEAN_KERNEL normalize_both(const ls_work work) {
    Place place(work);
    auto both = per_channel(place, [&](uint32_t c) {
        const float *stats =
            argument<float>(work, LS_NORM_STATS) + ls_table_floats(&work.tiling, place.group);
        Affine affine = affine_of(work, place.group, c);
        affine.bias += argument<float>(work, LS_NORM_B)[c];
        return TwoNorms{affine, stats[c],
                        stats[place.channels + c] * argument<float>(work, LS_NORM_W)[c]};
    });
    stream_activated<Format, Epilogue>(
        work, place, [&](int k, float x) { return both[k](x); },
        [&](int k, float x) { return (x - both[k].residual_mean) * both[k].residual_scale; });
}

LS_KERNEL recall(const ls_work work) {
    uint32_t channels = uint32_t(work.desc.x.c), c = thread_number();
    if (c >= channels) return;
    const float *running = argument<float>(work, LS_RUNNING);
    float *stats = argument<float>(work, LS_STATS);
    stats[c] = running[c];
    stats[channels + c] = inverse_deviation(work, running[channels + c]);
}

void ls_cuda_norm_measure(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, LS_BY_FORMAT(work, sum_deviations), tile_blocks(work));
    ls_add_launch(launches, finish_channels, total_blocks(work, work->tiling.groups));
}

void ls_cuda_norm(ls_launches *launches, const ls_work *work) {
    auto instances = LS_INSTANCES(normalize<Format, Epilogue>);
    ls_entry *entry = ls_has_role(&work->desc, LS_NORM_STATS)
                          ? by_clamp<true>(work, LS_INSTANCES(normalize_both<Format, Epilogue>))
                      : ls_has_role(&work->desc, LS_RESIDUAL) ? by_clamp<true>(work, instances)
                                                              : by_activation(work, instances);
    ls_add_launch(launches, entry, tile_blocks(work));
}

void ls_cuda_groupnorm(ls_launches *launches, const ls_work *work) {
    ls_cuda_norm_measure(launches, work);
    ls_add_launch(launches, join_channels, blocks_for_warps(work->desc.x.n * work->desc.count));
    ls_cuda_norm(launches, work);
}

void ls_cuda_norm_recall(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, recall, blocks_for_threads(work->desc.x.c));
}
