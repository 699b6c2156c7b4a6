#include "eval/ranking.h"

#include <errno.h>
#include <unistd.h>

#include "base/spill.h"
#include "data/serialize.h"

#define YES (UINT32_C(1) << 31)
#define IGNORED (YES - 1)

static int report(int failure, lockstep_status status, ls_error *err) {
    if (!failure) return 0;
    return LS_ERROR(err, status,
                    "the probabilities for AUC cannot be kept in %s: %s; set TMPDIR to a folder "
                    "with room",
                    ls_scratch_folder(), strerror(failure));
}

int ls_ranking_open(ls_ranking *ranking, const ls_evaluation_room *room, int64_t samples, int ranks,
                    ls_pool *pool, ls_error *err) {
    *ranking = (ls_ranking){.columns = room->auc.columns,
                            .capacity = room->auc.held,
                            .yes_capacity = ls_max(room->auc.held_yeses, ranks)};
    if (!ranking->columns) return 0;
    LS_TRY(LS_NEW(ranking->held, ranking->capacity, pool, err));
    LS_TRY(LS_NEW(ranking->yeses, ranking->yes_capacity, pool, err));
    LS_TRY(LS_NEW(ranking->starts, ranking->columns + 1, pool, err));
    if (samples * ranking->columns <= ranking->capacity) return 0;
    int failure = ls_open_scratch_file(&ranking->fd, 4 * samples * ranking->columns);
    ranking->has_file = !failure;
    return report(failure, LOCKSTEP_NO_FIT, err);
}

void ls_ranking_close(ls_ranking *ranking) {
    if (ranking->has_file) close(ranking->fd);
    ranking->has_file = false;
}

/* Between `held` and the file, for the answers from `first`, which is a multiple of the capacity.
 */
static void transfer(ls_ranking *self, int64_t first, bool writes) {
    char *bytes = (char *)self->held;
    int64_t size = 4 * ls_min(self->capacity, self->count - first);
    for (int64_t at = 0, done = 0; self->has_file && !self->failure && at < size; at += done) {
        done = writes ? pwrite(self->fd, bytes + at, (size_t)(size - at), 4 * first + at)
                      : pread(self->fd, bytes + at, (size_t)(size - at), 4 * first + at);
        if (done <= 0) self->failure = done ? errno : EIO;
    }
}

void ls_ranking_add(ls_ranking *ranking, ls_scoreboard *board, const ls_scored_pixels *sample) {
    for (int64_t c = board->positive; c < board->positive + ranking->columns; c++) {
        float target = ls_target_at(sample, 0, c), probability = ls_score_at(sample, 0, c);
        bool counts = !isnan(target) && !isnan(probability), yes = target > 0.5F;
        board->classes[c].noes += counts && !yes;
        ranking->held[ranking->count++ % ranking->capacity] =
            counts ? ls_float_bits(probability) | (yes ? YES : 0) : IGNORED;
        if (ranking->count % ranking->capacity == 0)
            transfer(ranking, ranking->count - ranking->capacity, true);
    }
}

static uint64_t key_of(int64_t column, uint32_t answer) {
    return (uint64_t)(column + 1) << 32 | (answer & ~YES);
}

/* Takes yeses from the answer `next` on, and returns where it stopped. */
static int64_t take_yeses(ls_ranking *self, ls_span places, int64_t next) {
    for (int64_t from = next; next < self->count && places.first < places.end; next++) {
        int64_t at = next % self->capacity;
        if (next == from || !at) transfer(self, next - at, false);
        if (self->held[at] & YES)
            self->yeses[places.first++] = key_of(next % self->columns, self->held[at]);
    }
    return next;
}

/* A heap sort, since qsort would allocate. */
static void sort(uint64_t *keys, int64_t count) {
    for (int64_t unheaped = count / 2; count > 1;) {
        uint64_t key = unheaped ? keys[unheaped - 1] : keys[--count];
        if (!unheaped) keys[count] = keys[0];
        int64_t at = unheaped ? --unheaped : 0;
        for (int64_t child; (child = 2 * at + 1) < count; at = child) {
            child += child + 1 < count && keys[child + 1] > keys[child];
            if (keys[child] <= key) break;
            keys[at] = keys[child];
        }
        keys[at] = key;
    }
}

static int64_t first_from(const uint64_t *keys, ls_span span, uint64_t key) {
    if (span.first == span.end || key <= keys[span.first]) return span.first;
    while (span.first < span.end) {
        int64_t middle = (span.first + span.end) / 2;
        span = keys[middle] < key ? (ls_span){middle + 1, span.end} : (ls_span){span.first, middle};
    }
    return span.first;
}

static void count_round(ls_ranking *self, ls_class_counts *classes, ls_comm *comm) {
    sort(self->yeses, self->yes_capacity);
    for (int64_t c = 0; c <= self->columns; c++)
        self->starts[c] = first_from(self->yeses, (ls_span){0, self->yes_capacity}, key_of(c, 0));
    for (int64_t first = 0, c = 0; first < self->count; first += self->capacity) {
        transfer(self, first, false);
        for (int64_t i = 0, end = ls_min(self->capacity, self->count - first); i < end; i++) {
            if (self->held[i] < IGNORED) {
                ls_span own = {self->starts[c], self->starts[c + 1]};
                uint64_t key = key_of(c, self->held[i]);
                own.first = first_from(self->yeses, own, key);
                classes[c].half_wins +=
                    ls_length(own) + own.end - first_from(self->yeses, own, key + 1);
            }
            if (++c == self->columns) c = 0;
        }
        ls_comm_pulse(comm);
    }
}

int ls_ranking_count_wins(ls_ranking *ranking, ls_scoreboard *board, ls_comm *comm, ls_error *err) {
    if (!ranking->columns) return 0;
    transfer(ranking, ranking->count - ranking->count % ranking->capacity, true);
    ls_span places = ls_share(ranking->yes_capacity, ls_comm_rank(comm), ls_comm_ranks(comm));
    for (int64_t next = 0, more = true; more;) {
        memset(ranking->yeses, 0, (size_t)ranking->yes_capacity * sizeof *ranking->yeses);
        next = take_yeses(ranking, places, next);
        more = next < ranking->count;
        /* Each place is zero on all ranks but one, so adding gathers them. */
        LS_TRY(
            ls_combine_list(comm, (int64_t *)ranking->yeses, ranking->yes_capacity, LS_SUM, err));
        LS_TRY(ls_comm_combine(comm, &more, 1, LS_GREATEST, err));
        count_round(ranking, board->classes + board->positive, comm);
    }
    return ls_comm_agree(comm, report(ranking->failure, LOCKSTEP_FAILED, err), err);
}
