/* rehearsal.h: takes a plan's memory and runs all its programs once, before step 1. */
#ifndef LS_RUN_REHEARSAL_H
#define LS_RUN_REHEARSAL_H

#include "run/session.h"

/* How often each thing has gone wrong. Each may only so often. */
typedef struct {
    int overruns, shortages, bans;
} ls_setbacks;

/* Collective. Unless it `passed`, it has told the user why, and has changed the session's problem
 * or settings so that another plan may pass. */
int ls_rehearse(bool *passed, ls_session *session, ls_setbacks *setbacks, ls_error *err);

#endif
