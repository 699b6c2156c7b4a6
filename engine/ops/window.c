/* window.c: the arithmetic of sliding windows, for convolutions and pools. */
#include "ops/rule.h"

int ls_complete_window(ls_window_attributes *window, ls_site at) {
    int axes = window->kernel.rank;
    const struct {
        ls_dims *list;
        int64_t fallback;
    } lists[] = {{&window->stride, 1},
                 {&window->padding, 0},
                 {&window->dilation, 1},
                 {&window->output_padding, 0},
                 {&window->end_padding, 0}};
    if (!window->end_padding.rank) window->end_padding = window->padding;
    for (int i = 0; i < LS_COUNT(lists); i++) {
        ls_dims *list = lists[i].list;
        if (!list->rank) *list = ls_repeated(axes, lists[i].fallback);
        if (list->rank != axes)
            return ls_misfit(at, "slides along %d of its input's axes, but has the list %s", axes,
                             ls_dims_text(*list).text);
    }
    return 0;
}

int ls_slide_window(ls_dims *y, ls_window_attributes *window, ls_site at) {
    LS_TRY(ls_complete_window(window, at));
    window->input = ls_in_dims(at, 0);
    for (int i = 0, axis = at.graph->laid_out ? 1 : 2; i < window->kernel.rank; i++, axis++) {
        int64_t extent = window->input.at[axis], stride = window->stride.at[i];
        int64_t reach = window->dilation.at[i] * (window->kernel.at[i] - 1) + 1;
        if (window->same) {
            int64_t both = ls_max(0, (ls_ceil_div(extent, stride) - 1) * stride + reach - extent);
            window->padding.at[i] = both / 2;
            window->end_padding.at[i] = both - both / 2;
        }
        int64_t room = extent + window->padding.at[i] + window->end_padding.at[i] - reach;
        if (room < 0)
            return ls_misfit(at,
                             "has a kernel larger than its input, %s; use a smaller kernel, more "
                             "padding or fewer strides before it",
                             ls_dims_text(window->input).text);
        y->at[axis] = room / stride + 1;
    }
    return 0;
}

/* A list's entries for depth, height and width. */
static ls_dims three_axes(ls_dims list, int64_t fallback) {
    ls_dims all = ls_with_rank(list, 3);
    for (int axis = 0; axis < 3 - list.rank; axis++)
        all.at[axis] = fallback;
    return all;
}

static ls_pair plane_of(ls_dims all) {
    return (ls_pair){all.at[1], all.at[2]};
}

static ls_shape images_of(ls_dims dims, bool volumes, int64_t samples) {
    if (!volumes) return ls_as_images(dims, samples);
    return (ls_shape){ls_extent_of(dims, 0, 2, samples), dims.at[2], dims.at[3], dims.at[4]};
}

void ls_describe_window(ls_kernel_desc *desc, const ls_window_attributes *window, ls_dims y,
                        int64_t samples) {
    ls_dims size = three_axes(window->kernel, 1), stride = three_axes(window->stride, 1);
    ls_dims start = three_axes(window->padding, 0), end = three_axes(window->end_padding, 0);
    ls_dims dilation = three_axes(window->dilation, 1);
    /* A window that stays within each image of a volume takes them as so many samples. */
    bool volumes = window->kernel.rank == 3;
    bool flat = size.at[0] * stride.at[0] == 1 && start.at[0] + end.at[0] == 0;
    desc->x = images_of(window->input, volumes, samples);
    desc->y = images_of(y, volumes, samples);
    desc->window =
        (ls_window){plane_of(size), plane_of(stride), plane_of(start), plane_of(dilation)};
    if (!flat)
        desc->conv.depth = (ls_depth){window->input.at[1], y.at[1],     size.at[0],
                                      stride.at[0],        start.at[0], dilation.at[0]};
    desc->conv.uneven.d = end.at[0] - start.at[0];
    desc->conv.uneven.h = end.at[1] - start.at[1];
    desc->conv.uneven.w = end.at[2] - start.at[2];
}

ls_onnx_operator ls_onnx_window(const char *type, const ls_window_attributes *window) {
    ls_dims pads = window->padding;
    for (int i = 0; i < window->end_padding.rank; i++)
        pads.at[pads.rank++] = window->end_padding.at[i];
    return (ls_onnx_operator){type, .attributes = {ls_onnx_ints("kernel_shape", window->kernel),
                                                   ls_onnx_ints("strides", window->stride),
                                                   ls_onnx_ints("pads", pads)}};
}
