/* window.cuh: which pixels a pooling window joins. Pooling windows are not dilated. */
#ifndef LS_KERNELS_CUDA_WINDOW_CUH
#define LS_KERNELS_CUDA_WINDOW_CUH

#include "kernels/cuda/tile.cuh"

struct Position {
    int n, h, w;
};

LS_DEVICE Position position_of(uint32_t pixel, const ls_shape &shape, const ls_divisors &by) {
    uint32_t line = ls_quotient(pixel, by.w), n = ls_quotient(line, by.h);
    return {int(n), int(line - n * uint32_t(shape.h)), int(pixel - line * uint32_t(shape.w))};
}

LS_DEVICE uint32_t pixel_at(const ls_shape &shape, int n, int h, int w) {
    return uint32_t((n * int(shape.h) + h) * int(shape.w) + w);
}

/* Calls visit(input pixel, tap), row by row, for all but the padding under an output pixel. */
template <class Visit>
LS_DEVICE void each_pixel_under(const ls_work &work, uint32_t pixel, Visit visit) {
    const ls_window &window = work.desc.window;
    const ls_shape &x = work.desc.x;
    Position at = position_of(pixel, work.desc.y, work.by_y);
    int top = at.h * int(window.stride.h) - int(window.padding.h);
    int left = at.w * int(window.stride.w) - int(window.padding.w);
    int bottom = least(top + int(window.size.h), int(x.h)),
        right = least(left + int(window.size.w), int(x.w));
#pragma unroll 1
    for (int h = greatest(top, 0); h < bottom; h++)
#pragma unroll 1
        for (int w = greatest(left, 0); w < right; w++)
            visit(pixel_at(x, at.n, h, w), (h - top) * int(window.size.w) + w - left);
}

/* The sum of DY over the windows that hold an input pixel; with INDEX, over those that it won.
 * Gathering like this needs no atomics where windows overlap. */
template <class Format>
LS_DEVICE Vec8 unpool(const ls_work &work, const Place &place, uint32_t pixel) {
    const ls_window &window = work.desc.window;
    const ls_shape &y = work.desc.y;
    Position at = position_of(pixel, work.desc.x, work.by_x);
    int row = at.h + int(window.padding.h), column = at.w + int(window.padding.w);
    int last_h = least(int(ls_quotient(row, work.by_stride.h)), int(y.h) - 1);
    int last_w = least(int(ls_quotient(column, work.by_stride.w)), int(y.w) - 1);
    Vec8 sum = {};
#pragma unroll 1
    for (int h = last_h; h >= 0 && row - h * int(window.stride.h) < int(window.size.h); h--)
#pragma unroll 1
        for (int w = last_w; w >= 0 && column - w * int(window.stride.w) < int(window.size.w);
             w--) {
            int tap = (row - h * int(window.stride.h)) * int(window.size.w) + column -
                      w * int(window.stride.w);
            Spot spot = place.at(pixel_at(y, at.n, h, w));
            typename Format::Raw raw = Format::fetch(work, LS_DY, spot);
            bool indexed = work.arguments[LS_INDEX];
            Eight<int> winners = indexed ? Format::load_index(work, spot) : Eight<int>{};
            Vec8 dy = Format::widen(raw);
            FOR_VEC8(k)
                sum[k] += !indexed || winners[k] == tap ? dy[k] : 0;
        }
    return sum;
}

#endif
