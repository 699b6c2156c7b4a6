/* elementwise.c: kernels in which each output has one source. */
#include "kernels/augment.h"
#include "kernels/mix.h"
#include "kernels/reference/reference.h"

void ls_reference_input(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_shape *x = &desc->x;
    const float *scale = arguments[LS_TABLE], *shift = scale + x->c;
    const int64_t *ids = arguments[LS_IDS];
    int64_t pixels = x->h * x->w, to = 0;
    for (int64_t n = 0; n < x->n; n++) {
        ls_draw draw = ls_draw_for(&desc->input.augment, x, arguments[LS_CONTROL], ids[n]);
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            int64_t source = ls_source_pixel(&draw, x, pixel / x->w, pixel % x->w);
            bool cut = ls_is_cut_out(&draw, pixel / x->w, pixel % x->w);
            for (int64_t c = 0; c < desc->y.c; c++) {
                float value = 0;
                if (!cut && c < x->c) {
                    int64_t from = n * pixels * x->c +
                                   (desc->input.planar ? c * pixels + source : source * x->c + c);
                    if (source >= 0) value = ls_load(arguments[LS_X], from, desc->input.stored);
                    value = value / ls_full_scale(desc->input.stored) * scale[c] + shift[c];
                }
                ls_put(desc, arguments[LS_Y], to++, value);
            }
        }
    }
}

void ls_reference_activate(const ls_kernel_desc *desc, void *const arguments[LS_ROLES], int64_t i,
                           double input) {
    if (arguments[LS_RESIDUAL]) input += ls_get(desc, arguments[LS_RESIDUAL], i);
    ls_put(desc, arguments[LS_Y], i, ls_activate(desc->activation, (float)input));
    if (!arguments[LS_MASK]) return;
    int64_t c = i % desc->y.c;
    uint8_t *byte =
        (uint8_t *)arguments[LS_MASK] + i / desc->y.c * ls_mask_pitch(desc->y.c) + c / 8;
    *byte = (uint8_t)((c % 8 ? *byte : 0) | ls_passes(desc->activation, (float)input) << c % 8);
}

void ls_reference_activation(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    for (int64_t i = 0; i < ls_elements(desc->x); i++)
        ls_reference_activate(desc, arguments, i, ls_get(desc, arguments[LS_X], i));
}

void ls_reference_activation_grad(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    for (int64_t i = 0; i < ls_elements(desc->x); i++)
        ls_put(desc, arguments[LS_DX], i,
               arguments[LS_MASK]
                   ? ls_masked_gradient(desc, arguments, i)
                   : ls_activation_grad(desc->activation, ls_get(desc, arguments[LS_X], i),
                                        ls_get(desc, arguments[LS_DY], i)));
}

void ls_reference_dropout(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const int64_t *ids = arguments[LS_IDS];
    int64_t size = ls_sample_elements(desc->x);
    float p = desc->dropout.p;
    for (int64_t n = 0; n < desc->x.n; n++) {
        uint64_t key = ls_dropout_key(arguments[LS_CONTROL], ids[n], desc->dropout.layer);
        for (int64_t i = 0; i < size; i++) {
            float factor = ls_uniform(key, i) < p ? 0 : 1 / (1 - p);
            ls_put(desc, arguments[LS_Y], n * size + i,
                   factor * ls_get(desc, arguments[LS_X], n * size + i));
        }
    }
}

void ls_reference_transpose(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    int64_t pixels = desc->x.h * desc->x.w, channels = desc->x.c, to = 0;
    for (int64_t n = 0; n < desc->x.n; n++)
        for (int64_t c = 0; c < channels; c++)
            for (int64_t pixel = n * pixels; pixel < (n + 1) * pixels; pixel++)
                ls_put(desc, arguments[LS_Y], to++,
                       ls_get(desc, arguments[LS_X], pixel * channels + c));
}

void ls_reference_mix(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const ls_mixing *mixing = &((const ls_control *)arguments[LS_CONTROL])->mixing;
    const ls_shape *x = &desc->x;
    int64_t size = ls_sample_elements(*x);
    for (int64_t n = 0; n < x->n; n += 2)
        for (int64_t i = 0; i < size; i++) {
            int64_t one = n * size + i, other = ls_partner_of(n, x->n) * size + i;
            float a = ls_get(desc, arguments[LS_X], one), b = ls_get(desc, arguments[LS_X], other);
            bool pasted = ls_is_pasted(mixing, i / x->c / x->w, i / x->c % x->w);
            ls_put(desc, arguments[LS_Y], one, ls_mixed(mixing, pasted, a, b));
            ls_put(desc, arguments[LS_Y], other, ls_mixed(mixing, pasted, b, a));
        }
}
