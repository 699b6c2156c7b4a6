/* suite.h: the tests that every back end must pass. */
#ifndef LS_TESTS_KERNELS_SUITE_H
#define LS_TESTS_KERNELS_SUITE_H

#include "tests/kernels/trial.h"

/* Runs them as one cmocka group on an open rig, and returns how many failed. `seed` picks the
 * shapes and values. With a NULL rig, each shows as skipped. */
int run_kernel_suite(const char *name, rig *bench, uint64_t seed);

#endif
