/* augment.h: where each pixel of an augmented sample comes from. */
#ifndef LS_KERNELS_AUGMENT_H
#define LS_KERNELS_AUGMENT_H

#include "kernels/random.h"

typedef struct {
    ls_span rows, columns;
} ls_hole;

/* One sample's draw. The image is shifted, with stored zeros coming in, then mirrored; last, the
 * holes of `cutout` and `erase` are made, of zeros after scaling. */
typedef struct {
    bool mirrored;
    ls_pair shift;
    ls_hole holes[2];
} ls_draw;

/* As torchvision's RandomErasing: 2 to 33% of the area, with sides in a ratio of 0.3 to 3.3. */
LS_INLINE ls_hole ls_draw_erasure(const ls_shape *shape, uint64_t key) {
    ls_hole none = {{0, 0}, {0, 0}};
    for (int64_t draw = 0; draw < 10; draw++) {
        double area = (double)(shape->h * shape->w) * (0.02 + 0.31 * ls_uniform(key, 4 * draw));
        double aspect = 0.3 * exp(log(3.3 / 0.3) * ls_uniform(key, 4 * draw + 1));
        int64_t h = llrint(sqrt(area * aspect)), w = llrint(sqrt(area / aspect));
        if (h >= shape->h || w >= shape->w) continue;
        int64_t top = ls_below(key, 4 * draw + 2, shape->h - h + 1);
        int64_t left = ls_below(key, 4 * draw + 3, shape->w - w + 1);
        ls_hole hole = {{top, top + h}, {left, left + w}};
        return hole;
    }
    return none;
}

LS_INLINE ls_draw ls_draw_for(const ls_augmentation *augment, const ls_shape *shape,
                              const ls_control *control, int64_t sample) {
    uint64_t key = ls_key(control->key, LS_FOR_AUGMENTATION, sample);
    int64_t reach = augment->crop_padding, side = augment->cutout;
    bool signal = shape->h == 1; /* has no rows to shift or spare */
    int64_t top = signal ? 0 : ls_below(key, 3, shape->h) - side / 2;
    int64_t left = ls_below(key, 4, shape->w) - side / 2;
    ls_draw draw = {augment->flip && ls_below(key, 0, 2),
                    {signal ? 0 : ls_below(key, 1, 2 * reach + 1) - reach,
                     ls_below(key, 2, 2 * reach + 1) - reach},
                    {{{top, top + side}, {left, left + side}}, {{0, 0}, {0, 0}}}};
    if (ls_uniform(key, 5) < augment->erase)
        draw.holes[1] = ls_draw_erasure(shape, ls_random(key, 6));
    return draw;
}

LS_INLINE bool ls_is_in_hole(const ls_hole *hole, int64_t row, int64_t column) {
    return row >= hole->rows.first && row < hole->rows.end && column >= hole->columns.first &&
           column < hole->columns.end;
}

LS_INLINE bool ls_is_cut_out(const ls_draw *draw, int64_t row, int64_t column) {
    return ls_is_in_hole(&draw->holes[0], row, column) ||
           ls_is_in_hole(&draw->holes[1], row, column);
}

/* The stored pixel, counted row by row, or -1 for padding. */
LS_INLINE int64_t ls_source_pixel(const ls_draw *draw, const ls_shape *shape, int64_t row,
                                  int64_t column) {
    int64_t h = row + draw->shift.h;
    int64_t w = (draw->mirrored ? shape->w - 1 - column : column) + draw->shift.w;
    return h < 0 || h >= shape->h || w < 0 || w >= shape->w ? -1 : h * shape->w + w;
}

#endif
