#include "kernels/cpu/bands.h"

#include <string.h>

#include "kernels/backend.h"

ls_depth ls_outermost_axis(const ls_kernel_desc *desc) {
    const ls_window *window = &desc->window;
    if (ls_takes_volumes(desc)) return desc->conv.depth;
    return (ls_depth){desc->x.h,        desc->y.h,         window->size.h,
                      window->stride.h, window->padding.h, window->dilation.h};
}

static void set_outermost_axis(ls_kernel_desc *desc, ls_depth axis, int64_t reach) {
    int64_t end_padding = ls_max(0, (axis.y - 1) * axis.stride + reach - axis.x - axis.padding);
    if (ls_takes_volumes(desc)) {
        desc->conv.depth = axis;
        desc->x.n = axis.x;
        desc->y.n = axis.y;
        desc->conv.uneven.d = end_padding - axis.padding;
    } else {
        desc->x.h = axis.x;
        desc->y.h = axis.y;
        desc->window.padding.h = axis.padding;
        desc->conv.uneven.h = end_padding - axis.padding;
    }
}

ls_bands ls_cut_into_bands(ls_kernel_desc *sample, ls_kernel_kind pass, int64_t pixels) {
    ls_depth whole = ls_outermost_axis(sample), band = whole;
    bool backward = pass == LS_CONV_GRAD;
    int64_t reach = (whole.size - 1) * whole.dilation + 1;
    int64_t strides = backward ? whole.x / whole.stride : whole.y;
    int64_t each = ls_ceil_div(pixels * whole.y, sample->y.n * sample->y.h * sample->y.w);
    while (each < strides && strides % each)
        each++;
    if (each >= strides || whole.padding >= reach || (backward && whole.x % whole.stride))
        return (ls_bands){0};

    int64_t bytes = ls_argument_bytes(sample, backward ? LS_DY : LS_X);
    int64_t row = bytes / (backward ? whole.y : whole.x);
    if (!backward) {
        band.x = (each - 1) * whole.stride + reach;
        band.y = each;
        band.padding = 0;
        set_outermost_axis(sample, band, reach);
        return (ls_bands){strides / each, bytes, band.x * row, each * whole.stride * row,
                          whole.padding * row};
    }
    /* It reads the rows of DY whose windows reach its own of DX. */
    int64_t before = (reach - 1 - whole.padding) / whole.stride;
    band.x = each * whole.stride;
    band.y = before + each + ls_ceil_div(whole.padding, whole.stride);
    band.padding += before * whole.stride;
    set_outermost_axis(sample, band, reach);
    return (ls_bands){strides / each, bytes, band.y * row, each * row, before * row};
}

int64_t ls_band_scratch(const ls_bands *bands) {
    bool inside = !bands->before && (bands->count - 1) * bands->step + bands->band <= bands->sample;
    return inside ? 0 : ls_round_up(bands->band, LS_ALIGNMENT);
}

void *ls_read_band(const ls_bands *bands, void *tensor, int64_t band, void *scratch) {
    char *sample = (char *)tensor + band / bands->count * bands->sample;
    int64_t start = band % bands->count * bands->step - bands->before;
    int64_t first = ls_max(start, 0), end = ls_min(start + bands->band, bands->sample);
    if (end - first == bands->band) return sample + start;
    memset(scratch, 0, (size_t)bands->band);
    if (first < end) memcpy((char *)scratch + first - start, sample + first, (size_t)(end - first));
    return scratch;
}
