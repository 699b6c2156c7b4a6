/* threads.h: a kernel's threads, as fibers that switch only at a barrier or a shuffle. */
#ifndef LS_TESTS_STANDIN_THREADS_H
#define LS_TESTS_STANDIN_THREADS_H

#include <cstdint>

/* Kernels here run in one dimension. */
inline struct Coordinate { unsigned x; } threadIdx, blockIdx, gridDim;

namespace standin {

void run_grid(unsigned blocks, unsigned threads, void (*body)(const void *), const void *context);
void barrier(int line);
uint64_t exchange(unsigned mask, uint64_t bits, int distance);

} // namespace standin

#endif
