/* cases.h: descriptors to try, of every kind. */
#ifndef LS_TESTS_KERNELS_CASES_H
#define LS_TESTS_KERNELS_CASES_H

#include "tests/kernels/trial.h"

/* A convolution with a square window. */
typedef struct {
    int n, h, w, in, out, size, stride, padding, groups;
} conv_case;

ls_kernel_desc conv_desc(ls_kernel_kind kind, const conv_case *shape, dice *random);

/* The same with a cube for a window, unless `depth` is 0. */
typedef struct {
    conv_case plane;
    int depth;
} volume_case;

ls_kernel_desc volume_desc(ls_kernel_kind kind, const volume_case *shape, dice *random);

/* An odd shape, with a random choice of options. A `large` one is worth sharing among threads. */
ls_kernel_desc random_desc(ls_kernel_kind kind, bool large, dice *random);

#endif
