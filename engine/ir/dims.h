/* dims.h: the sizes of a tensor's axes, or any other short list of integers.
 *
 * The batch is a symbol, N. A size of -k stands for k N, and at most one axis has such a size.
 */
#ifndef LS_IR_DIMS_H
#define LS_IR_DIMS_H

#include "base/text.h"
#include "kernels/general.h"

enum { LS_BATCH = -1 };

typedef struct {
    int rank;
    int64_t at[LS_MOST_DIMS];
} ls_dims;

#define LS_DIMS(...) ((ls_dims){LS_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

static inline int64_t ls_size_for(int64_t size, int64_t samples) {
    return size < 0 ? ls_times(-size, samples) : size;
}

static inline int64_t ls_last_size(ls_dims dims) {
    return dims.rank ? dims.at[dims.rank - 1] : 1;
}

int ls_batch_axis(ls_dims dims); /* or -1 */
static inline bool ls_is_batched(ls_dims dims) {
    return ls_batch_axis(dims) >= 0;
}

/* The product of the axes from `first` up to `end`, or LS_TOO_LARGE. */
int64_t ls_extent_of(ls_dims dims, int first, int end, int64_t samples);
static inline int64_t ls_element_count(ls_dims dims, int64_t samples) {
    return ls_extent_of(dims, 0, dims.rank, samples);
}

/* Then no stride depends on the number of samples. */
static inline bool ls_has_batch_outermost(ls_dims dims) {
    return ls_is_batched(dims) && ls_extent_of(dims, 0, ls_batch_axis(dims), 1) == 1;
}

/* The axis of x that is `axis` of y, place for place, once x is reshaped to y; or -1. */
int ls_axis_before_reshaping(ls_dims x, ls_dims y, int axis);

bool ls_same_dims(ls_dims one, ls_dims other);
bool ls_same_but_for_channels(ls_dims one, ls_dims other); /* which are the second axis */
ls_dims ls_repeated(int rank, int64_t value);
/* With axes of size 1 in front. */
ls_dims ls_with_rank(ls_dims dims, int rank);

/* An order lists axes: axis i of the result is axis order.at[i] of the original. */
ls_dims ls_plain_order(int rank);
ls_dims ls_with_axis_last(ls_dims order, int64_t axis);
ls_dims ls_batch_first_order(ls_dims dims);
ls_dims ls_inverse_order(ls_dims order);
ls_dims ls_permuted(ls_dims dims, ls_dims order);

ls_phrase ls_dims_text(ls_dims dims); /* "[N, 64, 7, 7]" */

#endif
