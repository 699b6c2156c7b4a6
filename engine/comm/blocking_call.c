/* blocking_call.c: a thread for calls that may block for long, so that the main one can go on
 * beating. */
#include <semaphore.h>
#include <stdatomic.h>

#include "base/locale.h"
#include "comm/state.h"
#include "comm/thread.h"

/* A blocking call counts as progress for this many timeouts. One more, and the job ends. */
enum { TIMEOUTS_ALLOWED = 9 };

struct ls_blocking_calls {
    pthread_t thread;
    sem_t asked;
    ls_blocking_call *blocking_call; /* NULL dismisses the thread */
    void *context;
    int status;
    ls_error err;
    atomic_bool done;
};

static void *serve(void *context) {
    LS_USE_C_LOCALE;
    for (ls_blocking_calls *self = context;;) {
        if (sem_wait(&self->asked)) continue;
        if (!self->blocking_call) return NULL;
        self->status = self->blocking_call(self->context, &self->err);
        self->done = true;
    }
}

int ls_blocking_calls_start(ls_comm *comm, ls_error *err) {
    ls_blocking_calls *self;
    LS_TRY(LS_NEW(self, 1, &comm->pool, err));
    sem_init(&self->asked, 0, 0);
    LS_TRY(ls_thread_start(&self->thread, serve, self, err));
    comm->blocking_calls = self;
    return 0;
}

void ls_blocking_calls_stop(ls_blocking_calls *self) {
    if (!self) return;
    self->blocking_call = NULL;
    sem_post(&self->asked);
    pthread_join(self->thread, NULL);
    sem_destroy(&self->asked);
}

typedef struct {
    ls_comm *comm;
    double deadline;
} patience;

static int check_blocking_call(bool *done, void *context, ls_error *err) {
    (void)err;
    const patience *p = context;
    if (ls_watchdog_feed(p->comm->watchdog) < p->deadline) ls_comm_pulse(p->comm);
    *done = p->comm->blocking_calls->done;
    return 0;
}

int ls_comm_call_blocking(ls_comm *comm, ls_blocking_call *blocking_call, void *context,
                          ls_error *err) {
    ls_blocking_calls *self = comm->blocking_calls;
    if (!self) return blocking_call(context, err);
    self->blocking_call = blocking_call;
    self->context = context;
    self->done = false;
    sem_post(&self->asked);
    patience p = {comm, ls_watchdog_feed(comm->watchdog) + TIMEOUTS_ALLOWED * comm->timeout};
    int status = ls_comm_wait(comm, check_blocking_call, &p, err);
    while (!self->done)
        sched_yield(); /* if the wait failed, `context` is still in use */
    if (status || !self->status) return status;
    *err = self->err;
    return self->status;
}
