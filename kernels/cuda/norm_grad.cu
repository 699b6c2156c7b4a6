/* norm_grad.cu: batch norm and group norm, backwards, with the activation or max pool after them.
 *
 * With g the gradient at the activation's input, both have
 *     DX = scale * g - level - slope * (X - mean).
 * One pass takes the sums that level and slope follow from, and a second writes DX. Neither needs
 * the forward pass's output.
 */
#include <type_traits>

#include "kernels/cuda/affine.cuh"
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/window.cuh"

/* Gathering from a pool's windows leaves no registers for the coefficients, which then stay in
 * shared memory. */
template <bool Pooled, class Values>
using Kept = std::conditional_t<Pooled, const Eight<Values> &, const Eight<Values>>;

/* Calls use(pixel, X, g) for each of the thread's pixels. */
template <class Format, class Epilogue, bool Pooled, class Coefficients, class Use>
LS_DEVICE void stream_gradients(const ls_work &work, const Place &place,
                                const Eight<Coefficients> &affine, Use use) {
    struct Inputs {
        typename Format::Raw x, dy;
        uint32_t mask;
    };
    bool masked = !Pooled && Epilogue::adds(work, LS_MASK);
    stream<Pooled ? 1 : half_rounds<Format>>(
        place,
        [&](uint32_t pixel) {
            Inputs inputs = {Format::fetch(work, LS_X, place.at(pixel)), {}, 0};
            if (!Pooled) inputs.dy = Format::fetch(work, LS_DY, place.at(pixel));
            if (masked) inputs.mask = argument<uint8_t>(work, LS_MASK)[place.mask_at(pixel)];
            return inputs;
        },
        [&](uint32_t pixel, const Inputs &inputs) {
            Vec8 g = Pooled ? unpool<Format>(work, place, pixel) : Format::widen(inputs.dy);
            if (Pooled) asm volatile("" ::: "memory"); /* or they are read ahead of the loop */
            Vec8 x = Format::widen(inputs.x);
            ls_activation activation = Epilogue::activation(work);
            if (masked) {
                FOR_VEC8(k)
                    g[k] = inputs.mask >> k & 1 ? g[k] : 0;
            } else if (Pooled) {
                FOR_VEC8(k)
                    g[k] = ls_passes(activation, affine[k](x[k])) ? g[k] : 0;
            } else {
                FOR_VEC8(k)
                    g[k] = activation_grad<Format>(activation, affine[k](x[k]), g[k]);
            }
            use(pixel, x, g);
        });
}

template <class Format, class Epilogue, bool Pooled>
LS_LEAN_KERNEL sum_gradients(const ls_work work) {
    Place place(work, from_the_end());
    Kept<Pooled, Affine> affine =
        per_channel(place, [&](uint32_t c) { return affine_of(work, place.group, c); });
    Vec8 sums = {}, products = {};
    stream_gradients<Format, Epilogue, Pooled>(
        work, place, affine, [&](uint32_t, const Vec8 &x, const Vec8 &g) {
            FOR_VEC8(k) {
                sums[k] += g[k];
                products[k] += g[k] * (x[k] - affine[k].mean);
            }
        });
    leave_sums(work, place, place.chunk, sums, products);
}

/* Leaves each group's part of DB and of DW in its table. */
LS_KERNEL total_groups(const ls_work work) {
    Totals totals = add_tables(work, chunk_table(work, 0), work.tiling.chunks);
    if (!totals.mine) return;
    float *table = group_table(work, totals.set);
    table[totals.channel] = float(totals.first);
    table[work.tiling.channels + totals.channel] =
        float(totals.second * statistics_of(work, totals.set, totals.channel).inverse_deviation);
}

LS_DEVICE void total_groups_of(const ls_work &work, uint32_t channel) {
    float *dw = argument<float>(work, LS_DW), *db = argument<float>(work, LS_DB);
    if (channel >= work.tiling.channels || !(dw || db)) return;
    double bias = 0, weight = 0;
#pragma unroll 4
    for (uint32_t group = 0; group < work.tiling.groups; group++) {
        bias += group_table(work, group)[channel];
        weight += group_table(work, group)[work.tiling.channels + channel];
    }
    if (db) db[channel] = float(bias);
    if (dw) dw[channel] = float(weight);
}

LS_KERNEL total_parameters(const ls_work work) {
    total_groups_of(work, thread_number());
}

/* For a group norm, a warp averages the weighted totals of one group of one sample's channels,
 * into the spare table at the group's first channel. */
