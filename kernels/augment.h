/* augment.h: where each pixel of an augmented sample comes from. */
#ifndef LS_KERNELS_AUGMENT_H
#define LS_KERNELS_AUGMENT_H

#include "kernels/random.h"

/* One sample's draw. The image is shifted, with stored zeros coming in, then mirrored; last, a
 * square is cut out, to zeros after scaling. */
typedef struct {
    bool mirrored;
    ls_pair shift;
    ls_span cut_rows, cut_columns;
} ls_draw;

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
                    {top, top + side},
                    {left, left + side}};
    return draw;
}

LS_INLINE bool ls_is_cut_out(const ls_draw *draw, int64_t row, int64_t column) {
    return row >= draw->cut_rows.first && row < draw->cut_rows.end &&
           column >= draw->cut_columns.first && column < draw->cut_columns.end;
}

/* The stored pixel, counted row by row, or -1 for padding. */
LS_INLINE int64_t ls_source_pixel(const ls_draw *draw, const ls_shape *shape, int64_t row,
                                  int64_t column) {
    int64_t h = row + draw->shift.h;
    int64_t w = (draw->mirrored ? shape->w - 1 - column : column) + draw->shift.w;
    return h < 0 || h >= shape->h || w < 0 || w >= shape->w ? -1 : h * shape->w + w;
}

#endif
