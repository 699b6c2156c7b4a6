/* matlab_frames.h: the outer frames of a MATLAB 5 file, each of which holds one variable.
 *
 * To read part of a compressed variable, matio inflates all that comes before it, and it reads a
 * file that is cut off as if it were whole. So it gets a copy that is plain and has been checked.
 */
#ifndef LS_DATA_PACK_MATLAB_FRAMES_H
#define LS_DATA_PACK_MATLAB_FRAMES_H

#include "comm/job.h"

/* Writes the file to `fd` with no variable compressed, and counts them. */
int ls_inflate_matlab(int64_t *variables, int fd, const char *path, lockstep_job *job,
                      ls_error *err);

#endif
