/* direct.h: what the direct method's two files share. */
#ifndef LS_KERNELS_CPU_LOOPS_DIRECT_H
#define LS_KERNELS_CPU_LOOPS_DIRECT_H

#include "kernels/cpu/loops/patches.h"

void run_direct_grad_weights(const ls_call *call) PER_VARIANT(run_direct_grad_weights);
int64_t direct_grad_weights_workspace(const ls_call *call)
    PER_VARIANT(direct_grad_weights_workspace);

#endif
