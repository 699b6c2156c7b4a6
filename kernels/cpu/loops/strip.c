#include "kernels/cpu/loops/strip.h"

#define STRIP_BYTES (640 * LS_KIB) /* a third of the second-level cache */

strip_layout forward_layout(const ls_kernel_desc *desc) {
    const ls_window *w = &desc->window;
    return (strip_layout){.samples = desc->x.n,
                          .channels = desc->x.c,
                          .down = {desc->x.h, desc->y.h, w->size.h, w->stride.h, w->padding.h,
                                   .spacing = 1, .size = desc->y.h},
                          .across = {desc->x.w, desc->y.w, w->size.w, w->stride.w, w->padding.w,
                                     .spacing = 1, .size = desc->y.w}};
}

/* The zeros before one row also serve as those after the row before. */
static int64_t pitch_along(const strip_axis *axis) {
    int64_t reach = (axis->outputs - 1) * axis->stride + axis->taps;
    int64_t length =
        ls_max(ls_min(reach, axis->padding + axis->inputs), reach - ls_max(axis->padding, 0));
    return ls_max(axis->outputs, ls_ceil_div(length, axis->stride));
}

/* With all that whole tiles read past the last position's window. */
static int64_t plane_rows(const strip_layout *layout, int64_t rows) {
    int64_t reach =
        (positions_in(layout, rows) - 1) * layout->step + ls_round_up(layout->run, SQUARE);
    return ls_ceil_div(reach, layout->across.pitch * layout->step) +
           (layout->down.taps - 1) / layout->down.stride;
}

static int64_t plane_count(const strip_layout *layout) {
    return ls_min(layout->down.stride, layout->down.taps);
}

int64_t strip_bytes(const strip_layout *layout, int64_t extra) {
    return positions_in(layout, layout->rows) * (LS_SIZEOF(int64_t) + extra) +
           plane_count(layout) * layout->plane * value_bytes(layout);
}

static void set_rows(strip_layout *layout, int64_t rows) {
    layout->rows = rows;
    layout->plane =
        ls_round_up(plane_rows(layout, rows) * layout->across.pitch * layout->step, SQUARE);
}

void cut_strips(strip_layout *layout, int64_t room, int64_t extra, int parts) {
    strip_axis *down = &layout->down, *across = &layout->across;
    down->pitch = pitch_along(down);
    across->pitch = pitch_along(across);
    layout->step = across->stride * layout->channels;
    layout->run = across->taps * layout->channels;
    layout->all_rows =
        (ls_ceil_div(layout->samples, 1 + layout->paired) - 1) * down->pitch + down->outputs;

    int64_t share = ls_ceil_div(layout->all_rows, parts);
    for (int64_t strips = 1;; strips += 1 + strips / 8) {
        set_rows(layout, ls_ceil_div(share, strips));
        /* Fewer positions than a square take no less of the cache, only more time. */
        bool cached =
            strip_bytes(layout, extra) <= STRIP_BYTES || layout->rows * across->pitch <= SQUARE;
        if (layout->rows == 1 || (cached && strip_bytes(layout, extra) <= room)) return;
    }
}

static void list_pixels(int64_t *pixels, const strip_layout *layout, ls_span rows) {
    const strip_axis *down = &layout->down, *across = &layout->across;
    for (int64_t i = 0, count = positions_in(layout, rows.end - rows.first); i < count; i++)
        pixels[i] = -1;
    for (int64_t row = rows.first; row < rows.end; row++, pixels += across->pitch) {
        int64_t sample = row / down->pitch * (1 + layout->paired), output = row % down->pitch;
        if (output >= down->outputs) continue;
        int64_t first =
            (sample * down->size + down->first + output * down->spacing) * across->size +
            across->first;
        for (int64_t column = 0; column < across->outputs; column++)
            pixels[column] = first + column * across->spacing;
    }
}

INLINE void pair_exactly(word *to, const element *even, const element *odd, int64_t i, int count) {
    store_floats((float *)to + i, (vec)pair_up(even + i, odd ? odd + i : NULL, count), count);
}

static void fill_row(char *to, const strip_layout *layout, const element *source, int64_t sample,
                     int64_t row) {
    const strip_axis *across = &layout->across;
    int64_t size = value_bytes(layout), length = across->pitch * layout->step;
    int64_t source_row = across->inputs * layout->channels,
            shift = across->padding * layout->channels;
    int64_t first = ls_min(ls_max(shift, 0), length), end = ls_min(shift + source_row, length);
    if (sample >= layout->samples || row < 0 || row >= layout->down.inputs || end <= first) {
        memset(to, 0, (size_t)(length * size));
        return;
    }
    const element *from =
        source + (sample * layout->down.inputs + row) * source_row + first - shift;
    const element *next_sample =
        sample + 1 < layout->samples ? from + layout->down.inputs * source_row : NULL;
    memset(to, 0, (size_t)(first * size));
    if (layout->paired)
        EACH_VECTOR(end - first, pair_exactly, (word *)to + first, from, next_sample);
    else
        memcpy(to + first * size, from, (size_t)((end - first) * size));
    memset(to + end * size, 0, (size_t)((length - end) * size));
}

strip fill_strip(void *space, const strip_layout *layout, const element *source, ls_span rows) {
    const strip_axis *down = &layout->down;
    int64_t size = value_bytes(layout), row_bytes = layout->across.pitch * layout->step * size;
    strip part = {.pixels = space};
    part.planes = (char *)(part.pixels + positions_in(layout, layout->rows));
    part.extra = part.planes + plane_count(layout) * layout->plane * size;
    list_pixels(part.pixels, layout, rows);
    for (int64_t i = 0, count = plane_rows(layout, rows.end - rows.first); i < count; i++) {
        int64_t sample = (rows.first + i) / down->pitch * (1 + layout->paired);
        int64_t top = (rows.first + i) % down->pitch * down->stride - down->padding;
        for (int64_t phase = 0; phase < plane_count(layout); phase++)
            fill_row(part.planes + phase * layout->plane * size + i * row_bytes, layout, source,
                     sample, top + phase);
    }
    return part;
}
