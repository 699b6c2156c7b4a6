/* clock.h: seconds on a clock that never goes back. */
#ifndef LS_BASE_CLOCK_H
#define LS_BASE_CLOCK_H

#include <time.h>

static inline double ls_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* For the waits that take CLOCK_MONOTONIC. */
static inline struct timespec ls_deadline_in(long milliseconds) {
    enum { SECOND = 1000000000 };
    struct timespec then;
    clock_gettime(CLOCK_MONOTONIC, &then);
    then.tv_nsec += milliseconds * (SECOND / 1000);
    then.tv_sec += then.tv_nsec / SECOND;
    then.tv_nsec %= SECOND;
    return then;
}

#endif
