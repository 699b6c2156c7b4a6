/* misbehave.c: a job in which one rank goes wrong, for the watchdog's tests.
 *
 *   misbehave HOW RANK
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "comm/comm.h"

static const double TIMEOUT = 1, LONG_WORK = 4.5;

static int never(bool *done, void *context, ls_error *err) {
    (void)context, (void)err;
    *done = false;
    return 0;
}

static int sync_slowly(void *context, ls_error *err) {
    (void)context;
    usleep((useconds_t)(1e6 * LONG_WORK));
    return LS_REFUSE(err, "the errand ran to its end");
}

static int go_wrong(ls_comm *comm, const char *how, ls_error *err) {
    if (!strcmp(how, "freeze")) raise(SIGSTOP);
    if (!strcmp(how, "block")) sleep(60);
    if (!strcmp(how, "starve")) return ls_comm_wait(comm, never, NULL, err);
    if (!strcmp(how, "sync")) return ls_comm_call_blocking(comm, sync_slowly, NULL, err);
    if (!strcmp(how, "deadlock")) {
        char byte;
        LS_TRY(ls_comm_reserve_exchange(comm, 1, err));
        return ls_comm_exchange(comm, NULL, 0, &(ls_piece){0, &byte, 1}, 1, err);
    }
    for (double end = ls_now() + LONG_WORK; !strcmp(how, "toil") && ls_now() < end;) {
        usleep(100 * 1000);
        ls_comm_pulse(comm);
    }
    return 0;
}

static int run(ls_comm *comm, const char *how, int culprit, ls_error *err) {
    int64_t barrier = 0;
    LS_TRY(ls_comm_combine(comm, &barrier, 1, LS_SUM, err));
    ls_comm_set_timeout(comm, TIMEOUT);
    if (!strcmp(how, "suspend")) {
        printf("%d\n", getpid());
        fflush(stdout);
        how = "toil";
    }
    return ls_comm_agree(comm, ls_comm_rank(comm) == culprit ? go_wrong(comm, how, err) : 0, err);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    ls_comm *comm;
    ls_error err;
    int status = ls_comm_open(&comm, NULL, true, &err);
    if (!status) status = run(comm, argv[1], atoi(argv[2]), &err);
    if (status) fprintf(stderr, "lockstep: error: %s\n", err.message);
    ls_comm_close(comm);
    return status;
}
