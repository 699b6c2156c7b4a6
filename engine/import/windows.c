/* windows.c: ONNX's convolutions and pools. */
#include "import/operators.h"

enum { AS_GIVEN, MORE_AT_END, MORE_AT_START, UNPADDED };

typedef struct {
    ls_dims kernel, stride, dilation, start, end;
    int padding;
} window;

/* An attribute with `sets` numbers for each axis: this gives the set `set`. */
static ls_dims per_axis(ls_importer *self, const char *name, int axes, int64_t fallback, int set,
                        int sets) {
    ls_list list = ls_list_of(self, ls_list_attribute(self, name), name);
    ls_dims dims = ls_repeated(axes, fallback);
    if (list.count && list.count != (int64_t)axes * sets)
        ls_decline(self, "slides along %d axes, but has %" PRId64 " %s", axes, list.count, name);
    for (int i = 0; list.count && i < axes && !ls_failed(self); i++) {
        int64_t size = list.at[set * axes + i];
        if (size < ls_min(fallback, 1) || size > LS_LARGEST_WINDOW)
            ls_decline(self, "has %" PRId64 " among its %s", size, name);
        else
            dims.at[i] = size;
    }
    return dims;
}

static window read_window(ls_importer *self, ls_dims x, ls_term weight) {
    if (x.rank < 3 || x.rank > 5 || ls_batch_axis(x) > 0 ||
        (weight.kind && weight.dims.rank != x.rank))
        ls_decline(self, "needs the batch, channels and 1 to 3 more axes, but gets %s%s%s",
                   ls_dims_text(x).text, weight.kind ? ", with a weight of " : "",
                   weight.kind ? ls_dims_text(weight.dims).text : "");
    if (ls_is_batched(weight.dims))
        ls_decline(self, "has filters that depend on the samples, which cannot be trained");
    int axes = ls_failed(self) ? 0 : x.rank - 2;
    window own = {.kernel = per_axis(self, "kernel_shape", axes, 1, 0, 1)};
    if (weight.kind) own.kernel = ls_with_sizes(self, (ls_dims){0}, weight.dims, 2, 2 + axes);
    own.stride = per_axis(self, "strides", axes, 1, 0, 1);
    own.dilation = per_axis(self, "dilations", axes, 1, 0, 1);
    own.start = per_axis(self, "pads", axes, 0, 0, 2);
    own.end = per_axis(self, "pads", axes, 0, 1, 2);
    own.padding = LS_CHOICE(self, "auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID");
    return own;
}

static int64_t reach_of(const window *own, int i) {
    return own->dilation.at[i] * (own->kernel.at[i] - 1) + 1;
}

static bool keeps_size(const window *own) {
    return own->padding == MORE_AT_END || own->padding == MORE_AT_START;
}

static void share_padding(window *own, int i, int64_t both) {
    own->start.at[i] = own->padding == MORE_AT_END ? both / 2 : both - both / 2;
    own->end.at[i] = both - own->start.at[i];
}

static window read_sliding_window(ls_importer *self, ls_dims x, ls_term weight) {
    window own = read_window(self, x, weight);
    for (int i = 0; keeps_size(&own) && i < own.kernel.rank; i++) {
        int64_t length = x.at[2 + i], stride = own.stride.at[i];
        share_padding(
            &own, i,
            ls_max(0, (ls_ceil_div(length, stride) - 1) * stride + reach_of(&own, i) - length));
    }
    return own;
}

#define WINDOW_OPTIONS(own)                                               \
    {"stride", .list = (own).stride}, {"padding", .list = (own).start}, { \
        "end_padding", .list = (own).end                                  \
    }

/* ---- Convolutions ---- */

/* For none, PyTorch's newer exporter computes zeros, and not always in the right shape. */
static ls_term bias_of(ls_operands of) {
    double number;
    return ls_is_filled_with(&number, of.in[2]) && number == 0 ? (ls_term){0} : of.in[2];
}

