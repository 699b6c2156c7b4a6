/* threads.h: the tests that the number of threads changes no bit of any kernel. */
#ifndef LS_TESTS_KERNELS_THREADS_H
#define LS_TESTS_KERNELS_THREADS_H

#include "tests/kernels/trial.h"

/* As run_kernel_suite, for a back end that has `set_threads`. */
int run_thread_suite(const char *name, rig *bench, uint64_t seed);

#endif