LS_KERNEL average_channels(const ls_work work) {
    uint32_t channels = work.tiling.channels, count = uint32_t(work.desc.count);
    uint32_t width = channels / count, sample = warp_number() / count;
    if (sample >= work.tiling.groups) return;
    uint32_t first = warp_number() % count * width;
    const float *table = group_table(work, sample), *weights = argument<float>(work, LS_W);
    double sum = 0, product = 0;
#pragma unroll 1
    for (uint32_t c = first + threadIdx.x % WARP; c < first + width; c += WARP) {
        sum += double(weights[c]) * table[c];
        product += double(weights[c]) * table[channels + c];
    }
    sum = over_warp(sum, Sum());
    product = over_warp(product, Sum());
    if (threadIdx.x % WARP) return;
    spare_table(work, sample)[first] = float(sum) / float(width);
    spare_table(work, sample)[channels + first] = float(product) / float(width);
}

struct Corrected : Affine {
    float level, slope;
};

LS_DEVICE Corrected corrected_of(const ls_work &work, uint32_t group, uint32_t channel) {
    Affine affine = affine_of(work, group, channel);
    if (!ls_statistics_follow_x(&work.desc) || !work.arguments[LS_DX]) return {affine, 0, 0};
    uint32_t channels = work.tiling.channels;
    float inverse_deviation = statistics_of(work, group, channel).inverse_deviation;
    const float *totals = group_table(work, group) + channel;
    float scale = affine.scale;
    if (is_groupnorm(work.desc)) {
        totals =
            spare_table(work, group) + channel - channel % (channels / uint32_t(work.desc.count));
        scale = inverse_deviation;
    }
    scale /= float(pixels_of_group(work.tiling, group));
    return {affine, scale * totals[0], scale * inverse_deviation * totals[channels]};
}

template <class Format, class Epilogue, bool Pooled>
LS_LEAN_KERNEL spread_gradients(const ls_work work) {
    Place place(work);
    /* The first blocks save total_parameters its launch. */
    if (place.chunk == 0 && threadIdx.x < work.tiling.lanes * LS_VEC8)
        total_groups_of(work, place.tile_channel + threadIdx.x);
    Kept<Pooled, Corrected> terms =
        per_channel(place, [&](uint32_t c) { return corrected_of(work, place.group, c); });
    stream_gradients<Format, Epilogue, Pooled>(
        work, place, terms, [&](uint32_t pixel, const Vec8 &x, Vec8 g) {
            if (!Pooled && work.arguments[LS_DRESIDUAL])
                Format::store(work, LS_DRESIDUAL, place.at(pixel), g);
            if (!work.arguments[LS_DX]) return;
            FOR_VEC8(k)
                g[k] = terms[k].scale * g[k] -
                       (terms[k].level + terms[k].slope * (x[k] - terms[k].mean));
            Format::store(work, LS_DX, place.at(pixel), g);
        });
}

/* With a mask, the activation no longer matters. */
template <class Plain, class Pooled>
static ls_entry *instance_for(const ls_work *work, Plain plain, Pooled pooled) {
    if (work->desc.kind == LS_NORM_POOL_GRAD) return by_clamp<false>(work, pooled);
    return ls_has_role(&work->desc, LS_MASK) ? ending_in<Fixed<LS_IDENTITY, true>>(work, plain)
                                             : by_activation(work, plain);
}

#define INSTANCE(work, kernel)                                        \
    instance_for(work, LS_INSTANCES(kernel<Format, Epilogue, false>), \
                 LS_INSTANCES(kernel<Format, Epilogue, true>))

void ls_cuda_norm_grad(ls_launches *launches, const ls_work *work) {
    const ls_kernel_desc *desc = &work->desc;
    if (ls_norm_grad_sums(desc)) {
        ls_add_launch(launches, INSTANCE(work, sum_gradients), tile_blocks(work));
        ls_add_launch(launches, total_groups, total_blocks(work, work->tiling.groups));
    }
    if (is_groupnorm(*desc) && ls_has_role(desc, LS_DX))
        ls_add_launch(launches, average_channels, blocks_for_warps(desc->x.n * desc->count));
    if (ls_norm_grad_spreads(desc))
        ls_add_launch(launches, INSTANCE(work, spread_gradients), tile_blocks(work));
    else
        ls_add_launch(launches, total_parameters, blocks_for_threads(desc->x.c));
}
