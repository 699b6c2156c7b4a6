#include "data/image/framing.h"

#include <math.h>

#include "kernels/random.h"

#define WIDEST_ASPECT (4.0 / 3)
enum { DRAWS = 10 };

static ls_extent cropped(int64_t start, int64_t length, int64_t count) {
    return (ls_extent){(double)start, (double)length / (double)count, (double)start,
                       (double)(start + length), count};
}

static ls_frame resized_crop(const ls_framing *framing, int64_t height, int64_t width,
                             uint64_t key) {
    ls_shape shape = framing->shape;
    for (int64_t draw = 0; draw < DRAWS; draw++) {
        double share = framing->least_area + (1 - framing->least_area) * ls_uniform(key, 4 * draw);
        double area = (double)(height * width) * share;
        double aspect = pow(WIDEST_ASPECT, 2.0 * ls_uniform(key, 4 * draw + 1) - 1);
        int64_t h = llrint(sqrt(area / aspect)), w = llrint(sqrt(area * aspect));
        if (h > 0 && h <= height && w > 0 && w <= width)
            return (ls_frame){cropped(ls_below(key, 4 * draw + 2, height - h + 1), h, shape.h),
                              cropped(ls_below(key, 4 * draw + 3, width - w + 1), w, shape.w)};
    }
    int64_t h = ls_min(height, llrint((double)width * WIDEST_ASPECT));
    int64_t w = ls_min(width, llrint((double)height * WIDEST_ASPECT));
    return (ls_frame){cropped((height - h) / 2, h, shape.h), cropped((width - w) / 2, w, shape.w)};
}

static ls_extent centred(int64_t length, int64_t resized, int64_t count) {
    double step = (double)length / (double)resized;
    return (ls_extent){rint((double)(resized - count) / 2) * step, step, 0, (double)length, count};
}

ls_frame ls_frame_for(const ls_framing *framing, int64_t height, int64_t width,
                      const uint64_t *key) {
    ls_shape shape = framing->shape;
    if (key) return resized_crop(framing, height, width, *key);
    if (framing->whole || (framing->spares_fitting && height == shape.h && width == shape.w))
        return (ls_frame){cropped(0, height, shape.h), cropped(0, width, shape.w)};
    int64_t side = ls_min(shape.h, shape.w);
    int64_t resize = ls_framing_resize(framing);
    /* The image, with its proportions kept, just covers the sample enlarged by resize / side. */
    int64_t h = shape.h * resize / side, w = shape.w * resize / side;
    if (h * width > w * height)
        w = h * width / height;
    else
        h = w * height / width;
    return (ls_frame){centred(height, h, shape.h), centred(width, w, shape.w)};
}
