/* window.h: which taps of a sliding window lie inside the image. */
#ifndef LS_KERNELS_CPU_LOOPS_WINDOW_H
#define LS_KERNELS_CPU_LOOPS_WINDOW_H

#include "kernels/cpu/loops/variant.h"

/* Along one axis, tap t of a window is at `origin + t * dilation`. */
typedef struct {
    int64_t origin;
    ls_span taps; /* those inside; may be empty */
} window_reach;

INLINE window_reach reach_from(int64_t origin, int64_t size, int64_t dilation, int64_t extent) {
    ls_span taps = {0, size};
    while (taps.first < size && origin + taps.first * dilation < 0)
        taps.first++;
    while (taps.end > taps.first && origin + (taps.end - 1) * dilation >= extent)
        taps.end--;
    return (window_reach){origin, taps};
}

INLINE window_reach reach_down(const ls_kernel_desc *desc, int64_t output_row) {
    const ls_window *window = &desc->window;
    return reach_from(output_row * window->stride.h - window->padding.h, window->size.h,
                      window->dilation.h, desc->x.h);
}

INLINE window_reach reach_across(const ls_kernel_desc *desc, int64_t output_column) {
    const ls_window *window = &desc->window;
    return reach_from(output_column * window->stride.w - window->padding.w, window->size.w,
                      window->dilation.w, desc->x.w);
}

/* The output positions, of `outputs`, whose window has a tap inside an input of `extent`, where
 * position p puts that tap at `p * stride + shift`. */
static inline ls_span outputs_inside(int64_t shift, int64_t stride, int64_t extent,
                                     int64_t outputs) {
    int64_t first = shift < 0 ? ls_ceil_div(-shift, stride) : 0;
    int64_t end = shift < extent ? ls_min(outputs, ls_ceil_div(extent - shift, stride)) : 0;
    return (ls_span){first, end};
}

/* The output columns whose whole window is inside, across. */
static inline ls_span inner_columns(const ls_kernel_desc *desc) {
    const ls_window *window = &desc->window;
    int64_t last = (window->size.w - 1) * window->dilation.w - window->padding.w;
    return (ls_span){
        outputs_inside(-window->padding.w, window->stride.w, desc->x.w, desc->y.w).first,
        outputs_inside(last, window->stride.w, desc->x.w, desc->y.w).end};
}

/* The output row whose window has `tap` on this input row, or -1. */
static inline int64_t row_over(const ls_kernel_desc *desc, int64_t input_row, int64_t tap) {
    const ls_window *window = &desc->window;
    int64_t top = input_row + window->padding.h - tap * window->dilation.h;
    if (top < 0 || top % window->stride.h || top / window->stride.h >= desc->y.h) return -1;
    return top / window->stride.h;
}

#endif
