#include "comm/watchdog.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/locale.h"
#include "base/text.h"
#include "comm/abort.h"
#include "comm/thread.h"

enum { TICKS_PER_SECOND = 20 };

struct ls_watchdog {
    pthread_t thread;
    sem_t dismissed;
    const char *host;
    atomic_int rank; /* negative until the ranks have met */
    atomic_llong ticks, fed_at;
    _Atomic double limit;
};

/* False once the watchdog is dismissed. */
static bool await_tick(ls_watchdog *watchdog) {
    struct timespec next = ls_deadline_in(1000 / TICKS_PER_SECOND);
    return sem_clockwait(&watchdog->dismissed, CLOCK_MONOTONIC, &next) != 0;
}

static void *watch(void *context) {
    LS_USE_C_LOCALE;
    ls_watchdog *watchdog = context;
    while (await_tick(watchdog)) {
        double limit = watchdog->limit; /* read first: a lower one is set after feeding */
        double unfed = (double)(++watchdog->ticks - watchdog->fed_at) / TICKS_PER_SECOND;
        if (unfed <= limit) continue;
        if (watchdog->rank < 0)
            ls_last_words("a rank on %s has waited %s for the others to start; check that "
                          "every host can reach every other",
                          watchdog->host, ls_duration_text(unfed).text);
        else
            ls_last_words("rank %d on %s has been stuck for %s; check that host's disks and "
                          "device, or raise timeout if its work is that slow",
                          watchdog->rank, watchdog->host, ls_duration_text(unfed).text);
        ls_release_mpirun();
        _exit(LOCKSTEP_FAILED);
    }
    return NULL;
}

int ls_watchdog_start(ls_watchdog **watchdog, const char *host, ls_pool *pool, ls_error *err) {
    ls_watchdog *made;
    LS_TRY(LS_NEW(made, 1, pool, err));
    LS_TRY(LS_PRINT(made->host, pool, err, "%s", host));
    ls_watchdog_set(made, -1, LS_DEFAULT_TIMEOUT);
    sem_init(&made->dismissed, 0, 0);
    LS_TRY(ls_thread_start(&made->thread, watch, made, err));
    *watchdog = made;
    return 0;
}

void ls_watchdog_stop(ls_watchdog *watchdog) {
    if (!watchdog) return;
    sem_post(&watchdog->dismissed);
    pthread_join(watchdog->thread, NULL);
    sem_destroy(&watchdog->dismissed);
}

void ls_watchdog_set(ls_watchdog *watchdog, int rank, double limit) {
    ls_watchdog_feed(watchdog);
    watchdog->rank = rank;
    watchdog->limit = limit;
}

double ls_watchdog_feed(ls_watchdog *watchdog) {
    long long now = watchdog->ticks;
    atomic_store_explicit(&watchdog->fed_at, now, memory_order_relaxed);
    return (double)now / TICKS_PER_SECOND;
}
