/* convolution.h: the arithmetic of cuDNN's three passes, quick enough to run real networks. */
#ifndef LS_TESTS_STANDIN_CONVOLUTION_H
#define LS_TESTS_STANDIN_CONVOLUTION_H

#include "tests/cuda/standin/standin.h"

namespace standin {

struct Tensor {
    ls_shape shape;
    ls_dtype dtype;
    void *data;
    int64_t depth; /* images in each sample, which the shape counts */

    Range range() const {
        return {data, ls_elements(shape) * ls_dtype_bytes(dtype)};
    }
};

float dot(const float *a, const float *b, int64_t count);

/* Writes whichever of the three `kind` says, times `scale`; or with `adds`, adds to it. Sums are in
 * fp32. */
void convolve(ls_kernel_kind kind, const Tensor &x, const Tensor &filter, const Tensor &y,
              const ls_window &window, const ls_depth &layers, float scale, bool adds);

} // namespace standin

#endif
