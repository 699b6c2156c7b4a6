/* parallel.h: one piece of work, shared among threads. */
#ifndef LS_KERNELS_CPU_PARALLEL_H
#define LS_KERNELS_CPU_PARALLEL_H

#include <stdint.h>

typedef void ls_task(const void *context, int part, int parts);

/* Runs every part, and waits for them all. The result never depends on which thread ran which. */
void ls_parallel(int parts, ls_task *task, const void *context);

/* The parts for work that takes about as long as a pass over `elements` floats: one if waking the
 * threads would take longer. Never in between, as OpenMP ends the threads that a team leaves out.
 */
static inline int ls_parts(int threads, int64_t elements) {
    return elements < 32768 ? 1 : threads;
}

#endif
