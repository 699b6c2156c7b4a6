/* elementwise.cu: kernels in which each output has one source. */
#include "kernels/augment.h"
#include "kernels/convert.h"
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/needs.h"
#include "kernels/cuda/reduce.cuh"
#include "kernels/mix.h"

LS_DEVICE float load_stored(const ls_work &work, uint32_t i, ls_dtype stored) {
    if (stored == LS_F16) return __half2float(argument<__half>(work, LS_X)[i]);
    return ls_load(work.arguments[LS_X], i, stored) / ls_full_scale(stored);
}

/* A block lies within one sample, so one thread makes its draw. */
template <class Format> LS_KERNEL input(const ls_work work) {
    __shared__ ls_draw shared_draw;
    Place place(work);
    ls_shape x = work.desc.x;
    if (threadIdx.x == 0)
        shared_draw =
            ls_draw_for(&work.desc.input.augment, &x, argument<ls_control>(work, LS_CONTROL),
                        argument<int64_t>(work, LS_IDS)[place.group]);
    __syncthreads();
    ls_draw draw = shared_draw;
    uint32_t channels = uint32_t(x.c), pixels = work.tiling.group_pixels,
             first = place.group * pixels;
    uint32_t channel_step = work.desc.input.planar ? pixels : 1,
             pixel_step = work.desc.input.planar ? 1 : channels;
    const float *table = argument<float>(work, LS_TABLE);
    Vec8 scale = {}, shift = {};
    FOR_VEC8(k) {
        if (place.channel + k >= channels) continue;
        scale[k] = table[place.channel + k];
        shift[k] = table[channels + place.channel + k];
    }
    auto convert = [&](ls_dtype stored) {
        each_pixel(place, [&](uint32_t pixel) {
            uint32_t row = ls_quotient(pixel - first, work.by_x.w),
                     column = pixel - first - row * uint32_t(x.w);
            int source = int(ls_source_pixel(&draw, &x, row, column));
            uint32_t from = first * channels + source * pixel_step + place.channel * channel_step;
            bool cut = ls_is_cut_out(&draw, row, column);
            Vec8 y = {};
            FOR_VEC8(k) {
                if (source >= 0 && place.channel + k < channels)
                    y[k] = load_stored(work, from + k * channel_step, stored);
            }
            FOR_VEC8(k)
                y[k] = cut ? 0 : y[k] * scale[k] + shift[k];
            Format::store(work, LS_Y, place.at(pixel), y);
        });
    };
    /* Photographs are most of the bytes, and get a loop that does not ask their type. */
    if (work.desc.input.stored == LS_U8)
        convert(LS_U8);
    else
        convert(work.desc.input.stored);
}

/* It also finishes a convolution: X is then Y, and B may be given. */
template <class Format> LS_KERNEL activation(const ls_work work) {
    Place place(work);
    const float *biases = argument<float>(work, LS_B);
    Vec8 bias = per_channel(place, [&](uint32_t c) { return biases ? biases[c] : 0; });
    stream_activated<Format, AsDescribed>(work, place, [&](int k, float x) { return x + bias[k]; });
}

template <class Format> LS_KERNEL activation_gradient(const ls_work work) {
    struct Inputs {
        typename Format::Raw x, dy;
        uint32_t mask;
    };
    Place place(work);
    const uint8_t *mask = argument<uint8_t>(work, LS_MASK);
    stream<Format::rounds>(
        place,
        [&](uint32_t pixel) {
            Inputs inputs = {{}, Format::fetch(work, LS_DY, place.at(pixel)), 0};
            if (mask)
                inputs.mask = mask[place.mask_at(pixel)];
            else
                inputs.x = Format::fetch(work, LS_X, place.at(pixel));
            return inputs;
        },
        [&](uint32_t pixel, const Inputs &inputs) {
            Vec8 x = Format::widen(inputs.x), g = Format::widen(inputs.dy);
            if (mask) {
                FOR_VEC8(k)
                    g[k] = inputs.mask >> k & 1 ? g[k] : 0;
            } else {
                FOR_VEC8(k)
                    g[k] = activation_grad<Format>(work.desc.activation, x[k], g[k]);
            }
            Format::store(work, LS_DX, place.at(pixel), g);
        });
}

