/* matlab_check.h: the sizes inside a MATLAB 5 file must agree, because matio believes them all. */
#ifndef LS_DATA_PACK_MATLAB_CHECK_H
#define LS_DATA_PACK_MATLAB_CHECK_H

#include <stdbool.h>

#include "base/arithmetic.h"

/* `bytes` is a variable after its tag, in a plain copy of the file. Objects and functions, which
 * matio misreads, are marked as sparse arrays there, and so are listed but never entered. */
bool ls_matlab_variable_is_sound(int fd, ls_span bytes, bool swapped);

#endif
