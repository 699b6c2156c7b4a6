/* output.h: whether a command may write the file that it was given. */
#ifndef LS_DATA_OUTPUT_H
#define LS_DATA_OUTPUT_H

#include "comm/job.h"

/* Refuses an `out` that is one of `inputs`, which may be patterns or FILE:NAME. */
int ls_spare_inputs(const char *out, lockstep_strings inputs, ls_error *err);

/* Whether writing `out` would lose a file, and the user has not allowed that. The command may then
 * still find that the file is its own. */
bool ls_output_is_taken(const lockstep_job *job, const char *out);
/* `what` ends the sentence "OUT exists, and is not". */
int ls_refuse_output(const char *out, const char *what, ls_error *err);

#endif
