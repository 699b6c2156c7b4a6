/* loss.cu: each sample's loss, and its gradient. A warp takes a sample, or a run of its pixels. */
#include "kernels/cuda/reduce.cuh"
#include "kernels/mix.h"
#include "kernels/pixel_loss.h"

#define FOR_SCORES(c, work)                                                                  \
    _Pragma("unroll 1") for (uint32_t c = threadIdx.x % WARP; c < uint32_t((work).desc.x.c); \
                             c += WARP)

LS_DEVICE void store_gradient(const ls_work &work, uint32_t i, double gradient) {
    double factor = argument<ls_control>(work, LS_CONTROL)->loss_factor;
    if (work.arguments[LS_DX]) store_one(work, LS_DX, i, float(gradient * factor));
}

/* Integers add to the same sum in any order, so these atomics keep a run repeatable. */
LS_DEVICE void add_integer(int64_t *sum, int64_t term) {
    if (term) atomicAdd(reinterpret_cast<unsigned long long *>(sum), uint64_t(term));
}

LS_DEVICE void add_exactly(ls_exact_sum *sum, double value) {
    ls_exact_term term = ls_exact_term_of(value);
    if (term.first < 0) return add_integer(&sum->not_finite, 1);
    UNROLLED_FOR(k, LS_TERM_DIGITS)
        add_integer(&sum->digits[term.first + k], term.digits[k]);
}

LS_DEVICE void record(const ls_work &work, double loss, double weight) {
    if (threadIdx.x % WARP) return;
    add_exactly(argument<ls_exact_sum>(work, LS_TALLY), loss);
    add_exactly(argument<ls_exact_sum>(work, LS_TALLY) + 1, weight);
}

LS_KERNEL cross_entropy(const ls_work work) {
    if (warp_number() >= work.desc.x.n) return;
    uint32_t first = warp_number() * uint32_t(work.desc.x.c);
    const uint32_t *labels = argument<uint32_t>(work, LS_TARGETS);
    uint32_t label = labels[warp_number()],
             partners = labels[ls_partner_of(warp_number(), work.desc.x.n)];
    ls_mixing mixing = argument<ls_control>(work, LS_CONTROL)->mixing;
    const float *weights = argument<float>(work, LS_TABLE);
    float smoothing = work.desc.loss.smoothing, spread = smoothing / float(work.desc.x.c);
    auto weight_of = [&](uint32_t c) { return weights ? double(weights[c]) : 1; };
    auto share_of = [&](uint32_t c) {
        float target = float(ls_mixed_target(&mixing, c == label, c == partners));
        return weight_of(c) * (spread + target * (1 - smoothing));
    };

    float top = -INFINITY;
    FOR_SCORES(c, work)
        top = fmaxf(top, load_one(work, LS_X, first + c));
    top = over_warp(top, Greatest());
    /* In double, so that a sure answer keeps its small loss and gradient. */
    auto score_of = [&](uint32_t c) { return double(load_one(work, LS_X, first + c)) - top; };
    ls_softmax_sum sum = {};
    double shares = 0, loss = 0;
    FOR_SCORES(c, work) {
        ls_softmax_add(&sum, score_of(c), expf(float(score_of(c))));
        shares += share_of(c);
    }
    sum = {over_warp(sum.ones, Sum()), over_warp(sum.rest, Sum())};
    double log_sum = ls_softmax_log(sum);
    double shares_per_unit = over_warp(shares, Sum()) / (sum.ones + sum.rest);
    FOR_SCORES(c, work) {
        double score = score_of(c);
        loss += share_of(c) * (log_sum - score);
        store_gradient(work, first + c, shares_per_unit * expf(float(score)) - share_of(c));
    }
    record(work, over_warp(loss, Sum()),
           ls_mixed_target(&mixing, weight_of(label), weight_of(partners)));
}

LS_KERNEL mean_score_loss(const ls_work work) {
    if (warp_number() >= work.desc.x.n) return;
    uint32_t first = warp_number() * uint32_t(work.desc.x.c);
    uint32_t partners = uint32_t(ls_partner_of(warp_number(), work.desc.x.n) * work.desc.x.c);
    const float *targets = argument<float>(work, LS_TARGETS);
    ls_mixing mixing = argument<ls_control>(work, LS_CONTROL)->mixing;
    double sum = 0, counted = 0, share = 1 / double(work.desc.x.c);
    FOR_SCORES(c, work) {
        double target = ls_mixed_target(&mixing, targets[first + c], targets[partners + c]);
        ls_loss_and_slope of = ls_judge_score(work.desc.loss.kind, load_one(work, LS_X, first + c),
                                              target, work.arguments[LS_TABLE], c);
        sum += of.loss;
        counted += !isnan(target);
        store_gradient(work, first + c, of.slope * share);
    }
    record(work, over_warp(sum, Sum()) * share, over_warp(counted, Sum()) / double(work.desc.x.c));
}

