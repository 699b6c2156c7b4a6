/* heartbeat.c: finds out that a job hangs, and which rank is to blame.
 *
 * While it works or waits, each rank sends beats to rank 0. They are synchronous sends, so one
 * that completes also shows that rank 0 is alive. A job hangs in one of three ways:
 *
 *   a rank is silent (dead, frozen, stuck or cut off)   rank 0 names it
 *   rank 0 is silent                                    rank 1 says so, or else the others
 *   all ranks beat, but only wait                       rank 0 says what they wait for
 *
 * Whoever knows less waits a little longer, and whoever speaks dismisses the rest, so the job ends
 * with one message, the best.
 */
#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "comm/abort.h"
#include "comm/state.h"

/* Seconds past the timeout. The last is for the watchdog's thread, which knows only its own rank.
 */
static const double DEPUTY_DELAY = 1.5, STALL_DELAY = 2, OTHERS_DELAY = 5, THREAD_DELAY = 6;

/* MPI reads little at each call, and a beat may lie behind a window of gradients. So one that is
 * late is looked for this many times. Not always, since on a busy host each look costs the core. */
enum { TRIES = 64 };
enum { MOST_NAMED = 4 };
static const double DISMISSAL_SECONDS = 0.25;

typedef struct {
    double idle; /* seconds since its rank made progress */
    int64_t awaited;
} beat;

typedef struct {
    double heard_at, progressed_at;
    int awaited;
} sighting;

struct ls_heartbeat {
    double now, sent_at;
    double earliest_heard; /* of the ranks that this one listens to */
    bool stopping;
    beat message;
    MPI_Request request; /* rank 0 receives from anyone; the others send */
    sighting *seen;      /* of each rank */
};

static double interval(const ls_comm *comm) {
    return fmin(comm->timeout / 8, 1);
}

static bool is_overdue(const ls_comm *comm, double since, double delay) {
    return comm->heartbeat->now - since > comm->timeout + interval(comm) + delay;
}

static int awaited_here(const ls_comm *comm) {
    return comm->awaited == LS_OWN_WORK ? ls_ring_awaited(comm) : comm->awaited;
}

static int test_beat(bool *complete, ls_comm *comm, MPI_Status *status, ls_error *err) {
    ls_heartbeat *h = comm->heartbeat;
    int flag = 0, tries = h->now - h->earliest_heard > comm->timeout / 2 ? TRIES : 1;
    for (int i = 0; i < tries && !flag; i++)
        LS_TRY(LS_MPI(comm, err, MPI_Test, &h->request, &flag, status));
    *complete = flag;
    return 0;
}

static int hear_beats(ls_comm *comm, ls_error *err) {
    ls_heartbeat *h = comm->heartbeat;
    for (int heard = 1; heard < comm->ranks; heard++) {
        MPI_Status status;
        bool arrived;
        if (h->request == MPI_REQUEST_NULL)
            LS_TRY(LS_MPI(comm, err, MPI_Irecv, &h->message, sizeof h->message, MPI_BYTE,
                          MPI_ANY_SOURCE, LS_BEAT_TAG, comm->world, &h->request));
        LS_TRY(test_beat(&arrived, comm, &status, err));
        if (!arrived) break;
        double now = ls_watchdog_feed(comm->watchdog);
        h->seen[status.MPI_SOURCE] =
            (sighting){now, now - h->message.idle, (int)h->message.awaited};
    }
    return 0;
}

static int send_beat(ls_comm *comm, ls_error *err) {
    ls_heartbeat *h = comm->heartbeat;
    if (h->request != MPI_REQUEST_NULL) {
        bool taken;
        LS_TRY(test_beat(&taken, comm, MPI_STATUS_IGNORE, err));
        if (!taken) return 0;
    }
    h->earliest_heard = ls_watchdog_feed(comm->watchdog);
    if (h->stopping || h->now - h->sent_at < interval(comm)) return 0;
    h->sent_at = h->now;
    h->message = (beat){h->now - h->seen[comm->rank].progressed_at, awaited_here(comm)};
    return LS_MPI(comm, err, MPI_Issend, &h->message, sizeof h->message, MPI_BYTE, 0, LS_BEAT_TAG,
                  comm->world, &h->request);
}