/* Its tiling takes a whole sample for one pixel. */
template <class Format> LS_KERNEL dropout(const ls_work work) {
    Place place(work);
    float p = work.desc.dropout.p, kept = 1 / (1 - p);
    each_pixel(place, [&](uint32_t sample) {
        Vec8 x = load<Format>(work, LS_X, place.at(sample));
        uint64_t key =
            ls_dropout_key(argument<ls_control>(work, LS_CONTROL),
                           argument<int64_t>(work, LS_IDS)[sample], work.desc.dropout.layer);
        FOR_VEC8(k)
            x[k] *= ls_uniform(key, place.channel + k) < p ? 0 : kept;
        Format::store(work, LS_Y, place.at(sample), x);
    });
}

/* Its tiling has a group for each pair of samples, of which a thread takes both. */
template <class Format> LS_KERNEL mix(const ls_work work) {
    Place place(work);
    ls_mixing mixing = argument<ls_control>(work, LS_CONTROL)->mixing;
    uint32_t pixels = work.tiling.group_pixels, sample = 2 * place.group;
    uint32_t partner = uint32_t(ls_partner_of(sample, work.desc.x.n));
    each_pixel(place, [&](uint32_t tiled) {
        uint32_t pixel = tiled - place.group * pixels, row = ls_quotient(pixel, work.by_x.w);
        bool pasted = ls_is_pasted(&mixing, row, pixel - row * uint32_t(work.desc.x.w));
        Spot one = place.at(sample * pixels + pixel), other = place.at(partner * pixels + pixel);
        Vec8 a = load<Format>(work, LS_X, one), b = load<Format>(work, LS_X, other), y;
        FOR_VEC8(k)
            y[k] = ls_mixed(&mixing, pasted, a[k], b[k]);
        Format::store(work, LS_Y, one, y);
        FOR_VEC8(k)
            y[k] = ls_mixed(&mixing, pasted, b[k], a[k]);
        Format::store(work, LS_Y, other, y);
    });
}

/* A block turns one square of WARP pixels by WARP channels. */
template <class Element> LS_KERNEL transpose(const ls_work work) {
    __shared__ uint32_t square[WARP][WARP + 1]; /* a column touches every bank once */
    uint32_t pixels = uint32_t(work.desc.x.h * work.desc.x.w), channels = uint32_t(work.desc.x.c);
    uint32_t down = (pixels + WARP - 1) / WARP, across = (channels + WARP - 1) / WARP;
    uint32_t channel = blockIdx.x % across * WARP, pixel = blockIdx.x / across % down * WARP;
    uint32_t first = blockIdx.x / across / down * pixels * channels, lane = threadIdx.x % WARP;
    const Element *x = argument<Element>(work, LS_X) + first;
    Element *y = argument<Element>(work, LS_Y) + first;
    UNROLLED_FOR(round, WARP / WARPS) {
        uint32_t line = round * WARPS + threadIdx.x / WARP;
        if (pixel + line < pixels && channel + lane < channels)
            square[line][lane] = x[(pixel + line) * channels + channel + lane];
    }
    __syncthreads();
    UNROLLED_FOR(round, WARP / WARPS) {
        uint32_t line = round * WARPS + threadIdx.x / WARP;
        if (channel + line < channels && pixel + lane < pixels)
            y[(channel + line) * pixels + pixel + lane] = Element(square[lane][line]);
    }
}

void ls_cuda_input(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, LS_BY_FORMAT(work, input), tile_blocks(work));
}

void ls_cuda_activation(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, LS_BY_FORMAT_AND_ACTIVATION(work, activation), tile_blocks(work));
}

void ls_cuda_after_conv(ls_launches *launches, const ls_work *work) {
    if (ls_has_finish(&work->desc)) ls_cuda_activation(launches, work);
}

void ls_cuda_activation_grad(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, LS_BY_FORMAT_AND_ACTIVATION(work, activation_gradient),
                  tile_blocks(work));
}

void ls_cuda_dropout(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, LS_BY_FORMAT(work, dropout), tile_blocks(work));
}

void ls_cuda_mix(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, LS_BY_FORMAT(work, mix), tile_blocks(work));
}

void ls_cuda_transpose(ls_launches *launches, const ls_work *work) {
    ls_shape x = work->desc.x;
    bool wide = ls_activation_dtype(work->desc.precision) == LS_F32;
    ls_entry *of_words = transpose<uint32_t>, *of_halves = transpose<uint16_t>;
    ls_add_launch(launches, wide ? of_words : of_halves,
                  x.n * ls_ceil_div(x.h * x.w, WARP) * ls_ceil_div(x.c, WARP));
}
