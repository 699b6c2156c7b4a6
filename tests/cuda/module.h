/* module.h: the CUDA back end for a test program: the real one, or the stand-in if that is on
 * LD_LIBRARY_PATH. */
#ifndef LS_TESTS_CUDA_MODULE_H
#define LS_TESTS_CUDA_MODULE_H

#include "tests/kernels/trial.h"

/* Returns NULL, having said why, if there is no module, no GPU, or none with this precision. Ends
 * the program on any other failure, and on these too if LOCKSTEP_REQUIRE_GPU is set and there is no
 * GPU at all. */
rig *open_gpu_rig(rig *bench, ls_precision precision, int64_t bytes);

/* NULL if there is no module, which dlerror explains. */
const ls_backend *load_module(void);

#endif