/* The kernels need samples. Without any, as for a table of positions, one of 1×1 is a product. */
static ls_term pointwise_conv(ls_importer *self, ls_operands of) {
    ls_dims order = ls_with_axis_last(ls_plain_order(of.in[0].dims.rank), 1),
            filters = of.in[1].dims;
    ls_term x = ls_transposed(self, of.in[0], order);
    x = LS_COMPUTE(self, "linear", NULL, x,
                   ls_reshaped(self, of.in[1], LS_DIMS(filters.at[0], filters.at[1])), bias_of(of));
    return ls_transposed(self, x, ls_inverse_order(order));
}

static ls_term conv(ls_importer *self, ls_operands of) {
    window own = read_sliding_window(self, of.in[0].dims, of.in[1]);
    bool pointwise = ls_whole_attribute(self, "group", 1) == 1;
    for (int i = 0; i < own.kernel.rank; i++)
        pointwise &= own.kernel.at[i] * own.stride.at[i] == 1 && !own.start.at[i] && !own.end.at[i];
    if (pointwise && !ls_failed(self) && !ls_is_batched(of.in[0].dims))
        return pointwise_conv(self, of);
    const ls_option *options =
        LS_OPTIONS(WINDOW_OPTIONS(own), {"dilation", .list = own.dilation},
                   {"groups", .number = ls_real_attribute(self, "group", 1)});
    return LS_COMPUTE(self, "conv", options, of.in[0], of.in[1], bias_of(of));
}

static ls_term conv_transpose(ls_importer *self, ls_operands of) {
    ls_dims x = of.in[0].dims;
    window own = read_window(self, x, of.in[1]);
    ls_dims extra = per_axis(self, "output_padding", own.kernel.rank, 0, 0, 1),
            wanted = per_axis(self, "output_shape", own.kernel.rank, 0, 0, 1);
    for (int i = 0; i < own.kernel.rank && !ls_failed(self); i++) {
        int64_t length = x.at[2 + i], stride = own.stride.at[i];
        int64_t whole = (length - 1) * stride + reach_of(&own, i) + extra.at[i];
        int64_t size = wanted.at[i] ? wanted.at[i] : keeps_size(&own) ? length * stride : 0;
        if (size) share_padding(&own, i, ls_max(whole - size, 0));
        if (size) extra.at[i] += ls_max(size - whole, 0);
    }
    const ls_option *options = LS_OPTIONS(
        WINDOW_OPTIONS(own), {"dilation", .list = own.dilation}, {"output_padding", .list = extra},
        {"groups", .number = ls_real_attribute(self, "group", 1)});
    return LS_COMPUTE(self, "conv_transpose", options, of.in[0], of.in[1], bias_of(of));
}

/* ---- Pools ---- */

/* Rounding up adds a window, unless that would start in the padding. */
static int64_t count_windows(const window *own, int i, int64_t length, bool rounds_up) {
    int64_t stride = own->stride.at[i],
            room = length + own->start.at[i] + own->end.at[i] - reach_of(own, i);
    int64_t count = room < 0 ? 0 : room / stride + 1;
    bool partial = count ? room % stride : -room < stride;
    return count + (rounds_up && partial && count * stride < length + own->start.at[i]);
}

/* Scales each of the means along axis `i` as if only the places in `counted` were in its window. */
static ls_term counting(ls_importer *self, ls_term y, const window *own, int i, ls_span counted) {
    ls_dims dims = ls_repeated(own->kernel.rank - i, 1);
    dims.at[0] = y.dims.at[2 + i];
    ls_term factors;
    double *lanes[LS_LANES];
    if (!ls_new_known(&factors, lanes, self, LS_REALS, dims, false)) return factors;
    for (int64_t place = 0, gap = own->dilation.at[i], size = own->kernel.at[i]; place < dims.at[0];
         place++) {
        int64_t first = place * own->stride.at[i] - own->start.at[i];
        int64_t inside = ls_min(ls_ceil_div(ls_max(counted.end - first, 0), gap), size) -
                         ls_ceil_div(ls_max(counted.first - first, 0), gap);
        lanes[0][place] = (double)size / (double)ls_max(inside, 1);
    }
    return ls_binary(self, "mul", y, ls_settled(factors));
}

