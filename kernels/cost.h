/* cost.h: how much work a kernel is, counted from its descriptor. */
#ifndef LS_KERNELS_COST_H
#define LS_KERNELS_COST_H

#include "kernels/kernel.h"

typedef struct {
    double operations; /* two for each multiply-add of a convolution or a matrix product */
    double traffic;    /* bytes read and written, as if no cache held any */
    int64_t launches;
} ls_cost;

/* The most that a device can do in a second; zeros if that is not known. */
typedef struct {
    double operations, traffic;
} ls_peaks;

/* The seconds that each of the two allows. The longer one binds. */
ls_peaks ls_least_seconds(ls_cost cost, ls_peaks peaks);

/* Of one launch that passes over each argument as few times as the arithmetic allows. */
ls_cost ls_least_cost(const ls_kernel_desc *desc, int64_t reordered_bytes);
/* The same, where reordered weights are as large as the weights. */
ls_cost ls_host_cost(const ls_kernel_desc *desc);

#endif