/* Tells the others to leave too, even a frozen one, which the launcher may wake. Errors no longer
 * matter. */
static _Noreturn void end_job(const ls_comm *comm) {
    ls_release_mpirun();
    for (int rank = 0; rank < comm->ranks; rank++) {
        MPI_Request request;
        if (rank != comm->rank && MPI_Isend(NULL, 0, MPI_BYTE, rank, LS_DISMISSAL_TAG, comm->world,
                                            &request) == MPI_SUCCESS)
            MPI_Request_free(&request);
    }
    for (double end = ls_now() + DISMISSAL_SECONDS; comm->ranks > 1 && ls_now() < end; usleep(1000))
        MPI_Iprobe(MPI_ANY_SOURCE, LS_DISMISSAL_TAG, comm->world, &(int){0}, MPI_STATUS_IGNORE);
    _exit(LOCKSTEP_FAILED);
}

static int leave_if_dismissed(ls_comm *comm, ls_error *err) {
    int dismissed;
    LS_TRY(LS_MPI(comm, err, MPI_Iprobe, MPI_ANY_SOURCE, LS_DISMISSAL_TAG, comm->world, &dismissed,
                  MPI_STATUS_IGNORE));
    if (!dismissed) return 0;
    /* A launcher that sees a rank leave may stop passing on what the others printed. */
    usleep((useconds_t)(1e6 * DISMISSAL_SECONDS));
    _exit(LOCKSTEP_FAILED);
}

/* "rank 2 on a, rank 3 on b and 7 more" */
typedef struct {
    char text[MOST_NAMED * (LS_HOST_BYTES + 48) + 32];
    int count;
} roll;

static void call_out(roll *names, const ls_comm *comm, int rank, const char *detail) {
    if (names->count++ >= MOST_NAMED) return;
    ls_append(names->text, sizeof names->text, "%srank %d on %s%s", names->count > 1 ? ", " : "",
              rank, comm->hosts[rank], detail);
}

static const char *finished(roll *names) {
    if (names->count > MOST_NAMED)
        ls_append(names->text, sizeof names->text, " and %d more", names->count - MOST_NAMED);
    return names->text;
}

#define SILENCE_REMEDY \
    "mend the host or its link and run again, or raise timeout if the work is that slow"

static int describe_silence(const ls_comm *comm, ls_error *err) {
    roll silent = {0};
    /* Ranks that fell silent together were last heard up to a few beats apart. */
    for (int rank = 1; rank < comm->ranks; rank++)
        if (is_overdue(comm, comm->heartbeat->seen[rank].heard_at, -3 * interval(comm)))
            call_out(&silent, comm, rank, "");
    return LS_FAIL(
        err,
        "%s %s been silent for %s: dead, frozen, or cut off from rank 0 on %s; " SILENCE_REMEDY,
        finished(&silent), silent.count > 1 ? "have" : "has", ls_duration_text(comm->timeout).text,
        comm->hosts[0]);
}

static int describe_stall(const ls_comm *comm, ls_error *err) {
    const ls_heartbeat *h = comm->heartbeat;
    roll blocked = {0}, waiting = {0};
    for (int rank = 0; rank < comm->ranks; rank++) {
        int awaited = h->seen[rank].awaited;
        if (awaited == LS_OWN_WORK) call_out(&blocked, comm, rank, "");
        if (awaited >= 0)
            call_out(&waiting, comm, rank, ls_phrase_of(" waits for rank %d", awaited).text);
    }
    ls_phrase span = ls_duration_text(comm->timeout);
    if (blocked.count)
        return LS_FAIL(err,
                       "%s %s waited %s for a disk or a device; check the disks and the device, "
                       "or raise timeout if they are that slow",
                       finished(&blocked), blocked.count > 1 ? "have" : "has", span.text);
    return LS_FAIL(err,
                   "all ranks have waited %s for one another%s%s; check the links between "
                   "their hosts",
                   span.text, waiting.count ? ": " : "", finished(&waiting));
}

