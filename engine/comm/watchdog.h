/* watchdog.h: a thread that ends the process when the main thread is stuck. */
#ifndef LS_COMM_WATCHDOG_H
#define LS_COMM_WATCHDOG_H

#include "base/pool.h"

typedef struct ls_watchdog ls_watchdog;

#define LS_DEFAULT_TIMEOUT 600.0

/* `host` is copied. Sets `watchdog` only if it succeeds. */
int ls_watchdog_start(ls_watchdog **watchdog, const char *host, ls_pool *pool, ls_error *err);
void ls_watchdog_stop(ls_watchdog *watchdog); /* accepts NULL */

/* Says who this is, and how long it may go unfed. */
void ls_watchdog_set(ls_watchdog *watchdog, int rank, double limit);
/* Returns the time in seconds, on a coarse clock that stands still while the process is stopped,
 * so that a job can be suspended as a whole. */
double ls_watchdog_feed(ls_watchdog *watchdog);

#endif
