#include "data/image/canvas.h"

#include <math.h>
#include <string.h>

enum { ALIGNMENT = 16 };

/* The same extent, in an image of only these pixels. */
static ls_extent within(ls_extent extent, ls_span span) {
    double first = (double)span.first;
    return (ls_extent){extent.start - first, extent.step, fmax(extent.least - first, 0),
                       fmin(extent.most, (double)span.end) - first, extent.count};
}

int ls_canvas_begin(ls_canvas *canvas, ls_pixel_form form, ls_span rows, ls_span columns,
                    int64_t work_bytes, ls_error *err) {
    ls_resampler *resampler = canvas->resampler;
    ls_image *recent = &canvas->recent;
    int64_t sample_bytes = 0;
    if (resampler) {
        ls_frame frame = {within(canvas->frame.rows, rows), within(canvas->frame.columns, columns)};
        LS_TRY(ls_resample_begin(resampler, &frame, canvas->channels, err));
        const ls_filter *across = &resampler->across;
        int64_t width = across->first[resampler->width - 1] + across->taps - across->first[0];
        *recent = (ls_image){NULL,
                             resampler->down.taps,
                             width,
                             canvas->channels,
                             width * canvas->channels << form.deep,
                             form.deep};
        if (!canvas->sample)
            sample_bytes = resampler->height * resampler->width * canvas->channels << form.deep;
    }
    int64_t sample_at = ls_round_up(work_bytes, ALIGNMENT), recent_at = sample_at + sample_bytes;
    LS_TRY(ls_buffer_reserve(canvas->memory, recent_at + recent->height * recent->stride, err));
    canvas->work = (uint8_t *)canvas->memory->bytes;
    if (sample_bytes) canvas->sample = canvas->work + sample_at;
    recent->pixels = canvas->work + recent_at;
    canvas->form = form;
    canvas->top = rows.first;
    return 0;
}

static inline uint32_t value_at(const uint8_t *values, int64_t index, bool deep) {
    return deep ? ((const uint16_t *)values)[index] : values[index];
}

static inline uint32_t on_white(uint32_t value, uint32_t alpha, ls_alpha kind, uint32_t white) {
    if (kind == LS_STRAIGHT_ALPHA) value = (value * alpha + white / 2) / white;
    return (uint32_t)ls_min(value + white - alpha, white);
}

/* `deep` is a constant where this is inlined. */
static inline void convert(uint8_t *to, const uint8_t *from, const ls_image *recent,
                           ls_pixel_form form, bool deep) {
    int64_t step = form.colours + (form.alpha != LS_OPAQUE), channels = recent->channels;
    for (int64_t x = 0, width = recent->width; x < width; x++) {
        uint32_t colour[3];
        for (int c = 0; c < 3; c++) {
            colour[c] = value_at(from, x * step + (form.colours == 3 ? c : 0), deep);
            if (form.alpha)
                colour[c] = on_white(colour[c], value_at(from, x * step + form.colours, deep),
                                     form.alpha, deep ? UINT16_MAX : UINT8_MAX);
        }
        if (channels == 1) colour[0] = ls_luma(colour[0], colour[1], colour[2]);
        for (int c = 0; c < 3 && c < channels; c++)
            if (deep)
                ((uint16_t *)to)[x * channels + c] = (uint16_t)colour[c];
            else
                to[x * channels + c] = (uint8_t)colour[c];
    }
}

void ls_canvas_put(ls_canvas *canvas, int64_t y, const void *row) {
    ls_resampler *resampler = canvas->resampler;
    if (!resampler || resampler->rows_done == resampler->height) return;
    const ls_image *recent = &canvas->recent;
    ls_pixel_form form = canvas->form;
    int64_t needed = resampler->down.first[resampler->rows_done];
    if ((y -= canvas->top) < needed) return;
    const uint8_t *from = (const uint8_t *)row + resampler->across.first[0] * ls_pixel_bytes(form);
    uint8_t *to = (uint8_t *)recent->pixels + y % recent->height * recent->stride;
    if (!form.alpha && form.colours == recent->channels)
        memcpy(to, from, (size_t)recent->stride);
    else if (form.deep)
        convert(to, from, recent, form, true);
    else
        convert(to, from, recent, form, false);
    if (y + 1 >= needed + recent->height)
        ls_resample_rows(canvas->sample, resampler, recent, y + 1);
}