void ls_cuda_loss(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches,
                  work->desc.loss.kind == LS_CROSS_ENTROPY ? cross_entropy : mean_score_loss,
                  blocks_for_warps(work->desc.x.n));
}

/* ---- Samples of many pixels ---- */

enum { LANE_PIXELS = 8, WARP_PIXELS = WARP * LANE_PIXELS };

LS_INLINE uint32_t warps_of_sample(const ls_shape &x) {
    return uint32_t(x.h * x.w + WARP_PIXELS - 1) / WARP_PIXELS;
}

/* This thread has every WARPth pixel from `first` up to `end`. */
struct Run {
    uint32_t sample, first, end;
};

LS_DEVICE Run run_of(const ls_work &work) {
    uint32_t size = uint32_t(work.desc.x.h * work.desc.x.w), warps = warps_of_sample(work.desc.x);
    uint32_t sample = warp_number() / warps, start = warp_number() % warps * WARP_PIXELS;
    return {sample, sample * size + start + threadIdx.x % WARP,
            sample * size + least(start + WARP_PIXELS, size)};
}

LS_DEVICE ls_overlap *overlaps_of(const ls_work &work, uint32_t sample) {
    return argument<ls_overlap>(work, LS_OVERLAPS) + sample * work.desc.x.c;
}

LS_KERNEL clear_overlaps(const ls_work work) {
    if (thread_number() < work.desc.x.n * work.desc.x.c) overlaps_of(work, 0)[thread_number()] = {};
}

/* A warp's sum is below 2^53, so doubles hold it exactly. */
LS_DEVICE void add_from_warp(int64_t *sum, int64_t term) {
    double all = over_warp(double(term), Sum());
    if (threadIdx.x % WARP == 0) add_integer(sum, int64_t(all));
}

LS_KERNEL add_overlaps(const ls_work work) {
    Run run = run_of(work);
    if (run.sample >= work.desc.x.n) return;
    ls_scored_pixels all = ls_scored_pixels_of(&work.desc, work.arguments);
    ls_pixel_softmax of[LANE_PIXELS] = {};
    UNROLLED_FOR(k, LANE_PIXELS)
        if (run.first + k * WARP < run.end) of[k] = ls_softmax_at(&all, run.first + k * WARP);
    for (int64_t c = 0; c < all.channels; c++) {
        ls_overlap own = {}, *sums = overlaps_of(work, run.sample) + c;
        UNROLLED_FOR(k, LANE_PIXELS)
            if (run.first + k * WARP < run.end)
                ls_overlap_add(&own, &all, run.first + k * WARP, c, of[k]);
        add_from_warp(&sums->shared, own.shared);
        add_from_warp(&sums->predicted, own.predicted);
        add_from_warp(&sums->actual, own.actual);
    }
}

LS_KERNEL settle_dice(const ls_work work) {
    if (thread_number() >= work.desc.x.n) return;
    const ls_control *control = argument<ls_control>(work, LS_CONTROL);
    double loss = ls_settle_dice(overlaps_of(work, thread_number()), work.desc.x.c,
                                 control->sample_weight * control->loss_factor);
    add_exactly(argument<ls_exact_sum>(work, LS_TALLY), control->sample_weight * loss);
}

LS_KERNEL pixel_losses(const ls_work work) {
    Run run = run_of(work);
    if (run.sample >= work.desc.x.n) return;
    ls_scored_pixels all = ls_scored_pixels_of(&work.desc, work.arguments);
    const ls_overlap *dice =
        ls_has_term(all.loss, LS_DICE) ? overlaps_of(work, run.sample) : nullptr;
    ls_loss_sums sums = {};
#pragma unroll 1
    for (uint32_t pixel = run.first; pixel < run.end; pixel += WARP)
        ls_pixel_loss(&sums, &all, pixel, dice);
    double terms = double(ls_terms_of_sample(&work.desc));
    record(work, over_warp(sums.loss, Sum()) / terms, over_warp(sums.weight, Sum()) / terms);
}

void ls_cuda_pixel_loss(ls_launches *launches, const ls_work *work) {
    const ls_shape &x = work->desc.x;
    int64_t blocks = blocks_for_warps(x.n * warps_of_sample(x));
    if (ls_has_term(work->desc.loss.sum, LS_DICE)) {
        ls_add_launch(launches, clear_overlaps, blocks_for_threads(x.n * x.c));
        ls_add_launch(launches, add_overlaps, blocks);
        ls_add_launch(launches, settle_dice, blocks_for_threads(x.n));
    }
    ls_add_launch(launches, pixel_losses, blocks);
}