static int watch_all(ls_comm *comm, ls_error *err) {
    ls_heartbeat *h = comm->heartbeat;
    if (comm->ranks > 1) LS_TRY(hear_beats(comm, err));
    double progressed_at = h->seen[0].progressed_at;
    h->seen[0].awaited = awaited_here(comm);
    h->earliest_heard = h->now;
    for (int rank = 1; rank < comm->ranks; rank++) {
        h->earliest_heard = fmin(h->earliest_heard, h->seen[rank].heard_at);
        progressed_at = fmax(progressed_at, h->seen[rank].progressed_at);
    }
    if (is_overdue(comm, h->earliest_heard, 0)) return describe_silence(comm, err);
    bool stalled = is_overdue(comm, progressed_at, comm->ranks > 1 ? STALL_DELAY : 0);
    return stalled ? describe_stall(comm, err) : 0;
}

static int watch_rank_0(ls_comm *comm, ls_error *err) {
    const ls_heartbeat *h = comm->heartbeat;
    LS_TRY(send_beat(comm, err));
    if (!is_overdue(comm, h->earliest_heard, comm->rank == 1 ? DEPUTY_DELAY : OTHERS_DELAY))
        return 0;
    return LS_FAIL(err,
                   "rank 0 on %s has been silent for %s: dead, frozen, or cut off from rank %d on "
                   "%s; " SILENCE_REMEDY,
                   comm->hosts[0], ls_duration_text(comm->timeout).text, comm->rank,
                   comm->hosts[comm->rank]);
}

void ls_heartbeat_attend(ls_comm *comm, bool progressed) {
    ls_heartbeat *h = comm->heartbeat;
    if (!h) return;
    double now = ls_watchdog_feed(comm->watchdog);
    if (progressed) h->seen[comm->rank].progressed_at = now;
    if (now == h->now) return; /* the clock is coarse, so most calls end here */
    h->now = now;

    ls_error err;
    int status = comm->ranks > 1 ? leave_if_dismissed(comm, &err) : 0;
    if (!status) status = comm->rank ? watch_rank_0(comm, &err) : watch_all(comm, &err);
    if (!status) return;
    ls_last_words("%s", err.message);
    end_job(comm);
}

void ls_comm_pulse(ls_comm *comm) {
    ls_heartbeat_attend(comm, true);
}

void ls_comm_set_timeout(ls_comm *comm, double seconds) {
    ls_heartbeat *h = comm->heartbeat;
    if (!h) return;
    comm->timeout = seconds;
    ls_watchdog_set(comm->watchdog, comm->rank, seconds + (comm->ranks > 1 ? THREAD_DELAY : 0));
    double now = ls_watchdog_feed(comm->watchdog);
    h->earliest_heard = now;
    for (int rank = 0; rank < comm->ranks; rank++)
        h->seen[rank] = (sighting){now, now, LS_ALL_RANKS};
}

int ls_heartbeat_start(ls_comm *comm, ls_error *err) {
    ls_heartbeat *h;
    LS_TRY(LS_NEW(h, 1, &comm->pool, err));
    LS_TRY(LS_NEW(h->seen, comm->ranks, &comm->pool, err));
    h->request = MPI_REQUEST_NULL;
    comm->heartbeat = h;
    ls_comm_set_timeout(comm, LS_DEFAULT_TIMEOUT);
    return 0;
}

static int check_taken(bool *done, void *context, ls_error *err) {
    ls_comm *comm = context;
    return comm->rank ? test_beat(done, comm, MPI_STATUS_IGNORE, err) : (*done = true, 0);
}

int ls_heartbeat_stop(ls_comm *comm, ls_error *err) {
    ls_heartbeat *h = comm->heartbeat;
    if (comm->ranks == 1) return 0;
    /* Beats go on until all ranks are here. After the second barrier, rank 0 has taken them all. */
    int64_t barrier = 0;
    LS_TRY(ls_comm_combine(comm, &barrier, 1, LS_SUM, err));
    h->stopping = true;
    LS_TRY(ls_comm_wait(comm, check_taken, comm, err));
    LS_TRY(ls_comm_combine(comm, &barrier, 1, LS_SUM, err));
    comm->heartbeat = NULL;
    if (h->request == MPI_REQUEST_NULL) return 0;
    LS_TRY(LS_MPI(comm, err, MPI_Cancel, &h->request));
    return LS_MPI(comm, err, MPI_Wait, &h->request, MPI_STATUS_IGNORE);
}
