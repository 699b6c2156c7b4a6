/* pool.cu: max and average pooling. */
#include "kernels/cuda/affine.cuh"
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/window.cuh"

/* Pools transform(k, X), for channel k of the vec8. The first maximum wins, or the last NaN. */
template <class Format, class Transform>
LS_DEVICE void pool_maxima(const ls_work &work, const Place &place, Transform transform) {
    each_pixel(place, [&](uint32_t pixel) {
        Vec8 best = {};
        Eight<int> winners = {};
        bool first = true;
        each_pixel_under(work, pixel, [&](uint32_t source, int tap) {
            Vec8 x = load<Format>(work, LS_X, place.at(source));
            FOR_VEC8(k) {
                float value = transform(k, x[k]);
                bool wins = first || value > best[k] || value != value;
                best[k] = wins ? value : best[k];
                winners[k] = wins ? tap : winners[k];
            }
            first = false;
        });
        Format::store(work, LS_Y, place.at(pixel), best);
        if (work.arguments[LS_INDEX]) Format::store_index(work, place.at(pixel), winners);
    });
}

template <class Format> LS_KERNEL maxpool(const ls_work work) {
    pool_maxima<Format>(work, Place(work), [](int, float x) { return x; });
}

template <class Format, class Epilogue> LS_LEAN_KERNEL norm_pool(const ls_work work) {
    Place place(work);
    auto affine = per_channel(place, [&](uint32_t c) { return affine_of(work, place.group, c); });
    pool_maxima<Format>(work, place, [&](int k, float x) {
        return clamp(Epilogue::activation(work), affine[k](x));
    });
}

LS_DEVICE float share_of_tap(const ls_work &work) {
    return 1 / float(int(work.desc.window.size.h) * int(work.desc.window.size.w));
}

template <class Format> LS_KERNEL avgpool(const ls_work work) {
    Place place(work);
    float share = share_of_tap(work);
    each_pixel(place, [&](uint32_t pixel) {
        Vec8 sum = {};
        each_pixel_under(work, pixel, [&](uint32_t source, int) {
            Vec8 x = load<Format>(work, LS_X, place.at(source));
            FOR_VEC8(k)
                sum[k] += x[k];
        });
        FOR_VEC8(k)
            sum[k] *= share;
        Format::store(work, LS_Y, place.at(pixel), sum);
    });
}

template <class Format> LS_KERNEL pool_grad(const ls_work work) {
    Place place(work);
    float share = work.desc.kind == LS_AVGPOOL_GRAD ? share_of_tap(work) : 1;
    each_pixel(place, [&](uint32_t pixel) {
        Vec8 sum = unpool<Format>(work, place, pixel);
        FOR_VEC8(k)
            sum[k] *= share;
        Format::store(work, LS_DX, place.at(pixel), sum);
    });
}

void ls_cuda_maxpool(ls_launches *launches, const ls_work *work) {
    bool fused = work->desc.kind == LS_NORM_POOL;
    ls_add_launch(launches,
                  fused ? by_clamp<false>(work, LS_INSTANCES(norm_pool<Format, Epilogue>))
                        : LS_BY_FORMAT(work, maxpool),
                  tile_blocks(work));
}

void ls_cuda_avgpool(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, LS_BY_FORMAT(work, avgpool), tile_blocks(work));
}

void ls_cuda_pool_grad(ls_launches *launches, const ls_work *work) {
    ls_add_launch(launches, LS_BY_FORMAT(work, pool_grad), tile_blocks(work));
}
