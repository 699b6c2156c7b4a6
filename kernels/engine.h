/* engine.h: names for the ways in which a back end can run a convolution.
 *
 * A name is the pass and the method, as in conv_grad/73 for one of cuDNN's engines, or
 * conv/winograd on a CPU.
 */
#ifndef LS_KERNELS_ENGINE_H
#define LS_KERNELS_ENGINE_H

#include "base/error.h"
#include "kernels/kernel.h"

typedef struct {
    char name[32]; /* empty for a kernel that is no convolution */
} ls_engine;

ls_engine ls_engine_of(ls_kernel_kind pass, const char *method);

/* Whether it names one of cuDNN or oneDNN, whose code changes with the version installed. */
bool ls_is_library_engine(const char *name);
/* Whether it names one that some back end can do without. Letter case does not count. */
bool ls_can_be_banned(const char *name);
bool ls_is_banned(ls_engine engine, lockstep_strings bans);

#endif
