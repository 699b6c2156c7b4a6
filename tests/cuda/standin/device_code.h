/* device_code.h: what nvcc gives a kernel, so that a C++ compiler builds the .cu files as they
 * are. It is included ahead of each. */
#ifndef LS_TESTS_STANDIN_DEVICE_CODE_H
#define LS_TESTS_STANDIN_DEVICE_CODE_H

#include <cstdint>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

#include "tests/cuda/standin/threads.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names. */
#undef __shared__
#undef __forceinline__
#undef __launch_bounds__
#define __shared__ static /* blocks run one at a time */
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __syncthreads() standin::barrier(__LINE__)

template <class T> static T __shfl_xor_sync(unsigned mask, T value, int distance) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = standin::exchange(mask, bits, distance);
    memcpy(&value, &bits, sizeof value);
    return value;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* There is none for floats: their sum would depend on the order of the threads. */
static inline void atomicAdd(unsigned long long *sum, unsigned long long term) {
    *sum += term;
}

template <class T> static T atomicCAS(T *word, T assumed, std::common_type_t<T> value) {
    T seen = *word;
    if (seen == assumed) *word = value;
    return seen;
}

#endif
