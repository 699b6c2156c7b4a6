/* general.h: vectors of tensors that are fp32 or in the activations' type. */
#ifndef LS_KERNELS_CPU_LOOPS_GENERAL_H
#define LS_KERNELS_CPU_LOOPS_GENERAL_H

#include "kernels/cpu/loops/activation.h"

INLINE vec load_as(const void *array, int64_t i, ls_dtype dtype, int count) {
    if (LS_NARROW && dtype != LS_F32) return load((const element *)array + i, count);
    return load_floats((const float *)array + i, count);
}

INLINE void store_as(void *array, int64_t i, ls_dtype dtype, vec value, int count) {
    if (LS_NARROW && dtype != LS_F32)
        store((element *)array + i, value, count);
    else
        store_floats((float *)array + i, value, count);
}

/* Unlike `exponential`, it overflows and underflows. */
INLINE vec vec_exp(vec x) {
    return choose(x > 87, splat(INFINITY), where(~(x < -87), exponential(x)));
}

#endif
