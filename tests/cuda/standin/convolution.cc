#include "tests/cuda/standin/convolution.h"

#include <vector>

extern "C" {
#include "kernels/convert.h"
}

namespace standin {
namespace {

using Floats = std::vector<float>;

Floats widen(const Tensor &tensor, bool is_read) {
    Floats values(ls_elements(tensor.shape));
    for (size_t i = 0; is_read && i < values.size(); i++)
        values[i] = ls_load(tensor.data, int64_t(i), tensor.dtype);
    return values;
}

void narrow(const Tensor &tensor, const Floats &values, float scale) {
    for (size_t i = 0; i < values.size(); i++)
        ls_store(tensor.data, int64_t(i), tensor.dtype, scale * values[i]);
}

void add_scaled(float *__restrict to, const float *__restrict from, float scale, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] += scale * from[i];
}

/* Calls visit(input pixel, tap, output pixel) wherever a tap lies inside the image. */
template <class Visit>
void each_tap(ls_shape x, ls_shape y, const ls_window &window, const ls_depth &depth, Visit visit) {
    int64_t area = window.size.h * window.size.w;
    for (int64_t to = 0; to < y.n * y.h * y.w; to++)
        for (int64_t tap = 0; tap < depth.size * area; tap++) {
            int64_t image = to / (y.h * y.w);
            int64_t d =
                image % depth.y * depth.stride - depth.padding + tap / area * depth.dilation;
            int64_t h = to / y.w % y.h * window.stride.h - window.padding.h +
                        tap % area / window.size.w * window.dilation.h;
            int64_t w = to % y.w * window.stride.w - window.padding.w +
                        tap % window.size.w * window.dilation.w;
            if (d >= 0 && d < depth.x && h >= 0 && h < x.h && w >= 0 && w < x.w)
                visit(((image / depth.y * depth.x + d) * x.h + h) * x.w + w, tap, to);
        }
}

} // namespace

/* In lanes, so that the compiler may use vectors. */
float dot(const float *a, const float *b, int64_t count) {
    constexpr int LANES = 8;
    float lanes[LANES] = {}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int k = 0; k < LANES; k++)
            lanes[k] += a[i + k] * b[i + k];
    for (; i < count; i++)
        sum += a[i] * b[i];
    for (float lane : lanes)
        sum += lane;
    return sum;
}

void convolve(ls_kernel_kind kind, const Tensor &x, const Tensor &filter, const Tensor &y,
              const ls_window &window, const ls_depth &layers, float scale, bool adds) {
    Floats inputs = widen(x, adds || kind != LS_CONV_GRAD);
    Floats weights = widen(filter, adds || kind != LS_CONV_GRAD_WEIGHTS);
    Floats outputs = widen(y, adds || kind != LS_CONV);
    int64_t depth = filter.shape.c, groups = x.shape.c / depth, width = y.shape.c / groups;
    int64_t taps = layers.size * window.size.h * window.size.w;
    each_tap(x.shape, y.shape, window, layers, [&](int64_t from, int64_t tap, int64_t to) {
        for (int64_t group = 0; group < groups; group++)
            for (int64_t out = group * width; out < (group + 1) * width; out++) {
                float *input = &inputs[from * x.shape.c + group * depth];
                float *weight = &weights[(out * taps + tap) * depth];
                float &output = outputs[to * y.shape.c + out];
                if (kind == LS_CONV) output += dot(input, weight, depth);
                if (kind == LS_CONV_GRAD) add_scaled(input, weight, output, depth);
                if (kind == LS_CONV_GRAD_WEIGHTS) add_scaled(weight, input, output, depth);
            }
    });
    if (kind == LS_CONV) narrow(y, outputs, scale);
    if (kind == LS_CONV_GRAD) narrow(x, inputs, scale);
    if (kind == LS_CONV_GRAD_WEIGHTS) narrow(filter, weights, scale);
}

} // namespace standin
