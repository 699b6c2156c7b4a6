#include "ops/rule.h"

int ls_check_axis(int64_t *axis, ls_site at, ls_dims dims) {
    if (*axis < -dims.rank || *axis >= dims.rank)
        return ls_misfit(at, "has no axis %" PRId64 " in %s", *axis, ls_dims_text(dims).text);
    if (*axis < 0) *axis += dims.rank;
    if (dims.at[*axis] > 0) return 0;
    return ls_misfit(at, "would mix samples, as axis %" PRId64 " of %s is the batch", *axis,
                     ls_dims_text(dims).text);
}

int ls_check_samples(ls_site at, int least, int most) {
    ls_dims x = ls_in_dims(at, 0);
    if (ls_batch_axis(x) == 0 && x.rank >= 2 + least && x.rank <= 2 + most) return 0;
    ls_phrase others =
        least == most ? ls_phrase_of("%d", least) : ls_phrase_of("%d to %d", least, most);
    return ls_misfit(at, "needs the batch, channels and %s more axes, but gets %s", others.text,
                     ls_dims_text(x).text);
}

int ls_check_dims(ls_site at, int k, const char *what, ls_dims dims) {
    if (!ls_input_of(at.node, k) || ls_same_dims(ls_in_dims(at, k), dims)) return 0;
    return ls_misfit(at, "needs %s of %s for its input of %s, but gets %s", what,
                     ls_dims_text(dims).text, ls_dims_text(ls_in_dims(at, 0)).text,
                     ls_dims_text(ls_in_dims(at, k)).text);
}

int ls_keeps_dims(ls_value *outputs, ls_site at) {
    (void)outputs, (void)at;
    return 0;
}

int ls_affine_grad_shape(ls_value *outputs, ls_site at) {
    outputs[1].dims = outputs[2].dims = LS_DIMS(ls_in_channels(at));
    return 0;
}

int ls_skip_if_same_dims(ls_site at, ls_dims y) {
    return ls_same_dims(y, ls_in_dims(at, 0)) ? at.node->inputs[0] : 0;
}

ls_shape ls_as_images(ls_dims dims, int64_t samples) {
    int rank = dims.rank;
    return (ls_shape){ls_extent_of(dims, 0, 1, samples), ls_extent_of(dims, 1, rank - 2, samples),
                      rank > 2 ? ls_size_for(dims.at[rank - 2], samples) : 1,
                      rank > 1 ? ls_size_for(dims.at[rank - 1], samples) : 1};
}

ls_along ls_along_axes(ls_site at, ls_dims x, int first, int end) {
    int64_t samples = ls_samples(at), length = ls_extent_of(x, first, end, samples);
    return (ls_along){.outer = ls_extent_of(x, 0, first, samples),
                      .length = length,
                      .inner = ls_extent_of(x, end, x.rank, samples),
                      .results = length,
                      .x = ls_dtype_of(at.graph, x),
                      .y = ls_dtype_of(at.graph, ls_out_dims(at))};
}
