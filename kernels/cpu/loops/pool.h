/* pool.h: pooling, a row at a time. Rows are counted through the whole batch. */
#ifndef LS_KERNELS_CPU_LOOPS_POOL_H
#define LS_KERNELS_CPU_LOOPS_POOL_H

#include "kernels/cpu/loops/channels.h"

/* Writes a row of Y and INDEX. With `terms`, X is normalised and activated on the way. */
void maxpool_row(const ls_call *call, const channel_terms *terms, int64_t row)
    PER_VARIANT(maxpool_row);
/* The values of X that INDEX names for a row of Y. */
void gather_winners(element *winners, const ls_call *call, int64_t row) PER_VARIANT(gather_winners);
/* The gradient at a row of the pool's input: a max pool's if INDEX is given, else an average's. */
void unpool_row(element *gradient, const ls_call *call, int64_t row) PER_VARIANT(unpool_row);

#endif
