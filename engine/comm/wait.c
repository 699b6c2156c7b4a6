/* wait.c: the one loop in which a rank waits.
 *
 * MPI's own waits spin, which takes the core from a reader thread or from the very rank that is
 * awaited. This one yields at first, and then sleeps for a small share of the time that nothing
 * has moved, so a long wait costs almost no CPU and ends at most that share late.
 */
#include <math.h>
#include <sched.h>

#include "base/clock.h"
#include "comm/state.h"

static const double YIELDING_SECONDS = 200e-6, LONGEST_SLEEP = 1e-3, SHARE_SLEPT = 1.0 / 16;

static const double LONGEST_ALERT_SLEEP = 10e-6;

static void rest(double idle_seconds, double longest_sleep) {
    if (idle_seconds < YIELDING_SECONDS) {
        sched_yield();
        return;
    }
    struct timespec nap = {.tv_nsec =
                               (long)(1e9 * fmin(idle_seconds * SHARE_SLEPT, longest_sleep))};
    nanosleep(&nap, NULL);
}

static int wait_for(ls_comm *comm, ls_check *check, void *context, double longest_sleep,
                    ls_error *err) {
    double moved_at = ls_now();
    for (bool done = false;;) {
        int64_t moves = comm->moves;
        LS_TRY(ls_ring_advance(comm, err));
        LS_TRY(check(&done, context, err));
        bool moved = comm->moves != moves;
        ls_heartbeat_attend(comm, done || moved);
        if (done) return 0;
        if (moved)
            moved_at = ls_now();
        else
            rest(ls_now() - moved_at, longest_sleep);
    }
}

int ls_comm_wait(ls_comm *comm, ls_check *check, void *context, ls_error *err) {
    return wait_for(comm, check, context, LONGEST_SLEEP, err);
}

int ls_comm_wait_alertly(ls_comm *comm, ls_check *check, void *context, ls_error *err) {
    return wait_for(comm, check, context, LONGEST_ALERT_SLEEP, err);
}

typedef struct {
    ls_comm *comm;
    MPI_Request *request;
} pending;

static int check_request(bool *done, void *context, ls_error *err) {
    pending *p = context;
    int complete;
    LS_TRY(LS_MPI(p->comm, err, MPI_Test, p->request, &complete, MPI_STATUS_IGNORE));
    *done = complete;
    return 0;
}

int ls_comm_await(ls_comm *comm, MPI_Request *request, int awaited, ls_error *err) {
    comm->awaited = awaited;
    int status = ls_comm_wait(comm, check_request, &(pending){comm, request}, err);
    comm->awaited = LS_OWN_WORK;
    return status;
}