/* The pools' kernels have no dilation, so each tap is a slice. */
static ls_term pool_by_taps(ls_importer *self, ls_term x, const window *own, ls_dims counts,
                            bool averages) {
    enum { MOST_TAPS = 64 };
    for (int i = 0; i < own->kernel.rank; i++) {
        if (own->kernel.at[i] > MOST_TAPS)
            return ls_decline(self, "has a dilated kernel of over %d places", MOST_TAPS);
        ls_term padded =
            ls_padded(self, x, 2 + i, own->start.at[i], own->end.at[i], averages ? 0 : -INFINITY);
        for (int64_t tap = 0; tap < own->kernel.at[i] && !ls_failed(self); tap++) {
            ls_term part = ls_sliced(self, padded, 2 + i, tap * own->dilation.at[i], counts.at[i],
                                     own->stride.at[i]);
            x = tap ? ls_binary(self, averages ? "add" : "maximum", x, part) : part;
        }
    }
    return averages ? ls_with_number(self, "div", x, (double)ls_element_count(own->kernel, 1)) : x;
}

static ls_term pool(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    window given = read_sliding_window(self, x.dims, (ls_term){0}), own = given;
    bool averages = !strcmp(of.row->op, "avgpool"), by_taps = false, changes = false;
    bool rounds_up = ls_whole_attribute(self, "ceil_mode", 0) && own.padding == AS_GIVEN;
    bool counts_padding = averages && ls_whole_attribute(self, "count_include_pad", 0);
    ls_dims counts = own.kernel;
    for (int i = 0; i < own.kernel.rank; i++) {
        int64_t length = x.dims.at[2 + i],
                count = counts.at[i] = count_windows(&own, i, length, rounds_up);
        if (!count)
            return ls_decline(self, "has a kernel larger than its input, %s",
                              ls_dims_text(x.dims).text);
        own.end.at[i] = ls_max(own.end.at[i], (count - 1) * own.stride.at[i] + reach_of(&own, i) -
                                                  length - own.start.at[i]);
        by_taps |=
            own.dilation.at[i] > 1 || ls_max(own.start.at[i], own.end.at[i]) >= own.kernel.at[i];
        changes |= own.kernel.at[i] > 1 || count != length || own.start.at[i];
    }
    if (!changes) return x;
    ls_term y =
        by_taps ? pool_by_taps(self, x, &own, counts, averages)
                : LS_COMPUTE(self, of.row->op,
                             LS_OPTIONS({"kernel", .list = own.kernel}, WINDOW_OPTIONS(own)), x);
    for (int i = 0; averages && i < own.kernel.rank && !ls_failed(self); i++) {
        ls_span counted = {0, x.dims.at[2 + i]};
        if (counts_padding) counted = (ls_span){-given.start.at[i], counted.end + given.end.at[i]};
        /* PyTorch never counts what rounding up adds. It has no dilation, and ONNX's case does. */
        if (!counts_padding || own.dilation.at[i] == 1) y = counting(self, y, &own, i, counted);
    }
    return y;
}

const ls_operator ls_window_operators[] = {
    {LS_OPERATOR("AveragePool", pool, 1, 1), .op = "avgpool"},
    {LS_OPERATOR("Conv", conv, 2, 3)},
    {LS_OPERATOR("ConvTranspose", conv_transpose, 2, 3)},
    {LS_OPERATOR("MaxPool", pool, 1, 1), .op = "maxpool"},
    {0},
};
