/* build.h: which build of Lockstep each rank runs. */
#ifndef LS_COMM_BUILD_H
#define LS_COMM_BUILD_H

#include "comm/comm.h"

/* Collective: refuses ranks whose code differs. It comes first in a command, as other builds may
 * mean other things by the messages that follow. */
int ls_check_builds(ls_comm *comm, ls_error *err);

#endif
