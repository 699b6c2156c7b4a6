#include "data/loader/retouching.h"

#include "data/image/retouch.h"
#include "kernels/random.h"

bool ls_retouches(const ls_augment_settings *augment) {
    bool any = augment->trivial_augment;
    for (int i = 0; i < LS_JITTERS; i++)
        any |= augment->color_jitter[i] > 0;
    return any;
}

/* Each by its own amount, in a random order. */
static void jitter(const ls_picture *picture, const double *reaches, uint64_t key) {
    static ls_retouch *const changes[LS_JITTERS] = {ls_brighten, ls_change_contrast, ls_saturate,
                                                    ls_turn_hue};
    int left[LS_JITTERS] = {LS_BRIGHTNESS, LS_CONTRAST, LS_SATURATION, LS_HUE};
    for (int count = LS_JITTERS; count > 0; count--) {
        int *chosen = &left[ls_below(key, LS_JITTERS + count, count)], which = *chosen;
        *chosen = left[count - 1];
        double reach = reaches[which], least = which == LS_HUE ? -reach : fmax(0, 1 - reach);
        double most = (which != LS_HUE) + reach;
        if (reach > 0) changes[which](picture, least + (most - least) * ls_uniform(key, which));
    }
}

/* TrivialAugmentWide: one change, in one of 31 strengths. */
static void augment_trivially(const ls_picture *picture, uint64_t key) {
    enum { STRONGEST = 30 };
    static const struct {
        ls_retouch *change;
        double least, reach; /* of its amount */
        bool either_way;
    } changes[] = {
        {NULL, 0, 0, false},
        {ls_shear_rows, 0, 0.99, true},
        {ls_shear_columns, 0, 0.99, true},
        {ls_shift_across, 0, 32, true},
        {ls_shift_down, 0, 32, true},
        {ls_rotate, 0, 135, true},
        {ls_brighten, 1, 0.99, true},
        {ls_saturate, 1, 0.99, true},
        {ls_change_contrast, 1, 0.99, true},
        {ls_sharpen, 1, 0.99, true},
        {ls_posterize, 8, -6, false},
        {ls_solarize, 255, -255, false},
        {ls_stretch_contrast, 0, 0, false},
        {ls_equalize, 0, 0, false},
    };
    int64_t i = ls_below(key, 0, LS_COUNT(changes));
    double step = changes[i].reach * (double)ls_below(key, 1, STRONGEST + 1) / STRONGEST;
    if (changes[i].either_way && ls_below(key, 2, 2)) step = -step;
    if (changes[i].change == ls_posterize) step = rint(step);
    if (changes[i].change) changes[i].change(picture, changes[i].least + step);
}

static void transpose(uint8_t *to, const uint8_t *from, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            to[column * rows + row] = *from++;
}

void ls_retouch_sample(uint8_t *input, uint8_t *room, const ls_sample_form *form,
                       const ls_augment_settings *augment, uint64_t key, int64_t sample) {
    ls_shape shape = form->shape;
    ls_picture picture = {form->planar ? room + ls_sample_bytes(form) : input, room, shape.h,
                          shape.w, shape.c};
    key = ls_key(key, LS_FOR_RETOUCHING, sample);
    if (form->planar) transpose(picture.pixels, input, shape.c, ls_pixel_count(form));
    jitter(&picture, augment->color_jitter, ls_random(key, 0));
    if (augment->trivial_augment) augment_trivially(&picture, ls_random(key, 1));
    if (form->planar) transpose(input, picture.pixels, ls_pixel_count(form), shape.c);
}
