#include "ir/dims.h"

#include <inttypes.h>

int ls_batch_axis(ls_dims dims) {
    int axis = dims.rank - 1;
    while (axis >= 0 && dims.at[axis] >= 0)
        axis--;
    return axis;
}

int64_t ls_extent_of(ls_dims dims, int first, int end, int64_t samples) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product = ls_times(product, ls_size_for(dims.at[axis], samples));
    return product;
}

int ls_axis_before_reshaping(ls_dims x, ls_dims y, int axis) {
    for (int own = 0; own < x.rank; own++) /* two samples tell N from 1 */
        if (x.at[own] == y.at[axis] && ls_extent_of(x, 0, own, 2) == ls_extent_of(y, 0, axis, 2))
            return own;
    return -1;
}

bool ls_same_dims(ls_dims one, ls_dims other) {
    bool same = one.rank == other.rank;
    for (int axis = 0; same && axis < one.rank; axis++)
        same = one.at[axis] == other.at[axis];
    return same;
}

bool ls_same_but_for_channels(ls_dims one, ls_dims other) {
    one.at[1] = other.at[1];
    return ls_same_dims(one, other);
}

ls_dims ls_repeated(int rank, int64_t value) {
    ls_dims dims = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        dims.at[axis] = value;
    return dims;
}

ls_dims ls_with_rank(ls_dims dims, int rank) {
    ls_dims longer = ls_repeated(rank, 1);
    for (int axis = 0; axis < dims.rank; axis++)
        longer.at[rank - dims.rank + axis] = dims.at[axis];
    return longer;
}

ls_dims ls_plain_order(int rank) {
    ls_dims order = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        order.at[axis] = axis;
    return order;
}

ls_dims ls_with_axis_last(ls_dims order, int64_t axis) {
    ls_dims moved = ls_repeated(order.rank, axis);
    for (int from = 0, to = 0; from < order.rank; from++)
        if (order.at[from] != axis) moved.at[to++] = order.at[from];
    return moved;
}

ls_dims ls_batch_first_order(ls_dims dims) {
    ls_dims order = ls_plain_order(dims.rank);
    for (int axis = 0; axis < ls_batch_axis(dims); axis++)
        order = ls_with_axis_last(order, axis);
    return order;
}

ls_dims ls_inverse_order(ls_dims order) {
    ls_dims inverse = {.rank = order.rank};
    for (int axis = 0; axis < order.rank; axis++)
        inverse.at[order.at[axis]] = axis;
    return inverse;
}

ls_dims ls_permuted(ls_dims dims, ls_dims order) {
    ls_dims permuted = {.rank = order.rank};
    for (int axis = 0; axis < order.rank; axis++)
        permuted.at[axis] = dims.at[order.at[axis]];
    return permuted;
}

ls_phrase ls_dims_text(ls_dims dims) {
    ls_phrase phrase = {"["};
    for (int axis = 0; axis < dims.rank; axis++) {
        int64_t size = dims.at[axis];
        ls_phrase number = ls_phrase_of("%" PRId64, ls_size_for(size, 1));
        ls_append(phrase.text, sizeof phrase.text, "%s%s%s", axis ? ", " : "",
                  size == LS_BATCH ? "" : number.text, size < 0 ? "N" : "");
    }
    ls_append(phrase.text, sizeof phrase.text, "]");
    return phrase;
}
