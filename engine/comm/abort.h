/* abort.h: how a process leaves a job that hangs. These are safe on any thread. */
#ifndef LS_COMM_ABORT_H
#define LS_COMM_ABORT_H

#include "base/error.h"

/* Prints the job's one error. */
void ls_last_words(const char *format, ...) LS_PRINTF(1);

/* After its ranks have ended, mpirun waits for its daemon on every host, and for one that is cut
 * off it waits until TCP gives up, a quarter of an hour. If mpirun is this process's parent, this
 * leaves a child behind that ends it should it not end by itself. */
void ls_release_mpirun(void);

#endif
